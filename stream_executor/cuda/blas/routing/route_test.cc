#include "stream_executor/cuda/blas/routing/route.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <utility>

#include "gtest/gtest.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/cuda/blas/routing/splitting.h"
#include "stream_executor/cuda/blas/routing/staging.h"

namespace sluice::cuda {
namespace {

constexpr RoutingPolicy kPolicy{.scratch_limit_bytes = 256 << 20, .least_gain = 1.2};

// Packed, with a transposed. The addresses are never read.
GemmCall Product(int64_t m, int64_t n, int64_t k, DataType type = DataType::kBF16) {
  auto* const address = reinterpret_cast<std::byte*>(uintptr_t{1} << 40);
  return {m,
          n,
          k,
          1,
          {address, type, Transpose::kTranspose, k},
          {address, type, Transpose::kNone, k},
          {address, type, Transpose::kNone, m}};
}

TEST(RouteTest, LeavesAloneWhatWouldNotGain) {
  for (const GemmCall& call : {Product(4096, 4096, 4096), Product(33, 33, 33),
                               Product(4095, 1, 4095), Product(4095, 4095, 4095, DataType::kF32)}) {
    EXPECT_EQ(ChooseRoute(call, kPolicy).strategy, Strategy::kDirect) << call.m;
  }
}

TEST(RouteTest, RepairsLargeMisalignedProducts) {
  EXPECT_EQ(ChooseRoute(Product(50257, 8192, 768), kPolicy).strategy, Strategy::kSplit);
  EXPECT_EQ(ChooseRoute(Product(4096, 4096, 4095), kPolicy).strategy, Strategy::kStaged);
  EXPECT_NE(ChooseRoute(Product(50257, 512, 768), kPolicy).strategy, Strategy::kDirect);
}

TEST(RouteTest, StaysWithinTheScratchLimit) {
  const GemmCall call = Product(8191, 8191, 4095);
  const Route whole = ChooseRoute(call, {.scratch_limit_bytes = 1 << 30});
  const Route pieces = ChooseRoute(call, {.scratch_limit_bytes = 100 << 20});
  EXPECT_GT(whole.scratch_bytes, 100 << 20);
  EXPECT_NE(pieces.strategy, Strategy::kDirect);
  EXPECT_LE(pieces.scratch_bytes, 100 << 20);
  EXPECT_EQ(ChooseRoute(call, {.scratch_limit_bytes = 1 << 20}).strategy, Strategy::kDirect);
  EXPECT_EQ(ChooseRoute(call, {}).strategy, Strategy::kDirect);
  EXPECT_EQ(ChooseRoute(Product(50257, 8192, 768), {}).strategy, Strategy::kSplit);
}

TEST(RouteTest, RealignsLargeProductsOnAHopper) {
  RoutingPolicy policy = kPolicy;
  policy.clusters = 66;
  const Route forward = ChooseRoute(Product(51866, 1792, 1280), policy);
  EXPECT_TRUE(IsRealigned(forward.strategy));

  // Twelve tiles with a long k, of which only b is misaligned.
  GemmCall backward = Product(768, 1024, 250002);
  backward.a = {backward.a.data, backward.a.type, Transpose::kNone, 768};
  const Route shared = ChooseRoute(backward, policy);
  EXPECT_EQ(shared.strategy, Strategy::kRealignedB);
  EXPECT_GE(shared.schedule.jobs(), 60);
  EXPECT_LE(shared.scratch_bytes, 40 << 20);

  // This one is too short for any repair of several launches.
  const Route single = ChooseRoute(Product(1001, 1536, 256), policy);
  EXPECT_EQ(single.strategy, Strategy::kRealignedB);
  EXPECT_EQ(single.scratch_bytes, 0);

  policy.scratch_limit_bytes = 0;
  EXPECT_EQ(ChooseRoute(backward, policy).scratch_bytes, 0);
  EXPECT_TRUE(IsRealigned(ChooseRoute(Product(51866, 1792, 1280), policy).strategy));
  EXPECT_FALSE(IsRealigned(ChooseRoute(Product(51866, 1792, 1280), kPolicy).strategy));
}

TEST(RouteTest, EveryScheduleTakesEachStepOfEachTileOnce) {
  std::mt19937 random(1);
  int with_cuts = 0;
  for (int i = 0; i < 300; ++i) {
    auto size = [&] { return static_cast<int64_t>(8 + random() % 6000); };
    const Realigning plan = Realign(Product(size(), size(), size()), i % 2 == 0, /*scratch=*/0);
    const Schedule schedule = Reschedule(plan, /*clusters=*/1 + i % 70,
                                         std::min(1 + i % 3, plan.schedule.steps), i % 5 != 0);
    with_cuts += schedule.cut_shares > 0 ? 1 : 0;
    std::set<std::pair<int, int>> corners;
    int jobs = 0;
    for (int tile = 0; tile < schedule.tiles(); ++tile) {
      const auto [row, column] = schedule.CornerOf(tile);
      ASSERT_TRUE(row < plan.rows && column < plan.columns && corners.insert({row, column}).second);
      int step = 0;
      schedule.ForEachJobOf(tile, [&](int index) {
        const Schedule::Job job = schedule.JobAt(index);
        ASSERT_TRUE(job.tile == tile && job.first_step == step && job.end_step > step) << i;
        EXPECT_EQ(index < schedule.writing_jobs, tile < schedule.writing_jobs);
        step = job.end_step;
        ++jobs;
      });
      ASSERT_EQ(step, schedule.steps);
    }
    ASSERT_EQ(jobs, schedule.jobs());
  }
  EXPECT_GT(with_cuts, 50);
}

TEST(RouteTest, SplitsAtEveryPhase) {
  for (int64_t m = 129; m < 136; ++m) {
    for (const DataType output : {DataType::kBF16, DataType::kF32}) {
      GemmCall call = Product(m, 16, 8);
      call.c.type = output;
      EXPECT_EQ(Split(call).size(), 2) << m;
      call.c.leading_dimension = 136;
      call.a = {call.a.data, call.a.type, Transpose::kNone, 136};
      EXPECT_EQ(Split(call).size(), 2) << m;
    }
  }
}

TEST(RouteTest, AFloat32OutputOf16BitInputsNeedsLinesOfEight) {
  GemmCall call = Product(2044, 2048, 2048);
  call.c.type = DataType::kF32;
  EXPECT_NE(ChooseRoute(call, kPolicy).strategy, Strategy::kDirect);
  EXPECT_EQ(Stage(call, /*flipped=*/false, 0).product.m, 2048);
}

TEST(RouteTest, EveryRepairEndsInAFastProduct) {
  std::mt19937 random(1);
  int splits = 0;
  for (int i = 0; i < 2000; ++i) {
    const DataType types[] = {DataType::kF16, DataType::kF32, DataType::kI8};
    auto size = [&] {
      return static_cast<int64_t>(1 + random() % 300) * (random() % 2 == 0 ? 1 : 8);
    };
    GemmCall call = Product(size(), size(), size(), types[i % 3]);
    if (random() % 2 == 0) call.a = {call.a.data, call.a.type, Transpose::kNone, call.m};
    if (random() % 2 == 0) call.b = {call.b.data, call.b.type, Transpose::kTranspose, call.n};
    if (i % 3 == 2) call.c.type = DataType::kI32;
    if (i % 6 == 0) call.c.type = DataType::kF32;
    ASSERT_TRUE(IsFast(Stage(call, /*flipped=*/false, 0).product));
    ASSERT_TRUE(IsFast(Stage(call, /*flipped=*/true, 0).product));
    if (const GemmParts parts = Split(call); !parts.empty()) {
      ++splits;
      ASSERT_TRUE(IsFast(parts.front()));
    }
  }
  EXPECT_GT(splits, 0);
}

}  // namespace
}  // namespace sluice::cuda
