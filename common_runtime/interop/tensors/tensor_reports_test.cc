#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/tensor_fixture.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::tensors {
namespace {

using TensorReportTest = TensorTest;

TEST_F(TensorReportTest, FiguresFollowTensorsAndCanBeReset) {
  Allocate(1);
  Free(Allocate(kPage));
  Statistics figures = allocator_->GetStatistics();
  EXPECT_THAT(figures.allocated_bytes[kTotal],
              testing::FieldsAre(512, kPage + 512, kPage + 512, kPage));
  EXPECT_EQ(figures.requested_bytes[PartFor(internal::kSmall)].current, 1);
  allocator_->ResetPeaks();
  allocator_->ResetSums();
  figures = allocator_->GetStatistics();
  EXPECT_THAT(figures.allocated_bytes[kTotal], testing::FieldsAre(512, 512, 0, 0));
}

TEST_F(TensorReportTest, ARefusalNamesTheOwnersAndWhatPoolsKeep) {
  RouteAllTo(kPool);
  Free(Allocate(2 * kPage));
  ASSERT_OK(allocator_->EndRoute(kPool));
  Allocate();
  auto refusal = [&] { return allocator_->Allocate(2 * kPage, main_, nullptr).status(); };
  EXPECT_THAT(refusal().message(),
              testing::ContainsRegex("4.00 MiB .*graphs and MemPools keep\n.*"
                                     "2.00 MiB in 1 block: tensors .*verdict: +limit"));
  framework_.owners = {{"train.py:7", kPage, 1}};
  EXPECT_EQ(GetOutOfMemoryReport(refusal())->top_owners.back().tag, "train.py:7");
  EXPECT_EQ(allocator_->GetStatistics().refusals, 2);
}

TEST_F(TensorReportTest, ATraceHasTheTensorsThatWereAllocatedWhileItRan) {
  const std::string path = testing::TempDir() + "/tensors.csv";
  void* const earlier = Allocate(1);
  EXPECT_FALSE(allocator_->StartTrace(path + "/no/such/folder").ok());
  ASSERT_OK(allocator_->StartTrace(path));
  EXPECT_TRUE(absl::IsFailedPrecondition(allocator_->StartTrace(path)));
  void* const first = Allocate(100);
  void* const second = Allocate(200);
  Record(first, side_);
  Free(earlier);
  Free(first);
  ASSERT_OK(allocator_->StopTrace());
  Free(second);
  EXPECT_TRUE(absl::IsFailedPrecondition(allocator_->StopTrace()));

  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_EQ(text.str(), "op,id,bytes,stream\nalloc,0,100,0\nalloc,1,200,0\nfree,0,100,1\n");
}

// Random programs, whose tensors each have a mark in every page.
class TensorModelTest : public TensorTest {
 protected:
  static constexpr uint64_t kRoom = 48 * kPage;
  static constexpr PoolId kPools[] = {{0, 0}, {0, 0}, {1, 0}, {2, 0}, {0, 1}};

  struct Live {
    uint64_t bytes = 0;
    char mark = 0;
  };

  void Step(std::mt19937& random, std::map<char*, Live>& live) {
    if (!live.empty() && random() % 32 < live.size()) {
      const auto tensor = std::next(live.begin(), static_cast<ptrdiff_t>(random() % live.size()));
      for (uint64_t at = 0; at < tensor->second.bytes; at += kPage / 2) {
        ASSERT_EQ(tensor->first[at], tensor->second.mark);
      }
      if (random() % 4 == 0) Record(tensor->first, side_);
      Free(tensor->first);
      live.erase(tensor);
      return;
    }
    const uint64_t bytes = 1 + random() % (uint64_t{1000} << random() % 15);
    const auto change = allocator_->Allocate(bytes, random() % 4 == 0 ? side_ : main_, nullptr);
    if (!change.ok()) return;
    auto* const address = static_cast<char*>(change->address);
    ASSERT_EQ(internal::ToAddress(address) % 512, 0);
    live[address] = {bytes, static_cast<char>(random())};
    for (uint64_t at = 0; at < bytes; at += kPage / 2) address[at] = live[address].mark;
  }

  // The snapshot tiles, has the live tensors, and agrees with the figures.
  void ExpectASoundSnapshot(const std::map<char*, Live>& live) {
    uint64_t reserved[2] = {};
    uint64_t active[2] = {};
    std::map<PoolId, uint64_t> by_pool;
    size_t found = 0;
    for (const Segment& segment : allocator_->ListSegments()) {
      reserved[segment.is_large] += segment.bytes;
      by_pool[segment.pool] += segment.bytes;
      uint64_t address = segment.address;
      for (const Segment::Block& block : segment.blocks) {
        if (block.state != Segment::Block::State::kFree) active[segment.is_large] += block.bytes;
        if (block.state == Segment::Block::State::kAllocated) {
          found += live.count(static_cast<char*>(internal::ToPointer(address)));
          ASSERT_EQ(allocator_->Find(internal::ToPointer(address))->pool, segment.pool);
        }
        address += block.bytes;
      }
      ASSERT_EQ(address, segment.address + segment.bytes);
    }
    ASSERT_EQ(found, live.size());
    const Statistics figures = allocator_->GetStatistics();
    for (const internal::SizeClass size_class : internal::kSizeClasses) {
      ASSERT_EQ(figures.reserved_bytes[PartFor(size_class)].current, reserved[size_class]);
      ASSERT_EQ(figures.active_bytes[PartFor(size_class)].current, active[size_class]);
    }
    for (const auto& [pool, counters] : figures.reserved_bytes_by_pool) {
      ASSERT_EQ(CurrentTotal(counters), by_pool[pool]);
    }
    ASSERT_LE(Reserved(), kRoom);
    ASSERT_EQ(Reserved(), card_bytes_ - first_->GetMemoryInfo()->free_bytes);
  }

