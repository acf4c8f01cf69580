// Reflection for OptionsProto, which is a lite message. The descriptors are in a private pool, so
// they cannot clash with those of another copy of Sluice.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "common_runtime/runtime/options.pb.h"
#include "google/protobuf/message.h"

namespace sluice::internal {

// An empty message with OptionsProto's fields.
std::unique_ptr<google::protobuf::Message> NewReflectedOptions();

// An empty message for a file in one syntax, which may be TensorFlow's ConfigProto. It has
// OptionsProto's fields, and a whole OptionsProto named kWrapperField. It also takes any value for
// the rest of a ConfigProto's fields, which are unknown ones to an OptionsProto.
std::unique_ptr<google::protobuf::Message> NewOptionsFile(bool is_json);
inline constexpr absl::string_view kWrapperField = "gpu_options";

// Whether a path, such as "experimental.use_tfrt", is one of that rest.
bool IsOnlyTensorFlows(absl::string_view path);

// A field that holds a value or a list, not a block of other settings.
struct Setting {
  // A path such as "experimental.use_unified_memory".
  std::string path;
  // The value in text format, on one line.
  std::string value;
  bool has_effect = true;
};

// Returns the settings that are set, in the order of their field numbers.
std::vector<Setting> SettingsOf(const OptionsProto& options);

// Clears the setting that has this path.
void ClearSetting(absl::string_view path, OptionsProto& options);

// Returns options in which every setting that has an effect, and is not a list, has its default.
OptionsProto DeclaredDefaults();

// Whether the binary form that `options` came from had fields or enum values of a later release.
bool HasUnknownFields(const OptionsProto& options);

}  // namespace sluice::internal
