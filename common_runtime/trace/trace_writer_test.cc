#include "common_runtime/trace/trace_writer.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "common_runtime/trace/trace.h"
#include "common_runtime/trace/trace_reader.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

TEST(TraceWriter, WritesFormatVersion1) {
  constexpr uint64_t kStream = 94558420123456;
  const std::string path = test::WriteScratchFile("plain.csv", "replaced");
  ASSERT_OK_AND_ASSIGN(auto writer, TraceWriter::Create(path));
  writer->Write(false, 7, 1024, 0);
  writer->Write(false, UINT64_MAX, uint64_t{80} << 30, kStream);
  writer->Write(false, 0, 0, 0);
  writer->Write(true, 7, 1024, kStream);
  EXPECT_OK(writer->Flush());
  writer->Write(false, 7, 300, 3);
  writer->Write(true, UINT64_MAX, uint64_t{80} << 30, kStream);
  writer->Write(true, 0, 0, 0);
  writer.reset();
  EXPECT_EQ(test::ReadFile(path), test::ReadFile("common_runtime/trace/data/format_v1.csv"));
}

TEST(TraceWriter, EscapesATagThatASpreadsheetWouldRun) {
  const std::string path = test::ScratchPath("tags.csv");
  ASSERT_OK_AND_ASSIGN(auto writer, TraceWriter::Create(path, /*has_tags=*/true));
  uint64_t id = 0;
  for (const char* tag : {"=1+2", "+x", "-1", "@\"a\",b", "'=1+2", "\t=A1", "＝1", "a=b"})
    writer->Write(false, id++, 8, 0, tag);
  writer->Write(true, 0, 8, 0);
  writer.reset();
  EXPECT_EQ(test::ReadFile(path),
            test::ReadFile("common_runtime/trace/data/format_v1_escaped_tags.csv"));
}

TEST(TraceWriter, AGzippedTraceIsWholeAfterEachFlush) {
  const std::string path = test::ScratchPath("trace.csv.gz");
  ASSERT_OK_AND_ASSIGN(auto writer, TraceWriter::Create(path));
  uint64_t rows = 0;
  for (const uint64_t total : {0, 1, 1, 20'000}) {
    for (; rows < total; ++rows) writer->Write(false, rows, 8, 0);
    ASSERT_OK(writer->Flush());
    ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
    EXPECT_EQ(trace.events.size(), total);
  }
  writer->Write(true, 0, 8, 0);
  writer.reset();
  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
  EXPECT_EQ(trace.events.size(), rows + 1);
  EXPECT_EQ(test::ReadFile(path).substr(0, 2), "\x1F\x8B");
}

TEST(TraceWriter, NamesAPathThatItCannotCreate) {
  EXPECT_ERROR(TraceWriter::Create(test::ScratchPath("absent/a.csv")), kNotFound, "absent/a.csv");
}

TEST(TraceWriter, KeepsAWriteErrorForFlush) {
  // A limit on the size of files stands in for a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{64, before.rlim_max};
  for (const char* name : {"full.csv", "full.csv.gz"}) {
    for (const uint64_t rows : {100, 100'000}) {  // Flush meets the error, or Write does.
      ASSERT_OK_AND_ASSIGN(const auto writer, TraceWriter::Create(test::ScratchPath(name)));
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
      for (uint64_t id = 0; id < rows; ++id) writer->Write(false, id, 8, 0);
      const absl::Status status = writer->Flush();
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
      EXPECT_ERROR(status, kOutOfRange, "File too large");
      EXPECT_EQ(writer->Flush(), status);
    }
  }
}

}  // namespace
}  // namespace sluice
