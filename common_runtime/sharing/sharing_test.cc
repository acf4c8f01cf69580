// One process is both owner and importer here. two_processes_test.cc has two.

#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/allocator_fixture.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/sharing/exporter.h"
#include "common_runtime/sharing/shared_event.h"
#include "common_runtime/sharing/shared_memory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using testing::Each;

class SharingTest : public AllocatorTest {
 protected:
  void SetUp() override {
    AllocatorTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(const auto first, CreateMemoryPool(*executor_));
    ASSERT_OK_AND_ASSIGN(owner_, first->CreateSibling("weights", {.is_shareable = true}));
    ASSERT_OK_AND_ASSIGN(importer_, CreateMemoryPool(*executor_, {.limit_bytes = 32 * kMiB}));
    ASSERT_OK_AND_ASSIGN(exporter_, Exporter::Create());
  }

  Buffer<uint8_t> Filled(absl::StatusOr<Buffer<uint8_t>> block, uint8_t value) {
    EXPECT_OK(stream_->Fill(block.value(), value));
    EXPECT_OK(stream_->Synchronize());
    return *std::move(block);
  }
  Buffer<uint8_t> Tagged(const std::string& tag, uint64_t bytes, uint8_t value) {
    return Filled(owner_->Allocate<uint8_t>(bytes, *stream_, {.tag = tag}), value);
  }
  absl::StatusOr<SharedMemory> Import(const std::string& ticket) {
    return SharedMemory::Import(ticket, *importer_, *stream_);
  }

  std::shared_ptr<MemoryPool> owner_;
  std::shared_ptr<MemoryPool> importer_;
  std::optional<Exporter> exporter_;
};

TEST_F(SharingTest, APoolsBlocksArriveByNameAndAreTheSameMemory) {
  const auto bias = Tagged("bias \n\"", kKiB, 1);
  const auto matrix = Tagged("matrix", 5 * kMiB, 2);
  const Buffer<uint8_t> twins[] = {Tagged("twin", 8, 3), Tagged("twin", 8, 3)};
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(const SharedMemory shared, Import(offer.ticket() + "\r\n"));
  EXPECT_EQ(shared.blocks().size(), 4);
  EXPECT_EQ(importer_->stats().bytes_in_use, owner_->stats().pool_bytes);

  ASSERT_OK_AND_ASSIGN(const auto their_bias, shared.Find<uint8_t>("bias \n\""));
  ASSERT_OK_AND_ASSIGN(const auto their_matrix, shared.Find<const uint8_t>("matrix"));
  EXPECT_EQ(their_matrix.size(), 5 * kMiB);
  EXPECT_THAT(Download(their_matrix), Each(2));
  ASSERT_OK(stream_->Fill(their_bias, 9));
  EXPECT_THAT(Download(bias), Each(9));
  EXPECT_ERROR(shared.Find<uint8_t>("none"), kNotFound, "'none'");
  EXPECT_ERROR(shared.Find<uint8_t>("twin"), kInvalidArgument, "several");
  EXPECT_ERROR(shared.View<uint8_t>(4), kOutOfRange, "has 4");
}

TEST_F(SharingTest, AStitchedBlockArrivesInOrder) {
  ASSERT_OK(owner_->SetLimit(8 * kMiB));
  std::vector<Buffer<uint8_t>> pages(4);
  for (int i = 0; i < 4; ++i) pages[i] = Tagged(absl::StrCat(i), 2 * kMiB, i);
  pages[0].Reset();
  pages[2].Reset();
  const auto stitched = Tagged("stitched", 4 * kMiB, 7);
  ASSERT_OK(stream_->Fill(*stitched.Slice(2 * kMiB, 2 * kMiB), 8));
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(const SharedMemory shared, Import(offer.ticket()));
  EXPECT_TRUE(Download(*shared.Find<uint8_t>("stitched")) == Download(stitched));
  EXPECT_THAT(Download(*shared.Find<uint8_t>("3")), Each(3));
}

