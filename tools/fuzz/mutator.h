#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace sluice::fuzz {

inline constexpr size_t kLargestMutantBytes = 4096;

struct Corpus {
  // Not empty.
  std::vector<std::string> seeds;
  std::vector<std::string> words;
};

// Makes inputs that are a few random edits away from a seed. It knows nothing of coverage, so the
// sequence depends only on its arguments, whatever the compiler and its flags.
class Mutator {
 public:
  Mutator(Corpus corpus, uint64_t random_seed) : corpus_(std::move(corpus)), random_(random_seed) {}

  std::string Next();

 private:
  // Not a standard distribution, whose results differ between libraries.
  size_t Below(size_t bound) { return random_() % bound; }
  template <typename List>
  const auto& OneOf(const List& list) {
    return list[Below(std::size(list))];
  }

  void Edit(std::string& input);
  // A byte, a word, or a piece of `input` or of a seed.
  std::string NewText(const std::string& input);
  std::string PieceOf(const std::string& text);

  const Corpus corpus_;
  std::mt19937_64 random_;
};

}  // namespace sluice::fuzz
