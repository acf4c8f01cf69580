// The input is text for JsonString, which decodes it as UTF-8.

#include <iconv.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "tools/cli/json.h"
#include "tools/fuzz/target.h"

namespace sluice::cli {
namespace {

// `text` with U+FFFD for each byte that iconv does not take as UTF-8.
std::string Repair(std::string text) {
  static iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
  ABSL_PCHECK(reinterpret_cast<intptr_t>(converter) != -1);
  std::string repaired;
  std::string scratch(2 * text.size(), '\0');
  char* from = text.data();
  for (size_t unread = text.size(); unread > 0; ++from, --unread) {
    char* const start = from;
    char* to = scratch.data();
    size_t room = scratch.size();
    iconv(converter, &from, &unread, &to, &room);
    repaired.append(start, from);
    if (unread == 0) break;
    repaired += "\uFFFD";
  }
  return repaired;
}

void Check(absl::string_view text) {
  const std::string json = JsonString(text);
  absl::string_view body = json;
  ABSL_CHECK(absl::ConsumePrefix(&body, "\"") && absl::ConsumeSuffix(&body, "\"")) << json;
  for (const char c : absl::StrReplaceAll(body, {{"\\\\", ""}, {"\\\"", ""}, {"\\u", ""}})) {
    ABSL_CHECK(static_cast<uint8_t>(c) >= ' ' && c != '"' && c != '\\') << json;
  }
  // Those three escapes mean the same in C.
  std::string decoded;
  ABSL_CHECK(absl::CUnescape(body, &decoded)) << json;
  ABSL_CHECK_EQ(decoded, Repair(std::string(text)));
}

}  // namespace
}  // namespace sluice::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::cli::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