TEST_F(SharingTest, ReadOnlyMemoryGivesOnlyConstViews) {
  const auto block = Tagged("block", kKiB, 1);
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_, {.is_read_only = true}));
  ASSERT_OK_AND_ASSIGN(const SharedMemory shared, Import(offer.ticket()));
  EXPECT_TRUE(shared.is_read_only());
  EXPECT_ERROR(shared.View<uint8_t>(), kPermissionDenied, "read-only");
  EXPECT_THAT(Download(*shared.View<const uint8_t>()), Each(1));
}

TEST_F(SharingTest, NoNeighbourIsExposed) {
  const auto secret = Tagged("secret", kKiB, 1);
  const auto apart = Filled(owner_->AllocateApart<uint8_t>(kKiB, *stream_), 2);
  EXPECT_ERROR(exporter_->Share(*owner_, secret), kFailedPrecondition, "AllocateApart");
  EXPECT_ERROR(exporter_->Share(*owner_, witness_), kInvalidArgument, "no block");
  ASSERT_OK_AND_ASSIGN(const Export one, exporter_->Share(*owner_, *apart.Slice(8, 16)));
  ASSERT_OK_AND_ASSIGN(const SharedMemory shared, Import(one.ticket()));
  EXPECT_EQ(Download(*shared.View<uint8_t>()), std::vector<uint8_t>(16, 2));
  EXPECT_EQ(importer_->stats().bytes_in_use, 2 * kMiB);

  EXPECT_OK(owner_->Allocate<uint8_t>(1, *stream_));
  ASSERT_OK(exporter_->Share(*owner_));
  EXPECT_ERROR(owner_->Allocate<uint8_t>(1, *stream_), kFailedPrecondition, "exported");
  EXPECT_OK(owner_->AllocateApart<uint8_t>(1, *stream_));
}

TEST_F(SharingTest, OnlyAShareablePoolWithBlocksIsShared) {
  EXPECT_ERROR(exporter_->Share(*owner_), kFailedPrecondition, "no block");
  EXPECT_ERROR(exporter_->Share(*importer_), kFailedPrecondition, "is_shareable");
  EXPECT_OK(owner_->Allocate<uint8_t>(1, *stream_));
}

TEST_F(SharingTest, TheMemoryOutlivesTheOwnersPoolAndItsViewsAreTracked) {
  Buffer<uint8_t> block = Tagged("block", kKiB, 1);
  std::optional<Export> offer = exporter_->Share(*owner_).value();
  const std::string ticket = offer->ticket();
  ASSERT_OK_AND_ASSIGN(SharedMemory shared, Import(ticket));
  offer.reset();
  EXPECT_ERROR(Import(ticket), kNotFound, "withdrawn");
  block.Reset();
  owner_.reset();
  exporter_.reset();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_ERROR(Import(ticket), kUnavailable, "exited");

  const DeviceMemory<const uint8_t> view = *shared.View<const uint8_t>();
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(other_stream_->Copy(view, witness_));
  shared = {};
  StopCheckingRaces();
  EXPECT_ERROR(stream_->Copy(view, witness_), kFailedPrecondition, "freed");
  ExpectTheReaderSawOnes();
  EXPECT_EQ(importer_->source_stats().held_bytes, 0);
}

TEST_F(SharingTest, AnImportKeepsToTheLimit) {
  const auto block = Filled(owner_->AllocateApart<uint8_t>(4 * kMiB, *stream_), 1);
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_, block));
  ASSERT_OK(importer_->SetLimit(2 * kMiB));
  EXPECT_ERROR(Import(offer.ticket()), kResourceExhausted, "limit");
  ASSERT_OK(importer_->SetLimit(4 * kMiB));
  EXPECT_OK(Import(offer.ticket()));
}

