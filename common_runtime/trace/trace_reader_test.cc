#include "common_runtime/trace/trace_reader.h"

#include <unistd.h>

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/trace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"
#include "zlib.h"

namespace sluice {
namespace {

constexpr absl::string_view kHeader = "op,id,bytes,stream\n";
constexpr absl::string_view kRmmHeader = "Thread,Time,Action,Pointer,Size,Stream\n";
constexpr char kGzipSample[] = "common_runtime/trace/data/resnet50_train.csv.gz";

absl::StatusOr<Trace> ReadText(absl::string_view text, const TraceLimits& limits = {}) {
  return ReadTrace(test::WriteScratchFile("trace.csv", text), limits);
}

absl::StatusOr<Trace> ReadRows(absl::string_view rows, const TraceLimits& limits = {}) {
  return ReadText(absl::StrCat(kHeader, rows), limits);
}

absl::StatusOr<Trace> ReadRmmRows(absl::string_view rows) {
  return ReadText(absl::StrCat(kRmmHeader, rows));
}

// "+0:1024@1" allocates block 0, of 1024 bytes, on stream 1.
std::string Describe(const absl::StatusOr<Trace>& trace) {
  if (!trace.ok()) return trace.status().ToString();
  return absl::StrJoin(trace->events, " ", [](std::string* out, const TraceEvent& event) {
    absl::StrAppend(out, event.is_free ? "-" : "+", event.block, ":", event.bytes, "@",
                    event.stream);
  });
}

TEST(TraceReader, FormatVersion1ReadsTheSameInEveryRelease) {
  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace("common_runtime/trace/data/format_v1.csv"));
  EXPECT_EQ(Describe(trace),
            "+0:1024@0 +1:85899345920@1 +2:0@0 -0:1024@1 +0:300@2 -1:85899345920@1 -2:0@0");
  EXPECT_EQ(trace.block_count, 3);
  EXPECT_EQ(trace.stream_count, 3);
  EXPECT_EQ(trace.peak_live_bytes, 85899346944);
}

TEST(TraceReader, TagsOfFormatVersion1ReadTheSameInEveryRelease) {
  ASSERT_OK_AND_ASSIGN(const Trace trace,
                       ReadTrace("common_runtime/trace/data/format_v1_tags.csv"));
  EXPECT_EQ(Describe(trace), "+0:1024@0 +1:256@0 +2:8@1 -0:1024@0");
  EXPECT_THAT(trace.tags, testing::ElementsAre("", "kv cache", "a, \"b\""));
  EXPECT_THAT(trace.allocation_tags, testing::ElementsAre(1, 0, 2));
}

TEST(TraceReader, EscapedTagsReadTheSameInEveryRelease) {
  ASSERT_OK_AND_ASSIGN(const Trace trace,
                       ReadTrace("common_runtime/trace/data/format_v1_escaped_tags.csv"));
  EXPECT_THAT(trace.tags, testing::ElementsAre("", "=1+2", "+x", "-1", "@\"a\",b", "'=1+2", " =A1",
                                               "＝1", "a=b"));
}

TEST(TraceReader, AnApostropheIsPartOfATagThatIsNotMarkedAsEscaped) {
  ASSERT_OK_AND_ASSIGN(Trace trace, ReadText("op,id,bytes,stream,tag\nalloc,0,8,0,\"'=1\"\n"));
  EXPECT_THAT(trace.tags, testing::ElementsAre("", "'=1"));
  ASSERT_OK_AND_ASSIGN(trace, ReadText("Tag Escaped;op;id;bytes;stream;tag\n"
                                       ";alloc;0;8;0;'=1\n0;alloc;1;8;0;'=2\n"
                                       "1.0;alloc;2;8;0;'=3\n1;alloc;3;8;0;=4\n"));
  EXPECT_THAT(trace.tags, testing::ElementsAre("", "'=1", "'=2", "=3", "=4"));
}

TEST(TraceReader, TextIsCutBetweenCharacters) {
  const std::string start(255, 'a');
  ASSERT_OK_AND_ASSIGN(const Trace trace,
                       ReadText("op,id,bytes,stream,tag\nalloc,0,8,0," + start + "é"));
  EXPECT_THAT(trace.tags, testing::ElementsAre("", start));
  EXPECT_ERROR(ReadRows(std::string(39, 'a') + "é,0,8,0"), kInvalidArgument, "aaa...'");
  EXPECT_ERROR(ReadTrace("/é/模" + std::string(396, '/')), kNotFound, ".../模/");
  EXPECT_ERROR(ReadTrace("/é/模" + std::string(399, '/')), kNotFound, "...///");
}

TEST(TraceReader, ReadsTheRecordings) {
  auto events = [](absl::string_view name) {
    const auto trace = ReadTrace(absl::StrCat("common_runtime/trace/data/", name, ".csv.gz"));
    EXPECT_OK(trace);
    return trace.ok() ? trace->events.size() : 0;
  };
  EXPECT_EQ(events("bert_serve"), 29738);
  EXPECT_EQ(events("gpt2_train"), 35586);
  EXPECT_EQ(events("llama_decode"), 78104);
  EXPECT_EQ(events("resnet50_train"), 12844);
}

TEST(TraceReader, AHeaderAloneIsAnEmptyTrace) { EXPECT_EQ(Describe(ReadRows("")), ""); }

TEST(TraceReader, ReadsWhatSpreadsheetsSave) {
  for (const char* text : {
           "\xEF\xBB\xBFop,id,bytes,stream\r\nalloc,5,1024,0\r\nfree,5,1024,1\r\n",
           "op,id,bytes,stream\ralloc,5,1024,0\rfree,5,1024,1",
           "sep=;\nOP;Id;Bytes;Stream\nALLOC;5;1.024;0\nFree;5;1024,0;1\n;;;\n",
           "op\tid\tbytes\tstream\nalloc\t5\t1,024\t0\n\t\t\t\t\t\nfree\t5\t1024\t1\n",
           "\"op\",\"id\",\"bytes\",\"stream\"\n\"alloc\",5,\"1,024\",0\n\"\",\"\"\nfree,5,1024,1",
           "My \"run\"; id 3,,,\n\n op , id , bytes , stream \n alloc , 5 , \"1024\" , 0\n  \n"
           "free, 5, 1024.0, 1,,\n",
           ",stream,note,bytes,id,op,\"more\nnotes\"\n,0,\"a, \"\"b\"\"\n\nc\",1024,5,alloc\n"
           ",1,5\" disk,1024,5,free,x\n",
       }) {
    EXPECT_EQ(Describe(ReadText(text)), "+0:1024@0 -0:1024@1") << text;
  }
}

TEST(TraceReader, ALoneQuoteMayFollowACellOfSeveralLines) {
  EXPECT_EQ(Describe(ReadText("op,id,bytes,stream,note,disk\n"
                              "alloc,5,1024,0,\"a\nb\",5\" wide\n"
                              "free,5,1024,1,c,3\" wide\n")),
            "+0:1024@0 -0:1024@1");
  // A line that closes one cell and opens another does not end the row.
  EXPECT_EQ(Describe(ReadText("op;id;bytes;stream;note;disk\n"
                              "alloc;5;1024;0;\"a\nb\";\"c\nd\"\"\ne\"\n"
                              "free;5;1024;1\n")),
            "+0:1024@0 -0:1024@1");
}

TEST(TraceReader, CountsLinesAcrossReadsWhateverEndsThem) {
  for (const char* padding : {"", " "}) {  // One of these puts a CRLF astride two reads.
    const std::string blanks = absl::StrReplaceAll(std::string(300'000, '\n'), {{"\n", "\r\n"}});
    EXPECT_ERROR(ReadRows(absl::StrCat(padding, blanks, "x,1,1,1")), kInvalidArgument,
                 "line 300002: ");
  }
}

TEST(TraceReader, ReadsRmmLogs) {
  ASSERT_OK_AND_ASSIGN(const Trace trace,
                       ReadRmmRows("1,10:00:00.1,free,0x7f99,64,0x0\n"
                                   "1,10:00:00.2,allocate,0x7f00,256,(nil)\n"
                                   "1,10:00:00.3,allocate,0x0,0,0\n"
                                   "1,10:00:00.4,allocate,(nil),0,0\n"
                                   "1,10:00:00.5,allocate failure,(nil),99999999999,0\n"
                                   "2,10:00:00.6,free,0,0,0\n"
                                   "2,10:00:00.7,free,0x7F00,256,0x10\n"
                                   "2,10:00:00.8,allocate,0x7f00,512,16\n"
                                   "2,10:00:00.9,allocate,0x7f99,8,0\n"));
  EXPECT_EQ(Describe(trace), "+0:256@0 -0:256@1 +0:512@1 +1:8@0");
  EXPECT_EQ(trace.skipped_frees, 1);
  EXPECT_THAT(trace.failed_requests, testing::ElementsAre(testing::FieldsAre(99999999999, 1)));
  EXPECT_EQ(trace.peak_live_bytes, 520);
  ASSERT_OK_AND_ASSIGN(const Trace rounded,
                       ReadRmmRows("1,0,allocate failure,(nil),1.84467E+19,0"));
  EXPECT_THAT(rounded.failed_requests, testing::ElementsAre(testing::FieldsAre(0, 0)));
  EXPECT_EQ(Describe(ReadText("Thread,Time,Action,Pointer,Size,Stream,Free Memory,Location\n"
                              "1,0,allocate,0x10,8,0,0,a.cu:3\n")),
            "+0:8@0");
}

TEST(TraceReader, ABadRmmRowNamesItsLineAndCause) {
  EXPECT_ERROR(ReadRmmRows("1,0,grow,0x10,8,0"), kInvalidArgument, "line 2: Action 'grow'");
  EXPECT_ERROR(ReadRmmRows("1,0,free,1.4E+14,8,0"), kInvalidArgument, "Pointer '1.4E+14' is not");
  EXPECT_ERROR(ReadRmmRows("1,0,allocate,0x0,8,0"), kInvalidArgument, "has a null Pointer");
  EXPECT_ERROR(ReadRmmRows("1,0,allocate,0x10,8,0\n1,0,free,0x10,8,0\n1,0,free,0x10,8,0"),
               kInvalidArgument, "line 4: pointer 0x10 was freed already, on line 3");
}

TEST(TraceReader, ABadRowNamesItsLineAndCause) {
  const struct {
    const char* rows;
    const char* message;
  } cases[] = {
      {"grow,2,8,0", "trace.csv: line 3: op 'grow' is not 'alloc' or 'free'"},
      {"alloc,2,1.23E+09,0", "line 3: bytes '1.23E+09' may have lost digits"},
      {"alloc,2,8", "line 3: stream is empty"},
      {"alloc,2,1,024,0", "line 3: the row has 5 cells, but the header has 4"},
      {"alloc;2;8;0", "line 3: op 'alloc;2;8;0' is not"},
      {"alloc,2,\"8\"0,0", R"(line 3: bytes '\"8\"0' is not a number)"},
      {"alloc,2,\"8,0\nfree,2,8,0", "line 3: a cell opens a quote and never closes it"},
      {"alloc,1,8,0", "line 3: id 1 is allocated again, but is still live from line 2"},
      {"free,1,8,0\nfree,1,8,0", "line 4: id 1 is freed, but is not live"},
      {"free,1,9,0", "line 3: id 1 is freed with 9 bytes, but line 2 allocated it with 8"},
      {"alloc,2,18446744073709551615,0", "the live blocks' sum overflows 64 bits"},
      {"\x1b[1m,2,8,0", R"(op '\x1b[1m')"},
  };
  for (const auto& [rows, message] : cases) {
    EXPECT_ERROR(ReadRows(absl::StrCat("alloc,1,8,0\n", rows)), kInvalidArgument, message);
  }
  EXPECT_ERROR(ReadRows(std::string(5000, 'x') + ",1,1,1"), kInvalidArgument,
               absl::StrCat("'", std::string(40, 'x'), "...'"));
}

TEST(TraceReader, ABadHeaderIsExplained) {
  EXPECT_ERROR(ReadText(""), kInvalidArgument, "the file is empty");
  EXPECT_ERROR(ReadText("a,b\n1,2\n"), kInvalidArgument, "no header up to line 2");
  EXPECT_ERROR(ReadText("\nop;id;size;stream\nalloc;1;1;1\n"), kInvalidArgument,
               "line 2: the header has no column 'bytes'");
  EXPECT_ERROR(ReadText("op,id,bytes,stream,ID\n"), kInvalidArgument, "columns are named 'id'");
  EXPECT_ERROR(ReadText(absl::StrCat("alloc,1,1,1\n", kHeader)), kInvalidArgument,
               "line 1: an event comes before any header");
  EXPECT_ERROR(ReadText({"\xFF\xFEo\0p\0", 6}), kInvalidArgument, "Save it as CSV in UTF-8");
}

TEST(TraceReader, ABadFileIsExplained) {
  EXPECT_ERROR(ReadTrace(test::ScratchPath("no\nsuch")), kNotFound, "no\\nsuch: cannot open");
  EXPECT_ERROR(ReadTrace(testing::TempDir()), kInvalidArgument, "is a directory");
  std::string gzip = test::ReadFile(kGzipSample);
  for (const size_t length : {size_t{5}, gzip.size() / 2, gzip.size() - 1}) {
    EXPECT_ERROR(ReadText(gzip.substr(0, length)), kDataLoss, "truncated") << length;
  }
  gzip[gzip.size() - 6] ^= 1;  // In the checksum.
  EXPECT_ERROR(ReadText(gzip), kDataLoss, "corrupt");
}

TEST(TraceReader, ReadsUpToEachLimitAndNoFurther) {
  constexpr absl::string_view kRows = "alloc,1,8,0\n\nalloc,2,8,1\n";
  constexpr size_t kBytes = kHeader.size() + kRows.size();
  EXPECT_OK(ReadRows(
      kRows, {.rows = 3, .file_bytes = kBytes, .line_bytes = 18, .header_line = 1, .streams = 2}));
  EXPECT_ERROR(ReadRows(kRows, {.rows = 2}), kOutOfRange, "limit of 2 rows");
  EXPECT_ERROR(ReadRows(kRows, {.file_bytes = kBytes - 1}), kOutOfRange, "limit of 43 B");
  EXPECT_ERROR(ReadRows(kRows, {.line_bytes = 17}), kOutOfRange, "line 1: it is longer");
  EXPECT_ERROR(ReadRows(kRows, {.streams = 1}), kOutOfRange, "line 4: the trace has more");
  EXPECT_ERROR(ReadText(absl::StrCat("\n", kHeader), {.header_line = 1}), kInvalidArgument,
               "no header up to line 1");
  EXPECT_ERROR(ReadTrace(kGzipSample, {.file_bytes = 100 << 10}), kOutOfRange, "100.00 KiB");
}

TEST(TraceReader, ReadsAPipeOnceWithinTheSameLimits) {
  auto read_pipe = [](const TraceLimits& limits) {
    const std::string text = absl::StrCat(kHeader, "alloc,1,8,0\nfree,1,8,0\n");
    int ends[2] = {};
    EXPECT_EQ(pipe(ends), 0);
    EXPECT_EQ(write(ends[1], text.data(), text.size()), text.size());
    close(ends[1]);
    absl::StatusOr<Trace> trace = ReadTrace(absl::StrCat("/proc/self/fd/", ends[0]), limits);
    close(ends[0]);
    return trace;
  };
  EXPECT_EQ(Describe(read_pipe({.rows = 2})), "+0:8@0 -0:8@0");
  EXPECT_ERROR(read_pipe({.rows = 1}), kOutOfRange, "limit of 1 rows");
}

TEST(TraceReader, RefusesAHugeFileByItsSize) {
  const std::string path = test::WriteScratchFile("sparse.csv", kHeader);
  ASSERT_EQ(truncate(path.c_str(), off_t{2} << 30), 0);
  EXPECT_ERROR(ReadTrace(path), kOutOfRange, "limit of 1.00 GiB");
  unlink(path.c_str());
}

TEST(TraceReader, AnEndlessLineOrCellStopsAtTheLimit) {
  const std::string path = test::ScratchPath("long.csv.gz");
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, std::string(4 << 20, 'x').c_str());
  ASSERT_EQ(gzclose(file), Z_OK);
  EXPECT_ERROR(ReadTrace(path), kOutOfRange, "line 1: it is longer than the limit of 64.00 KiB");
  EXPECT_ERROR(ReadRows(absl::StrCat("\"", std::string(100'000, '\n'), "\"")), kInvalidArgument,
               "line 2: a cell opens a quote");
}

}  // namespace
}  // namespace sluice
