// The options that a Runtime is made from: from a file, from the program and from the environment.
// options.proto lists the settings, and docs/options.md explains them.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/annotated_options.h"
#include "common_runtime/runtime/options.pb.h"

namespace sluice {

// An OptionsProto that knows where each of its values came from. Runtime::Create checks the values.
//
//   SLUICE_ASSIGN_OR_RETURN(auto options, sluice::RuntimeOptions::Load("gpu.txtpb"));
//   options.proto().set_visible_device_list("1");
//   SLUICE_RETURN_IF_ERROR(options.ApplyEnvironment());
class RuntimeOptions {
 public:
  RuntimeOptions() = default;
  RuntimeOptions(OptionsProto proto)  // NOLINT(google-explicit-constructor)
      : state_(std::move(proto)) {}

  // Reads protobuf text format or JSON, of at most 256 KiB. It may be TensorFlow's
  // ConfigProto, of which all but `gpu_options` only gets a warning. An unknown key or a bad value
  // is InvalidArgument, naming the setting. `origin` names the text in errors and in ToString.
  static absl::StatusOr<RuntimeOptions> Parse(absl::string_view text,
                                              absl::string_view origin = "the options text");
  // Parses a file, which is in UTF-8 or, with a byte-order mark, UTF-16.
  static absl::StatusOr<RuntimeOptions> Load(const std::string& path);

  // Applies the TF_* variables, and then SLUICE_OPTIONS, which holds text format or JSON. Nothing
  // else reads them. After an error the options are as they were.
  absl::Status ApplyEnvironment();

  const OptionsProto& proto() const { return state_.proto(); }
  // The origin of a value that is changed through this is "the program".
  OptionsProto& proto() { return state_.proto(); }

  // The values that are set, in text format, each with its origin in a comment. In
  // Runtime::options(), all are set.
  std::string ToString() const { return state_.ToString(); }

  // What was ignored. Runtime::Create adds to these, and logs them.
  const std::vector<std::string>& warnings() const { return state_.warnings(); }

 private:
  friend class Runtime;

  internal::AnnotatedOptions state_;
};

}  // namespace sluice
