#include "common_runtime/allocator/memory_pool.h"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/allocator_fixture.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/graph.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

// `allocator_` is the pool that each case asks last.
class MemoryPoolTest : public AllocatorTest {
 protected:
  static constexpr uint64_t kRoom = 32 * kMiB;
  static constexpr AllocateOptions kImpatient{.wait_for_frees = absl::Microseconds(1)};

  void SetUp() override {
    AllocatorTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(first_, CreateMemoryPool(*executor_, {.limit_bytes = kRoom}));
    ASSERT_OK_AND_ASSIGN(second_, first_->CreateSibling("weights"));
    allocator_ = second_;
  }

  Buffer<uint8_t> FromFirst(uint64_t bytes) { return *first_->Allocate<uint8_t>(bytes, *stream_); }

  std::shared_ptr<MemoryPool> first_;
  std::shared_ptr<MemoryPool> second_;
};

TEST_F(MemoryPoolTest, SiblingsHavePagesAndStatisticsOfTheirOwn) {
  EXPECT_EQ(second_->stats().address_space_bytes, 0);
  const auto one = FromFirst(kKiB);
  const auto two = Bytes(3 * kKiB);
  EXPECT_EQ(first_->stats().bytes_in_use, kKiB);
  EXPECT_EQ(second_->stats().bytes_in_use, 3 * kKiB);
  EXPECT_EQ(second_->stats().limit_bytes, kRoom);
  EXPECT_GT(second_->stats().pool_bytes, 0);
  EXPECT_EQ(first_->source_stats().held_bytes,
            first_->stats().pool_bytes + second_->stats().pool_bytes);
  EXPECT_FALSE(first_->FindBlock(two.data()).has_value());
  EXPECT_ERROR(first_->CreateSibling(""), kInvalidArgument, "name is empty");
}

TEST_F(MemoryPoolTest, SiblingsShareTheLimitAndARefusalSaysWhoHasIt) {
  const auto most = FromFirst(24 * kMiB);
  EXPECT_ERROR(second_->Allocate<uint8_t>(10 * kMiB, *stream_), kResourceExhausted,
               "The other pools that share it hold 24.00 MiB");
  EXPECT_EQ(Refusal(10 * kMiB).cause, OutOfMemoryCause::kLimit);
  EXPECT_EQ(Bytes(8 * kMiB).size(), 8 * kMiB);
  ASSERT_OK(first_->SetLimit(2 * kRoom));
  EXPECT_EQ(Bytes(40 * kMiB).size(), 40 * kMiB);
}

TEST_F(MemoryPoolTest, ALowerLimitTrimsEveryPool) {
  FromFirst(16 * kMiB);
  Bytes(16 * kMiB);
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK(second_->SetLimit(4 * kMiB));
  EXPECT_LE(first_->source_stats().held_bytes, 4 * kMiB);
  EXPECT_EQ(first_->source_stats().peak_held_bytes, kRoom);
  ASSERT_OK(first_->ResetPeaks());
  EXPECT_LE(first_->source_stats().peak_held_bytes, 4 * kMiB);
}

TEST_F(MemoryPoolTest, OnlyTheFreePagesThatAreNeededPassBetweenSiblings) {
  for (int round = 0; round < 3; ++round) {
    FromFirst(kRoom);
    const auto block = Bytes(8 * kMiB);
    ASSERT_OK(stream_->Fill(block, round));
    EXPECT_EQ(first_->stats().pool_bytes, 24 * kMiB);
    EXPECT_THAT(Download(block), testing::Each(round));
  }
  EXPECT_EQ(first_->source_stats().peak_held_bytes, kRoom);
}