TEST_F(SharingTest, NeitherPoolSleepsWhileTheMemoryIsImported) {
  const auto block = Tagged("block", kKiB, 1);
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(SharedMemory shared, Import(exporter_->Share(*owner_)->ticket()));
  EXPECT_ERROR(owner_->Sleep(), kFailedPrecondition, "another process still has");
  EXPECT_ERROR(importer_->Sleep(), kFailedPrecondition, "another process's memory");
  shared = {};
  ASSERT_OK(importer_->Sleep());
  ASSERT_OK(importer_->Wake());
  ASSERT_OK(owner_->Sleep());
  EXPECT_ERROR(exporter_->Share(*owner_), kFailedPrecondition, "asleep");
  EXPECT_ERROR(Import(offer.ticket()), kFailedPrecondition, "asleep");
  ASSERT_OK(owner_->Wake());
  ASSERT_OK(stream_->Fill(block, 2));
  ASSERT_OK_AND_ASSIGN(shared, Import(offer.ticket()));
  EXPECT_THAT(Download(*shared.View<uint8_t>()), Each(2));
}

TEST_F(SharingTest, ThousandsOfBlocksTakeNoDescriptorEach) {
  auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  std::vector<Buffer<uint8_t>> blocks(3000);
  for (int i = 0; i < 3000; ++i) {
    blocks[i] = owner_->Allocate<uint8_t>(kKiB, *stream_, {.tag = absl::StrCat(i)}).value();
  }
  ASSERT_OK(stream_->Fill(blocks[2999], 5));
  const auto before = open_files();
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(const SharedMemory shared, Import(offer.ticket()));
  EXPECT_LT(open_files(), before + 16);
  EXPECT_THAT(Download(*shared.Find<uint8_t>("2999")), Each(5));
}

TEST_F(SharingTest, ATicketOfAnotherKindOrDeviceIsNamed) {
  const auto block = Tagged("block", kKiB, 1);
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(const ExportedEvent event, exporter_->CreateEvent());
  EXPECT_ERROR(Import(event.ticket()), kInvalidArgument, "not for");
  EXPECT_ERROR(ImportedEvent::Import(offer.ticket(), *executor_), kInvalidArgument, "not for");
  EXPECT_ERROR(Import(offer.ticket().substr(0, 40)), kInvalidArgument, "cut off");
  if (Executor* const second = SecondDevice(); second != nullptr && platform_->name() == "CUDA") {
    EXPECT_ERROR(
        SharedMemory::Import(offer.ticket(), **CreateMemoryPool(*second), **second->CreateStream()),
        kInvalidArgument, "the memory is on");
  }
}

TEST_F(SharingTest, AnEventOrdersAStreamWithoutBlockingTheHost) {
  const auto block = Tagged("block", kKiB, 0);
  ASSERT_OK_AND_ASSIGN(const Export offer, exporter_->Share(*owner_));
  ASSERT_OK_AND_ASSIGN(const auto shared,
                       SharedMemory::Import(offer.ticket(), *importer_, *other_stream_));
  ASSERT_OK_AND_ASSIGN(const ExportedEvent written, exporter_->CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto ready, ImportedEvent::Import(written.ticket(), *executor_));
  EXPECT_OK(ready.Synchronize());
  for (uint8_t round = 1; round <= 3; ++round) {
    Gate gate(*stream_);
    ASSERT_OK(stream_->Fill(block, round));
    ASSERT_OK(written.Record(*stream_));
    ASSERT_OK(ready.OrderBefore(*other_stream_));
    ASSERT_OK(other_stream_->Copy(*shared.View<uint8_t>(), witness_));
    ExpectStalled(*other_stream_);
    EXPECT_ERROR(ready.Synchronize(absl::Now() + absl::Milliseconds(1)), kDeadlineExceeded, "");
    gate.Open();
    EXPECT_THAT(Download(witness_, other_stream_.get()), Each(round));
  }
}

}  // namespace
}  // namespace sluice::test
