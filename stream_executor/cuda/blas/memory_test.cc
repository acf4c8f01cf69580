// BLAS when memory is short. The first case depends on being the process's first use of cuBLAS.

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/nan_reset_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"
#include "stream_executor/blas.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using ::testing::Each;

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr int64_t kSize = 64;

class FullCardTest : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(pool_, CreatePagedAllocator(*executor_, {.headroom_bytes = 0}));
    ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_, {pool_}));
    ASSERT_OK_AND_ASSIGN(a_, executor_->Allocate<std::byte>(kSize * kSize * sizeof(Scalar)));
    ASSERT_OK_AND_ASSIGN(c_, executor_->Allocate<std::byte>(kSize * kSize * sizeof(Scalar)));
    ASSERT_OK(Set<double>(2));  // Filling may load code too.
  }

  // The last 256 MiB are in small blocks.
  void FillCard() {
    const uint64_t free_bytes = executor_->GetMemoryInfo().value().free_bytes;
    ASSERT_OK_AND_ASSIGN(blocks_.emplace_back(),
                         pool_->Allocate<std::byte>(free_bytes - 256 * kMiB, *stream_));
    for (auto block = pool_->Allocate<std::byte>(2 * kMiB, *stream_); block.ok();
         block = pool_->Allocate<std::byte>(2 * kMiB, *stream_)) {
      blocks_.push_back(*std::move(block));
    }
    ASSERT_LT(executor_->GetMemoryInfo().value().free_bytes, 4 * kMiB);
  }

  template <typename T>
  absl::Status Set(T value) {
    return stream_->CopyToDevice(std::vector<T>(kSize * kSize, value), *a_.As<T>());
  }

  template <typename T>
  absl::Status Square() {
    SLUICE_RETURN_IF_ERROR(Set(T(2)));
    const auto a = RowMajor(*a_.As<T>(), kSize, kSize);
    const auto c = *c_.As<T>()->Slice(0, kSize * kSize);
    SLUICE_RETURN_IF_ERROR(blas_->Gemm(*stream_, a, a, RowMajor(c, kSize, kSize)));
    EXPECT_THAT(Download(c), Each(T(4 * kSize)));
    return absl::OkStatus();
  }

  std::shared_ptr<Allocator> pool_;
  std::unique_ptr<Blas> blas_;
  Buffer<std::byte> a_;
  Buffer<std::byte> c_;
  std::vector<Buffer<std::byte>> blocks_;
};

// Memory comes back a little at a time, so that each step of the first call runs out in turn.
TEST_F(FullCardTest, MemoryThatIsReallyGoneIsSaidToBeAndALaterCallWorks) {
  FillCard();
  int failures = 0;
  for (absl::Status status = Square<float>(); !status.ok(); status = Square<float>()) {
    ASSERT_TRUE(absl::IsResourceExhausted(status)) << status;
    ASSERT_FALSE(blocks_.empty()) << status;
    blocks_.pop_back();
    ++failures;
  }
  std::cout << "the first GEMM needed " << 2 * failures << " MiB\n";
  EXPECT_GT(failures, 0);
}

TEST_F(FullCardTest, TheFirstGemmTrimsCachedBlocks) {
  FillCard();
  blocks_.clear();
  ASSERT_LT(executor_->GetMemoryInfo().value().free_bytes, 4 * kMiB);
  EXPECT_OK(Square<double>());
}

TEST_F(FullCardTest, ItTrimsAnAllocatorThatIsNotItsOwn) {
  ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_));
  FillCard();
  blocks_.clear();
  EXPECT_OK(Square<float>());
  EXPECT_EQ(pool_->stats().pool_bytes, 0);
}

TEST_F(FullCardTest, ALaterCallThatLoadsAKernelTrimsToo) {
  ASSERT_OK(Square<float>());
  FillCard();
  blocks_.clear();
  EXPECT_OK(Square<std::complex<float>>());
  EXPECT_OK(Square<std::complex<double>>());
}

TEST_F(FullCardTest, AnAllocatorAtItsOwnLimitLeavesOthersTheirCache) {
  ASSERT_OK(pool_->Allocate<std::byte>(kMiB, *stream_));
  ASSERT_OK_AND_ASSIGN(const auto small,
                       CreatePagedAllocator(*executor_, {.limit_bytes = 2 * kMiB}));
  ASSERT_OK_AND_ASSIGN(const auto all, small->Allocate<std::byte>(2 * kMiB, *stream_));
  ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_, {small}));
  EXPECT_ERROR(Square<float>(), kResourceExhausted, "workspace");
  EXPECT_GT(pool_->stats().pool_bytes, 0);
}

TEST_F(FullCardTest, WarmingUpTakesTheMemoryEarlyAndTheAllocatorShowsIt) {
  ASSERT_OK(blas_->WarmUp(*stream_));
  const uint64_t workspace_bytes = pool_->stats().bytes_in_use;
  EXPECT_GE(workspace_bytes, 4 * kMiB);
  ASSERT_OK(blas_->WarmUp(*other_stream_));
  EXPECT_EQ(pool_->stats().bytes_in_use, 2 * workspace_bytes);
  FillCard();
  EXPECT_OK(Square<float>());
  blocks_.clear();
  blas_.reset();
  EXPECT_EQ(pool_->stats().bytes_in_use, 0);
}

class EndedStreamsTest : public FullCardTest {
 protected:
  static constexpr uint64_t kLimit = 256 * kMiB;
  static constexpr int kStreams = 7;

