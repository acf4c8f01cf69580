#include "tools/cli/json.h"

#include <cstdint>
#include <optional>

#include "gtest/gtest.h"

namespace sluice::cli {
namespace {

TEST(JsonString, EscapesQuotesBackslashesAndControls) {
  EXPECT_EQ(JsonString(""), R"("")");
  EXPECT_EQ(JsonString({"a\"\\\n\0", 5}), R"("a\"\\\u000a\u0000")");
}

TEST(JsonString, KeepsValidUtf8AndReplacesTheRest) {
  EXPECT_EQ(JsonString("\u00E9\u4E2D\U0001F600"), "\"\u00E9\u4E2D\U0001F600\"");
  EXPECT_EQ(JsonString("\xE9t\xFF"), R"("\ufffdt\ufffd")");
  EXPECT_EQ(JsonString("\xE4\xB8"), R"("\ufffd\ufffd")");                      // Cut short.
  EXPECT_EQ(JsonString("\xC0\x80"), R"("\ufffd\ufffd")");                      // Overlong.
  EXPECT_EQ(JsonString("\xED\xA0\x80"), R"("\ufffd\ufffd\ufffd")");            // A surrogate.
  EXPECT_EQ(JsonString("\xF4\x90\x80\x80"), R"("\ufffd\ufffd\ufffd\ufffd")");  // Too large.
}

TEST(Json, NestsAndIndents) {
  const Json json = Json::Object({
      {"flat", Json::Array({-1, UINT64_MAX, true, "a\n", Json::Decimal(0.26)})},
      {"absent", std::optional<int>()},
      {"nested", Json::Array({Json::Object({{"empty", Json::Array({})}})})},
  });
  EXPECT_EQ(json.ToString(), R"({
  "flat": [-1,18446744073709551615,true,"a\u000a",0.3],
  "absent": null,
  "nested": [
    {
      "empty": []
    }
  ]
}
)");
}

}  // namespace
}  // namespace sluice::cli
