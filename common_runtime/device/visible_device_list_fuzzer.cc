// The input is a list of visible devices.

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "common_runtime/device/device_id.h"
#include "common_runtime/device/device_id_utils.h"
#include "tools/fuzz/target.h"

namespace sluice {
namespace {

constexpr int kDeviceCount = 256;

void Check(absl::string_view list) {
  const absl::StatusOr<std::vector<PlatformDeviceId>> ids =
      ParseVisibleDeviceList(list, kDeviceCount);
  if (!ids.ok()) return fuzz::CheckRefusal(ids.status());

  const bool is_blank = absl::StripAsciiWhitespace(list).empty();
  const size_t entries = is_blank ? kDeviceCount : absl::c_count(list, ',') + 1;
  ABSL_CHECK_EQ(ids->size(), entries);
  const std::set<PlatformDeviceId> sorted(ids->begin(), ids->end());
  ABSL_CHECK_EQ(sorted.size(), entries);
  ABSL_CHECK_GE(sorted.begin()->value(), 0);
  ABSL_CHECK_LT(sorted.rbegin()->value(), kDeviceCount);
  ABSL_CHECK(ParseVisibleDeviceList(absl::StrJoin(*ids, ","), kDeviceCount).value() == *ids);
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
