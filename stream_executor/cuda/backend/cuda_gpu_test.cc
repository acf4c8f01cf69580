// What only the real driver can show.

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/test_support.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/test_cubin.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/cuda/test_ptx.h"
#include "stream_executor/graph.h"
#include "stream_executor/testing/status_matchers.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda {
namespace {

using ::testing::ElementsAre;

// A function that Sluice's table lacks.
template <typename Pointer>
Pointer Find(const char* name, int version) {
  void* address = nullptr;
  OpenDriver("libcuda.so.1")
      .value()(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return reinterpret_cast<Pointer>(address);
}

class CudaGpuTest : public test::DeviceTest {
 protected:
  const Driver& driver() const { return ContextOwner::ContextOf(*executor_)->driver(); }

  void ExpectRuns(const Module& module) {
    ASSERT_OK_AND_ASSIGN(const auto store, module.GetKernel<int*, int>("Store"));
    auto value = Upload<int>({0});
    ASSERT_OK(stream_->Launch(store, {1, 1}, value, 7));
    EXPECT_THAT(Download(value), ElementsAre(7));
    EXPECT_ERROR(module.GetKernel<int>("Store"), kInvalidArgument, "has 8 bytes, not 4");
    EXPECT_ERROR(stream_->Launch(*module.GetKernel<int*>("Store"), {1, 1}, value), kInvalidArgument,
                 "no more parameters");
  }
};

TEST_F(CudaGpuTest, DescribesTheCardAsNvidiaSmiDoes) {
  const DeviceDescription& card = executor_->description();
  EXPECT_THAT(card.uuid, testing::MatchesRegex("GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  EXPECT_THAT(card.pci_bus_id, testing::MatchesRegex("[0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]"));
  EXPECT_GE(card.compute_capability.major, 7);
  EXPECT_GT(card.multiprocessor_count, 0);
}

TEST_F(CudaGpuTest, AnotherLibrarysIllegalCallEndsOnlyThatCapture) {
  const auto value = Upload<int>({0});
  for (const bool is_joined : {true, false}) {
    const auto graph = Graph::Capture(*stream_, [&] {
      EXPECT_OK(other_stream_->WaitFor(*stream_));
      EXPECT_OK(other_stream_->Fill(value, 1));
      if (is_joined) {
        EXPECT_OK(stream_->WaitFor(*other_stream_));
      }
      const ScopedActivation scope(*executor_);
      EXPECT_NE(driver().StreamSynchronize.call(static_cast<CUstream>(stream_->native_handle())),
                CUDA_SUCCESS);
      return absl::OkStatus();
    });
    EXPECT_TRUE(absl::IsFailedPrecondition(graph.status())) << graph.status();
    for (Stream* stream : {stream_.get(), other_stream_.get()}) {
      EXPECT_OK(stream->Fill(value, 2));
      EXPECT_THAT(Download(value, stream), ElementsAre(2));
    }
  }
}

TEST_F(CudaGpuTest, RunsAFatbinAndPtxHoweverItWasSaved) {
  const std::string windows_ptx =
      absl::StrCat("\xef\xbb\xbf", absl::StrReplaceAll(TestPtx(), {{"\n", "\r\n"}}));
  const std::string unaligned = absl::StrCat(" ", TestFatbin());
  for (const absl::string_view image : {TestFatbin(), absl::string_view(unaligned).substr(1),
                                        TestPtx(), absl::string_view(windows_ptx)}) {
    ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(image));
    ExpectRuns(module);
  }
}

TEST_F(CudaGpuTest, RunsACubin) {
  const auto module = executor_->LoadModule(TestCubin());
  if (absl::IsFailedPrecondition(module.status())) GTEST_SKIP() << module.status().message();
  ASSERT_OK(module);
  ExpectRuns(*module);
}

TEST_F(CudaGpuTest, BadPtxGivesTheCompilersMessage) {
  EXPECT_ERROR(executor_->LoadModule(absl::StrReplaceAll(TestPtx(), {{"ret;", "retire;"}})),
               kInvalidArgument, "retire");
  EXPECT_ERROR(executor_->LoadModule(".version 99.0\n.target sm_75\n"), kFailedPrecondition, "PTX");
}

TEST_F(CudaGpuTest, AScopeLetsOtherCodeShareStreamsAndMemory) {
  CUcontext before = nullptr;
  ASSERT_OK(driver().Call(&Driver::CtxGetCurrent, &before));
  {
    const ScopedActivation scope(*executor_);
    ASSERT_OK(scope.status());
    CUstream native = nullptr;
    CUdeviceptr memory = 0;
    ASSERT_OK(driver().Call(&Driver::StreamCreateWithPriority, &native, CU_STREAM_DEFAULT, -2));
    ASSERT_OK(driver().Call(&Driver::MemAlloc, &memory, 8));
    ASSERT_OK(driver().Call(&Driver::MemsetD32Async, memory, 5, 2, native));
    {
      ASSERT_OK_AND_ASSIGN(const auto adopted, executor_->AdoptStream(native));
      EXPECT_EQ(adopted->priority(), -2);
      EXPECT_THAT(
          Download(DeviceMemory<int>::Adopt(reinterpret_cast<int*>(memory), 2), adopted.get()),
          ElementsAre(5, 5));
    }
    EXPECT_OK(driver().Call(&Driver::StreamDestroy, native));
    EXPECT_OK(driver().Call(&Driver::MemFree, memory));
  }
  CUcontext after = nullptr;
  ASSERT_OK(driver().Call(&Driver::CtxGetCurrent, &after));
  EXPECT_EQ(after, before);
}

TEST_F(CudaGpuTest, AdoptsTheLegacyStream) {
  auto value = Upload<int>({0});
  ASSERT_OK_AND_ASSIGN(const auto legacy, executor_->AdoptStream(nullptr));
  ASSERT_OK(legacy->Fill(value, 3));
  ASSERT_OK(stream_->WaitFor(*legacy));
  EXPECT_THAT(Download(value), ElementsAre(3));
}

TEST_F(CudaGpuTest, FillsAndCopiesMoreThanFourGibibytes) {
  constexpr uint64_t kCount = (uint64_t{1} << 29) + 3;
  ASSERT_OK_AND_ASSIGN(const auto source, executor_->Allocate<double>(kCount));
  ASSERT_OK_AND_ASSIGN(const auto destination, executor_->Allocate<double>(kCount));
  ASSERT_OK(stream_->Fill(destination, 0));
  ASSERT_OK(stream_->Fill(source, 0.1));
  ASSERT_OK(stream_->Copy(source, destination));
  for (uint64_t offset = 0; offset < kCount; offset = 2 * offset + 1) {
    EXPECT_THAT(Download(*destination.Slice(kCount - 1 - offset, 1)), ElementsAre(0.1)) << offset;
  }
}

TEST_F(CudaGpuTest, AFillOfAnAddressWithNoMemoryIsRefusedAndDoesNoHarm) {
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, executor_->GetVirtualMemory());
  const uint64_t bytes = memory->granularity();
  ASSERT_OK_AND_ASSIGN(void* const reserved, memory->Reserve(bytes));
  std::vector<double> pageable(8);
  for (double* address : {static_cast<double*>(reserved), pageable.data()}) {
    EXPECT_ERROR(stream_->Fill(DeviceMemory<double>::Adopt(address, 8), 0.1), kInvalidArgument,
                 "cuMemset");
  }
  EXPECT_OK(stream_->Synchronize());
  EXPECT_OK(memory->Unreserve(reserved, bytes));
}

TEST_F(CudaGpuTest, AStridedCopyAndAWideFillMayCrossPages) {
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, executor_->GetVirtualMemory());
  const uint64_t page_bytes = memory->granularity();
  const uint64_t per_page = page_bytes / sizeof(double);
  std::vector<PhysicalPage> pages(4);
  for (PhysicalPage& page : pages) page = memory->CreatePage(page_bytes).value();
  ASSERT_OK_AND_ASSIGN(void* const address, memory->Reserve(4 * page_bytes));
  ASSERT_OK(memory->Map(address, pages));
  const auto mapped = DeviceMemory<double>::Adopt(static_cast<double*>(address), 4 * per_page);
  const auto packed = Upload<double>({1, 2, 3, 4});
  const auto back = Upload<double>({0, 0, 0, 0, 0, 0});
  ASSERT_OK(stream_->Fill(mapped, 0.1));
  ASSERT_OK(stream_->CopyStrided(StridedView(packed, 1), StridedView(mapped, per_page), {1, 4}));
  ASSERT_OK(stream_->CopyStrided(StridedView(mapped, per_page / 2, 2 * per_page),
                                 StridedView(back, 1), {1, 3, 2}));
  EXPECT_THAT(Download(back), ElementsAre(1, 0.1, 2, 3, 0.1, 4));
  EXPECT_OK(memory->Unmap(address, 4 * page_bytes));
  for (const PhysicalPage page : pages) EXPECT_OK(memory->ReleasePage(page));
  EXPECT_OK(memory->Unreserve(address, 4 * page_bytes));
}

TEST_F(CudaGpuTest, LeavesAnotherLibrarysCaptureIntact) {
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto pool, executor_->backend().CreateMemoryPool());
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, executor_->GetVirtualMemory());
  const uint64_t bytes = memory->granularity();
  const std::pair<const char*, std::function<void()>> uses[] = {
      {"queries and waits",
       [&] {
         ASSERT_OK(stream_->Record(*event));
         EXPECT_OK(event->IsComplete());
         EXPECT_OK(event->Synchronize());
         EXPECT_OK(stream_->IsIdle());
         EXPECT_OK(stream_->Synchronize());
       }},
      {"regions",
       [&] {
         for (const auto kind : {MemoryKind::kDevice, MemoryKind::kUnified, MemoryKind::kPinned}) {
           ASSERT_OK_AND_ASSIGN(void* const region, executor_->AllocateRegion(kind, bytes));
           EXPECT_OK(executor_->FreeRegion(kind, region, bytes));
         }
       }},
      {"a pool",
       [&] {
         ASSERT_OK_AND_ASSIGN(void* const block, pool->Allocate(bytes, stream_->backend()));
         EXPECT_OK(pool->Free(block, stream_->backend()));
         EXPECT_OK(stream_->Synchronize());
         EXPECT_OK(pool->Trim());
         EXPECT_OK(pool->HeldBytes());
       }},
      {"virtual memory", [&] {
         ASSERT_OK_AND_ASSIGN(void* const address, memory->Reserve(bytes));
         ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory->CreatePage(bytes));
         EXPECT_OK(memory->Map(address, {page}));
         EXPECT_OK(memory->Unmap(address, bytes));
         EXPECT_OK(memory->ReleasePage(page));
         EXPECT_OK(memory->Unreserve(address, bytes));
       }}};

  const auto begin = Find<PFN_cuStreamBeginCapture_v10010>("cuStreamBeginCapture", 10010);
  const auto end = Find<PFN_cuStreamEndCapture_v10000>("cuStreamEndCapture", 10000);
  const auto destroy = Find<PFN_cuGraphDestroy_v10000>("cuGraphDestroy", 10000);
  const ScopedActivation scope(*executor_);
  CUstream native = nullptr;
  ASSERT_OK(driver().Call(&Driver::StreamCreateWithPriority, &native, CU_STREAM_NON_BLOCKING, 0));
  for (const auto& [name, use] : uses) {
    SCOPED_TRACE(name);
    ASSERT_EQ(begin(native, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    use();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph open = nullptr;
    EXPECT_OK(driver().Call(&Driver::StreamGetCaptureInfo, native, &status, nullptr, &open, nullptr,
                            nullptr));
    EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    CUgraph graph = nullptr;
    EXPECT_EQ(end(native, &graph), CUDA_SUCCESS);
    EXPECT_EQ(graph, open);
    if (graph != nullptr) destroy(graph);
  }
  EXPECT_OK(driver().Call(&Driver::StreamDestroy, native));
}

TEST_F(CudaGpuTest, APageCanBeRegisteredForRdmaAlsoAfterItHasMoved) {
  int reported = 0;
  ASSERT_OK(driver().Call(&Driver::DeviceGetAttribute, &reported,
                          CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                          ContextOwner::ContextOf(*executor_)->device()));
  if (reported == 0) GTEST_SKIP() << "the card has no RDMA for pages";
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, executor_->GetVirtualMemory());
  const uint64_t bytes = memory->granularity();
  ASSERT_OK_AND_ASSIGN(void* const home, memory->Reserve(2 * bytes));
  void* const away = static_cast<char*>(home) + bytes;
  ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory->CreatePage(bytes));
  ASSERT_OK(memory->Map(home, {page}));
  EXPECT_TRUE(IsRdmaCapable(*executor_, home).value());

  ASSERT_OK(memory->Map(away, {page}));
  ASSERT_OK(memory->Unmap(home, bytes));
  EXPECT_TRUE(IsRdmaCapable(*executor_, away).value());
  EXPECT_OK(memory->Unmap(away, bytes));
  EXPECT_OK(memory->ReleasePage(page));
  EXPECT_OK(memory->Unreserve(home, 2 * bytes));
}

