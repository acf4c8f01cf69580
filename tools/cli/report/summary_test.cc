#include "tools/cli/report/summary.h"

#include <cstdint>

#include "common_runtime/trace/snapshot.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sluice::cli {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

TEST(Summary, HasTheBlocksAndOwnersOfThePeakAndOfTheRefusal) {
  const Snapshot::PlacedBlock weights{0x1000, 100, 0, 1};
  const Snapshot::PlacedBlock batch{0x3000, 500, 1, 2};
  const Snapshot::PlacedBlock reuse{0x3000, 20, 0, 1};
  const Summary summary =
      Summarize({.owners = {"", "weights", "batch"},
                 .earlier_events = 10,
                 .earlier_blocks = {weights},
                 .events = {{batch, 700, false}, {batch, 700, true}, {reuse, 600, false}},
                 .refusal = {{900, 800, 2, "full"}}});
  EXPECT_THAT(
      summary.peak,
      FieldsAre(11, 600, 700, ElementsAre(FieldsAre("batch", 500, 1), FieldsAre("weights", 100, 1)),
                ElementsAre(FieldsAre(0x1000, 100, 100, 1, 1, 0, 0),
                            FieldsAre(0x3000, 500, 500, 1, 0, 1, 11))));
  EXPECT_THAT(summary.refusal,
              testing::Optional(
                  FieldsAre(900, "batch", "full",
                            FieldsAre(14, 120, 800, ElementsAre(FieldsAre("weights", 120, 2)), _),
                            testing::IsEmpty(), false)));
  EXPECT_EQ(summary.peak_held_bytes, 800);
}

TEST(Summary, ThePeakMayBeBeforeTheHistoryAndASoleTagStaysWholeBesideUntaggedBlocks) {
  const Snapshot::PlacedBlock untagged{0x5000, 250};
  const Summary::Moment peak =
      Summarize({.owners = {"", "kv"},
                 .earlier_events = 3,
                 .earlier_blocks = {{0x1000, 100, 0, 1}, {0x3000, 200, 0, 1}, untagged},
                 .events = {{untagged, 700, true}}})
          .peak;
  EXPECT_THAT(peak, FieldsAre(3, 550, 700, ElementsAre(FieldsAre("kv", 300, 2), _), _));
}

TEST(Summary, ASampleKeepsASpikeOfOneEvent) {
  Snapshot snapshot;
  for (uint64_t i = 0; i < 500; ++i) {
    const Snapshot::PlacedBlock block{0x1000, i == 321 ? 9000U : 10U};
    snapshot.events.insert(snapshot.events.end(), {{block, 9000, false}, {block, 9000, true}});
  }
  const Summary summary = Summarize(snapshot, {.samples = 3});
  EXPECT_THAT(summary.samples, ElementsAre(FieldsAre(0, 10, 9000), FieldsAre(0, 9000, 9000),
                                           FieldsAre(0, 10, 9000)));
  EXPECT_EQ(summary.peak.event, 643);
}

TEST(Summary, IsBoundedAndLosesNoByte) {
  Snapshot snapshot;
  uint64_t total = 0;
  for (uint64_t i = 1; i <= 1000; ++i) {
    snapshot.events.push_back({{i * i * 1000, i}});
    total += i;
  }
  const Summary::Moment peak = Summarize(snapshot, {.owners = 5, .blocks = 10}).peak;
  ASSERT_EQ(peak.owners.size(), 5);
  EXPECT_THAT(peak.owners[0], FieldsAre("untagged, 1000 B each", 1000, 1));
  EXPECT_THAT(peak.owners[4], FieldsAre("(996 other owners)", total - 3994, 996));
  EXPECT_LE(peak.pieces.size(), 40);
  for (const Summary::Piece& piece : peak.pieces) total -= piece.live_bytes;
  EXPECT_EQ(total, 0);
}

}  // namespace
}  // namespace sluice::cli
