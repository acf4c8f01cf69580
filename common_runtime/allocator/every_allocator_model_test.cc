// Seeded random programs, checked against a model of what is live.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/every_allocator_fixture.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

constexpr int kStreams = 3;

// The live blocks of all threads. A block is listed from after its allocation to before its free.
class Model {
 public:
  void Add(const DeviceMemory<uint32_t>& block, uint64_t alignment) {
    const auto start = reinterpret_cast<uintptr_t>(block.data());
    EXPECT_EQ(start % alignment, 0);
    internal::MutexLock lock(mutex_);
    const auto above = ends_.upper_bound(start);
    EXPECT_TRUE(above == ends_.end() || start + block.size_bytes() <= above->first);
    EXPECT_TRUE(above == ends_.begin() || std::prev(above)->second <= start);
    ends_[start] = start + block.size_bytes();
  }

  void Remove(const DeviceMemory<uint32_t>& block) {
    internal::MutexLock lock(mutex_);
    ends_.erase(reinterpret_cast<uintptr_t>(block.data()));
  }

 private:
  internal::Mutex mutex_;
  std::map<uintptr_t, uintptr_t> ends_;
};

// One thread's program. It writes a block's number to both of its ends on one stream, later copies
// them out on another, and frees the block at once. Any reuse that comes too early, and any page
// that moves from under a block, changes what was copied.
class Program {
 public:
  Program(Allocator& allocator, absl::Span<const std::unique_ptr<Stream>> streams, Model& model,
          DeviceMemory<uint32_t> results, uint32_t first_number)
      : allocator_(allocator),
        streams_(streams),
        model_(model),
        results_(results),
        first_number_(first_number),
        random_(first_number) {}

  bool done() const { return 2 * uint64_t{next_} == results_.size() && live_.empty(); }
  uint64_t live_blocks() const { return live_.size(); }
  uint64_t live_bytes() const {
    return SumOver([](const Live& live) { return live.view.size_bytes(); });
  }
  uint64_t alignments() const {
    return SumOver([](const Live& live) { return live.alignment; });
  }

  void Step() {
    if (random_() % 64 == 0) {
      ASSERT_OK(allocator_.Trim());
    }
    const bool can_allocate = 2 * uint64_t{next_} < results_.size();
    if (can_allocate && (live_.empty() || random_() % 100 < 55)) return Allocate();
    if (!live_.empty()) Free();
  }

 private:
  struct Live {
    // Empty for a raw block.
    Buffer<uint32_t> buffer;
    DeviceMemory<uint32_t> view;
    Stream* writer;
    uint32_t index;
    uint64_t alignment;
  };

  template <typename Get>
  uint64_t SumOver(Get get) const {
    uint64_t sum = 0;
    for (const Live& live : live_) sum += get(live);
    return sum;
  }
  Stream& AnyStream() { return *streams_[random_() % streams_.size()]; }

  void Allocate() {
    const uint64_t count =
        1 + random_() % (uint64_t{1} << (random_() % 3 == 0 ? 22 : random_() % 20));
    // With nothing of its own to free, it must be served once others and the streams catch up.
    const AllocateOptions options{
        .alignment = uint64_t{256} << (random_() % 8 == 0 ? random_() % 10 : 0),
        .wait_for_frees = live_.empty() ? absl::Seconds(30) : absl::ZeroDuration()};
    Live live{{}, {}, &AnyStream(), next_, options.alignment};
    absl::Status status;
    if (random_() % 2 == 0) {
      auto buffer = allocator_.Allocate<uint32_t>(count, *live.writer, options);
      status = buffer.status();
      if (status.ok()) live.view = live.buffer = *std::move(buffer);
    } else {
      const auto raw = allocator_.AllocateRaw(4 * count, *live.writer, options);
      status = raw.status();
      if (status.ok())
        live.view =
            DeviceMemory<uint32_t>::Adopt(static_cast<uint32_t*>(*raw), count, allocator_.kind());
    }
    if (absl::IsResourceExhausted(status) && !live_.empty()) {
      EXPECT_TRUE(GetOutOfMemoryReport(status).has_value());
      return Free();
    }
    ASSERT_OK(status);
    model_.Add(live.view, options.alignment);
    for (const uint64_t end : {uint64_t{0}, count - 1}) {
      ASSERT_OK(live.writer->Fill(*live.view.Slice(end, 1), first_number_ + next_));
    }
    ++next_;
    live_.push_back(std::move(live));
  }

