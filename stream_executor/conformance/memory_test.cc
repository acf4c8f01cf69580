#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr MemoryKind kKinds[] = {MemoryKind::kDevice, MemoryKind::kUnified, MemoryKind::kPinned};

class MemoryConformance : public test::DeviceTest {
 protected:
  // Fills the middle of a buffer, at every offset that the type allows.
  template <typename T>
  void ExpectFillWorks(T value, uint64_t count = 10'001) {
    for (const MemoryKind kind : kKinds) {
      for (uint64_t offset = alignof(T); offset <= 16; offset += alignof(T)) {
        std::vector<uint8_t> expected(count * sizeof(T) + 32, 0xee);
        auto bytes = Upload(expected, kind);
        ASSERT_OK_AND_ASSIGN(const auto middle, bytes.Slice(offset, count * sizeof(T)));
        ASSERT_OK_AND_ASSIGN(const auto elements, middle.template As<T>());
        ASSERT_OK(stream_->Fill(elements, value));
        for (uint64_t i = 0; i < count; ++i) {
          std::memcpy(&expected[offset + i * sizeof(T)], &value, sizeof(T));
        }
        EXPECT_EQ(Download(bytes), expected) << sizeof(T) << " bytes at offset " << offset;
      }
    }
  }
};

TEST_F(MemoryConformance, CopiesBetweenEveryPairOfKinds) {
  std::vector<int32_t> values(100'003);
  std::iota(values.begin(), values.end(), 1);
  for (const MemoryKind from : kKinds) {
    for (const MemoryKind to : kKinds) {
      auto source = Upload(values, from);
      ASSERT_OK_AND_ASSIGN(auto destination, executor_->Allocate<int32_t>(values.size(), to));
      EXPECT_EQ(destination.kind(), to);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(destination.data()) % kDefaultAlignment, 0);
      ASSERT_OK(stream_->Copy(source, destination));
      EXPECT_EQ(Download(destination), values);
    }
  }
}

TEST_F(MemoryConformance, TheHostAddressesPinnedAndUnifiedMemoryOnly) {
  for (const MemoryKind kind : {MemoryKind::kPinned, MemoryKind::kUnified}) {
    auto buffer = Upload<int32_t>({1, 2}, kind);
    ASSERT_OK_AND_ASSIGN(const absl::Span<int32_t> host, buffer.HostSpan());
    host[1] += 10;
    EXPECT_THAT(Download(buffer), ElementsAre(1, 12));
  }
  EXPECT_ERROR(Upload<int32_t>({1}).HostSpan(), kFailedPrecondition, "CopyToHost");
}

TEST_F(MemoryConformance, FillsElementsOfEverySize) {
  ExpectFillWorks<uint8_t>(0x12);
  ExpectFillWorks<uint16_t>(0x1234);
  ExpectFillWorks<uint32_t>(0x12345678);
  ExpectFillWorks<double>(0);
  ExpectFillWorks<double>(3.14159);
  ExpectFillWorks<std::array<uint8_t, 3>>({1, 2, 3});
  ExpectFillWorks<std::array<uint8_t, 4>>({1, 2, 3, 4});
  ExpectFillWorks<std::array<float, 4>>({1, 2, 3, 4});
  ExpectFillWorks<std::array<float, 3>>({1, 2, 3});
  ExpectFillWorks<std::array<uint8_t, 15>>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                           1500);
  for (const uint64_t count : {1, 6})
    ExpectFillWorks<std::array<uint8_t, 5>>({1, 2, 3, 4, 5}, count);
}

TEST_F(MemoryConformance, CopiesToAContainerThatHasRoom) {
  const auto buffer = Upload<int32_t>({1, 2});
  std::vector<int32_t> vector = {0, 0, 9};
  std::array<int32_t, 2> array{};
  ASSERT_OK(stream_->CopyToHost(buffer, vector));
  ASSERT_OK(stream_->CopyToHost(DeviceMemory<const int32_t>(buffer), array));
  EXPECT_THAT(vector, ElementsAre(1, 2, 9));
  EXPECT_THAT(array, ElementsAre(1, 2));
  vector.clear();
  EXPECT_ERROR(stream_->CopyToHost(buffer, vector), kOutOfRange, "the destination only 0");
}

TEST_F(MemoryConformance, ACopyPastTheEndIsRefusedAndWritesNothing) {
  auto buffer = Upload<int32_t>({1, 2, 3, 4});
  auto larger = Upload<int32_t>({5, 6, 7});
  ASSERT_OK_AND_ASSIGN(const auto middle, buffer.Slice(1, 2));
  std::vector<int32_t> host = {9};
  EXPECT_ERROR(stream_->Copy(larger, middle), kOutOfRange, "12 bytes");
  EXPECT_ERROR(stream_->CopyToDevice({7, 7, 7}, middle), kOutOfRange, "only 8");
  EXPECT_ERROR(stream_->CopyToHost(middle, absl::MakeSpan(host)), kOutOfRange, "'main'");
  EXPECT_THAT(host, ElementsAre(9));
  ASSERT_OK(stream_->CopyToDevice({0}, middle));
  EXPECT_THAT(Download(buffer), ElementsAre(1, 0, 3, 4));
}

TEST_F(MemoryConformance, AnOverlappingCopyIsRefused) {
  auto buffer = Upload<int32_t>({1, 2, 3, 4});
  EXPECT_ERROR(stream_->Copy(*buffer.Slice(0, 2), *buffer.Slice(1, 2)), kInvalidArgument,
               "overlap");
  ASSERT_OK(stream_->Copy(*buffer.Slice(0, 2), *buffer.Slice(2, 2)));
  EXPECT_THAT(Download(buffer), ElementsAre(1, 2, 1, 2));
}

