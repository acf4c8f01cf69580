#include "stream_executor/float16.h"

#include <cmath>
#include <cstdint>

#include "absl/base/casts.h"
#include "gtest/gtest.h"

namespace sluice {
namespace {

template <typename T>
float ValueOf(uint32_t bits) {
  T value;
  value.bits = static_cast<uint16_t>(bits);
  return static_cast<float>(value);
}

// Every finite value survives, and every float between two neighbours goes to the nearer one.
template <typename T>
void ExpectRoundsToNearestEven(uint32_t infinity) {
  for (uint32_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = ValueOf<T>(bits);
    const float high = ValueOf<T>(bits + 1);
    const float middle = low + (high - low) / 2;
    ASSERT_LT(low, high);
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(T(-low).bits, bits | 0x8000);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(T(INFINITY).bits, infinity);
  EXPECT_EQ(ValueOf<T>(infinity | 0x8000), -INFINITY);
  EXPECT_EQ(T(absl::bit_cast<float>(0xff800001U)).bits, 0x7fff);
  EXPECT_TRUE(std::isnan(ValueOf<T>(infinity + 1)));
}

TEST(Float16Test, Half) {
  EXPECT_EQ(ValueOf<Half>(0x3c00), 1);
  EXPECT_EQ(ValueOf<Half>(0x0001), 0x1p-24F);
  EXPECT_EQ(ValueOf<Half>(0x7bff), 65504);
  EXPECT_EQ(Half(65519).bits, 0x7bff);
  EXPECT_EQ(Half(65520).bits, 0x7c00);
  ExpectRoundsToNearestEven<Half>(0x7c00);
}

TEST(Float16Test, BFloat16) {
  EXPECT_EQ(ValueOf<BFloat16>(0x3f80), 1);
  ExpectRoundsToNearestEven<BFloat16>(0x7f80);
}

}  // namespace
}  // namespace sluice