TEST_F(MemoryPoolTest, ARequestWaitsForTheWorkThatUsesASiblingsFreePages) {
  allocator_ = first_;
  FreeUnderAStalledReader(*other_stream_, kRoom);
  allocator_ = second_;
  const absl::Status impatient =
      second_->Allocate<uint8_t>(kRoom, *stream_, {.wait_for_frees = absl::Milliseconds(1)})
          .status();
  EXPECT_ERROR(impatient, kResourceExhausted, "pending on streams");
  std::thread asking([&] { EXPECT_OK(stream_->Fill(Bytes(kRoom), 2)); });
  ExpectTheReaderSawOnes();
  asking.join();
}

TEST_F(MemoryPoolTest, ASiblingCannotKeepReusingThePagesThatARequestWaitsFor) {
  Gate gate(*stream_);
  FromFirst(kRoom);
  std::thread asking([&] {
    EXPECT_OK(second_->Allocate<uint8_t>(8 * kMiB, *other_stream_,
                                         {.wait_for_frees = absl::Seconds(60)}));
  });
  while (first_->Allocate<uint8_t>(kRoom, *stream_, kImpatient).ok()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // The rest of its pages are still its own.
  FromFirst(16 * kMiB);
  gate.Open();
  asking.join();
}

TEST_F(MemoryPoolTest, PagesGoBackToTheirPoolWhenTheRequestForThemHasGivenUp) {
  const Gate gate(*stream_);
  FromFirst(kRoom);
  EXPECT_FALSE(second_->Allocate<uint8_t>(8 * kMiB, *other_stream_, kImpatient).ok());
  EXPECT_OK(first_->Allocate<uint8_t>(kRoom, *stream_));
}

TEST_F(MemoryPoolTest, NoThreadIsRefusedThePagesThatAnotherHasJustCollected) {
  for (int round = 0; round < 50; ++round) {
    Gate gate(*stream_);
    FromFirst(kRoom);
    EXPECT_FALSE(second_->Allocate<uint8_t>(kRoom, *other_stream_, kImpatient).ok());
    std::vector<std::thread> threads(8);
    for (std::thread& thread : threads) {
      thread = std::thread([&] { EXPECT_OK(first_->Allocate<uint8_t>(2 * kMiB, *stream_)); });
    }
    gate.Open();
    for (std::thread& thread : threads) thread.join();
  }
}

TEST_F(MemoryPoolTest, ACaptureWaitsForJustThePagesThatItLacks) {
  const auto live = Bytes(26 * kMiB);
  auto freed_while_busy = FromFirst(4 * kMiB);
  ASSERT_OK(other_stream_->AddCallback(
      [](const absl::Status&) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }));
  ASSERT_OK(other_stream_->RecordUse(freed_while_busy));
  freed_while_busy.Reset();
  EXPECT_OK(Graph::Capture(*stream_, [&] {
    Bytes(2 * kMiB);
    return second_->Allocate<uint8_t>(6 * kMiB, *stream_).status();
  }));
}

TEST_F(MemoryPoolTest, ARequestThatTheLimitRulesOutWaitsForNoDroppedMemory) {
  const auto live = FromFirst(24 * kMiB);
  ASSERT_OK_AND_ASSIGN(auto plain, executor_->Allocate<uint8_t>(16 * kMiB));
  const Gate gate(*other_stream_);
  ASSERT_OK(other_stream_->Fill(plain, 1));
  plain.Reset();
  EXPECT_EQ(Refusal(10 * kMiB).cause, OutOfMemoryCause::kLimit);
}

TEST_F(MemoryPoolTest, ALimitThatIsLoweredWhileThePagesAreBusyHolds) {
  Gate gate(*stream_);
  ASSERT_OK(stream_->Fill(Bytes(kRoom), 1));
  ASSERT_OK(second_->SetLimit(4 * kMiB));
  auto fits = Bytes(3 * kMiB);
  EXPECT_EQ(Refusal(3 * kMiB).cause, OutOfMemoryCause::kLimit);
  fits.Reset();
  gate.Open();
  ASSERT_OK(executor_->Synchronize());
  for (int i = 0; i < 1'000'000 && second_->stats().pool_bytes > 4 * kMiB; ++i) Bytes(3 * kMiB);
  EXPECT_LE(second_->stats().pool_bytes, 4 * kMiB);
}