using CudaGpuDeathTest = CudaGpuTest;

// In a process of its own, because the error lasts as long as the process.
TEST_F(CudaGpuDeathTest, AKernelThatTouchesAnUnmappedPageGivesAnError) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto found = executor_->GetVirtualMemory();
  if (absl::IsUnimplemented(found.status())) GTEST_SKIP() << found.status().message();
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, found);
  auto touch = [&] {
    const uint64_t bytes = memory->granularity();
    ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(TestFatbin()));
    ASSERT_OK_AND_ASSIGN(const auto store, module.GetKernel<int*, int>("Store"));
    ASSERT_OK_AND_ASSIGN(void* const address, memory->Reserve(bytes));
    ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory->CreatePage(bytes));
    const auto value = DeviceMemory<int>::Adopt(static_cast<int*>(address), 1);
    ASSERT_OK(memory->Map(address, {page}));
    ASSERT_OK(stream_->Launch(store, {1, 1}, value, 7));
    ASSERT_OK(stream_->Synchronize());
    ASSERT_OK(memory->Unmap(address, bytes));
    ASSERT_OK(stream_->Launch(store, {1, 1}, value, 8));
    std::cerr << stream_->Synchronize() << '\n';
    std::_Exit(0);
  };
  EXPECT_EXIT(touch(), testing::ExitedWithCode(0), "CUDA_ERROR_ILLEGAL_ADDRESS");
}

}  // namespace
}  // namespace sluice::cuda
