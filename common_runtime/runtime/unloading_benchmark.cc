// Loads and unloads a Runtime many times, with a GEMM in each, beside a stream that is never idle.
// Exits with 1 on a wrong result, or if the card's memory, the heap or the addresses in use grow.

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common_runtime/runtime/runtime.h"
#include "stream_executor/blas.h"
#include "stream_executor/event.h"
#include "stream_executor/executor.h"
#include "stream_executor/matrix.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/heap_bytes.h"

ABSL_FLAG(uint32_t, cycles, 10000, "How many Runtimes to load and unload.");
ABSL_FLAG(std::string, options, "platform: 'CUDA'", "Those of each Runtime.");

namespace sluice::test {
namespace {

constexpr uint32_t kSamples = 5;
constexpr int64_t kMostGrowthBytes = 2 << 20;
// The driver and malloc reserve some for themselves now and then.
constexpr int64_t kMostAddressGrowthBytes = int64_t{1} << 30;

struct Usage {
  int64_t card_bytes = 0;
  int64_t heap_bytes = 0;
  int64_t address_bytes = 0;
};

absl::StatusOr<Usage> ReadUsage(Executor& executor) {
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor.GetMemoryInfo());
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return Usage{static_cast<int64_t>(card.total_bytes - card.free_bytes), HeapBytes(),
               pages * getpagesize()};
}

// Keeps several milliseconds of work queued on `stream`, and leaves the card's cores free.
absl::Status KeepBusy(Stream& stream, const std::atomic<bool>& stop) {
  constexpr size_t kDepth = 4;
  std::deque<std::unique_ptr<Event>> queued;
  while (!stop) {
    SLUICE_RETURN_IF_ERROR(
        stream.AddCallback([](const absl::Status&) { absl::SleepFor(absl::Milliseconds(2)); }));
    SLUICE_ASSIGN_OR_RETURN(queued.emplace_back(), stream.executor().CreateEvent());
    SLUICE_RETURN_IF_ERROR(stream.Record(*queued.back()));
    if (queued.size() < kDepth) continue;
    SLUICE_RETURN_IF_ERROR(queued.front()->Synchronize());
    queued.pop_front();
  }
  return absl::OkStatus();
}

absl::Status Serve(Device& device) {
  SLUICE_ASSIGN_OR_RETURN(const auto stream, device.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto pinned, device.GetPinnedAllocator());
  SLUICE_ASSIGN_OR_RETURN(const auto result, pinned->Allocate<float>(4, *stream));
  SLUICE_ASSIGN_OR_RETURN(const auto a, device.Allocate<float>(4, *stream));
  SLUICE_ASSIGN_OR_RETURN(const auto c, device.Allocate<float>(4, *stream));
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, device.GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto values, result.HostSpan());
  values[0] = 0;  // The memory may hold the last model's result.
  SLUICE_RETURN_IF_ERROR(stream->Fill(a, 3));
  SLUICE_RETURN_IF_ERROR(
      blas->Gemm(*stream, RowMajor(a, 2, 2), RowMajor(a, 2, 2), RowMajor(c, 2, 2)));
  SLUICE_RETURN_IF_ERROR(stream->Copy(c, result));
  SLUICE_RETURN_IF_ERROR(stream->Synchronize());
  return values[0] == 18 ? absl::OkStatus() : absl::InternalError("the product is wrong");
}

absl::Status Cycle(const RuntimeOptions& options, Stream& busy) {
  const uint32_t cycles = (absl::GetFlag(FLAGS_cycles) + kSamples - 1) / kSamples;
  absl::PrintF("%7s %10s %10s %14s %8s %10s %11s\n", "cycles", "card KiB", "heap KiB",
               "addresses MiB", "load us", "unload us", "found idle");
  std::unique_ptr<Runtime> runtime;
  std::optional<Usage> first;
  Usage last;
  for (uint32_t sample = 1; sample <= kSamples; ++sample) {
    absl::Duration loading;
    absl::Duration unloading;
    int found_idle = 0;
    for (uint32_t i = 0; i < cycles; ++i) {
      SLUICE_ASSIGN_OR_RETURN(const bool is_idle, busy.IsIdle());
      found_idle += static_cast<int>(is_idle);
      const absl::Time start = absl::Now();
      runtime.reset();
      const absl::Time unloaded = absl::Now();
      SLUICE_ASSIGN_OR_RETURN(runtime, Runtime::Create(options));
      SLUICE_RETURN_IF_ERROR(Serve(runtime->default_device()));
      unloading += unloaded - start;
      loading += absl::Now() - unloaded;
    }
    SLUICE_ASSIGN_OR_RETURN(last, ReadUsage(busy.executor()));
    if (!first.has_value()) first = last;
    absl::PrintF("%7d %10d %10d %14d %8.0f %10.0f %11d\n", sample * cycles, last.card_bytes >> 10,
                 last.heap_bytes >> 10, last.address_bytes >> 20,
                 absl::ToDoubleMicroseconds(loading) / cycles,
                 absl::ToDoubleMicroseconds(unloading) / cycles, found_idle);
  }
  const bool is_flat = last.card_bytes - first->card_bytes <= kMostGrowthBytes &&
                       last.heap_bytes - first->heap_bytes <= kMostGrowthBytes &&
                       last.address_bytes - first->address_bytes <= kMostAddressGrowthBytes;
  return is_flat ? absl::OkStatus() : absl::InternalError("memory has grown since the first row");
}

absl::Status Run() {
  SLUICE_ASSIGN_OR_RETURN(const auto options, RuntimeOptions::Parse(absl::GetFlag(FLAGS_options)));
  SLUICE_ASSIGN_OR_RETURN(const auto neighbour, Runtime::Create(options));
  SLUICE_ASSIGN_OR_RETURN(const auto busy, neighbour->default_device().CreateStream());
  std::atomic<bool> stop = false;
  absl::Status fed;
  std::thread feeder([&] { fed = KeepBusy(*busy, stop); });
  absl::Status status = Cycle(options, *busy);
  stop = true;
  feeder.join();
  status.Update(fed);
  return status;
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Loads and unloads Runtimes beside a stream that is never idle.");
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = sluice::test::Run();
  if (!status.ok()) std::cerr << "unloading_benchmark: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
