// GPT-2's byte-level byte-pair encoding, from the tokenizer.json of the `transformers` library.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace server {

class Tokenizer {
 public:
  static absl::StatusOr<Tokenizer> Read(const std::string& path);

  // InvalidArgument unless `text` is UTF-8.
  absl::StatusOr<std::vector<int32_t>> Encode(absl::string_view text) const;
  // A token is some bytes, so the result may begin or end inside a character.
  std::string Decode(absl::Span<const int32_t> tokens) const;

  size_t longest_token_bytes() const { return longest_token_bytes_; }

 private:
  struct Merge {
    // The lowest goes first.
    int32_t rank;
    int32_t result;
  };

  absl::Status AppendText(absl::string_view text, std::vector<int32_t>& tokens) const;
  void AppendWord(absl::string_view word, std::vector<int32_t>& tokens) const;

  absl::flat_hash_map<int32_t, std::string> text_of_token_;
  std::array<int32_t, 256> token_of_byte_{};
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
  // Each of these is one token wherever it appears, as "<|endoftext|>" is.
  std::vector<std::pair<std::string, int32_t>> added_tokens_;
  size_t longest_token_bytes_ = 0;
};

}  // namespace server
