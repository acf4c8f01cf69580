#include "common_runtime/trace/snapshot_reader.h"

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/snapshot.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Optional;

constexpr char kSample[] = "common_runtime/trace/data/snapshot_v1.txt";

absl::StatusOr<Snapshot> Read(absl::string_view text, const SnapshotLimits& limits = {}) {
  return ReadSnapshot(test::WriteScratchFile("snapshot.txt", text), limits);
}

TEST(SnapshotReader, FormatVersion1ReadsTheSameInEveryRelease) {
  ASSERT_OK_AND_ASSIGN(const Snapshot snapshot, ReadSnapshot(kSample));
  EXPECT_EQ(snapshot.allocator, "the paged allocator on CUDA device 0");
  EXPECT_EQ(snapshot.limit_bytes, 8 << 20);
  EXPECT_THAT(snapshot.owners,
              ElementsAre("", "kv cache", "model.cc:88", "two\nlines, \"quoted\", caché"));
  EXPECT_EQ(snapshot.earlier_events, 40);
  EXPECT_THAT(snapshot.earlier_blocks, ElementsAre(FieldsAre(0x7f0000000000, 4 << 20, 0, 1)));
  const auto second = FieldsAre(0x7f0000400000, 2 << 20, 1, 2);
  EXPECT_THAT(snapshot.events,
              ElementsAre(FieldsAre(second, 6 << 20, false),
                          FieldsAre(FieldsAre(0x7f0000600000, 1000, 0, 3), 8 << 20, false),
                          FieldsAre(second, 8 << 20, true)));
  EXPECT_THAT(
      snapshot.refusal,
      Optional(FieldsAre(6 << 20, 8 << 20, 2, testing::EndsWith("\n  verdict:           limit."),
                         testing::Eq(std::nullopt))));
  EXPECT_EQ(FormatSnapshot(snapshot), test::ReadFile(kSample));
}

TEST(SnapshotReader, AnEditorsCopyAndALaterReleasesLinesReadTheSame) {
  const std::string sample = test::ReadFile(kSample);
  for (const std::string& text : {
           absl::StrCat("\xEF\xBB\xBF", absl::StrReplaceAll(sample, {{"\n", "\r\n"}})),
           absl::StrReplaceAll(sample, {{"\n", "\n\n"}}),
           sample.substr(0, sample.size() - 1),
           absl::StrReplaceAll(sample, {{"earlier", "+stack 1 main\nearlier"}}),
       }) {
    EXPECT_TRUE(IsSnapshot(test::WriteScratchFile("copy.txt", text)));
    ASSERT_OK_AND_ASSIGN(const Snapshot snapshot, Read(text));
    EXPECT_EQ(FormatSnapshot(snapshot), sample);
  }
}

TEST(SnapshotReader, NamesTheLineAndTheCause) {
  const std::string sample = test::ReadFile(kSample);
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } cases[] = {
      {"sluice-snapshot 1", "op,id,bytes,stream", "it is not a snapshot"},
      {"snapshot 1", "snapshot 2", "has format version 2"},
      {"owner 2", "owner 5", "line 4: owner 5 is out of order"},
      {"kv cache", "kv\\q", "line 3: 'kv"},
      {"live 7f", "live zz", "line 7: the address 'zz"},
      {"alloc 7f0000400000", "alloc 7f00003fffff", "line 8: the block overlaps"},
      {"1000 0 3", "1000 0 4", "line 9: the owner '4' is not a number from 0 to 3"},
      {"free 7f0000400000", "free 10", "line 10: no live block starts at 10"},
      {"refused", "denied", "line 11: 'denied' starts no line"},
      {"end\n", "end\nend\n", "line 13: there is more"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_ERROR(Read(absl::StrReplaceAll(sample, {{from, to}})), kInvalidArgument, message);
  }
  EXPECT_ERROR(Read(sample.substr(0, sample.find("free"))), kDataLoss, "truncated");
  EXPECT_ERROR(Read(sample, {.lines = 11}), kOutOfRange, "limit of 11 lines");
  EXPECT_FALSE(IsSnapshot("absent.txt"));
}

}  // namespace
}  // namespace sluice