  // As PyTorch's viewer does, this finds a segment for each event.
  void ExpectEventsToReplay() {
    internal::FreeRanges mapped;
    for (const Event& event : framework_.events) {
      const internal::AddressRange range{event.address, event.bytes};
      const auto around = mapped.Overlapping(range);
      if (event.action == Event::Action::kMap || event.action == Event::Action::kAddPlainSegment) {
        ASSERT_FALSE(around.has_value());
        mapped.Add(range, {true, true});
      } else if (event.action != Event::Action::kRefusal) {
        ASSERT_TRUE(around.has_value() && around->start <= range.start &&
                    around->end() >= range.end());
      }
      if (event.action == Event::Action::kUnmap ||
          event.action == Event::Action::kRemovePlainSegment) {
        mapped.Remove(range);
      }
    }
    EXPECT_TRUE(mapped.empty());
  }

  void SetUp() override {
    TensorTest::SetUp();
    SetLimit(kRoom);
    card_bytes_ = first_->GetMemoryInfo()->free_bytes;
  }

  uint64_t card_bytes_ = 0;
};

TEST_F(TensorModelTest, TensorsKeepTheirContentsAndEveryReportAgrees) {
  framework_.wants_events = true;
  std::mt19937 random(1);
  std::map<char*, Live> live;
  std::vector<PoolId> retained;
  for (int phase = 0; phase < 150; ++phase) {
    const PoolId pool = kPools[random() % std::size(kPools)];
    if (pool.second != 0) allocator_->RetainPool(retained.emplace_back(pool), nullptr);
    if (pool != PoolId()) RouteAllTo(retained.emplace_back(pool));
    for (int i = 0; i < 40; ++i) ASSERT_NO_FATAL_FAILURE(Step(random, live));
    if (pool != PoolId()) {
      ASSERT_OK(allocator_->EndRoute(pool));
      const auto checkpoint = allocator_->SavePool(pool).value();
      for (void* address : allocator_->ListPoolTensors(pool)) Free(address);
      ASSERT_OK(allocator_->RestorePool(*checkpoint));
    }
    for (; !retained.empty() && random() % 3 != 0; retained.pop_back()) {
      ASSERT_OK(allocator_->ReleasePool(retained.back()));
    }
    if (random() % 8 == 0) ReservedAfterEmptying();
    ASSERT_NO_FATAL_FAILURE(ExpectASoundSnapshot(live));
  }
  EXPECT_GT(allocator_->GetAllocatorStats().moved_bytes, kRoom);
  EXPECT_GT(allocator_->GetStatistics().refusals, 0);
  for (const auto& [address, tensor] : live) Free(address);
  for (const PoolId& pool : retained) ASSERT_OK(allocator_->ReleasePool(pool));
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  ExpectEventsToReplay();
}

TEST_F(TensorModelTest, ThreadsShareTheCardWhileTheDriverRefusesMemory) {
  auto work = [&](int seed) {
    std::mt19937 random(seed);
    std::map<char*, Live> live;
    const PoolId pool = kPools[seed];
    if (pool.second != 0) allocator_->RetainPool(pool, nullptr);
    auto is_this_thread = [id = std::this_thread::get_id()](CUstream) {
      return id == std::this_thread::get_id();
    };
    if (pool != PoolId()) allocator_->BeginRoute(pool, is_this_thread, std::nullopt);
    for (int i = 1; i <= 600; ++i) {
      Step(random, live);
      if (i % 100 != 0) continue;
      EXPECT_OK(allocator_->EmptyCache());
      for (const char* call : {"cuMemCreate", "cuMemMap", "cuMemAlloc", "cuEventCreate"}) {
        fake_->FailCall(call, 1 + static_cast<int>(random() % 4), CUDA_ERROR_OUT_OF_MEMORY);
      }
    }
    for (const auto& [address, tensor] : live) Free(address);
    if (pool != PoolId()) StopRoutingTo(pool);
    if (pool.second != 0) {
      EXPECT_OK(allocator_->ReleasePool(pool));
    }
  };
  std::vector<std::thread> threads;
  for (const int seed : {0, 1, 2, 4}) threads.emplace_back(work, seed);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  ExpectASoundSnapshot({});
}

}  // namespace
}  // namespace sluice::tensors
