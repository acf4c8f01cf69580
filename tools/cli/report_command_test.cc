// What is on the page is tested in a browser: see report/page_test.py.

#include <iostream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "tools/cli/in_process.h"

namespace sluice::cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kSnapshot[] = "common_runtime/trace/data/snapshot_v1.txt";

TEST(Report, WritesThePageInTheCurrentFolder) {
  const Printed run = Sluice({"report", SmallTrace("run.csv")}, testing::TempDir());
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, AllOf(HasSubstr("run.csv.html"), HasSubstr("3.00 MiB")));
  EXPECT_THAT(test::ReadFile(test::ScratchPath("run.csv.html")), StartsWith("<!doctype html>"));
  EXPECT_THAT(Sluice({"report", "--output=-", kSnapshot}).out, StartsWith("<!doctype html>"));
}

TEST(Report, PrintsJson) {
  const Printed run = Sluice(
      {"report", "--json", "--output=/dev/null", "common_runtime/trace/data/format_v1_tags.csv"});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, AllOf(HasSubstr("\"events\": 4,\n  \"peak_live_bytes\": 1288,"),
                             HasSubstr("\"out_of_memory\": false"),
                             HasSubstr("\"name\": \"kv cache\",\n      \"bytes\": 1024,"),
                             HasSubstr(R"("name": "a, \"b\"")")));
}

TEST(Report, ATagCannotLeaveThePagesDataWhateverItsBytes) {
  const std::string trace = test::WriteScratchFile(
      "tags.csv", "op,id,bytes,stream,tag\nalloc,1,8,0,</script><!--\xFF\nalloc,2,8,0,b\n");
  const Printed run = Sluice({"report", "--output=-", trace});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, HasSubstr("\"\\u003c/script>\\u003c!--\uFFFD\""));
}

TEST(Report, AReplayThatRunsOutOfMemoryStillHasAPage) {
  const Printed run = Sluice({"report", "--limit=2MiB", "--output=/dev/null", SmallTrace()});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, HasSubstr("at event 2, for 2.00 MiB"));
}

TEST(Report, ALogsFailedRequestShowsHereAndInAReplay) {
  const std::string log = test::WriteScratchFile(
      "rmm.csv",
      "Action,Pointer,Size,Stream\nallocate,0x10,3145728,0\nallocate failure,(nil),3221225472,0\n");
  EXPECT_THAT(
      Sluice({"report", "--output=/dev/null", log}).out,
      AllOf(HasSubstr("3.00 GiB, after event 1"), testing::Not(HasSubstr("out of memory"))));
  EXPECT_THAT(Sluice({"report", "--output=/dev/null", "--limit=2MiB", log}).out,
              AllOf(HasSubstr("3.00 GiB, after event 1"), HasSubstr("at event 1, for 3.00 MiB")));
  EXPECT_THAT(Sluice({"replay", log}).out, HasSubstr("1 request: 3.00 GiB, after event 1"));
  EXPECT_THAT(Sluice({"replay", "--json", log}).out, HasSubstr("\"bytes\": 3221225472"));
}

TEST(Report, AReplaysRefusalNamesTheTracesTags) {
  const std::string trace =
      test::WriteScratchFile("owners.csv",
                             "op,id,bytes,stream,tag\nalloc,0,8,0,\nalloc,1,3000000,0,kv "
                             "cache\nalloc,2,6000000,0,weights\n");
  for (const char* allocator : {"paged", "bfc", "async", "passthrough"}) {
    EXPECT_THAT(Sluice({"replay", "--limit=8MiB", "--allocator", allocator, trace}).out,
                AllOf(HasSubstr("in 1 block: kv cache"), HasSubstr("in 1 block: untagged")));
  }
}

TEST(Report, BadInputLeavesEveryFileAsItWas) {
  const std::string trace = SmallTrace();
  const std::string page = test::WriteScratchFile("page.html", "older");
  const std::string cut = test::WriteScratchFile("cut.txt", "sluice-snapshot 1\n");
  const struct {
    std::vector<std::string> arguments;
    const char* message;
  } cases[] = {
      {{"report"}, "no trace or snapshot is named"},
      {{"report", trace, "--output", trace}, "would replace its own input"},
      {{"report", "--output=", page, trace}, "--output needs a value"},
      {{"report", trace, "--output", "--json"}, "--output needs a value"},
      {{"report", trace, "--output=-", "--json"}, "both need standard output"},
      {{"report", kSnapshot, "--limit=1GiB", "--output", page}, "--limit is for a trace"},
      {{"report", cut, "--output", page}, "cut.txt: the snapshot is truncated"},
      {{"report", "absent.csv", "--output", page}, "absent.csv: cannot open"},
      {{"replay", kSnapshot}, "there is no header"},
  };
  for (const auto& [arguments, message] : cases) {
    const Printed run = Sluice(arguments);
    EXPECT_EQ(run.exit_code, 2) << message;
    EXPECT_THAT(run.err, HasSubstr(message));
  }
  EXPECT_EQ(test::ReadFile(page), "older");
  EXPECT_THAT(test::ReadFile(trace), StartsWith("op,id"));
}

TEST(Report, ALogThatStandardErrorGoesToIsKept) {
  testing::internal::CaptureStderr();
  std::cerr << "earlier\n";
  Sluice({"report", kSnapshot, "--output=/dev/stderr"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), StartsWith("earlier\n<!doctype html>"));
}

TEST(Report, APageThatCannotBeWrittenIsAFailure) {
  for (const char* output : {"/dev/full", "absent/page.html"}) {
    const Printed run = Sluice({"report", kSnapshot, "--output", output});
    EXPECT_EQ(run.exit_code, 1);
    EXPECT_THAT(run.err, AllOf(HasSubstr(output), HasSubstr("cannot write")));
  }
}

}  // namespace
}  // namespace sluice::cli
