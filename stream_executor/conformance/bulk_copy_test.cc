// Strided copies, and batches of copies.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/copy_shapes.h"
#include "stream_executor/graph.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class BulkCopyConformance : public test::DeviceTest {
 protected:
  struct Strides {
    uint64_t row;
    uint64_t plane;
  };

  template <typename T>
  std::vector<T> RandomValues(size_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(random_());
    return values;
  }

  // Both views start one element into their buffers, and end with the copy's last element.
  void ExpectCopies(CopyExtent extent, Strides from, Strides to, MemoryKind from_kind,
                    MemoryKind to_kind) {
    auto span = [&](Strides strides) {
      return (extent.planes - 1) * strides.plane + (extent.rows - 1) * strides.row + extent.columns;
    };
    const auto values = RandomValues<uint16_t>(span(from) + 1);
    auto expected = RandomValues<uint16_t>(span(to) + 2);
    const auto source = Upload(values, from_kind);
    const auto destination = Upload(expected, to_kind);
    ASSERT_OK(stream_->CopyStrided(StridedView(*source.Slice(1, span(from)), from.row, from.plane),
                                   StridedView(*destination.Slice(1, span(to)), to.row, to.plane),
                                   extent));
    for (uint64_t plane = 0; plane < extent.planes; ++plane) {
      for (uint64_t row = 0; row < extent.rows; ++row) {
        std::copy_n(&values[1 + plane * from.plane + row * from.row], extent.columns,
                    &expected[1 + plane * to.plane + row * to.row]);
      }
    }
    EXPECT_EQ(Download(destination), expected)
        << extent.columns << "x" << extent.rows << "x" << extent.planes << " from " << from.row
        << ", " << from.plane << " to " << to.row << ", " << to.plane;
  }

  static constexpr MemoryKind kEveryKind[] = {MemoryKind::kDevice, MemoryKind::kUnified,
                                              MemoryKind::kPinned};

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
};

TEST_F(BulkCopyConformance, CopiesBlocksBetweenEveryPairOfKinds) {
  for (const MemoryKind from : kEveryKind) {
    for (const MemoryKind to : kEveryKind) {
      ExpectCopies({5, 7}, {9, 0}, {6, 0}, from, to);
      ExpectCopies({5, 7, 3}, {9, 90}, {6, 48}, from, to);
    }
  }
}

