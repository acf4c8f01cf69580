#include "tools/cli/cli.h"

#include <sys/resource.h>

#include <cstdint>
#include <cstdlib>
#include <ios>
#include <new>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common_runtime/trace/trace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"
#include "stream_executor/version.h"
#include "tools/cli/in_process.h"
#include "tools/cli/testbed.h"

namespace sluice::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

int64_t PeakResidentBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// First, so that no other case has raised the peak.
TEST(Cli, Replays80GiBOnTheHostWithoutTouchingIt) {
  std::string text = "op,id,bytes,stream\n";
  for (int id = 0; id < 80; ++id) absl::StrAppend(&text, "alloc,", id, ",", 1 << 30, ",0\n");
  const std::string path = test::WriteScratchFile("large.csv", text);
  const int64_t before = PeakResidentBytes();
  const Printed run = Sluice({"replay", "--json", path});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_THAT(run.out, HasSubstr("\"peak_live_bytes\": 85899345920,"));
  EXPECT_LT(PeakResidentBytes() - before, 256 << 20);
}

TEST(Cli, PrintsATable) {
  const Printed run =
      Sluice({"replay", "--allocator", "BFC", "common_runtime/trace/data/resnet50_train.csv.gz"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_EQ(run.err, "");
  EXPECT_THAT(run.out, AllOf(ContainsRegex("events +12844\n"), ContainsRegex("completed +yes\n"),
                             ContainsRegex("peak reserved +[0-9.]+ GiB\n"),
                             ContainsRegex("per call +[0-9.]+ ns\n")));
}

TEST(Cli, PrintsJson) {
  SmallTrace("-a\"\n\xFF.csv");
  const Printed run = Sluice({"replay", "--json", "--allocator=bfc", "--platform", "Host",
                              "--limit", "1.5GiB", "--", "-a\"\n\xFF.csv"},
                             testing::TempDir());
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, testing::MatchesRegex(R"(\{
  "trace": "-a\\"\\n�.csv",
  "events": 3,
  "streams": 2,
  "skipped_frees": 0,
  "failed_requests": \[\],
  "platform": "host",
  "device": "Host CPU",
  "allocator": "bfc",
  "limit_bytes": 1610612736,
  "completed": true,
  "peak_live_bytes": 3145728,
  "peak_reserved_bytes": 3145728,
  "first_pass_ns": [0-9]+,
  "ns_per_call": [0-9]+\.[0-9]
\}
)"));
}

TEST(Cli, AFileMayHaveAnyNameAndTheLastValueOfAFlagCounts) {
  for (const std::string name : {"[a,b]", "++", "report.doctor", "{}"}) {
    SmallTrace(name);
    const Printed run =
        Sluice({"replay", "--limit=2MiB", name, "--limit", "1GiB", "--json"}, testing::TempDir());
    EXPECT_EQ(run.exit_code, 0) << run.err;
    EXPECT_THAT(run.out, HasSubstr(absl::StrCat("\"trace\": \"", name, "\"")));
  }
}

TEST(Cli, CountsAnRmmLogsSkippedFrees) {
  const std::string path = test::WriteScratchFile(
      "rmm.log", "Thread,Time,Action,Pointer,Size,Stream\n1,0,free,0x10,8,0\n");
  const Printed run = Sluice({"replay", path, "--allocator=bfc"}, "/not/for/absolute/paths");
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, ContainsRegex("skipped frees +1 "));
}

TEST(Cli, RunningOutOfMemoryStillReports) {
  const Printed table = Sluice({"replay", "--allocator=bfc", "--limit=2MiB", SmallTrace()});
  EXPECT_EQ(table.exit_code, 1);
  EXPECT_THAT(table.out, AllOf(HasSubstr("no: out of memory at event 2\n"),
                               HasSubstr("the whole trace needs 3.00 MiB")));
  const Printed json =
      Sluice({"replay", "--allocator=bfc", "--limit=2MiB", "--json", SmallTrace()});
  EXPECT_EQ(json.exit_code, 1);
  EXPECT_THAT(json.out, HasSubstr("\"completed\": false,\n  \"failed_event\": 2,\n"
                                  "  \"failure\": \"the BFC allocator on Host device 0 cannot"));
}

TEST(Cli, EachAllocatorReplaysAndPagedIsTheDefault) {
  EXPECT_THAT(Sluice({"replay", "--json", SmallTrace()}).out, HasSubstr(R"("allocator": "paged")"));
  for (const std::string name : {"paged", "bfc", "async", "passthrough"}) {
    EXPECT_EQ(Sluice({"replay", "--allocator", name, SmallTrace()}).exit_code, 0) << name;
    EXPECT_EQ(Sluice({"replay", "--allocator", name, "--limit=2MiB", SmallTrace()}).exit_code, 1)
        << name;
  }
}

