#include "tools/fuzz/mutator.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace sluice::fuzz {
namespace {

constexpr std::string_view kDigits = "0123456789";
// Small numbers, and those on each side of an integer type's end.
constexpr std::string_view kNumbers[] = {"0",
                                         "1",
                                         "2",
                                         "-1",
                                         "255",
                                         "256",
                                         "257",
                                         "1000",
                                         "65535",
                                         "65536",
                                         "2147483647",
                                         "2147483648",
                                         "4294967295",
                                         "4294967296",
                                         "9223372036854775807",
                                         "9223372036854775808",
                                         "18446744073709551615",
                                         "18446744073709551616"};

// Does nothing if there is no number from `place` on.
void ReplaceNextNumber(std::string& input, size_t place, std::string_view text) {
  const size_t start = input.find_first_of(kDigits, place);
  if (start == std::string::npos) return;
  input.replace(start, input.find_first_not_of(kDigits, start) - start, text);
}

}  // namespace

std::string Mutator::Next() {
  std::string input = OneOf(corpus_.seeds);
  // Mostly one or two, because a parser refuses most inputs with more before it has gone far.
  const size_t most_edits = size_t{1} << Below(4);
  for (size_t edits = 1 + Below(most_edits); edits > 0; --edits) {
    Edit(input);
    input.resize(std::min(input.size(), kLargestMutantBytes));
  }
  return input;
}

// Each statement draws at most once, because the order of a call's arguments is unspecified.
void Mutator::Edit(std::string& input) {
  const size_t place = Below(input.size() + 1);
  const size_t length = 1 + Below(8);
  switch (Below(10)) {
    case 0:
      if (place < input.size()) input[place] = static_cast<char>(input[place] ^ (1 << Below(8)));
      break;
    case 1:
      input.erase(place, length);
      break;
    case 2:  // Cuts the input short, and perhaps gives it another ending.
      input.resize(place);
      if (Below(2) == 0) input += PieceOf(OneOf(corpus_.seeds));
      break;
    case 3:  // The extremes of a binary field.
      input.replace(place, length, length, Below(2) == 0 ? '\0' : '\xFF');
      break;
    case 4:
      ReplaceNextNumber(input, place, OneOf(kNumbers));
      break;
    case 5:
      ReplaceNextNumber(input, place, NewText(input));
      break;
    case 6: {  // Keeps what follows at its offset.
      const std::string text = NewText(input);
      input.replace(place, text.size(), text);
      break;
    }
    case 7: {  // At the start of a line. With no line end before `place`, npos + 1 is zero.
      const size_t start = input.rfind('\n', place) + 1;
      input.insert(start, NewText(input));
      break;
    }
    case 8: {  // Enough to pass a limit on length, count or depth.
      const std::string text = NewText(input);
      for (size_t count = size_t{1} << length; count > 0; --count) {
        if (input.size() < kLargestMutantBytes) input.insert(place, text);
      }
      break;
    }
    default:
      input.insert(place, NewText(input));
  }
}

std::string Mutator::NewText(const std::string& input) {
  switch (Below(corpus_.words.empty() ? 4 : 8)) {
    case 0:
      return {static_cast<char>(Below(256))};
    case 1:
      return {static_cast<char>(' ' + Below('~' - ' ' + 1))};
    case 2:
      return PieceOf(input);
    case 3:
      return PieceOf(OneOf(corpus_.seeds));
    default:
      return OneOf(corpus_.words);
  }
}

std::string Mutator::PieceOf(const std::string& text) {
  const size_t place = Below(text.size() + 1);
  if (Below(2) == 0) return text.substr(place, 1 + Below(16));
  // A whole line.
  const size_t start = text.rfind('\n', place) + 1;
  return text.substr(start, std::min(text.find('\n', start), text.size()) + 1 - start);
}

}  // namespace sluice::fuzz