TEST_F(MemoryPoolTest, ACaptureThatFitsCountsNoRefusal) {
  ASSERT_OK(Graph::Capture(*stream_, [&] {
    Bytes(kRoom);
    Bytes(kKiB);
    return absl::OkStatus();
  }));
  EXPECT_EQ(second_->stats().refusals, 0);
}

TEST_F(MemoryPoolTest, AListenerThatComesAndGoesHearsEachFreeAfterItsAllocation) {
  struct Pairing : AllocationListener {
    void OnAllocate(const AllocationEvent& event) override {
      const std::scoped_lock lock(mutex);
      EXPECT_TRUE(live.emplace(event.address, event.id).second || is_removed);
      ++heard;
    }
    void OnFree(const AllocationEvent& event) override {
      const std::scoped_lock lock(mutex);
      const auto entry = live.extract(event.address);
      EXPECT_TRUE(is_removed || (!entry.empty() && entry.mapped() == event.id));
    }
    std::mutex mutex;
    std::map<void*, uint64_t> live;
    std::atomic<int> heard{0};
    std::atomic<bool> is_removed{false};
  };
  std::atomic<bool> stop{false};
  auto work = [&](Stream* stream) {
    while (!stop) {
      const auto block = Bytes(kKiB, stream);
      EXPECT_OK(second_->DeallocateRaw(*second_->AllocateRaw(kKiB, *stream), *stream));
    }
  };
  std::thread one(work, stream_.get());
  std::thread two(work, other_stream_.get());
  for (int round = 0; round < 30; ++round) {
    const auto listener = std::make_shared<Pairing>();
    EXPECT_OK(second_->AddListener(listener));
    while (listener->heard < 20) std::this_thread::yield();
    listener->is_removed = true;
    EXPECT_OK(second_->RemoveListener(*listener));
  }
  stop = true;
  one.join();
  two.join();
}

TEST_F(MemoryPoolTest, APoolThatOnlyABufferKeepsStillGivesUpItsFreePages) {
  const auto survivor = FromFirst(2 * kMiB);
  auto freed_later = FromFirst(30 * kMiB);
  first_.reset();
  freed_later.Reset();
  EXPECT_EQ(Bytes(30 * kMiB).size(), 30 * kMiB);
}

TEST_F(MemoryPoolTest, ADestroyedSiblingsMemoryServesTheNextRequest) {
  ASSERT_OK(stream_->Fill(FromFirst(kRoom), 1));
  first_.reset();
  EXPECT_EQ(Bytes(kRoom).size(), kRoom);
}

TEST_F(MemoryPoolTest, AThousandSiblingsFitInTheAddresses) {
  ASSERT_OK_AND_ASSIGN(first_, CreateMemoryPool(*executor_));
  std::vector<std::shared_ptr<MemoryPool>> pools(1000);
  for (std::shared_ptr<MemoryPool>& pool : pools) {
    ASSERT_OK_AND_ASSIGN(pool, first_->CreateSibling("a graph"));
    ASSERT_OK(pool->Allocate<uint8_t>(1, *stream_));
    ASSERT_OK(pool->Trim());
    ASSERT_LE(pool->stats().address_space_bytes, kGiB);
  }
}

