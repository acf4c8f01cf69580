#include "stream_executor/observer.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/host/blas/openblas.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::ElementsAre;

// Writes each operation as "name: r8 w8", after the bytes that it reads and writes.
struct Recorder : Observer {
  void OnOperation(const Operation& operation) override {
    std::string line = absl::StrCat(operation.name, ":");
    for (const MemoryAccess& range : operation.accesses) {
      const char* const letters[] = {" r", " w", " rw"};
      absl::StrAppend(&line, letters[static_cast<int>(range.access)], range.bytes);
    }
    lines.push_back(line);
    kinds.push_back(operation.kind);
    last = operation;
    // These two have no call site.
    if (operation.kind == OperationKind::kRelease || operation.kind == OperationKind::kDestroy)
      return;
    EXPECT_THAT(operation.location.file, testing::EndsWith("observer_test.cc")) << line;
  }

  std::vector<std::string> lines;
  std::vector<OperationKind> kinds;
  Operation last{};
};

class ObserverTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(executor_, platform_->GetExecutor(0));
    ASSERT_OK_AND_ASSIGN(stream_, executor_->CreateStream());
    executor_->AddObserver(recorder_);
    ASSERT_OK_AND_ASSIGN(x_, executor_->Allocate<float>(8));
    ASSERT_OK_AND_ASSIGN(y_, executor_->Allocate<float>(4));
    recorder_->lines.clear();
    recorder_->kinds.clear();
  }

  const std::unique_ptr<Platform> platform_ = host::CreatePlatform();
  const std::shared_ptr<Recorder> recorder_ = std::make_shared<Recorder>();
  Executor* executor_ = nullptr;
  std::unique_ptr<Stream> stream_;
  Buffer<float> x_;
  Buffer<float> y_;
};

TEST_F(ObserverTest, HearsEachOperationsRangesAndAccess) {
  ASSERT_OK(host::RegisterOpenBlas(*platform_));
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  ASSERT_OK_AND_ASSIGN(const auto kernel, executor_->LoadModule("")->GetKernel(
                                              "Mix", +[](const float*, int, float*) {}));
  ASSERT_OK(stream_->Fill(x_, 1));
  ASSERT_OK(stream_->CopyToDevice({1, 2, 3, 4}, y_));
  ASSERT_OK(stream_->Copy(y_, x_));
  ASSERT_OK(stream_->Launch(kernel, {1, 1}, x_, 0, y_));
  EXPECT_EQ(recorder_->last.location.line, __LINE__ - 1);
  EXPECT_EQ(recorder_->last.stream, stream_->id());
  ASSERT_OK(blas->Gemm(*stream_, RowMajor(x_, 2, 3), RowMajor(x_, 3, 1, 2), RowMajor(y_, 2, 1)));
  ASSERT_OK(stream_->RecordUse(DeviceMemory<const float>(y_)));
  EXPECT_FALSE(stream_->Copy(x_, y_).ok());
  EXPECT_THAT(recorder_->lines,
              ElementsAre("Fill: w32", "CopyToDevice: r16 w16", "Copy: r16 w16", "Mix: r32 rw16",
                          "Gemm: r24 r4 r4 r4 w8", "RecordUse: r16"));
}

TEST_F(ObserverTest, HearsWhatOrdersWork) {
  ASSERT_OK_AND_ASSIGN(const auto other, executor_->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  ASSERT_OK(stream_->Record(*event));
  ASSERT_OK(other->WaitFor(*event));
  EXPECT_EQ(recorder_->last.event, event->id());
  ASSERT_OK(stream_->WaitFor(*other));
  EXPECT_EQ(recorder_->last.other_stream, other->id());
  ASSERT_OK(event->Synchronize());
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK(executor_->Synchronize());
  using Kind = OperationKind;
  EXPECT_THAT(
      recorder_->kinds,
      ElementsAre(Kind::kRecordEvent, Kind::kWaitForEvent, Kind::kWaitForStream,
                  Kind::kBeginSynchronize, Kind::kSynchronizeEvent, Kind::kBeginSynchronize,
                  Kind::kSynchronizeStream, Kind::kBeginSynchronize, Kind::kSynchronizeDevice));
}

TEST_F(ObserverTest, HearsAllocatorsButNotTheirRegions) {
  ASSERT_OK_AND_ASSIGN(const auto allocator, CreateBfcAllocator(*executor_, {.limit_bytes = 4096}));
  ASSERT_OK(allocator->Allocate<float>(3, *stream_));
  EXPECT_EQ(recorder_->last.stream, stream_->id());
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator->AllocateRaw(5, *stream_));
  ASSERT_OK(allocator->DeallocateRaw(raw, *stream_));
  EXPECT_FALSE(allocator->DeallocateRaw(raw, *stream_).ok());
  EXPECT_THAT(recorder_->lines, ElementsAre("Allocate: rw12", "~Buffer: rw12", "Allocate: rw5",
                                            "DeallocateRaw: rw5"));
}

TEST_F(ObserverTest, DoesNotHearAnAllocatorsWaits) {
  ASSERT_OK_AND_ASSIGN(const auto allocator, CreateBfcAllocator(*executor_, {.limit_bytes = 256}));
  ASSERT_OK_AND_ASSIGN(const auto other, executor_->CreateStream());
  x_.Reset();
  y_.Reset();
  executor_->RemoveObserver(*recorder_);
  recorder_->kinds.clear();
  const test::Gate gate(*other);
  ASSERT_OK(allocator->Allocate<char>(1, *other));
  executor_->AddObserver(recorder_);
  ASSERT_OK(allocator->Allocate<char>(1, *stream_));
  EXPECT_THAT(recorder_->kinds, ElementsAre(OperationKind::kAllocate, OperationKind::kFree));
  EXPECT_FALSE(stream_->IsIdle().value_or(true));
}

TEST_F(ObserverTest, MayOwnABufferWhenThePlatformEnds) {
  struct Owner : Observer {
    void OnOperation(const Operation& /*operation*/) override {}
    Buffer<float> buffer;
  };
  auto platform = host::CreatePlatform();
  auto owner = std::make_shared<Owner>();
  const std::weak_ptr<Owner> alive = owner;
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(owner->buffer, executor->Allocate<float>(1));
  executor->AddObserver(std::move(owner));
  platform.reset();
  EXPECT_TRUE(alive.expired());
}

TEST_F(ObserverTest, SeveralListenUntilRemoved) {
  const auto second = std::make_shared<Recorder>();
  executor_->AddObserver(second);
  executor_->AddObserver(second);
  ASSERT_OK(stream_->Fill(x_, 1));
  executor_->RemoveObserver(*recorder_);
  ASSERT_OK(stream_->Fill(y_, 1));
  EXPECT_THAT(recorder_->lines, ElementsAre("Fill: w32"));
  EXPECT_THAT(second->lines, ElementsAre("Fill: w32", "Fill: w16"));
}

}  // namespace
}  // namespace sluice
