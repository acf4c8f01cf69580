#include "examples/server/tokenizer.h"

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "examples/server/test/tiny_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace server {
namespace {

using ::testing::ElementsAre;

class TokenizerTest : public testing::Test {
 protected:
  std::vector<int32_t> Encode(const std::string& text) const {
    std::vector<int32_t> tokens = tokenizer_.Encode(text).value();
    EXPECT_EQ(tokenizer_.Decode(tokens), text);
    return tokens;
  }

  const Tokenizer tokenizer_ =
      Tokenizer::Read(TinyModel().Write(testing::TempDir()) + "/tokenizer.json").value();
};

TEST_F(TokenizerTest, MergesByRankWithinAWord) {
  EXPECT_THAT(Encode("the then"), ElementsAre('t', 256, 258, 'n'));
  EXPECT_THAT(Encode(""), ElementsAre());
}

TEST_F(TokenizerTest, LeavesTheLastSpaceForTheNextWord) {
  EXPECT_THAT(Encode("a  t"), ElementsAre('a', ' ', 257));
  EXPECT_THAT(Encode("a   t   "), ElementsAre('a', 259, 257, 259, ' '));
  EXPECT_THAT(Encode("  \u2003t"), ElementsAre(259, 0xe2, 0x80, 0x83, 't'));
}

TEST_F(TokenizerTest, SpellsAnyCharacterInBytes) {
  EXPECT_THAT(Encode(std::string("é\0\U0001F600", 7)),
              ElementsAre(0xc3, 0xa9, 0, 0xf0, 0x9f, 0x98, 0x80));
}

TEST_F(TokenizerTest, FindsAnAddedTokenAnywhere) {
  EXPECT_THAT(Encode("<  <|endoftext|>he"), ElementsAre('<', 259, 260, 256));
}

TEST_F(TokenizerTest, RefusesWhatIsNotUtf8) {
  // The last four are two surrogates, an overlong form, and a code past U+10FFFF.
  for (const char* text : {"ab\xff", "ab \xe2\x80", "\xed\xa0\x80", "! \xed\xbf\xbf",
                           "\xe0\x80\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(tokenizer_.Encode(text).status())) << text;
  }
  EXPECT_THAT(Encode("\ud7ff\ue000"), ElementsAre(0xed, 0x9f, 0xbf, 0xee, 0x80, 0x80));
}

}  // namespace
}  // namespace server