  void Free() {
    std::swap(live_[random_() % live_.size()], live_.back());
    const Live live = std::move(live_.back());
    live_.pop_back();
    Stream& reader = random_() % 2 == 0 ? *live.writer : AnyStream();
    ASSERT_OK(reader.WaitFor(*live.writer));
    // Holds the reader back, so that the free comes while the block is in use.
    if (random_() % 8 == 0) {
      ASSERT_OK(reader.AddCallback([](const absl::Status&) {
        std::this_thread::sleep_for(std::chrono::microseconds(500));
      }));
    }
    ASSERT_OK(reader.Copy(*live.view.Slice(0, 1), *results_.Slice(2 * uint64_t{live.index}, 1)));
    ASSERT_OK(reader.Copy(*live.view.Slice(live.view.size() - 1, 1),
                          *results_.Slice(2 * uint64_t{live.index} + 1, 1)));
    model_.Remove(live.view);
    if (!live.buffer.empty()) return;
    // A raw block is freed on its reader, or else has that use recorded.
    const bool records_use = random_() % 2 == 0;
    if (records_use) {
      ASSERT_OK(allocator_.RecordRawUse(live.view.data(), reader));
    }
    ASSERT_OK(allocator_.DeallocateRaw(live.view.data(), records_use ? *live.writer : reader));
  }

  Allocator& allocator_;
  const absl::Span<const std::unique_ptr<Stream>> streams_;
  Model& model_;
  const DeviceMemory<uint32_t> results_;
  const uint32_t first_number_;
  std::mt19937 random_;
  uint32_t next_ = 0;
  std::vector<Live> live_;
};

// Runs a program on each thread, and calls `after_step` on it.
void RunPrograms(Executor& executor, Allocator& allocator, uint32_t thread_count,
                 uint32_t blocks_each, absl::FunctionRef<void(const Program&)> after_step) {
  std::vector<std::unique_ptr<Stream>> streams(kStreams);
  for (auto& stream : streams) {
    ASSERT_OK_AND_ASSIGN(stream, executor.CreateStream());
  }
  const uint64_t each = 2 * uint64_t{blocks_each};
  ASSERT_OK_AND_ASSIGN(const auto results, executor.Allocate<uint32_t>(thread_count * each));
  Model model;
  std::vector<std::thread> threads(thread_count);
  for (uint32_t t = 0; t < thread_count; ++t) {
    threads[t] = std::thread([&, t] {
      Program program(allocator, streams, model, *results.Slice(t * each, each), t * blocks_each);
      while (!program.done() && !testing::Test::HasFailure()) {
        program.Step();
        after_step(program);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();

  ASSERT_OK(executor.Synchronize());
  std::vector<uint32_t> seen(results.size());
  ASSERT_OK(streams[0]->CopyToHost(results, absl::MakeSpan(seen)));
  for (uint32_t i = 0; i < seen.size(); ++i) ASSERT_EQ(seen[i], i / 2);
  EXPECT_EQ(allocator.stats().allocations, thread_count * blocks_each);
  EXPECT_EQ(allocator.stats().bytes_in_use, 0);
  EXPECT_LE(allocator.stats().peak_bytes_in_use, allocator.stats().limit_bytes);
  ASSERT_OK(allocator.Trim());
  EXPECT_EQ(allocator.stats().pool_bytes, 0);
}

TEST_P(EveryAllocatorTest, ARandomProgramMatchesTheModel) {
  uint64_t peak = 0;
  RunPrograms(*executor_, *allocator_, /*thread_count=*/1, /*blocks_each=*/300,
              [&](const Program& program) {
                const AllocatorStats stats = allocator_->stats();
                peak = std::max(peak, program.live_bytes());
                EXPECT_GE(stats.bytes_in_use, program.live_bytes());
                EXPECT_LE(stats.bytes_in_use, GetParam().most_growth * program.live_bytes() +
                                                  GetParam().most_padding * program.live_blocks() +
                                                  program.alignments());
                EXPECT_LE(stats.bytes_in_use, stats.pool_bytes);
                EXPECT_GE(stats.peak_bytes_in_use, peak);
              });
  EXPECT_GT(peak, kLimit / 8);
}

TEST_P(EveryAllocatorTest, RandomProgramsOnManyThreadsMatchTheModel) {
  RunPrograms(*executor_, *allocator_, /*thread_count=*/6, /*blocks_each=*/60,
              [](const Program&) {});
}

}  // namespace
}  // namespace sluice::test
