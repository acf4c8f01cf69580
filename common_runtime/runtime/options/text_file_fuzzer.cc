// The input is a file.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/runtime/options/text_file.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

constexpr size_t kLimitBytes = 256;

// Decodes the bytes after a byte-order mark. Nothing for half a unit or half a surrogate pair.
std::optional<std::string> DecodeUtf16(absl::string_view bytes, bool is_big_endian) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  auto unit = [&](size_t i) -> uint32_t {
    return static_cast<uint8_t>(bytes[i + !is_big_endian]) << 8 |
           static_cast<uint8_t>(bytes[i + is_big_endian]);
  };
  std::string escaped;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    uint32_t code = unit(i);
    if (code >= 0xD800 && code <= 0xDFFF) {
      i += 2;
      if (code >= 0xDC00 || i == bytes.size() || (unit(i) & 0xFC00) != 0xDC00) return std::nullopt;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(i) & 0x3FF));
    }
    absl::StrAppend(&escaped, "\\U", absl::Hex(code, absl::kZeroPad8));
  }
  std::string text;
  ABSL_CHECK(absl::CUnescape(escaped, &text));
  return text;
}

std::optional<std::string> ExpectedText(absl::string_view bytes) {
  if (bytes.size() > kLimitBytes) return std::nullopt;
  if (absl::ConsumePrefix(&bytes, "\xFF\xFE")) return DecodeUtf16(bytes, /*is_big_endian=*/false);
  if (absl::ConsumePrefix(&bytes, "\xFE\xFF")) return DecodeUtf16(bytes, /*is_big_endian=*/true);
  return std::string(bytes);
}

void Check(absl::string_view bytes) {
  const fuzz::MemoryFile file(bytes);
  const absl::StatusOr<std::string> text = ReadTextFile(file.path(), kLimitBytes);
  const std::optional<std::string> expected = ExpectedText(bytes);
  if (!expected.has_value()) return fuzz::CheckRefusal(text.status());
  ABSL_CHECK_EQ(text.value(), *expected);
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