TEST_F(BulkCopyConformance, CopiesBlocksOfEveryLayout) {
  constexpr MemoryKind kDevice = MemoryKind::kDevice;
  for (const CopyExtent extent :
       {CopyExtent{3, 4, 5}, {3, 5, 4}, {1, 1, 6}, {3, 6, 1}, {7, 1, 1}}) {
    const auto [columns, rows, planes] = extent;
    const Strides layouts[] = {
        {columns, columns * rows},
        {columns, columns * (rows + 1)},
        {columns + 2, (columns + 2) * rows},
        {columns + 2, (columns + 2) * rows + 1},
        // The planes interleave.
        {columns * planes, columns},
        {(columns + 1) * (planes + 1), columns + 1},
    };
    for (const Strides to : layouts) {
      for (const Strides from : layouts) ExpectCopies(extent, from, to, kDevice, kDevice);
      // A source's planes may overlap.
      ExpectCopies(extent, {columns, 0}, to, kDevice, kDevice);
      ExpectCopies(extent, {columns, 1}, to, kDevice, kDevice);
    }
  }
  ExpectCopies({1, 70'000, 2}, {2, 140'002}, {3, 210'000}, kDevice, kDevice);
  ExpectCopies({1, 2, 70'000}, {2, 6}, {3, 6}, kDevice, kDevice);
}

TEST_F(BulkCopyConformance, RowsMayBeMoreThanFourGibibytesApart) {
  constexpr uint64_t kStride = (uint64_t{4} << 30) + 1;
  ASSERT_OK_AND_ASSIGN(const auto wide, executor_->Allocate<uint8_t>(kStride + 2));
  const auto packed = Upload<uint8_t>({1, 2, 3, 4});
  ASSERT_OK(stream_->CopyStrided(StridedView(packed, 2), StridedView(wide, kStride), {2, 2}));
  EXPECT_THAT(Download(*wide.Slice(kStride, 2)), ElementsAre(3, 4));
}

TEST_F(BulkCopyConformance, ABadBlockIsRefusedAndWritesNothing) {
  const auto source = Upload(std::vector<int32_t>(12, 1));
  const auto target = Upload(std::vector<int32_t>(12, 2));
  const StridedView from(source, 4);
  const StridedView to(target, 4);
  EXPECT_ERROR(stream_->CopyStrided(from, to, {1, 4}), kOutOfRange,
               "spans 13 elements of the source");
  EXPECT_ERROR(stream_->CopyStrided(StridedView(source, 1), to, {1, 2, 3}), kOutOfRange,
               "destination, which has 12");
  EXPECT_ERROR(stream_->CopyStrided(StridedView(source, uint64_t{1} << 63), to, {1, 3}),
               kOutOfRange, "source");
  EXPECT_ERROR(stream_->CopyStrided(from, to, {5, 2}), kInvalidArgument,
               "4 elements apart, but have 5");
  EXPECT_ERROR(stream_->CopyStrided(from, StridedView(target, 4, 1), {2, 1, 2}), kInvalidArgument,
               "planes overlap");
  EXPECT_ERROR(stream_->CopyStrided(StridedView(*target.Slice(1, 11), 4), to, {2, 3}),
               kInvalidArgument, "overlap");
  EXPECT_OK(stream_->CopyStrided(from, to, {0, 100}));
  EXPECT_THAT(Download(target), Each(2));
}

TEST_F(BulkCopyConformance, CopiesBetweenTheColumnsOfOneMatrix) {
  const auto matrix = Upload<int32_t>({1, 2, 0, 0, 3, 4, 0, 0});
  ASSERT_OK(
      stream_->CopyStrided(StridedView(matrix, 4), StridedView(*matrix.Slice(2, 6), 4), {2, 2}));
  EXPECT_THAT(Download(matrix), ElementsAre(1, 2, 1, 2, 3, 4, 3, 4));
}

TEST_F(BulkCopyConformance, ABatchCopiesPartsOfEverySizeAndAlignment) {
  std::vector<uint64_t> sizes(500);
  for (uint64_t& size : sizes) size = random_() % 3 == 0 ? random_() % 40 : random_() % 3000;
  sizes[100] = (1 << 20) + 20'003;
  sizes[300] = (4 << 20) + 1;
  constexpr uint64_t kGap = 32;
  const auto values =
      RandomValues<uint8_t>(std::accumulate(sizes.begin(), sizes.end(), kGap * sizes.size()));
  for (const MemoryKind from : kEveryKind) {
    for (const MemoryKind to : kEveryKind) {
      std::vector<uint8_t> expected(values.size(), 0xee);
      const auto source = Upload(values, from);
      const auto destination = Upload(expected, to);
      std::vector<CopyPart> parts;
      uint64_t start = 0;
      for (const uint64_t size : sizes) {
        const uint64_t read_at = start + random_() % kGap;
        parts.emplace_back(*source.Slice(read_at, size), *destination.Slice(start, size + 1));
        std::copy_n(&values[read_at], size, &expected[start]);
        start += size + kGap;
      }
      std::shuffle(parts.begin(), parts.end(), random_);
      ASSERT_OK(stream_->CopyBatch(parts));
      EXPECT_TRUE(Download(destination) == expected) << absl::StrCat(from, " to ", to);
    }
  }
}

TEST_F(BulkCopyConformance, ABadBatchIsRefusedAndWritesNothing) {
  StopCheckingRaces();  // It uses a stale view.
  const auto source = Upload<int32_t>({1, 2});
  const auto target = Upload(std::vector<int32_t>(6));
  const DeviceMemory<int32_t> stale = Upload<int32_t>({1});
  auto at = [&](uint64_t offset, uint64_t count = 2) { return *target.Slice(offset, count); };
  const CopyPart good(source, at(2));
  EXPECT_ERROR(stream_->CopyBatch({good, {source, at(0, 1)}}), kOutOfRange, "parts[1]");
  EXPECT_ERROR(stream_->CopyBatch({good, {stale, at(0)}}), kFailedPrecondition, "stale");
  EXPECT_ERROR(stream_->CopyBatch({good, {source, at(1)}}), kInvalidArgument,
               "the destination of parts[1] overlaps the destination of parts[0]");
  EXPECT_ERROR(stream_->CopyBatch({good, {at(3), at(0)}}), kInvalidArgument,
               "the destination of parts[0] overlaps the source of parts[1]");
  EXPECT_OK(stream_->CopyBatch({}));
  EXPECT_THAT(Download(target), Each(0));
  ASSERT_OK(stream_->CopyBatch({good, {source, at(0, 6)}, {at(3, 0), at(3, 0)}}));
  EXPECT_THAT(Download(target), ElementsAre(1, 2, 1, 2, 0, 0));
}

TEST_F(BulkCopyConformance, PendingCopiesOutliveTheirSources) {
  auto rows = Upload<int32_t>({1, 0, 2});
  auto parts = Upload<int32_t>({3, 4});
  const auto target = Upload(std::vector<int32_t>(4));
  test::Gate gate(*other_stream_);
  ASSERT_OK(other_stream_->CopyStrided(StridedView(rows, 2), StridedView(target, 1), {1, 2}));
  ASSERT_OK(other_stream_->CopyBatch(
      {{*parts.Slice(0, 1), *target.Slice(2, 1)}, {*parts.Slice(1, 1), *target.Slice(3, 1)}}));
  rows.Reset();
  parts.Reset();
  ASSERT_OK(stream_->Synchronize());
  gate.Open();
  EXPECT_THAT(Download(target, other_stream_.get()), ElementsAre(1, 2, 3, 4));
}

TEST_F(BulkCopyConformance, AGraphHoldsThemAndTheirBuffers) {
  for (const MemoryKind kind : kEveryKind) {
    auto source = Upload(std::vector<double>(8), kind);
    const auto target = Upload(std::vector<double>(8));
    auto one = [](const DeviceMemory<double>& view, uint64_t index) {
      return *view.Slice(index, 1);
    };
    const auto graph = Graph::Capture(*stream_, [&] {
      SLUICE_RETURN_IF_ERROR(stream_->Fill(one(source, 6), 0.1));
      SLUICE_RETURN_IF_ERROR(
          stream_->CopyStrided(StridedView(source, 2, 6), StridedView(target, 1), {1, 1, 2}));
      SLUICE_RETURN_IF_ERROR(stream_->CopyStrided(StridedView(source, 1, 3),
                                                  StridedView(*target.Slice(2, 4), 1), {1, 2, 2}));
      return stream_->CopyBatch(
          {{one(source, 7), one(target, 6)}, {one(source, 2), one(target, 7)}});
    });
    if (absl::IsUnimplemented(graph.status()) && MayLackParts()) GTEST_SKIP() << "no graphs";
    ASSERT_OK(graph);
    ASSERT_OK(stream_->CopyToDevice({1, 2, 3, 4, 5, 6, 7, 8}, source));
    source.Reset();
    ASSERT_OK(stream_->Synchronize());
    const auto later = Upload(std::vector<double>(8, -1), kind);
    ASSERT_OK((*graph)->Launch(*stream_));
    EXPECT_THAT(Download(target), ElementsAre(1, 0.1, 1, 2, 4, 5, 8, 3));
  }
}

TEST_F(BulkCopyConformance, TheyReachAnotherDeviceWithOrWithoutPeerAccess) {
  Executor* const second = SecondDevice();
  if (second == nullptr) GTEST_SKIP() << "one device";
  const auto here = Upload<int32_t>({1, 2, 3});
  ASSERT_OK_AND_ASSIGN(const auto there, second->Allocate<int32_t>(4));
  for (const bool as_peers : {false, true}) {
    if (as_peers && !executor_->CanAccessPeer(*second).value()) return;
    if (as_peers) {
      ASSERT_OK(executor_->EnablePeerAccess(*second));
    }
    ASSERT_OK(stream_->CopyToDevice({0, 0, 0, 0}, there));
    ASSERT_OK(stream_->CopyStrided(StridedView(here, 2), StridedView(there, 1), {1, 2}));
    ASSERT_OK(stream_->CopyBatch(
        {{*here.Slice(1, 1), *there.Slice(2, 1)}, {*here.Slice(0, 1), *there.Slice(3, 1)}}));
    EXPECT_THAT(Download(there), ElementsAre(1, 3, 2, 1));
  }
}

}  // namespace
}  // namespace sluice::conformance
