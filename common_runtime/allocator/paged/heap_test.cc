#include "common_runtime/allocator/paged/heap.h"

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "common_runtime/allocator/paged/chunk.h"
#include "gtest/gtest.h"
#include "stream_executor/base/address_range.h"

namespace sluice::internal {
namespace {

constexpr uint64_t kBase = uint64_t{1} << 40;

void AddFree(Heap& heap, AddressRange range, bool may_join = true) {
  heap.Free(heap.Add(range, {may_join, may_join}), 0, 0);
}

Chunk* Take(Heap& heap, uint64_t bytes, uint64_t alignment = kChunkUnit) {
  heap.EnsureSpare();
  Chunk* chunk = heap.TakeAligned({bytes, alignment});
  if (chunk != nullptr) chunk->state = Chunk::State::kRaw;
  return chunk;
}

TEST(HeapTest, TakesTheLowEndOfTheBestFit) {
  Heap heap;
  AddFree(heap, {kBase, 4096});
  AddFree(heap, {2 * kBase, 1024});
  AddFree(heap, {3 * kBase, 2048});
  EXPECT_EQ(Take(heap, 1280)->address, 3 * kBase);
  EXPECT_EQ(Take(heap, 768)->address, 3 * kBase + 1280);
  EXPECT_EQ(Take(heap, 256)->address, 2 * kBase);
  EXPECT_EQ(Take(heap, 4352), nullptr);
}

TEST(HeapTest, MergedChunksHaveTheLatestPosition) {
  Heap heap;
  AddFree(heap, {kBase, 768});
  Chunk* chunks[] = {Take(heap, 256), Take(heap, 256), Take(heap, 256)};
  heap.Free(*chunks[0], 9, 0);
  heap.Free(*chunks[2], 5, 0);
  heap.Free(*chunks[1], 7, 0);
  EXPECT_EQ(Take(heap, 256)->position, 9);
  EXPECT_EQ(Take(heap, 512)->position, 9);
}

TEST(HeapTest, ASmallFreeLeavesTheRestOfItsHoleIdle) {
  Heap heap;
  heap.Free(heap.Add({kBase, 100 * kBusyUnit}, {true, true}), /*position=*/5, /*passed=*/4);
  heap.Free(*Take(heap, 256), 5, 4);
  EXPECT_EQ(heap.LastBefore(kBase + 100 * kBusyUnit)->busy_end, kBase / kBusyUnit + 100);
  heap.Free(*Take(heap, 256), 6, 5);
  EXPECT_EQ(heap.LastBefore(kBase + 100 * kBusyUnit)->busy_end, kBase / kBusyUnit + 1);
}

TEST(HeapTest, RangesJoinOnlyWhereAllowed) {
  Heap heap;
  AddFree(heap, {kBase, 256});
  AddFree(heap, {kBase + 256, 256}, /*may_join=*/false);
  EXPECT_EQ(Take(heap, 512), nullptr);
  AddFree(heap, {kBase + 512, 256});
  EXPECT_EQ(Take(heap, 512)->address, kBase + 256);
}

TEST(HeapTest, ServesEverySizeUpToItsLimit) {
  for (uint64_t bytes = kChunkUnit; bytes < Bins::kSizeLimit; bytes *= 2) {
    Heap heap;
    AddFree(heap, {kBase, 2 * bytes - kChunkUnit});
    EXPECT_EQ(heap.bins().LargestBytes(), 2 * bytes - kChunkUnit);
    heap.EnsureSpare();
    EXPECT_NE(heap.Take(2 * bytes - kChunkUnit), nullptr);
  }
}

// The model is one flag for each unit. A request must succeed exactly when the model has room.
TEST(HeapTest, ARandomProgramMatchesAModel) {
  constexpr uint64_t kUnits = 2048;
  std::mt19937 random(1);
  Heap heap;
  AddFree(heap, {kBase, kUnits * kChunkUnit});
  std::vector<bool> is_free(kUnits, true);
  auto mark = [&](AddressRange range, bool value) {
    for (uint64_t at = range.start; at < range.end(); at += kChunkUnit) {
      ASSERT_NE(is_free[(at - kBase) / kChunkUnit], value);
      is_free[(at - kBase) / kChunkUnit] = value;
    }
  };
  std::vector<Chunk*> taken;
  std::vector<AddressRange> removed;
  auto pop_any = [&](auto& list) {
    std::swap(list[random() % list.size()], list.back());
    const auto item = list.back();
    list.pop_back();
    return item;
  };

  for (int step = 0; step < 5000 && !HasFailure(); ++step) {
    const uint32_t choice = random() % 10;
    if (choice < 5) {
      const uint64_t units = 1 + random() % (1 << random() % 9);
      const uint64_t alignment = choice == 0 ? 1 << random() % 6 : 1;
      bool has_room = false;
      for (uint64_t at = 0, run = 0; at < kUnits; ++at) {
        run = is_free[at] ? run + 1 : 0;
        has_room |= run >= units && (at + 1 - units) % alignment == 0;
      }
      Chunk* chunk = Take(heap, units * kChunkUnit, alignment * kChunkUnit);
      ASSERT_EQ(chunk != nullptr, has_room);
      if (chunk == nullptr) continue;
      EXPECT_EQ(chunk->address % (alignment * kChunkUnit), 0);
      mark({chunk->address, units * kChunkUnit}, false);
      taken.push_back(chunk);
    } else if (choice < 8 && !taken.empty()) {
      Chunk* chunk = pop_any(taken);
      mark(chunk->range(), true);
      heap.Free(*chunk, 0, 0);
    } else if (Chunk* chunk =
                   choice == 8 ? heap.bins().Find(kChunkUnit << random() % 4) : nullptr) {
      mark(removed.emplace_back(chunk->range()), false);
      heap.Remove(*chunk);
    } else if (!removed.empty()) {
      const AddressRange range = pop_any(removed);
      mark(range, true);
      AddFree(heap, range);
    }
  }
  for (Chunk* chunk : taken) heap.Free(*chunk, 0, 0);
  for (const AddressRange range : removed) AddFree(heap, range);
  EXPECT_EQ(heap.bins().LargestBytes(), kUnits * kChunkUnit);
}

}  // namespace
}  // namespace sluice::internal
