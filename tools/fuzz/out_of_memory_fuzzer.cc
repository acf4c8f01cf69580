// The input is the payload of a status, and then an owner's tag.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"
#include "stream_executor/out_of_memory.h"
#include "tools/fuzz/target.h"

namespace sluice {
namespace {

auto Figures(const OutOfMemoryReport& report) {
  return std::tie(report.cause, report.requested_bytes, report.bytes_in_use, report.pool_bytes,
                  report.limit_bytes, report.largest_free_block_bytes, report.pending_bytes,
                  report.device_free_bytes, report.device_total_bytes);
}

void CheckRoundTrip(const OutOfMemoryReport& report) {
  absl::Status status = absl::ResourceExhaustedError("full");
  internal::AttachReport(report, status);
  const std::optional<OutOfMemoryReport> again = GetOutOfMemoryReport(status);
  ABSL_CHECK(again.has_value()) << status;
  ABSL_CHECK(Figures(*again) == Figures(report)) << status;
  ABSL_CHECK(absl::c_equal(again->top_owners, report.top_owners, [](const auto& a, const auto& b) {
    return a.tag == b.tag && a.bytes == b.bytes && a.blocks == b.blocks;
  })) << status;
}

void Check(absl::string_view text) {
  absl::Status status = absl::ResourceExhaustedError("full");
  internal::AttachReport({}, status);
  std::string payload_name;
  status.ForEachPayload([&](absl::string_view name, const absl::Cord&) { payload_name = name; });
  status.SetPayload(payload_name, absl::Cord(text));
  OutOfMemoryReport report = GetOutOfMemoryReport(status).value_or(OutOfMemoryReport());

  // A tag is the user's text, and may be anything.
  report.top_owners.push_back({.tag = std::string(text), .bytes = 2, .blocks = 1});
  CheckRoundTrip(report);
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
