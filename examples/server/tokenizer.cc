#include "examples/server/tokenizer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "examples/server/json.h"
#include "re2/re2.h"
#include "stream_executor/status_macros.h"

namespace server {
namespace {

// GPT-2's pattern for a word, with Unicode's white space spelt out. RE2 cannot look ahead, so the
// group captures a run of white space for AppendText to shorten. RE2 would take a surrogate,
// \p{Cs}, for a character, which UTF-8 forbids.
constexpr re2::LazyRE2 kWord = {
    R"(('s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^\t-\r\x85\pZ\pL\pN\p{Cs}]+|([\t-\r\x85\pZ]+)))"};

// The file spells a byte as the character of that number if it is visible, and the others as the
// characters from 256 on. The result maps a character's UTF-8 to its byte.
absl::flat_hash_map<std::string, char> ByteAlphabet() {
  absl::flat_hash_map<std::string, char> alphabet;
  int next_spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int code = is_visible ? byte : next_spare++;
    const std::string utf8 = code < 0x80 ? std::string{static_cast<char>(code)}
                                         : std::string{static_cast<char>(0xc0 | code >> 6),
                                                       static_cast<char>(0x80 | (code & 0x3f))};
    alphabet[utf8] = static_cast<char>(byte);
  }
  return alphabet;
}

// A merge is "a b" in older files, and ["a", "b"] in newer ones.
std::pair<std::string, std::string> HalvesOf(const Json& merge) {
  if (merge.is_string()) return absl::StrSplit(merge.get_ref<const std::string&>(), ' ');
  if (!merge.is_array() || merge.size() != 2 || !merge[0].is_string() || !merge[1].is_string()) {
    return {};
  }
  return {merge[0].get<std::string>(), merge[1].get<std::string>()};
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Read(const std::string& path) {
  SLUICE_ASSIGN_OR_RETURN(const Json json, ReadJsonFile(path));
  const Json& vocabulary = Field(Field(json, "model"), "vocab");
  const Json& merges = Field(Field(json, "model"), "merges");
  const Json& splitter = Field(json, "pre_tokenizer");
  if (!vocabulary.is_object() || !merges.is_array() || !Field(json, "normalizer").is_null() ||
      Field(splitter, "type") != "ByteLevel" || Field(splitter, "add_prefix_space") == true) {
    return Malformed(path, "it is not a byte-level BPE tokenizer of GPT-2's kind");
  }
  if (Field(splitter, "use_regex") == false) return Malformed(path, "use_regex must be true");

  Tokenizer tokenizer;
  const absl::flat_hash_map<std::string, char> alphabet = ByteAlphabet();
  absl::flat_hash_map<std::string, int32_t> token_of;
  for (const auto& [spelling, id] : vocabulary.items()) {
    const std::optional<int64_t> token = IntegerIn(id, 0, INT32_MAX);
    if (!token) return Malformed(path, "token '", spelling, "' has a bad id");
    std::string& text = tokenizer.text_of_token_[token_of[spelling] = static_cast<int32_t>(*token)];
    for (absl::string_view rest = spelling; !rest.empty();) {
      const auto letter = alphabet.find(rest.substr(0, (rest[0] & 0x80) != 0 ? 2 : 1));
      if (letter == alphabet.end()) return Malformed(path, "token '", spelling, "' is not bytes");
      text += letter->second;
      rest.remove_prefix(letter->first.size());
    }
  }
  for (const auto& [spelling, byte] : alphabet) {
    if (!token_of.contains(spelling)) return Malformed(path, "it has no token '", spelling, "'");
    tokenizer.token_of_byte_[static_cast<uint8_t>(byte)] = token_of[spelling];
  }
  int32_t rank = 0;
  for (const Json& merge : merges) {
    const auto [left, right] = HalvesOf(merge);
    if (!token_of.contains(left) || !token_of.contains(right) || !token_of.contains(left + right)) {
      return Malformed(path, "merge ", rank, " is not of two tokens into a third");
    }
    tokenizer.merges_[{token_of[left], token_of[right]}] = {rank++, token_of[left + right]};
  }
  for (const Json& added : Field(json, "added_tokens")) {
    const Json& content = Field(added, "content");
    const std::optional<int64_t> id = IntegerIn(Field(added, "id"), 0, INT32_MAX);
    if (!id || !content.is_string() || content.get_ref<const std::string&>().empty()) {
      return Malformed(path, "an added token has a bad id or content");
    }
    for (const char* key : {"lstrip", "rstrip", "single_word"}) {
      if (Field(added, key) != true) continue;
      return Malformed(path, "an added token's ", key, " must be false");
    }
    const auto& [text, token] =
        tokenizer.added_tokens_.emplace_back(content.get<std::string>(), *id);
    tokenizer.text_of_token_[token] = text;
  }
  for (const auto& [token, text] : tokenizer.text_of_token_) {
    tokenizer.longest_token_bytes_ = std::max(tokenizer.longest_token_bytes_, text.size());
  }
  return tokenizer;
}

absl::StatusOr<std::vector<int32_t>> Tokenizer::Encode(absl::string_view text) const {
  std::vector<int32_t> tokens;
  size_t plain_bytes = 0;
  while (plain_bytes < text.size()) {
    std::pair<size_t, int32_t> longest;
    for (const auto& [added, token] : added_tokens_) {
      if (added.size() > longest.first && absl::StartsWith(text.substr(plain_bytes), added)) {
        longest = {added.size(), token};
      }
    }
    if (longest.first == 0) {
      ++plain_bytes;
      continue;
    }
    SLUICE_RETURN_IF_ERROR(AppendText(text.substr(0, plain_bytes), tokens));
    tokens.push_back(longest.second);
    text.remove_prefix(std::exchange(plain_bytes, 0) + longest.first);
  }
  SLUICE_RETURN_IF_ERROR(AppendText(text, tokens));
  return tokens;
}

absl::Status Tokenizer::AppendText(absl::string_view text, std::vector<int32_t>& tokens) const {
  while (!text.empty()) {
    absl::string_view rest = text;
    absl::string_view word;
    absl::string_view spaces;
    if (!RE2::Consume(&rest, *kWord, &word, &spaces)) {
      return absl::InvalidArgumentError("the text is not UTF-8");
    }
    if (!spaces.empty() && !rest.empty()) {
      // The last of several spaces is left for the next word.
      size_t last = word.size() - 1;
      while ((word[last] & 0xc0) == 0x80) --last;
      if (last > 0) word = word.substr(0, last);
    }
    AppendWord(word, tokens);
    text.remove_prefix(word.size());
  }
  return absl::OkStatus();
}

void Tokenizer::AppendWord(absl::string_view word, std::vector<int32_t>& tokens) const {
  // The word is a linked list of pieces, each at the index of its first byte.
  struct Piece {
    int32_t token;
    size_t previous;
    size_t next;
  };
  std::vector<Piece> pieces;
  pieces.reserve(word.size());
  for (size_t i = 0; i < word.size(); ++i) {
    pieces.push_back({token_of_byte_[static_cast<uint8_t>(word[i])], i - 1, i + 1});
  }
  const auto merge_at = [&](size_t i) -> const Merge* {
    if (i >= pieces.size() || pieces[i].next == pieces.size()) return nullptr;
    const auto found = merges_.find({pieces[i].token, pieces[pieces[i].next].token});
    return found != merges_.end() ? &found->second : nullptr;
  };
  // The rank and the index of each piece that can merge with the next.
  std::set<std::pair<int32_t, size_t>> candidates;
  const auto propose = [&](size_t i) {
    if (const Merge* merge = merge_at(i)) candidates.emplace(merge->rank, i);
  };

  for (size_t i = 0; i < pieces.size(); ++i) propose(i);
  while (!candidates.empty()) {
    const size_t i = candidates.begin()->second;
    Piece& piece = pieces[i];
    for (const size_t changed : {piece.previous, i, piece.next}) {
      if (const Merge* merge = merge_at(changed)) candidates.erase({merge->rank, changed});
    }
    piece.token = merge_at(i)->result;
    piece.next = pieces[piece.next].next;
    if (piece.next < pieces.size()) pieces[piece.next].previous = i;
    propose(piece.previous);
    propose(i);
  }
  for (size_t i = 0; i < pieces.size(); i = pieces[i].next) tokens.push_back(pieces[i].token);
}

std::string Tokenizer::Decode(absl::Span<const int32_t> tokens) const {
  std::string text;
  for (const int32_t token : tokens) {
    const auto found = text_of_token_.find(token);
    if (found != text_of_token_.end()) text += found->second;
  }
  return text;
}

}  // namespace server