TEST(Cli, ABlockLargerThanAnyAddressSpaceIsOutOfMemory) {
  const std::string path =
      test::WriteScratchFile("vast.csv", "op,id,bytes,stream\nalloc,1,18446744073709551615,0\n");
  const Printed run = Sluice({"replay", "--allocator=bfc", path});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.out, HasSubstr("out of memory at event 1\n"));
}

TEST(Cli, AskingForCudaWithoutAGpuFails) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  const Printed run = Sluice({"replay", "--allocator=bfc", "--platform=cuda", SmallTrace()});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_EQ(run.out, "");
  EXPECT_THAT(run.err, ContainsRegex("^sluice replay: .*(driver|without CUDA)"));
}

TEST(Cli, CompareFindsACardOnWhichEachAllocatorJustFits) {
  // Only an allocator that can move pages has a use for the hole that the free leaves.
  const std::string path = test::WriteScratchFile(
      "hole.csv",
      "op,id,bytes,stream\nalloc,1,8388608,0\nalloc,2,8388608,0\nfree,1,8388608,0\n"
      "alloc,3,12582912,0\nalloc,4,4194304,0\nfree,4,4194304,0\nalloc,5,6291456,0\n");
  const Printed run = Sluice({"replay", "--compare", path});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, HasSubstr("The smallest card that fits has 26 MiB free"));
  EXPECT_THAT(run.out, HasSubstr("libraries (paged)."));
  for (const std::string name : {"paged", "bfc", "async", "passthrough"}) {
    const size_t row = run.out.find("\n" + name + " ");
    ASSERT_NE(row, std::string::npos) << run.out;
    const int mib = std::stoi(run.out.substr(row + 1 + name.size()));
    auto exit_code_in = [&](int limit) {
      return Sluice({"replay", "--allocator", name, "--limit", absl::StrCat(limit, "MiB"), path})
          .exit_code;
    };
    EXPECT_EQ(exit_code_in(mib), 0) << name;
    EXPECT_EQ(exit_code_in(mib - 2), 1) << name;
  }
}

TEST(Cli, CompareFindsTheCardEvenIfNothingFitsTheLimit) {
  const Printed run = Sluice({"replay", "--compare", "--json", "--limit=2MiB", SmallTrace()});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.out, AllOf(HasSubstr("\"smallest_card_bytes\": 4194304,\n  \"allocators\": ["),
                             testing::Not(HasSubstr("\"completed\": true"))));
}

