#include "tools/cli/json_output.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/trace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/cli/comparison.h"
#include "tools/cli/report/summary.h"

namespace sluice::cli {
namespace {

using ::testing::HasSubstr;

void ExpectWrittenAs(absl::string_view text, absl::string_view written) {
  EXPECT_THAT(ReportJson(text, "", Summary(), {}),
              HasSubstr(absl::StrCat("\"input\": \"", written, "\",\n")));
}

TEST(JsonOutput, EscapesQuotesBackslashesAndControls) {
  ExpectWrittenAs("", "");
  ExpectWrittenAs({"a\"\\\n\0", 5}, R"(a\"\\\n\u0000)");
}

TEST(JsonOutput, KeepsValidUtf8AndReplacesTheRest) {
  ExpectWrittenAs("\u00E9\u4E2D\U0001F600", "\u00E9\u4E2D\U0001F600");
  ExpectWrittenAs("\xE9t\xFF", "\uFFFDt\uFFFD");
  ExpectWrittenAs("\xE4\xB8", "\uFFFD");                            // Cut short.
  ExpectWrittenAs("\xC0\x80", "\uFFFD\uFFFD");                      // Overlong.
  ExpectWrittenAs("\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD");            // A surrogate.
  ExpectWrittenAs("\xF4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD");  // Too large.
}

TEST(JsonOutput, ATimePerCallHasOneDecimal) {
  const Trace trace;
  for (const auto& [time, written] : {std::pair(0.0, "0.0"), std::pair(0.26, "0.3"),
                                      std::pair(27.0, "27.0"), std::pair(26480.1234, "26480.1")}) {
    EXPECT_THAT(ReplayJson({trace}, "paged", {.ns_per_call = time}),
                HasSubstr(absl::StrCat("\"ns_per_call\": ", written, "\n")));
  }
}

TEST(JsonOutput, KeepsTheOrderOfKeysEveryDigitAndWhatIsAbsentOrEmpty) {
  const Trace trace;
  const Contender failed{.allocator = "async", .result = absl::InternalError("broken")};
  EXPECT_EQ(ComparisonJson({trace, "t.csv", "host", "CPU", UINT64_MAX}, {failed}), R"({
  "trace": "t.csv",
  "events": 0,
  "streams": 0,
  "skipped_frees": 0,
  "failed_requests": [],
  "platform": "host",
  "device": "CPU",
  "limit_bytes": 18446744073709551615,
  "peak_live_bytes": 0,
  "smallest_card_bytes": null,
  "allocators": [
    {
      "allocator": "async",
      "ideal": false,
      "completed": false,
      "error": "broken",
      "smallest_card_bytes": null
    }
  ]
}
)");
  EXPECT_THAT(ReportJson("", "", Summary(), {}), HasSubstr("\"top_owners\": []\n"));
}

}  // namespace
}  // namespace sluice::cli
