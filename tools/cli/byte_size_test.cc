#include "tools/cli/byte_size.h"

#include <cstdint>

#include "gtest/gtest.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cli {
namespace {

uint64_t Parse(const char* text) { return ParseByteSize(text).value_or(0); }

TEST(ByteSize, ReadsUnitsAndDecimals) {
  EXPECT_EQ(Parse("4096"), 4096);
  EXPECT_EQ(Parse("7b"), 7);
  EXPECT_EQ(Parse("20GiB"), uint64_t{20} << 30);
  EXPECT_EQ(Parse("1.5 gib"), uint64_t{3} << 29);
  EXPECT_EQ(Parse(".5MIB"), 1 << 19);
  EXPECT_EQ(Parse("0.1KiB"), 102);
  EXPECT_EQ(Parse("4.35kB"), 4350);
  EXPECT_EQ(Parse("2TB"), 2'000'000'000'000);
  EXPECT_EQ(Parse("16777215.99999999999999999999999TiB"), UINT64_MAX);
}

TEST(ByteSize, RefusesTheRest) {
  for (const char* text : {"", "GiB", ".GiB", "20G", "1,5GiB", "1.2.3MB", "1e9", "8GiBs", "inf"}) {
    EXPECT_ERROR(ParseByteSize(text), kInvalidArgument, "is not a size") << text;
  }
  for (const char* text : {"0", "0GiB", "0.0001KB"}) {
    EXPECT_ERROR(ParseByteSize(text), kInvalidArgument, "less than one byte") << text;
  }
  for (const char* text : {"18446744073709551616", "16777216TiB", "18446744.1TB"}) {
    EXPECT_ERROR(ParseByteSize(text), kInvalidArgument, "64 bits") << text;
  }
  EXPECT_ERROR(ParseByteSize("-1GiB"), kInvalidArgument, "is negative");
  EXPECT_ERROR(ParseByteSize("1.5"), kInvalidArgument, "needs a unit");
}

}  // namespace
}  // namespace sluice::cli
