// The C interface beside a caller that uses the real driver itself.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "common_runtime/interop/per_thread_caller.h"
#include "common_runtime/interop/sluice.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/driver.h"

// Calls the driver, and expects success.
#define CU(name, version, ...) \
  EXPECT_EQ(Find<PFN_cu##name##_v##version>("cu" #name, version)(__VA_ARGS__), CUDA_SUCCESS)

namespace sluice {
namespace {

constexpr size_t kBytes = 2 << 20;

template <typename Pointer>
Pointer Find(const char* name, int version) {
  void* address = nullptr;
  (*cuda::OpenDriver("libcuda.so.1"))(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                                      nullptr);
  return reinterpret_cast<Pointer>(address);
}

CUdeviceptr Device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

// The parameter says whether to use the announced calls, and make the announcements.
class InteropGpuTest : public test::DeviceTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    scope_.emplace(*executor_);
    witness_ = Upload(std::vector<uint8_t>(256));
  }

  void TearDown() override {
    if (!scope_.has_value()) return;
    CU(CtxSynchronize, 2000);
    // The driver lets go of a destroyed graph's objects on a thread of its own.
    for (int i = 0; i < 1000 && BytesInUse() != 0; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    // The next case may capture without announcing it.
    EXPECT_EQ(sluice_announce_stream_destroy(0, nullptr), 0);
    size_t held = 1;
    EXPECT_EQ(sluice_trim(0), 0);
    EXPECT_EQ(sluice_memory_usage(0, nullptr, &held), 0);
    EXPECT_EQ(held, 0);
  }

  static size_t BytesInUse() {
    size_t bytes = 0;
    EXPECT_EQ(sluice_memory_usage(0, &bytes, nullptr), 0);
    return bytes;
  }
  static CUstream Create(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    CU(StreamCreate, 2000, &stream, flags);
    return stream;
  }
  static void Destroy(CUstream stream) {
    EXPECT_EQ(GetParam() ? sluice_announce_stream_destroy(0, stream) : 0, 0);
    CU(StreamDestroy, 4000, stream);
  }
  static void* Allocate(CUstream stream, size_t bytes = kBytes) {
    return (GetParam() ? sluice_alloc_announced : sluice_alloc)(bytes, 0, stream);
  }
  static void Free(void* block, CUstream stream) {
    (GetParam() ? sluice_free_announced : sluice_free)(block, kBytes, 0, stream);
  }
  static void Set(void* block, uint8_t value, CUstream stream) {
    CU(MemsetD8Async, 3020, Device(block), value, kBytes, stream);
  }
  void CopyToWitness(void* block, CUstream stream) {
    CU(MemcpyAsync, 4000, Device(witness_.data()), Device(block), witness_.size(), stream);
  }

  static void Delay(CUstream stream) {
    CU(
        LaunchHostFunc, 10000, stream,
        [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); }, nullptr);
  }

  std::optional<cuda::ScopedActivation> scope_;
  Buffer<uint8_t> witness_;
};

TEST_P(InteropGpuTest, APoolSleepsAfterItsStreamsWorkAndWakes) {
  sluice_pool* const pool = sluice_pool_create(0, "weights");
  CUstream stream = Create();
  void* const block = sluice_pool_alloc(pool, kBytes, stream);
  ASSERT_NE(block, nullptr) << sluice_last_error();
  Delay(stream);
  Set(block, 4, stream);
  EXPECT_NE(sluice_pool_sleep(pool, 3, stream), 0);
  ASSERT_EQ(sluice_pool_sleep(pool, SLUICE_KEEP, stream), 0) << sluice_last_error();
  size_t held = 1;
  EXPECT_EQ(sluice_memory_usage(0, nullptr, &held), 0);
  EXPECT_EQ(held, 0);
  EXPECT_EQ(sluice_pool_alloc(pool, 1, stream), nullptr);
  EXPECT_NE(sluice_pool_destroy(pool), 0);

  ASSERT_EQ(sluice_pool_wake(pool, 0), 0) << sluice_last_error();
  CopyToWitness(block, stream);
  sluice_pool_free(pool, block, stream);
  EXPECT_EQ(sluice_pool_destroy(pool), 0);
  CU(StreamSynchronize, 2000, stream);
  EXPECT_THAT(Download(witness_), testing::Each(4));
  Destroy(stream);
  sluice_take_error(nullptr);
}

TEST_P(InteropGpuTest, AStreamDestroyedWithAFreePendingKeepsItsBlock) {
  CUstream stream = Create();
  void* const block = Allocate(stream);
  Set(block, 1, stream);
  Delay(stream);
  CopyToWitness(block, stream);
  Free(block, stream);
  Destroy(stream);

  for (CUstream next : {stream = Create(), CUstream{nullptr}, CU_STREAM_PER_THREAD}) {
    void* const other = Allocate(next);
    ASSERT_NE(other, nullptr) << sluice_last_error();
    Set(other, 2, next);
    Free(other, next);
  }
  CU(CtxSynchronize, 2000);
  EXPECT_THAT(Download(witness_), testing::Each(1));
  Destroy(stream);
}

TEST_P(InteropGpuTest, StreamZeroIsEachThreadsOwnInAFileThatIsCompiledSo) {
  const int announced = GetParam() ? 1 : 0;
  void* const block = AllocateOnStreamZero(kBytes, announced);
  Set(block, 1, CU_STREAM_PER_THREAD);
  Delay(CU_STREAM_PER_THREAD);
  CopyToWitness(block, CU_STREAM_PER_THREAD);
  FreeOnStreamZero(block, announced);
  std::thread([&] {
    const cuda::ScopedActivation scope(*executor_);
    void* const other = AllocateOnStreamZero(kBytes, announced);
    Set(other, 2, CU_STREAM_PER_THREAD);
    FreeOnStreamZero(other, announced);
  }).join();
  CU(CtxSynchronize, 2000);
  EXPECT_THAT(Download(witness_), testing::Each(1));
}

TEST_P(InteropGpuTest, ABlockFreedInTheCaptureOfAStreamThatIsGoneWaitsForItAndComesBack) {
  void* const block = Allocate(nullptr);
  Set(block, 1, nullptr);
  CU(CtxSynchronize, 2000);
  CUstream stream = Create();
  Delay(stream);
  CopyToWitness(block, stream);
  ASSERT_EQ(GetParam() ? sluice_announce_capture_begin(0) : 0, 0);
  CU(StreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  Free(block, stream);
  CUgraph graph = nullptr;
  CU(StreamEndCapture, 10000, stream, &graph);
  ASSERT_EQ(GetParam() ? sluice_announce_capture_end(0) : 0, 0);
  CU(GraphDestroy, 10000, graph);
  Destroy(stream);
  while (BytesInUse() != 0) std::this_thread::yield();

  size_t held = 1;
  EXPECT_EQ(sluice_trim(0), 0);
  EXPECT_EQ(sluice_memory_usage(0, nullptr, &held), 0);
  EXPECT_EQ(held, 0);
  EXPECT_THAT(Download(witness_), testing::Each(1));
}

TEST_P(InteropGpuTest, AGraphThatHasJustBeenDestroyedLeavesRoomForTheNextRequest) {
  const size_t most_of_the_card = executor_->GetMemoryInfo()->free_bytes / 10 * 6;
  CUstream stream = Create();
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(GetParam() ? sluice_announce_capture_begin(0) : 0, 0);
    CU(StreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    void* const block = Allocate(stream, most_of_the_card);
    ASSERT_NE(block, nullptr) << sluice_last_error();
    Set(block, 1, stream);
    // Some of the graphs are still running when the next request comes.
    if (round % 2 == 0) Delay(stream);
    Free(block, stream);
    CUgraph graph = nullptr;
    CU(StreamEndCapture, 10000, stream, &graph);
    ASSERT_EQ(GetParam() ? sluice_announce_capture_end(0) : 0, 0);
    CUgraphExec executable = nullptr;
    CU(GraphInstantiateWithFlags, 11040, &executable, graph, 0);
    CU(GraphLaunch, 10000, executable, stream);
    CU(GraphDestroy, 10000, graph);
    CU(GraphExecDestroy, 10000, executable);
  }
  void* const eager = Allocate(stream, most_of_the_card);
  EXPECT_NE(eager, nullptr) << sluice_last_error();
  Free(eager, stream);
  Destroy(stream);
}

// The driver may give the second fork the first one's handle, although they run side by side.
TEST_P(InteropGpuTest, AForkThatTakesADestroyedForksHandleDoesNotOverwriteItsBlock) {
  CUstream origin = Create();
  CUevent fork = nullptr;
  CUevent join = nullptr;
  CU(EventCreate, 2000, &fork, CU_EVENT_DISABLE_TIMING);
  CU(EventCreate, 2000, &join, CU_EVENT_DISABLE_TIMING);
  ASSERT_EQ(GetParam() ? sluice_announce_capture_begin(0) : 0, 0);
  CU(StreamBeginCapture, 10010, origin, CU_STREAM_CAPTURE_MODE_RELAXED);
  CU(EventRecord, 2000, fork, origin);
  for (const uint8_t value : {1, 2}) {
    CUstream side = Create();
    CU(StreamWaitEvent, 3020, side, fork, 0);
    void* const block = Allocate(side);
    Set(block, value, side);
    if (value == 1) {
      Delay(side);
      CopyToWitness(block, side);
    }
    Free(block, side);
    CU(EventRecord, 2000, join, side);
    CU(StreamWaitEvent, 3020, origin, join, 0);
    Destroy(side);
  }
  CUgraph graph = nullptr;
  CU(StreamEndCapture, 10000, origin, &graph);
  ASSERT_EQ(GetParam() ? sluice_announce_capture_end(0) : 0, 0);
  CUgraphExec executable = nullptr;
  CU(GraphInstantiateWithFlags, 11040, &executable, graph, 0);
  CU(GraphLaunch, 10000, executable, origin);
  CU(CtxSynchronize, 2000);
  EXPECT_THAT(Download(witness_), testing::Each(1));
  CU(GraphExecDestroy, 10000, executable);
  CU(GraphDestroy, 10000, graph);
  CU(EventDestroy, 4000, fork);
  CU(EventDestroy, 4000, join);
  Destroy(origin);
}

TEST_P(InteropGpuTest, AGraphReplaysAfterItsBlocksWereFreedAndThePoolWasReused) {
  // A blocking stream, so that the legacy stream is out of bounds during the capture too.
  CUstream stream = Create(CU_STREAM_DEFAULT);
  CUstream other = Create();
  void* const input = Allocate(stream);
  Set(input, 7, stream);

  ASSERT_EQ(GetParam() ? sluice_announce_capture_begin(0) : 0, 0);
  CU(StreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  void* const temporary = Allocate(stream);
  ASSERT_NE(temporary, nullptr) << sluice_last_error();
  CU(MemcpyAsync, 4000, Device(temporary), Device(input), kBytes, stream);
  CopyToWitness(temporary, stream);
  Free(temporary, stream);
  Free(input, stream);
  std::thread([&] {
    for (CUstream elsewhere : {other, CUstream{nullptr}}) {
      void* const block = Allocate(elsewhere, 5 * kBytes);
      EXPECT_NE(block, nullptr) << sluice_last_error();
      Free(block, elsewhere);
    }
    EXPECT_EQ(sluice_trim(0), 0);
  }).join();
  CUgraph graph = nullptr;
  CU(StreamEndCapture, 10000, stream, &graph);
  ASSERT_EQ(GetParam() ? sluice_announce_capture_end(0) : 0, 0);
  CUgraphExec executable = nullptr;
  CU(GraphInstantiateWithFlags, 11040, &executable, graph, 0);
  CU(GraphDestroy, 10000, graph);

  Free(Allocate(nullptr), nullptr);
  std::vector<void*> canaries(8);
  for (void*& canary : canaries) Set(canary = Allocate(stream), 9, stream);
  CU(GraphLaunch, 10000, executable, stream);
  CU(CtxSynchronize, 2000);
  EXPECT_THAT(Download(witness_), testing::Each(7));
  for (void* canary : canaries) {
    EXPECT_THAT(Download(DeviceMemory<uint8_t>::Adopt(static_cast<uint8_t*>(canary), 256)),
                testing::Each(9));
    Free(canary, stream);
  }
  EXPECT_EQ(BytesInUse(), 2 * kBytes);
  CU(GraphExecDestroy, 10000, executable);
  Destroy(stream);
  Destroy(other);
}

TEST_P(InteropGpuTest, OutOfMemoryIsNullAndABadFreeIsIgnored) {
  EXPECT_EQ(Allocate(nullptr, SIZE_MAX), nullptr);
  EXPECT_THAT(sluice_last_error(), testing::HasSubstr("verdict"));
  void* const block = Allocate(nullptr);
  ASSERT_NE(block, nullptr);
  Free(block, nullptr);
  Free(block, nullptr);
  EXPECT_THAT(sluice_last_error(), testing::HasSubstr("freed already"));
}

INSTANTIATE_TEST_SUITE_P(, InteropGpuTest, testing::Bool(), [](const auto& announced) {
  return announced.param ? "Announced" : "AnyStream";
});

}  // namespace
}  // namespace sluice
