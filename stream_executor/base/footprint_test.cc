#include "stream_executor/base/footprint.h"

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "absl/algorithm/container.h"
#include "gtest/gtest.h"

namespace sluice::internal {
namespace {

// How many times each address is covered.
std::vector<int> Cover(const Footprint& footprint) {
  std::vector<int> times(256);
  for (uint64_t group = 0; group < footprint.count; ++group) {
    for (uint64_t line = 0; line < footprint.lines; ++line) {
      const uint64_t start =
          footprint.start + group * footprint.group_stride + line * footprint.line_stride;
      for (uint64_t i = 0; i < footprint.line_bytes; ++i) ++times.at(start + i);
    }
  }
  return times;
}

bool Share(const Footprint& a, const Footprint& b) {
  const std::vector<int> in_a = Cover(a);
  const std::vector<int> in_b = Cover(b);
  for (size_t i = 0; i < in_a.size(); ++i) {
    if (in_a[i] > 0 && in_b[i] > 0) return true;
  }
  return false;
}

TEST(FootprintTest, FindsEveryOverlapAndNoOther) {
  std::mt19937 random(1);
  auto draw = [&] {
    const uint64_t line_bytes = 1 + random() % 4;
    return Footprint{random() % 32,    line_bytes,   1 + random() % 4, line_bytes + random() % 12,
                     1 + random() % 3, random() % 24};
  };
  int apart = 0;
  for (int i = 0; i < 20000; ++i) {
    const Footprint a = draw();
    const Footprint b = draw();
    ASSERT_EQ(OverlapsItself(a), absl::c_any_of(Cover(a), [](int times) { return times > 1; }));
    ASSERT_EQ(Overlap(a, b), Share(a, b));
    if (!Overlap(a, b)) ++apart;
  }
  EXPECT_GT(apart, 1000);
}

TEST(FootprintTest, DoesNotVisitEachLineOfLongVectors) {
  constexpr uint64_t kLines = uint64_t{1} << 40;
  EXPECT_FALSE(Overlap({0, 4, kLines, 16}, {4, 4, kLines, 24}));
  EXPECT_TRUE(Overlap({0, 4, kLines, 16}, {8, 4, kLines, 24}));
}

TEST(FootprintTest, CoalescingKeepsTheBytesAndJoinsWhatTouches) {
  std::mt19937 random(2);
  for (int i = 0; i < 5000; ++i) {
    const uint64_t line_bytes = 1 + random() % 4;
    const Footprint given{random() % 32,    line_bytes,
                          1 + random() % 4, line_bytes + random() % 3,
                          1 + random() % 3, random() % 24};
    ASSERT_TRUE(absl::c_equal(Cover(given), Cover(Coalesce(given)),
                              [](int a, int b) { return (a > 0) == (b > 0); }));
  }
  const Footprint dense = Coalesce({0, 4, 3, 4, 2, 12});
  EXPECT_EQ(dense.line_bytes, 24);
  EXPECT_EQ(dense.lines * dense.count, 1);
}

TEST(FootprintTest, IsExactForBlocksOfOneMatrix) {
  constexpr uint64_t kSize = 8;
  std::mt19937 random(2);
  auto block = [&] {
    const uint64_t row = random() % kSize;
    const uint64_t column = random() % kSize;
    return Footprint{3 + row * kSize + column, 1 + random() % (kSize - column),
                     1 + random() % (kSize - row), kSize};
  };
  for (int i = 0; i < 5000; ++i) {
    const Footprint a = block();
    const Footprint b = block();
    ASSERT_EQ(Overlap(a, b), Share(a, b));
  }
}

}  // namespace
}  // namespace sluice::internal