TEST_F(MemoryPoolTest, ThreadsThatTakeEachOthersPagesKeepTheLimitAndTheirData) {
  auto work = [&](MemoryPool& pool, Stream& stream, uint8_t value) {
    std::mt19937 random(value);
    for (int i = 0; i < 100; ++i) {
      const uint64_t bytes = (1 + random() % 15) * kMiB;
      ASSERT_OK_AND_ASSIGN(
          const auto block,
          pool.Allocate<uint8_t>(bytes, stream, {.wait_for_frees = absl::Seconds(60)}));
      const DeviceMemory<uint8_t> end = *block.Slice(bytes - 8, 8);
      std::vector<uint8_t> seen(8);
      ASSERT_OK(stream.Fill(end, value));
      ASSERT_OK(stream.CopyToHost(end, absl::MakeSpan(seen)));
      ASSERT_THAT(seen, testing::Each(value));
    }
  };
  ASSERT_OK(first_->SetLimit(20 * kMiB));
  std::thread other([&] { work(*first_, *other_stream_, 1); });
  work(*second_, *stream_, 2);
  other.join();
  EXPECT_LE(first_->source_stats().peak_held_bytes, 20 * kMiB);
}

TEST_F(MemoryPoolTest, ListsEveryKindOfBlockWithItsOwner) {
  ASSERT_OK_AND_ASSIGN(const auto budget, CreateBudgetAllocator(second_, {"tenant", kRoom}));
  ASSERT_OK_AND_ASSIGN(const auto tagged, second_->Allocate<char>(100, *stream_, {.tag = "kv"}));
  ASSERT_OK_AND_ASSIGN(void* const raw, second_->AllocateRaw(200, *stream_, {}, {"a.cc", 7}));
  ASSERT_OK_AND_ASSIGN(void* const used, second_->AllocateRaw(300, *stream_, {.tag = "used"}));
  ASSERT_OK(second_->RecordRawUse(used, *other_stream_));
  ASSERT_OK_AND_ASSIGN(const auto adapted, budget->Allocate<char>(400, *stream_));
  Bytes(500);
  using testing::FieldsAre;
  EXPECT_THAT(
      second_->ListBlocks(),
      testing::ElementsAre(FieldsAre(tagged.data(), 100, "kv"), FieldsAre(raw, 200, "a.cc:7"),
                           FieldsAre(used, 300, "used"), FieldsAre(adapted.data(), 400, "tenant")));
  for (void* const block : {raw, used}) EXPECT_OK(second_->DeallocateRaw(block, *stream_));
}

TEST_F(MemoryPoolTest, FindsTheBlockThatHasAnAddressAsBlocksComeAndGo) {
  std::mt19937 random(1);
  std::vector<Buffer<uint8_t>> blocks(300);
  std::map<const uint8_t*, uint64_t> live;
  auto expect_found = [&](const uint8_t* address) {
    const auto next = live.upper_bound(address);
    const bool is_live =
        next != live.begin() && address < std::prev(next)->first + std::prev(next)->second;
    const std::optional<MemoryPool::Block> found = second_->FindBlock(address);
    ASSERT_EQ(found.has_value(), is_live);
    if (!found.has_value()) return;
    EXPECT_EQ(found->address, std::prev(next)->first);
    EXPECT_EQ(found->bytes, std::prev(next)->second);
  };
  for (int step = 0; step < 3000 && !HasFailure(); ++step) {
    // The first three blocks are large, and in this room they are often stitched.
    const size_t index = random() % (step % 4 == 0 ? 3 : blocks.size());
    Buffer<uint8_t>& block = blocks[index];
    const uint8_t* const freed = block.data();
    live.erase(freed);
    block.Reset();
    expect_found(freed);
    block = Bytes(index < 3 ? 2 * kMiB + random() % (5 * kMiB) : 1 + random() % 5000,
                  step % 16 == 0 ? other_stream_.get() : stream_.get());
    live[block.data()] = block.size();
    for (const Buffer<uint8_t>* each : {&block, &blocks[random() % blocks.size()]}) {
      if (each->empty()) continue;
      for (const uint64_t offset : {uint64_t{0}, each->size() - 1, each->size()}) {
        expect_found(each->data() + offset);
      }
    }
  }
  EXPECT_GT(second_->stats().moved_bytes, 0);
  EXPECT_EQ(second_->ListBlocks().size(), live.size());
}

}  // namespace
}  // namespace sluice::test
