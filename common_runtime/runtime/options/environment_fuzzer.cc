// The input's fields, between bars, are options and then the value of each variable.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options/parser.h"
#include "common_runtime/runtime/options/schema.h"
#include "common_runtime/runtime/runtime_options.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

constexpr const char* kVariables[] = {"TF_FORCE_GPU_ALLOW_GROWTH",
                                      "TF_ENABLE_GPU_GARBAGE_COLLECTION", "TF_GPU_ALLOCATOR",
                                      "TF_GPU_HOST_MEM_LIMIT_IN_MB", "SLUICE_OPTIONS"};

std::map<std::string, std::string> ValuesOf(const OptionsProto& proto) {
  std::map<std::string, std::string> values;
  for (const Setting& setting : SettingsOf(proto)) values[setting.path] = setting.value;
  return values;
}

void Check(absl::string_view text) {
  // No variable can hold a NUL.
  std::vector<std::string> fields = absl::StrSplit(text.substr(0, text.find('\0')), '|');
  fields.resize(1 + std::size(kVariables));
  for (size_t i = 0; i < std::size(kVariables); ++i) {
    ABSL_PCHECK(setenv(kVariables[i], fields[i + 1].c_str(), /*replace=*/1) == 0);
  }
  const OptionsProto before = ParseOptions(fields[0]).value_or(OptionsProto());
  RuntimeOptions options = before;

  if (const absl::Status status = options.ApplyEnvironment(); !status.ok()) {
    fuzz::CheckRefusal(status);
    const absl::string_view culprit = status.message().substr(0, status.message().find(':'));
    // A bad value of the first is only a warning.
    ABSL_CHECK(absl::c_linear_search(kVariables, culprit) && culprit != kVariables[0]) << status;
    ABSL_CHECK(options.proto().SerializeAsString() == before.SerializeAsString());
    return;
  }
  std::map<std::string, std::string> values = ValuesOf(options.proto());
  // Applying it again changes nothing.
  const std::vector<std::string> warnings = options.warnings();
  ABSL_CHECK_OK(options.ApplyEnvironment());
  ABSL_CHECK(ValuesOf(options.proto()) == values) << options.ToString();
  ABSL_CHECK(options.warnings() == warnings);
  // SLUICE_OPTIONS wins over everything.
  const OptionsProto last = ParseOptions(absl::StripAsciiWhitespace(fields.back())).value();
  for (const Setting& setting : SettingsOf(last))
    ABSL_CHECK_EQ(values[setting.path], setting.value);
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
