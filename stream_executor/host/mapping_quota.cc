#include "stream_executor/host/mapping_quota.h"

#include <cstdint>
#include <fstream>
#include <ios>
#include <limits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace sluice::host {
namespace {

// Counting is slow, so it is done once for each of these shares of the limit that is claimed.
constexpr int64_t kRecountShare = 32;
// The share that is left to the rest of the process.
constexpr int64_t kSpareShare = 8;

int64_t MaxMapCount() {
  constexpr int64_t kLinuxDefault = 65530;
  int64_t limit = 0;
  return std::ifstream("/proc/sys/vm/max_map_count") >> limit ? limit : kLinuxDefault;
}

}  // namespace

MappingQuota& MappingQuota::OfProcess() {
  static MappingQuota quota(MaxMapCount());
  return quota;
}

int64_t MappingQuota::CountMappings() {
  std::ifstream maps("/proc/self/maps");
  int64_t lines = 0;
  while (maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n').good()) ++lines;
  return lines;
}

absl::Status MappingQuota::Claim(int64_t count) {
  const int64_t most = limit_ - limit_ / kSpareShare;
  if (Estimate(count) <= most) return absl::OkStatus();
  // The estimate does not know of the mappings that have merged or gone.
  Recount();
  if (Estimate(count) <= most) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the Host platform would take the process too near to the system's limit of ", limit_,
      " memory mappings. Raise vm.max_map_count, or use fewer and larger blocks"));
}

bool MappingQuota::ClaimIfPlentiful(int64_t count) { return Estimate(count) <= limit_ / 2; }

int64_t MappingQuota::Estimate(int64_t count) {
  if (claimed_ > limit_ / kRecountShare) Recount();
  return counted_ + (claimed_ += count) + blocks_ / 2;
}

void MappingQuota::Recount() {
  // In this order, so that what other threads claim meanwhile is not lost.
  claimed_ = 0;
  counted_ = CountMappings();
}

}  // namespace sluice::host
