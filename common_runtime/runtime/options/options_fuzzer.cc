// The input is options, in text format or JSON. Those that parse are planned too, which checks
// their values and takes nothing from a device.

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options/annotated_options.h"
#include "common_runtime/runtime/options/parser.h"
#include "common_runtime/runtime/options/plan.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/platform.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

constexpr int kCardCount = 3;
constexpr uint64_t kCardBytes = uint64_t{1} << 30;

absl::StatusOr<RuntimePlan> Plan(AnnotatedOptions& options) {
  static Platform* const platform =
      host::CreatePlatform({.device_count = kCardCount, .memory_bytes = kCardBytes}).release();
  return PlanRuntime(*platform, options);
}

// The binary form, in which an empty block is the same as none.
std::string Bytes(OptionsProto proto) {
  proto.MergeFrom(
      ParseOptions("experimental { stream_merge_options {} } debug {} scratch {}").value());
  return proto.SerializeAsString();
}

// Prints `options` and parses the result, which must change nothing.
AnnotatedOptions Reload(const AnnotatedOptions& options) {
  const std::string printed = options.ToString();
  const absl::StatusOr<OptionsProto> parsed = ParseOptions(printed);
  ABSL_CHECK_OK(parsed) << printed;
  // Every NaN prints as "nan", whatever its bits.
  if (!absl::StrContains(absl::StrReplaceAll(printed, {{"nan_reset", ""}}), "nan")) {
    ABSL_CHECK(Bytes(*parsed) == Bytes(options.proto())) << printed;
  }
  return AnnotatedOptions(*parsed);
}

// The rules in docs/options.md.
void CheckInvariants(const RuntimePlan& plan, const OptionsProto& effective) {
  ABSL_CHECK(!plan.devices.empty());
  ABSL_CHECK_LT(plan.headroom_bytes, kCardBytes);
  ABSL_CHECK(plan.pinned_limit_bytes > 0 && plan.pinned_limit_bytes <= kLargestSettingBytes);
  const bool is_unified = effective.experimental().use_unified_memory();
  ABSL_CHECK(!is_unified || effective.allocator() == OptionsProto::PAGED ||
             effective.allocator() == OptionsProto::BFC);

  int devices[kCardCount] = {};
  uint64_t limits[kCardCount] = {};
  for (const DevicePlan& device : plan.devices) {
    const int card = device.card.value();
    ABSL_CHECK(card >= 0 && card < kCardCount);
    ABSL_CHECK_GE(device.shares, 1);
    ABSL_CHECK_LE(device.limit_bytes, kLargestSettingBytes);
    ABSL_CHECK_LE(++devices[card], 256);
    limits[card] += device.limit_bytes;
    if (!effective.experimental().virtual_devices().empty()) {
      ABSL_CHECK_LE(limits[card] + plan.headroom_bytes, kCardBytes);
    }
    ABSL_CHECK(is_unified || limits[card] <= kCardBytes);
  }
}

std::string Describe(const absl::StatusOr<RuntimePlan>& plan) {
  if (!plan.ok()) return plan.status().ToString();
  std::string text = absl::StrCat(plan->headroom_bytes, " ", plan->pinned_limit_bytes);
  for (const DevicePlan& device : plan->devices) {
    absl::StrAppend(&text, ", ", device.card, " ", device.limit_bytes, " ", device.shares, " ",
                    device.priority);
  }
  return text;
}

void Check(absl::string_view text) {
  const absl::StatusOr<OptionsProto> parsed = ParseOptions(text);
  if (!parsed.ok()) return fuzz::CheckRefusal(parsed.status());
  AnnotatedOptions options(*parsed);
  Reload(options);

  const absl::StatusOr<RuntimePlan> plan = Plan(options);
  if (!plan.ok()) return fuzz::CheckRefusal(plan.status());
  CheckInvariants(*plan, options.proto());
  // The effective options, as a file, give the same Runtime.
  AnnotatedOptions reloaded = Reload(options);
  ABSL_CHECK_EQ(Describe(Plan(reloaded)), Describe(plan));
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
