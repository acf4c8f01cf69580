// The input is a trace file. This also drives the header, the builder and the gzip layer.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/trace/trace.h"
#include "common_runtime/trace/trace_reader.h"
#include "common_runtime/trace/trace_writer.h"
#include "tools/fuzz/target.h"
#include "zlib.h"

namespace sluice {
namespace {

// Small enough for a mutant to pass, apart from the file's size, which compression changes.
constexpr TraceLimits kLimits = {
    .rows = 100, .file_bytes = 1 << 20, .line_bytes = 300, .header_line = 8, .streams = 4};

// Works out the trace's totals from its events, and checks each event as trace.h describes it.
void CheckInvariants(const Trace& trace) {
  std::map<uint32_t, uint64_t> live;
  uint64_t live_bytes = 0;
  Trace expected;
  for (const TraceEvent& event : trace.events) {
    ABSL_CHECK_LT(event.block, trace.block_count);
    ABSL_CHECK_LE(event.stream, expected.stream_count);
    if (event.stream == expected.stream_count) ++expected.stream_count;
    if (event.is_free) {
      const auto block = live.extract(event.block);
      ABSL_CHECK(!block.empty() && block.mapped() == event.bytes);
      live_bytes -= event.bytes;
    } else {
      ABSL_CHECK(live.emplace(event.block, event.bytes).second);
      ABSL_CHECK(!__builtin_add_overflow(live_bytes, event.bytes, &live_bytes));
    }
    expected.block_count = std::max<uint32_t>(expected.block_count, live.size());
    expected.peak_live_bytes = std::max(expected.peak_live_bytes, live_bytes);
  }
  ABSL_CHECK_EQ(trace.block_count, expected.block_count);
  ABSL_CHECK_EQ(trace.stream_count, expected.stream_count);
  ABSL_CHECK_EQ(trace.peak_live_bytes, expected.peak_live_bytes);
  for (const uint16_t tag : trace.allocation_tags) ABSL_CHECK_LT(tag, trace.tags.size());
  if (!trace.tags.empty()) {
    const size_t frees = (trace.events.size() - live.size()) / 2;
    ABSL_CHECK_EQ(trace.allocation_tags.size(), trace.events.size() - frees);
  }
  ABSL_CHECK_LE(trace.stream_count, kLimits.streams);
  ABSL_CHECK_LE(trace.events.size() + trace.skipped_frees, kLimits.rows);
}

// The events or the error, in a form that does not depend on the file's path.
std::string Describe(const absl::StatusOr<Trace>& trace, const fuzz::MemoryFile& file) {
  if (!trace.ok()) {
    absl::string_view message = trace.status().message();
    ABSL_CHECK(absl::ConsumePrefix(&message, file.path())) << message;
    return std::string(message);
  }
  std::string text;
  for (const TraceEvent& event : trace->events) {
    absl::StrAppend(&text, event.is_free ? " -" : " +", event.block, ":", event.bytes, "@",
                    event.stream);
  }
  return text;
}

std::string Read(const fuzz::MemoryFile& file) {
  return Describe(ReadTrace(file.path(), kLimits), file);
}

std::string ReadRewritten(const Trace& trace) {
  const fuzz::MemoryFile file;
  const std::unique_ptr<TraceWriter> writer = TraceWriter::Create(file.path()).value();
  for (const TraceEvent& event : trace.events) {
    writer->Write(event.is_free, event.block, event.bytes, event.stream);
  }
  ABSL_CHECK_OK(writer->Flush());
  return Read(file);
}

std::string ReadGzipped(absl::string_view text) {
  const fuzz::MemoryFile file;
  gzFile gzip = gzopen(file.path().c_str(), "wb1");
  ABSL_CHECK_EQ(gzfwrite(text.data(), 1, text.size(), gzip), text.size());
  ABSL_CHECK_EQ(gzclose(gzip), Z_OK);
  return Read(file);
}

void Check(absl::string_view bytes) {
  const fuzz::MemoryFile file(bytes);
  const absl::StatusOr<Trace> trace = ReadTrace(file.path(), kLimits);
  const std::string outcome = Describe(trace, file);
  if (trace.ok()) {
    CheckInvariants(*trace);
    ABSL_CHECK_EQ(ReadRewritten(*trace), outcome);
  } else {
    fuzz::CheckRefusal(trace.status(),
                       {absl::StatusCode::kInvalidArgument, absl::StatusCode::kOutOfRange,
                        absl::StatusCode::kDataLoss});
  }
  if (!absl::StartsWith(bytes, "\x1F\x8B")) ABSL_CHECK_EQ(ReadGzipped(bytes), outcome);
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
