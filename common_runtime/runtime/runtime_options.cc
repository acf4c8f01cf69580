#include "common_runtime/runtime/runtime_options.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/annotated_options.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options_environment.h"
#include "common_runtime/runtime/options_parser.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/status_macros.h"

namespace sluice {

absl::StatusOr<RuntimeOptions> RuntimeOptions::Parse(absl::string_view text,
                                                     absl::string_view origin) {
  const std::string shown = internal::ShowPath(origin);
  std::vector<std::string> warnings;
  const absl::StatusOr<OptionsProto> proto = internal::ParseOptions(text, &warnings);
  if (!proto.ok()) return internal::WithContext(shown, proto.status());
  RuntimeOptions options;
  options.state_.Override(*proto, shown);
  for (const std::string& warning : warnings)
    options.state_.Warn(absl::StrCat(shown, ": ", warning));
  return options;
}

absl::StatusOr<RuntimeOptions> RuntimeOptions::Load(const std::string& path) {
  const absl::StatusOr<std::string> text =
      internal::ReadTextFile(path, internal::kLargestOptionsBytes);
  if (!text.ok()) return internal::WithContext(internal::ShowPath(path), text.status());
  return Parse(*text, path);
}

absl::Status RuntimeOptions::ApplyEnvironment() {
  internal::AnnotatedOptions applied = state_;
  applied.ClearDerived();
  SLUICE_RETURN_IF_ERROR(internal::ApplyEnvironment(applied));
  state_ = std::move(applied);
  return absl::OkStatus();
}

}  // namespace sluice
