// What only the fake driver can show, or can be trusted with.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/runtime.h"
#include "common_runtime/runtime/runtime_fixture.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/executor.h"
#include "stream_executor/float16.h"
#include "stream_executor/graph.h"
#include "stream_executor/matrix.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/module.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/heap_bytes.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using ::testing::Each;

class FourCardsTest : public testing::Test {
 protected:
  absl::Status Start(absl::string_view options, cuda::FakeCudaOptions driver = {}) {
    TearDown();
    driver.device_count = 4;
    driver.memory_bytes = 256 * kMiB;
    SLUICE_ASSIGN_OR_RETURN(fake_, cuda::FakeCuda::Create(driver));
    SLUICE_ASSIGN_OR_RETURN(runtime_, RuntimeFrom(fake_->platform(), options));
    return absl::OkStatus();
  }

  void TearDown() override {
    runtime_.reset();
    if (fake_ != nullptr) {
      EXPECT_OK(std::exchange(fake_, nullptr)->Finish());
    }
  }

  Device& device(int id) { return *runtime_->devices()[id]; }
  Stream& stream(int id) { return device(id).GetDefaultContext().value()->stream(); }

  std::unique_ptr<cuda::FakeCuda> fake_;
  std::unique_ptr<Runtime> runtime_;
};

TEST_F(FourCardsTest, ARawBlockOutlastsAUseThatIsRecordedOnAnotherCard) {
  ASSERT_OK(Start(""));
  ASSERT_OK_AND_ASSIGN(const auto allocator, device(0).GetAllocator());
  ASSERT_OK_AND_ASSIGN(void* const block, allocator->AllocateRaw(1024, stream(0)));
  ASSERT_OK(allocator->RecordRawUse(block, stream(1)));
  const Gate gate(stream(1));
  ASSERT_OK(allocator->DeallocateRaw(block, stream(0)));
  ASSERT_OK_AND_ASSIGN(const auto next, allocator->Allocate<char>(1024, stream(0)));
  EXPECT_NE(next.data(), block);
}

TEST_F(FourCardsTest, AGemmTakesScratchOnlyWithinTheLimitOfTheOptions) {
  // The scratch is for the bias as floats, which has 32 bytes.
  for (const auto& [options, allocations] : {std::pair("", 1),
                                             {"blas { scratch_limit_bytes: 32 }", 1},
                                             {"blas { scratch_limit_bytes: 31 }", 0}}) {
    ASSERT_OK(Start(options));
    ASSERT_OK_AND_ASSIGN(Blas* const blas, device(0).GetBlas());
    ASSERT_OK_AND_ASSIGN(const auto allocator, device(0).GetAllocator());
    ASSERT_OK_AND_ASSIGN(const auto ones, allocator->Allocate<Half>(64, stream(0)));
    ASSERT_OK_AND_ASSIGN(const auto c, allocator->Allocate<float>(64, stream(0)));
    ASSERT_OK(stream(0).Fill(ones, Half(1)));
    ASSERT_OK(blas->WarmUp(stream(0)));
    const uint64_t before = allocator->stats().allocations;
    ASSERT_OK(blas->Gemm(stream(0), RowMajor(ones, 8, 8), RowMajor(ones, 8, 8), RowMajor(c, 8, 8),
                         {.bias = RowMajor(ones, 1, 8)}));
    EXPECT_EQ(allocator->stats().allocations - before, allocations) << options;
    std::vector<float> result(64);
    ASSERT_OK(stream(0).CopyToHost(c, absl::MakeSpan(result)));
    EXPECT_THAT(result, Each(9));
  }
}

TEST_F(FourCardsTest, ListingThemAndUsingTheThirdCreatesOneContext) {
  // Only the driver interprets this.
  setenv("CUDA_VISIBLE_DEVICES", "GPU-1234,junk", 1);
  ASSERT_OK(Start(""));
  ASSERT_EQ(runtime_->devices().size(), 4);
  for (Device* each : runtime_->devices()) {
    const std::string& uuid = each->description().uuid;
    for (const std::string& form : {uuid, uuid.substr(4), "MIG" + uuid.substr(3)}) {
      EXPECT_EQ(runtime_->FindDevice(form).value_or(nullptr), each);
    }
  }
  EXPECT_EQ(fake_->resources().contexts, 0);

  ASSERT_OK(device(2).GetDefaultContext().value()->GetScratch());
  ASSERT_OK(device(2).GetPinnedAllocator().value()->Allocate<float>(1, stream(2)));
  ASSERT_OK(device(2).GetBlas());
  EXPECT_EQ(stream(2).executor().ordinal(), 2);
  runtime_.reset();
  EXPECT_EQ(fake_->CallCount("cuDevicePrimaryCtxRetain"), 1);
  const cuda::FakeCuda::Resources left = fake_->resources();
  EXPECT_THAT((std::array{left.streams, left.allocations, left.pages, left.reservations}), Each(0));
}