TEST_F(MemoryConformance, EmptyBuffersAndOperationsAreFine) {
  ASSERT_OK_AND_ASSIGN(auto empty, executor_->Allocate<float>(0));
  EXPECT_EQ(empty.data(), nullptr);
  EXPECT_OK(stream_->Fill(empty, 1));
  EXPECT_OK(stream_->Copy(empty, empty));
  EXPECT_OK(stream_->CopyToDevice({}, empty));
  EXPECT_TRUE(Download(empty).empty());
}

TEST_F(MemoryConformance, SizesAndOffsetsPastFourGibibytesArriveIntact) {
  constexpr uint64_t kFour = uint64_t{4} << 30;
  ASSERT_OK_AND_ASSIGN(auto buffer, executor_->Allocate<uint8_t>(kFour + 16));
  ASSERT_OK(stream_->Fill(*buffer.Slice(0, 16), 1));
  ASSERT_OK(stream_->Fill(*buffer.Slice(kFour, 16), 2));
  ASSERT_OK(stream_->Copy(*buffer.Slice(kFour, 4), *buffer.Slice(4, 4)));
  EXPECT_THAT(Download(*buffer.Slice(2, 4)), ElementsAre(1, 1, 2, 2));
  EXPECT_ERROR(stream_->Copy(buffer, Upload<uint8_t>(std::vector<uint8_t>(16))), kOutOfRange,
               "4294967312 bytes");
}

TEST_F(MemoryConformance, RunningOutIsAStatusAndTheNextRequestWorks) {
  constexpr uint64_t kMax = std::numeric_limits<uint64_t>::max();
  EXPECT_ERROR(executor_->Allocate<std::byte>(2 * executor_->description().memory_bytes),
               kResourceExhausted, "free of");
  EXPECT_ERROR(executor_->Allocate<std::byte>(kMax), kResourceExhausted, "16.00 EiB");
  EXPECT_ERROR(executor_->Allocate<std::byte>(kMax, MemoryKind::kPinned), kResourceExhausted,
               "pinned");
  EXPECT_ERROR(executor_->Allocate<float>(kMax / 2), kInvalidArgument, "overflow");
  EXPECT_THAT(Download(Upload<int32_t>({3})), ElementsAre(3));
}

TEST_F(MemoryConformance, AStaleViewIsRefusedEvenAfterItsSlotIsReused) {
  StopCheckingRaces();  // It uses a stale view.
  auto buffer = Upload<int32_t>({1}, MemoryKind::kPinned);
  const DeviceMemory<int32_t> view = buffer;
  buffer.Reset();
  auto successor = Upload<int32_t>({2}, MemoryKind::kPinned);
  EXPECT_ERROR(stream_->Fill(view, 9), kFailedPrecondition, "stale");
  EXPECT_ERROR(other_stream_->Copy(view, successor), kFailedPrecondition,
               "source: the view is stale");
  EXPECT_ERROR(stream_->RecordUse(view), kFailedPrecondition, "stale");
  EXPECT_ERROR(view.HostSpan(), kFailedPrecondition, "stale");
  EXPECT_THAT(Download(successor), ElementsAre(2));
}

TEST_F(MemoryConformance, DroppingABufferNeitherWaitsNorDisturbsPendingWork) {
  const std::vector<int32_t> values(1 << 20, 42);
  for (const MemoryKind kind : kKinds) {
    auto source = Upload(values, kind);
    ASSERT_OK_AND_ASSIGN(auto destination, executor_->Allocate<int32_t>(values.size()));
    test::Gate gate(*other_stream_);
    ASSERT_OK(other_stream_->Copy(source, destination));
    source.Reset();
    ASSERT_OK(stream_->Synchronize());
    gate.Open();
    EXPECT_EQ(Download(destination, other_stream_.get()), values);
  }
}

TEST_F(MemoryConformance, PageableCopiesRunAfterEarlierWorkAndLeaveTheSourceReusable) {
  ASSERT_OK_AND_ASSIGN(auto buffer, executor_->Allocate<int32_t>(1000));
  std::vector<int32_t> host(1000, 2);
  ASSERT_OK(stream_->AddCallback(
      [](const absl::Status&) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }));
  ASSERT_OK(stream_->Fill(buffer, 1));
  ASSERT_OK(stream_->CopyToDevice(host, buffer));
  host.assign(1000, 3);
  EXPECT_THAT(Download(buffer), Each(2));
}

TEST_F(MemoryConformance, AdoptsANativePointerWithoutOwningIt) {
  auto owner = Upload<int32_t>({1, 2, 3});
  {
    const auto adopted = DeviceMemory<int32_t>::Adopt(owner.data() + 1, 2);
    ASSERT_OK(stream_->Fill(
        DeviceMemory<int64_t>::Adopt(reinterpret_cast<int64_t*>(owner.data()), 1), 1));
    EXPECT_THAT(Download(owner), ElementsAre(1, 0, 3));
    ASSERT_OK(stream_->Fill(adopted, 8));
    EXPECT_ERROR(stream_->CopyToDevice({1, 2, 3}, adopted), kOutOfRange, "only 8");
  }
  EXPECT_THAT(Download(owner), ElementsAre(1, 8, 8));
  EXPECT_ERROR(stream_->Fill(DeviceMemory<int32_t>::Adopt(nullptr, 1), 0), kInvalidArgument,
               "null");
}

}  // namespace
}  // namespace sluice::conformance
