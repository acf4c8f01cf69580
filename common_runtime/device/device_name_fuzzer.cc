// The input is a device's name.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "common_runtime/device/device_name.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

void Check(absl::string_view text) {
  const std::optional<DeviceName> name = ParseDeviceName(text);
  if (!name.has_value()) return;

  // The type and the id are the last two parts.
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::ByAnyChar("/:"));
  ABSL_CHECK_GE(parts.size(), 2u);
  ABSL_CHECK(!name->type.empty());
  ABSL_CHECK_EQ(name->type, parts[parts.size() - 2]);
  int id = 0;
  ABSL_CHECK(absl::SimpleAtoi(parts.back(), &id) && id >= 0);
  ABSL_CHECK_EQ(name->id.value(), id);

  const std::optional<DeviceName> again = ParseDeviceName(FormatDeviceName(*name));
  ABSL_CHECK(again.has_value() && again->type == name->type && again->id == name->id);
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
