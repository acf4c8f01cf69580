// What the back end does where its own kernels cannot serve. It runs on the fake and on a GPU.

#include "stream_executor/cuda/backend/transfers.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

class TransfersTest : public test::DeviceTest {
 protected:
  const Context& context() const { return *ContextOwner::ContextOf(*executor_); }

  Transfers WithoutKernels() const {
    return {context(), static_cast<CUstream>(stream_->native_handle()), nullptr};
  }

  template <typename T>
  void ExpectFills(T value, MemoryKind kind) {
    const auto buffer = Upload(std::vector<T>(100'003), kind);
    ASSERT_OK(WithoutKernels().Fill(buffer.data(),
                                    {reinterpret_cast<const std::byte*>(&value), sizeof(T)},
                                    buffer.size(), /*is_known=*/true));
    EXPECT_THAT(Download(buffer), testing::Each(value));
  }
};

TEST_F(TransfersTest, TheKernelsLoad) { EXPECT_NE(TransferKernels::Load(context()), nullptr); }

TEST_F(TransfersTest, TheDriversCallsServeWithoutThem) {
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kPinned}) {
    ExpectFills(0.1, kind);
    ExpectFills(std::array<uint8_t, 3>{1, 2, 3}, kind);
  }
  const auto values = Upload<int32_t>({1, 2, 0, 0});
  int32_t* const at = values.data();
  ASSERT_OK(WithoutKernels().CopyBatch({{at + 2, at + 1, sizeof(*at)}, {at + 3, at, sizeof(*at)}}));
  EXPECT_THAT(Download(values), testing::ElementsAre(1, 2, 2, 1));
}

}  // namespace
}  // namespace sluice::cuda