TEST_F(FourCardsTest, AContextThatCannotBeCreatedIsTriedAgain) {
  ASSERT_OK(Start("visible_device_list: ' 3 , 1 '"));
  fake_->FailCall("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(device(0).GetDefaultContext(), kResourceExhausted, "cuDevicePrimaryCtxRetain");
  EXPECT_EQ(stream(0).executor().ordinal(), 3);
}

TEST_F(FourCardsTest, AFractionAboveOneOversubscribesWithUnifiedMemory) {
  for (const char* allocator : {"", "allocator: BFC"}) {
    ASSERT_OK(Start(absl::StrCat("per_process_gpu_memory_fraction: 2 ", allocator)));
    ASSERT_OK_AND_ASSIGN(const auto large, device(1).Allocate<std::byte>(400 * kMiB, stream(1)));
    EXPECT_EQ(large.kind(), MemoryKind::kUnified);
    EXPECT_ERROR(device(1).Allocate<std::byte>(200 * kMiB, stream(1)), kResourceExhausted,
                 "limit of 512.00 MiB");
  }
}

TEST_F(FourCardsTest, AnAllocatorThatTheCardLacksIsNamed) {
  ASSERT_OK(Start("allocator: ASYNC", {.memory_pools = false}));
  EXPECT_ERROR(device(0).GetAllocator(), kUnimplemented, "the ASYNC allocator of /device:GPU:0");
}

TEST_F(FourCardsTest, CopiesCrossCardsOnAnyStreamWithOrWithoutPeerAccess) {
  for (const char* allocator : {"allocator: PAGED", "allocator: ASYNC", "allocator: BFC"}) {
    for (const bool peers : {false, true}) {
      SCOPED_TRACE(absl::StrCat(allocator, peers ? ", peers" : ""));
      ASSERT_OK(Start(allocator, {.peer_access = peers}));
      ASSERT_OK_AND_ASSIGN(const auto from, device(3).Allocate<int32_t>(kMiB, stream(3)));
      ASSERT_OK_AND_ASSIGN(const auto to, device(1).Allocate<int32_t>(kMiB, stream(1)));
      if (peers) {
        ASSERT_OK(stream(1).executor().EnablePeerAccess(stream(3).executor()));
      }
      for (int on = 0; on < 4; ++on) {
        ASSERT_OK(stream(3).Fill(from, on + 1));
        ASSERT_OK(stream(on).WaitFor(stream(3)));
        ASSERT_OK(stream(on).Copy(from, to));
        std::vector<int32_t> result(to.size());
        ASSERT_OK(stream(on).CopyToHost(to, absl::MakeSpan(result)));
        EXPECT_TRUE(result == std::vector<int32_t>(to.size(), on + 1));
      }
      EXPECT_EQ(fake_->CallCount("cuMemcpyPeerAsync"), peers ? 3 : 4);
    }
  }
}

TEST_F(FourCardsTest, CardsShareThePinnedLimitAndGiveWayToEachOther) {
  ASSERT_OK(Start("experimental { gpu_host_mem_limit_in_mb: 16 }"));
  ASSERT_OK_AND_ASSIGN(const auto first, device(0).GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(const auto second, device(1).GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(auto most, first->Allocate<std::byte>(12 * kMiB, stream(0)));
  EXPECT_ERROR(second->Allocate<std::byte>(8 * kMiB, stream(1)), kResourceExhausted,
               "verdict:           limit");
  most.Reset();
  ASSERT_OK_AND_ASSIGN(const auto all, second->Allocate<std::byte>(16 * kMiB, stream(1)));
  EXPECT_EQ(first->stats().bytes_in_use, 16 * kMiB);
  EXPECT_EQ(first->stats().peak_pool_bytes, 16 * kMiB);
}

TEST_F(FourCardsTest, APinnedRequestWaitsForWhatAnotherCardHasFreed) {
  ASSERT_OK(Start("experimental { gpu_host_mem_limit_in_mb: 16 }"));
  ASSERT_OK_AND_ASSIGN(const auto first, device(0).GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(const auto second, device(1).GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(auto most, first->Allocate<std::byte>(12 * kMiB, stream(0)));
  Gate gate(stream(0));
  most.Reset();
  EXPECT_ERROR(second->AllocateRaw(8 * kMiB, stream(1), {.wait_for_frees = absl::Milliseconds(1)}),
               kResourceExhausted, "pending on streams");
  std::thread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gate.Open();
  });
  EXPECT_OK(second->Allocate<std::byte>(8 * kMiB, stream(1)));
  opener.join();
}

TEST_F(FourCardsTest, APinnedRequestDoesNotWaitForPartOfAnotherCardsRegion) {
  ASSERT_OK(Start("experimental { gpu_host_mem_limit_in_mb: 16 }"));
  ASSERT_OK_AND_ASSIGN(const auto first, device(0).GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(const auto second, device(1).GetPinnedAllocator());
  ASSERT_OK(first->Allocate<std::byte>(12 * kMiB, stream(0)));
  ASSERT_OK_AND_ASSIGN(const auto live, first->Allocate<std::byte>(kMiB, stream(0)));
  ASSERT_OK_AND_ASSIGN(auto freed, first->Allocate<std::byte>(8 * kMiB, stream(0)));
  const Gate gate(stream(0));
  freed.Reset();
  EXPECT_ERROR(second->AllocateRaw(8 * kMiB, stream(1)), kResourceExhausted, "cannot allocate");
}

TEST_F(FourCardsTest, ContextVerificationCoversEveryThreadWhileTheRuntimeLives) {
  ASSERT_OK(Start("debug { verify_context: true }"));
  ASSERT_OK_AND_ASSIGN(const auto own, device(1).CreateStream());
  auto call_under_a_changed_context = [&] {
    const cuda::ScopedActivation scope(own->executor());
    fake_->Find<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent", 4000)(nullptr);
    return cuda::ScopedActivation(own->executor()).status();
  };
  std::thread([&] {
    EXPECT_ERROR(call_under_a_changed_context(), kFailedPrecondition, "four_cards_test.cc");
  }).join();
  runtime_.reset();
  EXPECT_OK(call_under_a_changed_context());
}

// Uses all that a model would: memory of each kind, cuBLAS, the plugin's kernels and a graph.
absl::Status RunModel(Device& device) {
  SLUICE_ASSIGN_OR_RETURN(const auto stream, device.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, device.GetBlas());
  SLUICE_RETURN_IF_ERROR(blas->WarmUp(*stream));
  SLUICE_ASSIGN_OR_RETURN(const auto pinned, device.GetPinnedAllocator());
  SLUICE_ASSIGN_OR_RETURN(const auto a, pinned->Allocate<float>(1, *stream));
  SLUICE_ASSIGN_OR_RETURN(const auto c, device.Allocate<float>(1, *stream));
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, device.GetExecutor());
  SLUICE_ASSIGN_OR_RETURN(const auto weights, executor->Allocate<float>(1));
  SLUICE_RETURN_IF_ERROR(stream->Fill(weights, 3));
  SLUICE_ASSIGN_OR_RETURN(const auto graph, Graph::Capture(*stream, [&] {
                            return blas->Gemm(*stream, RowMajor(weights, 1, 1),
                                              RowMajor(weights, 1, 1), RowMajor(c, 1, 1));
                          }));
  SLUICE_RETURN_IF_ERROR(graph->Launch(*stream));
  SLUICE_RETURN_IF_ERROR(stream->Copy(c, a));
  SLUICE_RETURN_IF_ERROR(stream->Synchronize());
  EXPECT_THAT(*a.HostSpan(), Each(9));
  return absl::OkStatus();
}

TEST_F(FourCardsTest, BesideAStalledStreamAModelReusesAllThatCouldNotGoBack) {
  for (const char* allocator : {"PAGED", "BFC allow_growth: true", "PASSTHROUGH"}) {
    // With several cards, the pinned pools share a limit.
    const std::string options = absl::StrCat("allocator: ", allocator);
    SCOPED_TRACE(options);
    ASSERT_OK(Start(options));
    ASSERT_OK_AND_ASSIGN(Executor * executor, runtime_->default_device().GetExecutor());
    ASSERT_OK_AND_ASSIGN(const auto stalled, executor->CreateStream());
    ASSERT_OK(RunModel(runtime_->default_device()));
    Gate gate(*stalled);
    auto reload = [&] {
      ASSERT_OK_AND_ASSIGN(runtime_, RuntimeFrom(fake_->platform(), options));
      ASSERT_OK(RunModel(runtime_->default_device()));
    };
    reload();
    fake_->ResetCallCounts();
    for (int i = 0; i < 3; ++i) reload();
    runtime_.reset();
    for (const char* function :
         {"cublasCreate", "cuModuleLoadDataEx", "cuMemAlloc", "cuMemHostAlloc"}) {
      EXPECT_EQ(fake_->CallCount(function), 0) << function;
    }
    EXPECT_EQ(fake_->resources().pages, 0);
    EXPECT_EQ(fake_->resources().reservations, 0);
    EXPECT_EQ(fake_->resources().graphs, 0);
    EXPECT_EQ(fake_->resources().cublas_handles, 1);
    // The cuBLAS plugin has one for all cards, and one for Hopper.
    EXPECT_EQ(fake_->resources().modules, 2);

    gate.Open();
    ASSERT_OK(executor->Synchronize());
    EXPECT_EQ(fake_->resources().cublas_handles, 0);
    EXPECT_EQ(fake_->resources().modules, 0);
    EXPECT_EQ(fake_->resources().allocations, 0);
  }
}

TEST_F(FourCardsTest, ADroppedHandleIsNotReusedUnderItsOwnWork) {
  ASSERT_OK(Start(""));
  Device& device = runtime_->default_device();
  ASSERT_OK_AND_ASSIGN(const auto stream, device.CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto stalled, device.CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto a, device.Allocate<float>(1, *stream));
  ASSERT_OK_AND_ASSIGN(const auto c, device.Allocate<float>(2, *stream));
  ASSERT_OK(stream->Fill(a, 1));
  ASSERT_OK(stream->Synchronize());
  auto square = [&](Stream& on, int index) {
    return runtime_->default_device().GetBlas().value()->Gemm(
        on, RowMajor(a, 1, 1), RowMajor(a, 1, 1), RowMajor(*c.Slice(index, 1), 1, 1));
  };
  ASSERT_OK_AND_ASSIGN(const auto graph,
                       Graph::Capture(*stream, [&] { return square(*stream, 0); }));
  const Gate gate(*stalled);
  ASSERT_OK(square(*stalled, 1));
  ASSERT_OK_AND_ASSIGN(runtime_, RuntimeFrom(fake_->platform(), ""));
  // One handle is the graph's, and the other has work pending.
  ASSERT_OK(square(*stream, 0));
  EXPECT_EQ(fake_->resources().cublas_handles, 3);
}

TEST_F(FourCardsTest, KernelsAndModulesDoNotPileUpOnADeviceThatIsNeverIdle) {
  constexpr char kImage[] = ".version 8.0\n.target sm_90";
  ASSERT_OK(Start(""));
  fake_->RegisterKernel("Nothing", +[] {});
  Device& device = runtime_->default_device();
  ASSERT_OK_AND_ASSIGN(const auto busy, device.CreateStream());
  for (int i = 0; i < 3; ++i) {
    std::optional<Module> module = device.LoadModule(kImage).value();
    EXPECT_EQ(fake_->resources().modules, 1);
    Gate gate(*busy);
    const int64_t heap_before = HeapBytes();
    for (int j = 0; j < 1000; ++j) ASSERT_OK(module->GetKernel<>("Nothing"));
    EXPECT_LT(HeapBytes() - heap_before, 32 << 10);
    module.reset();
    gate.Open();
    ASSERT_OK(busy->Now().Wait());
    EXPECT_EQ(fake_->resources().modules, 1);
  }
}

TEST_F(FourCardsTest, SparesGoBackWhenARequestNeedsTheirMemory) {
  for (const char* allocator : {"PAGED", "BFC allow_growth: true", "ASYNC", "PASSTHROUGH"}) {
    SCOPED_TRACE(allocator);
    ASSERT_OK(Start(absl::StrCat("allocator: ", allocator)));
    Device& device = runtime_->default_device();
    ASSERT_OK_AND_ASSIGN(const auto stream, device.CreateStream());
    ASSERT_OK_AND_ASSIGN(const auto busy, device.CreateStream());
    Gate gate(*busy);
    ASSERT_OK(device.GetExecutor().value()->Allocate<std::byte>(128 * kMiB));
    fake_->ResetCallCounts();
    std::thread request([&] { EXPECT_OK(device.Allocate<std::byte>(200 * kMiB, *stream)); });
    // The device is busy until the request is waiting for it.
    while (fake_->CallCount("cuMemFree") == 0 && !HasFailure()) std::this_thread::yield();
    gate.Open();
    request.join();
  }
}

}  // namespace
}  // namespace sluice::test
