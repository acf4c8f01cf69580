// Copies from files, and from the caller's own registered memory.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;

class HostTransferConformance : public test::DeviceTest {
 protected:
  static std::vector<uint32_t> Counting(size_t count, uint32_t first) {
    std::vector<uint32_t> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
  }
  // Three bytes, and then numbers that count from zero.
  static std::string WriteCountingFile(size_t count) {
    return test::WriteScratchFile(
        "counting \u00e9.bin",
        "abc" + std::string(reinterpret_cast<const char*>(Counting(count, 0).data()), 4 * count));
  }
};

TEST_F(HostTransferConformance, PartsOfAFileOfEverySizeArrive) {
  const std::string path = WriteCountingFile(5'000'000);
  std::vector<Buffer<uint32_t>> buffers;
  std::vector<FilePart> parts;
  for (const uint64_t count : {1, 0, 1000, 4'000'001, 7, 300'000}) {
    const auto kind = count == 1000 ? MemoryKind::kPinned : MemoryKind::kDevice;
    ASSERT_OK_AND_ASSIGN(buffers.emplace_back(), executor_->Allocate<uint32_t>(count, kind));
    parts.push_back({3 + 4 * (count / 5), buffers.back().AsBytes()});
  }
  ASSERT_OK(stream_->CopyFromFile(path, parts));
  for (const Buffer<uint32_t>& buffer : buffers) {
    EXPECT_TRUE(Download(buffer) == Counting(buffer.size(), buffer.size() / 5)) << buffer.size();
  }
}

TEST_F(HostTransferConformance, AFileIsCopiedAfterTheStreamsEarlierWork) {
  const std::string path = WriteCountingFile(4);
  const auto buffer = Upload(Counting(4, 9));
  ASSERT_OK(
      stream_->AddHostTask([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }));
  ASSERT_OK(stream_->Fill(buffer, 7));
  ASSERT_OK(stream_->CopyFromFile(path, 3, buffer));
  EXPECT_EQ(Download(buffer), Counting(4, 0));
}

TEST_F(HostTransferConformance, ABadFileIsNamedAndNothingIsWritten) {
  const std::string path = WriteCountingFile(4);
  const auto buffer = Upload(Counting(4, 9));
  EXPECT_ERROR(stream_->CopyFromFile(path, 4, buffer), kOutOfRange, "has 19 bytes");
  EXPECT_ERROR(stream_->CopyFromFile(path, UINT64_MAX, buffer), kOutOfRange, path);
  EXPECT_ERROR(stream_->CopyFromFile(path, {{3, buffer.AsBytes()}, {4, buffer.AsBytes()}}),
               kOutOfRange, "too few");
  EXPECT_ERROR(stream_->CopyFromFile(path + "x", 0, buffer), kNotFound, path + "x");
  EXPECT_ERROR(stream_->CopyFromFile(testing::TempDir(), 0, buffer), kInvalidArgument, "regular");
  EXPECT_ERROR(stream_->CopyFromFile(path + '\0', 0, buffer), kInvalidArgument, "null");
  EXPECT_EQ(Download(buffer), Counting(4, 9));
}

TEST_F(HostTransferConformance, RegisteredMemoryIsPinnedAndKeptUntilItsWorkHasFinished) {
  const auto on_device = Upload(std::vector<uint32_t>(10'000));
  auto values = std::make_shared<std::vector<uint32_t>>(10'000, 5);
  const std::weak_ptr<void> watched = values;
  auto registered = executor_->RegisterHostMemory(absl::MakeSpan(*values), values);
  if (absl::IsUnimplemented(registered.status()) && MayLackParts()) GTEST_SKIP();
  ASSERT_OK(registered);
  EXPECT_EQ(registered->kind(), MemoryKind::kPinned);
  EXPECT_ERROR(executor_->RegisterHostMemory(absl::MakeSpan(*values).subspan(5)), kAlreadyExists,
               "registered");
  test::Gate gate(*stream_);
  ASSERT_OK(stream_->Copy(*registered, on_device));
  values.reset();
  registered->Reset();
  EXPECT_FALSE(watched.expired());
  gate.Open();
  EXPECT_THAT(Download(on_device), Each(5));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_TRUE(watched.expired());
}

}  // namespace
}  // namespace sluice::conformance
