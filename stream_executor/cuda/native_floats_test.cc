#include "stream_executor/cuda/native_floats.h"

#include <cstdint>
#include <type_traits>

#include "gtest/gtest.h"
#include "stream_executor/float16.h"
#include "stream_executor/float8.h"

namespace sluice::cuda {
namespace {

template <typename T>
class NativeFloatsTest : public testing::Test {};
using SmallFloats = testing::Types<Half, BFloat16, Float8E4M3, Float8E5M2>;
TYPED_TEST_SUITE(NativeFloatsTest, SmallFloats, );

TYPED_TEST(NativeFloatsTest, AValueKeepsItsMeaningAndItsBits) {
  EXPECT_EQ(static_cast<float>(ToNative(TypeParam(-1.5F))), -1.5F);
  for (uint32_t bits = 0; bits < 1U << (8 * sizeof(TypeParam)); ++bits) {
    TypeParam value;
    value.bits = bits;
    ASSERT_EQ(FromNative(ToNative(value)).bits, bits);
  }
}

TYPED_TEST(NativeFloatsTest, APointerKeepsItsAddressAndItsConst) {
  using Native = decltype(ToNative(TypeParam()));
  TypeParam value;
  const TypeParam* constant = &value;
  static_assert(std::is_same_v<decltype(ToNative(&value)), Native*>);
  static_assert(std::is_same_v<decltype(ToNative(constant)), const Native*>);
  EXPECT_EQ(static_cast<void*>(ToNative(&value)), &value);
  EXPECT_EQ(FromNative(ToNative(constant)), constant);
}

}  // namespace
}  // namespace sluice::cuda
