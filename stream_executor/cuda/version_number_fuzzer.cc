// The input is what the kernel module says of its version.

#include <cstddef>
#include <cstdint>

#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/cuda/installation.h"
#include "tools/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sluice::cuda::FindVersionNumber;
  const absl::string_view text = sluice::fuzz::AsText(data, size);
  const absl::string_view version = FindVersionNumber(text);
  ABSL_CHECK(absl::StrContains(text, version));
  ABSL_CHECK_EQ(version.find_first_not_of("0123456789."), absl::string_view::npos);
  ABSL_CHECK(FindVersionNumber(absl::StrCat(text, " 1.2")) == (version.empty() ? "1.2" : version));
  return 0;
}
