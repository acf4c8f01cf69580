// Runs the soak on a GPU. Exits with 1 on a wrong byte, or if the card's or the host's memory
// grows.

#include <unistd.h>

#include <array>
#include <cstdint>
#include <fstream>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/resilience/soak.h"
#include "stream_executor/cuda/cuda_platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/heap_bytes.h"

ABSL_FLAG(absl::Duration, duration, absl::Minutes(2), "How long to run.");
ABSL_FLAG(uint64_t, limit_mb, 2048, "The allocator's limit.");

namespace sluice::test {
namespace {

constexpr int kSamples = 8;
constexpr int kStepsInRound = 500;
// Pools of events and slots keep the size of their busiest moment, so they creep up early on.
constexpr int64_t kMostGrowthBytes = 4 << 20;

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

absl::Status Run() {
  const auto platform = cuda::CreatePlatform();
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, platform->GetExecutor(0));
  SLUICE_ASSIGN_OR_RETURN(
      const auto allocator,
      CreatePagedAllocator(*executor, {.limit_bytes = absl::GetFlag(FLAGS_limit_mb) << 20}));
  SLUICE_ASSIGN_OR_RETURN(const auto soak, Soak::Create(allocator));
  const Soak::Counts& counts = soak->counts();

  absl::PrintF("%7s %10s %10s %9s %7s %7s %10s %9s %9s\n", "seconds", "blocks", "GiB", "refusals",
               "trims", "graphs", "card KiB", "heap KiB", "RSS KiB");
  std::array<std::array<int64_t, 2>, kSamples> held{};
  const absl::Time start = absl::Now();
  uint32_t seed = 0;
  for (int i = 0; i < kSamples; ++i) {
    do {
      SLUICE_RETURN_IF_ERROR(soak->RunRound(seed++, kStepsInRound));
    } while (absl::Now() - start < absl::GetFlag(FLAGS_duration) * (i + 1) / kSamples);
    SLUICE_RETURN_IF_ERROR(allocator->Trim());
    if (allocator->stats().pool_bytes != 0) return absl::InternalError("the pool has kept memory");
    SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor->GetMemoryInfo());
    held[i] = {static_cast<int64_t>(card.total_bytes - card.free_bytes), HeapBytes()};
    absl::PrintF("%7.0f %10d %10d %9d %7d %7d %10d %9d %9d\n",
                 absl::ToDoubleSeconds(absl::Now() - start), counts.verified_blocks.load(),
                 counts.verified_bytes >> 30, counts.refusals.load(), counts.trims.load(),
                 counts.graphs.load(), held[i][0] >> 10, held[i][1] >> 10, ResidentBytes() >> 10);
  }
  const AllocatorStats stats = allocator->stats();
  absl::PrintF("no wrong byte; the pool reached %d MiB of its %d, and moved %d GiB of pages\n",
               stats.peak_pool_bytes >> 20, stats.limit_bytes >> 20, stats.moved_bytes >> 30);
  for (int place = 0; place < 2; ++place) {
    if (held.back()[place] - held[1][place] > kMostGrowthBytes)
      return absl::InternalError("memory has grown since the first quarter");
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Soaks the paged allocator with 16 threads on 8 streams.");
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = sluice::test::Run();
  if (!status.ok()) std::cerr << "soak_benchmark: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