TEST(Cli, DoctorIsOfUseWithNoGpu) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  const Printed run = Sluice({"doctor"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_THAT(run.out, AllOf(ContainsRegex("OpenBLAS +0\\.[0-9.]+ in /"),
                             ContainsRegex("warning +[^\n]*(driver|CUDA)[^\n]*\n +remedy +[A-Z]"),
                             ContainsRegex("allocator: PAGED +# default"),
                             HasSubstr("Sluice is ready, on Host.")));

  const Printed strict = Sluice(
      {"doctor", "--json", "--options", test::WriteScratchFile("gpu.txtpb", "platform: 'CUDA'")});
  EXPECT_EQ(strict.exit_code, 1);
  EXPECT_THAT(strict.out, AllOf(HasSubstr("\"ok\": false"),
                                HasSubstr("\"severity\": \"error\",\n      \"area\": \"driver\"")));
}

TEST(Cli, LongWorkShowsProgressOnStandardError) {
  for (const bool is_terminal : {false, true}) {
    std::ostringstream out;
    std::ostringstream err;
    absl::Time now = absl::UnixEpoch();
    auto slow_clock = [&] { return now += absl::Minutes(1); };
    EXPECT_EQ(cli::Run({"replay", "--json", SmallTrace()}, {out, err, "", is_terminal, slow_clock}),
              0);
    EXPECT_EQ(err.str(), is_terminal ? "\r\x1B[KReplaying: 100%\r\x1B[K" : "Replaying: 100%\n");
    EXPECT_THAT(out.str(), testing::StartsWith("{"));
  }
}

TEST(Cli, BadInputExitsWithTwo) {
  const std::string bad = test::WriteScratchFile("bad.csv", "op,id,bytes,stream\nfree,1,1,0\n");
  const struct {
    std::vector<std::string> arguments;
    const char* message;
  } cases[] = {
      {{}, "Usage: sluice COMMAND"},
      {{"play"}, "unknown command 'play'"},
      {{"replay"}, "no trace is named"},
      {{"replay", "a", "b"}, "unexpected argument 'b'"},
      {{"replay", "--fast", "a"}, "unknown flag '--fast'"},
      {{"replay", "--json=no", "a"}, "--json takes no value"},
      {{"replay", "a", "--limit"}, "--limit needs a value"},
      {{"replay", "--limit=", "1GiB", "a"}, "--limit needs a value"},
      {{"replay", "--limit", "", "a"}, "--limit: '' is not a size"},
      {{"replay", "--help", "--fast"}, "unknown flag '--fast'"},
      {{"replay", "--limit", "--json", "a"}, "--limit needs a value"},
      {{"replay", "--limit", "-1", "a"}, "--limit: '-1' is negative"},
      {{"replay", "--platform=tpu", "a"}, "'tpu' is not host or cuda"},
      {{"replay", "--allocator=slab", "a"}, "'slab' is not one of: "},
      {{"replay", "--compare", "--allocator=bfc", "a"}, "leave out --allocator"},
      {{"doctor", "gpu.txtpb"}, "goes in --options"},
      {{"doctor", "--options", "absent.txtpb"}, "absent.txtpb"},
      {{"replay", "--allocator=bfc", "absent.csv"}, "absent.csv: cannot open"},
      {{"replay", "--allocator=bfc", "--json", bad}, "bad.csv: line 2: "},
  };
  for (const auto& [arguments, message] : cases) {
    const Printed run = Sluice(arguments);
    EXPECT_EQ(run.exit_code, 2) << message;
    EXPECT_EQ(run.out, "");
    EXPECT_THAT(run.err, HasSubstr(message));
  }
}

TEST(Cli, HasTheVersionOfTheHeaderTheModuleAndTheWheel) {
  const std::string version =
      absl::StrCat(SLUICE_VERSION_MAJOR, ".", SLUICE_VERSION_MINOR, ".", SLUICE_VERSION_PATCH);
  EXPECT_EQ(Sluice({"--version"}).out, "sluice " + version + "\n");
  EXPECT_THAT(test::ReadFile("MODULE.bazel"),
              HasSubstr("\"sluice\",\n    version = \"" + version + '"'));
  EXPECT_THAT(test::ReadFile("python/pyproject.toml"), HasSubstr("\nversion = \"" + version + '"'));
}

TEST(Cli, HelpSucceeds) {
  for (const std::string name : {"doctor", "replay", "report"}) {
    EXPECT_THAT(Sluice({"--help"}).out, HasSubstr("  " + name));
    EXPECT_THAT(Sluice({name, "-h"}).out, HasSubstr("Usage: sluice " + name));
  }
  const Printed run = Sluice({"replay", "--help"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.out, AllOf(HasSubstr("--limit BYTES"), HasSubstr("bfc")));
}

TEST(Cli, RunningOutOfHostMemoryIsAFailureWithAMessage) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // A sanitizer's `new` reports a failure itself, so this does what the standard one does.
  auto run_out = [] {
    ExitWhenHostMemoryRunsOut();
    std::get_new_handler()();
  };
  EXPECT_EXIT(run_out(), testing::ExitedWithCode(1), "no more memory");
}

TEST(Cli, BlocksThatWouldFillTheHostAreRefused) {
  constexpr uint64_t kHostBytes = 16 << 10;
  Trace trace{
      .events = {{4096, 0}, {4096, 0, 0, /*is_free=*/true}, {4096, 0}, {4096, 1}, {4096, 2}}};
  EXPECT_OK(CheckHostCanHoldBlocks(trace, UINT64_MAX, kHostBytes));
  trace.events.push_back({1 << 30, 3});
  EXPECT_ERROR(CheckHostCanHoldBlocks(trace, UINT64_MAX, kHostBytes), kResourceExhausted,
               "16.00 KiB");
  EXPECT_OK(CheckHostCanHoldBlocks(trace, /*limit_bytes=*/1 << 20, kHostBytes));
  EXPECT_OK(CheckHostCanHoldBlocks(trace, UINT64_MAX, /*host_bytes=*/1 << 20));
}

TEST(Cli, OutputThatCannotBeWrittenIsAFailure) {
  std::ostringstream out;
  std::ostringstream err;
  out.setstate(std::ios::badbit);
  EXPECT_EQ(cli::Run({"--help"}, {out, err}), 1);
  EXPECT_THAT(err.str(), HasSubstr("cannot write"));
}

}  // namespace
}  // namespace sluice::cli
