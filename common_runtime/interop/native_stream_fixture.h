#pragma once

#include <future>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "cuda.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/testing/fake_fixture.h"

namespace sluice::test {

// Plays another library, which makes and captures its own streams on the first fake device.
class NativeStreamTest : public FakeCudaTest {
 protected:
  void SetUp() override {
    FakeCudaTest::SetUp();
    ASSERT_EQ(FAKE_CUDA(CtxSetCurrent, 4000)(cuda::CudaExecutor::From(*first_)->native_context()),
              CUDA_SUCCESS);
  }

  CUstream Create() {
    EXPECT_EQ(FAKE_CUDA(StreamCreateWithPriority, 5050)(&streams_.emplace_back(),
                                                        CU_STREAM_NON_BLOCKING, 0),
              CUDA_SUCCESS);
    return streams_.back();
  }
  virtual void Destroy(CUstream stream) {
    EXPECT_EQ(FAKE_CUDA(StreamDestroy, 4000)(stream), CUDA_SUCCESS);
    streams_.erase(absl::c_find(streams_, stream));
  }
  void DestroyStreams() {
    while (!streams_.empty()) Destroy(streams_.back());
  }

  // The stream runs nothing more until the result is destroyed.
  std::promise<void> Stall(CUstream stream) {
    std::promise<void> release;
    auto wait = [](CUstream, CUresult, void* released) {
      absl::WrapUnique(static_cast<std::future<void>*>(released))->wait();
    };
    EXPECT_EQ(FAKE_CUDA(StreamAddCallback, 5000)(stream, wait,
                                                 new std::future<void>(release.get_future()), 0),
              CUDA_SUCCESS);
    return release;
  }

  virtual void BeginCapture(CUstream stream) {
    ASSERT_EQ(FAKE_CUDA(StreamBeginCapture, 10010)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
  }
  virtual CUgraph EndCapture(CUstream stream) {
    CUgraph graph = nullptr;
    EXPECT_EQ(FAKE_CUDA(StreamEndCapture, 10000)(stream, &graph), CUDA_SUCCESS);
    return graph;
  }

  std::vector<CUstream> streams_;
};

}  // namespace sluice::test
