// Times the calls whose cost could grow with the pool, the streams, a capture or the host's lead,
// at two sizes. Exits with 1 if ten times the size makes a call three times as slow. It runs on the
// Host platform, so that the time is Sluice's and not a driver's.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/graph.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr double kMostSlowdown = 3;

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result);
  return *std::move(result);
}

double MicrosecondsEach(size_t calls, absl::FunctionRef<void(size_t)> call) {
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < calls; ++i) call(i);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(calls);
}

// A device with one pool. Nothing touches its memory, so the machine need not have that much.
class Bench {
 public:
  explicit Bench(uint64_t limit_bytes = 0, size_t stream_count = 1)
      : pool_(Must(CreateMemoryPool(executor_, {.limit_bytes = limit_bytes}))) {
    while (streams_.size() < stream_count) streams_.push_back(Must(executor_.CreateStream()));
  }

  Executor& executor() { return executor_; }
  MemoryPool& pool() { return *pool_; }
  Stream& stream(size_t index = 0) { return *streams_[index % streams_.size()]; }
  Buffer<char> Allocate(uint64_t bytes, size_t stream_index = 0) {
    return Must(pool_->Allocate<char>(bytes, stream(stream_index)));
  }
  // Keeps the first stream behind for as long as the result lives.
  std::promise<void> Stall() {
    std::promise<void> gate;
    ABSL_CHECK_OK(stream().AddHostTask([opened = gate.get_future()] { opened.wait(); }));
    return gate;
  }

 private:
  const std::unique_ptr<Platform> platform_ = host::CreatePlatform({.memory_bytes = 65536 * kMiB});
  Executor& executor_ = *Must(platform_->GetExecutor(0));
  const std::shared_ptr<MemoryPool> pool_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

double FillHoles(size_t pages) {
  Bench bench(pages * 2 * kMiB);
  std::vector<Buffer<char>> blocks(pages);
  for (Buffer<char>& block : blocks) block = bench.Allocate(2 * kMiB);
  for (size_t i = 0; i < pages; i += 2) blocks[i].Reset();
  return MicrosecondsEach(100, [&](size_t i) { blocks[2 * i] = bench.Allocate(8 * kMiB); });
}

// The limit is 4% above the mean of the bytes in use, so a few requests are refused.
double ReplaceAtTheLimit(size_t count) {
  constexpr uint64_t kLargest = kMiB / 2;
  Bench bench(count * kLargest / 2 * 104 / 100, 4);
  std::mt19937 random(1);
  std::vector<Buffer<char>> blocks(count);
  auto replace = [&](size_t index) {
    blocks[index].Reset();
    auto next = bench.pool().Allocate<char>(1 + random() % kLargest, bench.stream(random()));
    if (next.ok()) blocks[index] = *std::move(next);
  };
  for (size_t i = 0; i < 8 * count; ++i) replace(i < count ? i : random() % count);
  return MicrosecondsEach(20'000, [&](size_t) { replace(random() % count); });
}

double UseTheLastStream(size_t streams) {
  Bench bench(0, streams);
  std::vector<Buffer<char>> kept(streams);
  for (size_t i = 0; i < streams; ++i) kept[i] = bench.Allocate(1024, i);
  return MicrosecondsEach(100'000, [&](size_t) { bench.Allocate(1024, streams - 1); });
}

double AllocateInACapture(size_t count) {
  Bench bench;
  std::mt19937 random(1);
  std::vector<Buffer<char>> blocks(count);
  double time = 0;
  Must(Graph::Capture(bench.stream(), [&] {
    time = MicrosecondsEach(2 * count, [&](size_t i) {
      blocks[i < count ? i : random() % count] = bench.Allocate(1 + random() % 65536);
    });
    return absl::OkStatus();
  }));
  return time;
}

double AllocateBehindABusyStream(size_t count) {
  Bench bench;
  const std::promise<void> gate = bench.Stall();
  return MicrosecondsEach(count, [&](size_t) {
    ABSL_CHECK_OK(bench.stream().Fill(Must(bench.executor().Allocate<int>(1)), 1));
  });
}

double RecaptureBehindABusyStream(size_t count) {
  Bench bench(0, 2);
  const Buffer<int> x = Must(bench.executor().Allocate<int>(1));
  auto body = [&] { return bench.stream(1).Fill(x, 1); };
  const std::unique_ptr<Graph> graph = Must(Graph::Capture(bench.stream(1), body));
  const std::promise<void> gate = bench.Stall();
  return MicrosecondsEach(count, [&](size_t) {
    Must(graph->Recapture(bench.stream(1), body));
    ABSL_CHECK_OK(graph->Launch(bench.stream()));
  });
}

double FindBlocks(size_t count) {
  Bench bench;
  std::mt19937 random(1);
  std::vector<Buffer<char>> blocks(count);
  for (Buffer<char>& block : blocks) block = bench.Allocate(1000);
  return MicrosecondsEach(100'000, [&](size_t) {
    ABSL_CHECK(bench.pool().FindBlock(blocks[random() % count].data() + 500).has_value());
  });
}

bool Run() {
  struct Case {
    absl::string_view name;
    double (*measure)(size_t);
    size_t size;
  };
  constexpr Case kCases[] = {
      {"Filling holes, among this many pages", FillHoles, 2000},
      {"Four streams at the limit, blocks", ReplaceAtTheLimit, 4000},
      {"The last of this many streams", UseTheLastStream, 200},
      {"Allocating in a capture, blocks", AllocateInACapture, 2000},
      {"Executor::Allocate, calls ahead", AllocateBehindABusyStream, 2000},
      {"Recapture and Launch, calls ahead", RecaptureBehindABusyStream, 1000},
      {"FindBlock, blocks", FindBlocks, 2000},
  };
  absl::PrintF("%-40s %7s %9s %12s %6s\n", "us a call", "size", "at that", "at ten times", "ratio");
  bool is_met = true;
  for (const Case& each : kCases) {
    auto best = [&](size_t size) {
      return std::min({each.measure(size), each.measure(size), each.measure(size)});
    };
    const double small = best(each.size);
    const double large = best(10 * each.size);
    absl::PrintF("%-40s %7d %9.3f %12.3f %6.2f\n", each.name, each.size, small, large,
                 large / small);
    is_met &= large < kMostSlowdown * small;
  }
  absl::PrintF("Each ratio is below %g: %v\n", kMostSlowdown, is_met);
  return is_met;
}

}  // namespace
}  // namespace sluice

int main() { return sluice::Run() ? 0 : 1; }