  // Makes `blas_`, and uses it on streams that then end. Each workspace is an eighth of the limit,
  // from Hopper on.
  void UseAndEndStreams(std::shared_ptr<Allocator> allocator) {
    ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_, {std::move(allocator)}));
    std::vector<std::unique_ptr<Stream>> streams;
    for (int i = 0; i < kStreams; ++i) {
      ASSERT_OK_AND_ASSIGN(streams.emplace_back(), executor_->CreateStream());
      ASSERT_OK(blas_->WarmUp(*streams.back()));
    }
    streams.clear();
    ASSERT_OK(executor_->Synchronize());
  }

  std::shared_ptr<Allocator> NewPool() {
    return CreatePagedAllocator(*executor_, {.limit_bytes = kLimit}).value();
  }
  uint64_t FreeBytes() { return executor_->GetMemoryInfo().value().free_bytes; }
};

TEST_F(EndedStreamsTest, TrimGivesBackTheirWorkspacesAndLeavesThoseOfLiveOnes) {
  const auto pool = NewPool();
  UseAndEndStreams(pool);
  const uint64_t workspace_bytes = pool->stats().bytes_in_use / kStreams;
  ASSERT_OK(Square<float>());
  // A new stream that has not used the Blas does not keep its predecessor's.
  ASSERT_OK_AND_ASSIGN(const auto successor, executor_->CreateStream());
  const test::Gate gate(*other_stream_);
  ASSERT_OK(pool->Trim());
  EXPECT_EQ(pool->stats().bytes_in_use, workspace_bytes);
  EXPECT_LE(pool->stats().pool_bytes, workspace_bytes + 4 * kMiB);
}

TEST_F(EndedStreamsTest, TrimGivesBackHandlesAndWhatCameFromTheDriver) {
  UseAndEndStreams(nullptr);  // cuBLAS loads its kernels.
  blas_.reset();
  const uint64_t free_before = FreeBytes();
  UseAndEndStreams(nullptr);
  ASSERT_LT(FreeBytes(), free_before - kStreams * 4 * kMiB);
  ASSERT_OK(pool_->Trim());
  // The plugin's own kernels stay.
  EXPECT_GE(FreeBytes() + 4 * kMiB, free_before);
  EXPECT_OK(Square<float>());
}

TEST_F(EndedStreamsTest, ARequestThatNeedsTheirMemoryGetsItThroughAnyAdaptor) {
  auto budget = [](std::shared_ptr<Allocator> pool) {
    return CreateBudgetAllocator(std::move(pool), {.name = "model", .limit_bytes = kLimit}).value();
  };
  const auto bare = NewPool();
  const auto within_budget = budget(pool_);
  const auto shared = NewPool();
  const auto wrapped = CreateNanResetAllocator(NewPool()).value();
  const std::pair<std::shared_ptr<Allocator>, std::shared_ptr<Allocator>> cases[] = {
      {bare, bare},
      {within_budget, within_budget},
      {budget(shared), budget(shared)},
      {wrapped, wrapped}};
  for (const auto& [for_blas, for_request] : cases) {
    UseAndEndStreams(for_blas);
    ASSERT_GT(for_blas->stats().bytes_in_use, 0);
    EXPECT_OK(for_request->Allocate<std::byte>(kLimit, *stream_)) << for_request->name();
    ASSERT_OK(stream_->Synchronize());
    ASSERT_OK(for_request->Trim());
  }
}

// It stands for one that holds a lock while it calls the allocator that it wraps.
class LockingAdaptor final : public AllocatorAdaptor {
 public:
  explicit LockingAdaptor(std::shared_ptr<Allocator> inner)
      : AllocatorAdaptor(std::move(inner), "the locking adaptor") {}

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    is_locked_ = true;
    absl::StatusOr<Allocation> allocation = AllocatorAdaptor::DoAllocate(request, stream);
    is_locked_ = false;
    return allocation;
  }
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    EXPECT_FALSE(is_locked_) << "it was called again under its lock";
    return AllocatorAdaptor::DoDeallocate(address, bytes, last_uses);
  }

  bool is_locked_ = false;
};

TEST_F(EndedStreamsTest, AnAdaptorIsNotCalledAgainUnderItsOwnLock) {
  const auto adaptor = std::make_shared<LockingAdaptor>(NewPool());
  UseAndEndStreams(adaptor);
  EXPECT_OK(adaptor->Allocate<std::byte>(kLimit, *stream_));
}

TEST_F(EndedStreamsTest, ALiveStreamGetsItsWorkspaceFromThem) {
  const auto pool = NewPool();
  UseAndEndStreams(pool);
  ASSERT_OK_AND_ASSIGN(const auto rest,
                       pool->Allocate<std::byte>(kLimit - pool->stats().bytes_in_use, *stream_));
  EXPECT_OK(Square<float>());
}

TEST_F(EndedStreamsTest, AFullCardTakesBackWhatCameFromTheDriver) {
  for (const bool from_pool : {true, false}) {
    UseAndEndStreams(nullptr);
    const uint64_t bytes = FreeBytes() + 16 * kMiB;
    EXPECT_OK(from_pool ? pool_->Allocate<std::byte>(bytes, *stream_)
                        : executor_->Allocate<std::byte>(bytes));
    ASSERT_OK(pool_->Trim());
  }
}

TEST_F(FullCardTest, ASleepingWorkspaceIsAStatus) {
  ASSERT_OK_AND_ASSIGN(const auto pool, CreateMemoryPool(*executor_));
  ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_, {pool}));
  ASSERT_OK(Square<float>());
  ASSERT_OK(pool->Sleep({Contents::kDiscard}));
  EXPECT_ERROR(Square<float>(), kFailedPrecondition, "the cuBLAS workspace");
  ASSERT_OK(pool->Wake());
  EXPECT_OK(Square<float>());
}

}  // namespace
}  // namespace sluice::cuda
