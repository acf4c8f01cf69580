// What docs/kernels.md says that only a GPU can show.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/feature_fatbin.h"
#include "stream_executor/cuda/backend/feature_kernels.h"
#include "stream_executor/cuda/backend/feature_ptx.h"
#include "stream_executor/graph.h"
#include "stream_executor/kernel_arguments.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/module.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using ::testing::ElementsAre;

class KernelGpuTest : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(module_, executor_->LoadModule(FeatureFatbin()));
  }

  template <typename Pointer>
  static Pointer DriverFunction(const char* name) {
    Pointer function = nullptr;
    EXPECT_OK(library::SharedLibrary::Open({"libcuda.so.1"}).value().Bind(name, function));
    return function;
  }

  std::optional<Module> module_;
};

TEST_F(KernelGpuTest, AKernelsOwnLimitsAreKnownAndNamed) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel<decltype(ReverseWithinBounds)>("ReverseWithinBounds"));
  const KernelAttributes attributes = kernel.attributes();
  EXPECT_EQ(attributes.max_threads_per_block, kBoundedThreads);
  EXPECT_EQ(attributes.static_shared_bytes, kStaticSharedWords * sizeof(int32_t));
  EXPECT_GT(attributes.registers_per_thread, 0);
  EXPECT_EQ(kernel.SuggestBlockSize().value(), kBoundedThreads);

  std::vector<int32_t> values(kStaticSharedWords);
  std::iota(values.begin(), values.end(), 0);
  const auto buffer = Upload(values);
  const uint32_t room =
      executor_->description().max_shared_bytes_per_block - attributes.static_shared_bytes;
  EXPECT_ERROR(stream_->Launch(kernel, {1, kBoundedThreads + 1}, buffer), kInvalidArgument,
               "at most 128 threads, for the kernel's registers or its __launch_bounds__");
  EXPECT_ERROR(stream_->Launch(kernel, {1, 1, room + 1}, buffer), kInvalidArgument,
               absl::StrCat("at most ", room, " beside the kernel's 4096"));
  ASSERT_OK(stream_->Launch(kernel, {1, kBoundedThreads, room}, buffer));
  EXPECT_EQ(Download(buffer), std::vector(values.rbegin(), values.rend()));
}

TEST_F(KernelGpuTest, TheDriverTakesTheNativeHandles) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel<decltype(ReadNeighbour)>("ReadNeighbour"));
  const ScopedActivation scope(*executor_);
  CUfunction function = nullptr;
  EXPECT_EQ(DriverFunction<PFN_cuModuleGetFunction_v2000>("cuModuleGetFunction")(
                &function, static_cast<CUmodule>(module_->native_handle()), "ReadNeighbour"),
            CUDA_SUCCESS);
  EXPECT_EQ(function, kernel.native_handle());
}

class HopperGpuTest : public KernelGpuTest {
 protected:
  void SetUp() override {
    KernelGpuTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (executor_->description().compute_capability.major < 9) GTEST_SKIP() << "it needs Hopper";
  }

  // Whether a kernel that is launched with `config` on `second` starts before its predecessor has
  // finished.
  bool Overlaps(const Module& module, const LaunchConfig& config, bool in_graph, Stream& second) {
    const auto await = module.GetKernel<decltype(AwaitFlag)>("AwaitFlag").value();
    const auto set = module.GetKernel<decltype(SetFlagEarly)>("SetFlagEarly").value();
    const auto flag = Upload<int32_t>({0});
    const auto was_set = Upload<int32_t>({-1});
    const auto copy = Upload<int32_t>({-2});
    auto body = [&] {
      const bool forks = &second != stream_.get();
      SLUICE_RETURN_IF_ERROR(stream_->Launch(await, {1, 1}, flag, was_set));
      if (forks) SLUICE_RETURN_IF_ERROR(second.WaitFor(*stream_));
      SLUICE_RETURN_IF_ERROR(second.Launch(set, config, flag, was_set, copy));
      return forks ? stream_->WaitFor(second) : absl::OkStatus();
    };
    EXPECT_OK(in_graph ? Graph::Capture(*stream_, body).value()->Launch(*stream_) : body());
    EXPECT_EQ(Download(copy), Download(was_set));
    return Download(was_set)[0] == 1;
  }
};

TEST_F(HopperGpuTest, ADependentLaunchStartsEarlyAndThenWaits) {
  const LaunchConfig plain(1, 1);
  for (const bool in_graph : {false, true}) {
    SCOPED_TRACE(in_graph);
    EXPECT_FALSE(Overlaps(*module_, plain, in_graph, *stream_));
    EXPECT_TRUE(Overlaps(*module_, plain.Dependent(), in_graph, *stream_));
    EXPECT_TRUE(Overlaps(*module_, plain.Dependent().WithCluster(1), in_graph, *stream_));
  }
}

TEST_F(HopperGpuTest, OnlyInAGraphDoesADependentLaunchOverlapAnotherStreamsKernel) {
  const LaunchConfig dependent = LaunchConfig(1, 1).Dependent();
  EXPECT_FALSE(Overlaps(*module_, dependent, /*in_graph=*/false, *other_stream_));
  EXPECT_TRUE(Overlaps(*module_, dependent, /*in_graph=*/true, *other_stream_));
}

TEST_F(HopperGpuTest, CodeForAnOlderCardNeverStartsEarly) {
  if (absl::StrContains(FeaturePtx(), "griddepcontrol"))
    GTEST_SKIP() << "the build has no older card";
  ASSERT_OK_AND_ASSIGN(const Module old, executor_->LoadModule(FeaturePtx()));
  EXPECT_FALSE(Overlaps(old, LaunchConfig(1, 1).Dependent(), /*in_graph=*/false, *stream_));
}

TEST_F(HopperGpuTest, TheBlocksOfAClusterShareTheirSharedMemory) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel<decltype(ReadNeighbour)>("ReadNeighbour"));
  const auto out = Upload(std::vector<uint32_t>(6));
  const LaunchConfig config = LaunchConfig(6, 1).WithCluster(3);
  for (const LaunchConfig& each :
       {config, config.Cooperative(), config.Dependent(), config.Cooperative().Dependent()}) {
    ASSERT_OK(stream_->Fill(out, 0));
    // The kernel does not wait for its predecessor.
    ASSERT_OK(stream_->Synchronize());
    EXPECT_OK(stream_->Launch(kernel, each, out)) << each.is_cooperative << each.is_dependent;
    EXPECT_THAT(Download(out), ElementsAre(1, 2, 0, 4, 5, 3));
  }
}

TEST_F(HopperGpuTest, AKernelMayFixItsCluster) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel<decltype(ReadNeighbourInPairs)>("ReadNeighbourInPairs"));
  EXPECT_EQ(kernel.attributes().required_cluster, Dim3(2));
  EXPECT_EQ(kernel.MaxBlocksPerCluster({1, 1}).value(), 2);
  EXPECT_GT(kernel.GetOccupancy({1, 1}).value().blocks_per_device, 0);
  const auto out = Upload(std::vector<uint32_t>(4));
  EXPECT_ERROR(stream_->Launch(kernel, {3, 1}, out), kInvalidArgument, "whole clusters of 2x1x1");
  EXPECT_ERROR(stream_->Launch(kernel, LaunchConfig(4, 1).WithCluster(4), out), kInvalidArgument,
               "__cluster_dims__ are 2x1x1");
  for (const LaunchConfig& config : {LaunchConfig(4, 1), LaunchConfig(4, 1).WithCluster(2)}) {
    ASSERT_OK(stream_->Fill(out, 9));
    ASSERT_OK(stream_->Launch(kernel, config, out));
    EXPECT_THAT(Download(out), ElementsAre(1, 0, 3, 2));
  }
}

TEST_F(HopperGpuTest, ATmaDescriptorIsAStructWithAView) {
  constexpr uint64_t kRows = 100;
  constexpr uint64_t kColumns = 256;
  std::vector<float> values(kRows * kColumns);
  std::iota(values.begin(), values.end(), 0.0F);
  auto matrix = Upload(values);
  const auto tile = Upload(std::vector<float>(size_t{kTileSide} * kTileSide));

  CUtensorMap map{};
  const cuuint64_t sizes[] = {kColumns, kRows};
  const cuuint64_t row_bytes[] = {kColumns * sizeof(float)};
  const cuuint32_t box[] = {kTileSide, kTileSide};
  const cuuint32_t steps[] = {1, 1};
  {
    const ScopedActivation scope(*executor_);
    ASSERT_EQ(DriverFunction<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled")(
                  &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix.data(), sizes, row_bytes, box,
                  steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                  CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
              CUDA_SUCCESS);
  }
  ASSERT_OK_AND_ASSIGN(const auto load, module_->GetKernel<decltype(LoadTile)>("LoadTile"));
  const auto descriptor = WithViews(map).Add(DeviceMemory<const float>(matrix));
  auto expect_tile_at = [&](int column, int row) {
    std::vector<float> expected(tile.size());
    for (int i = 0; i < kTileSide * kTileSide; ++i) {
      expected[i] = values[(row + i / kTileSide) * kColumns + column + i % kTileSide];
    }
    EXPECT_EQ(Download(tile), expected);
  };
  ASSERT_OK(stream_->Launch(load, {1, 128}, descriptor, 64, 7, tile));
  expect_tile_at(64, 7);

  ASSERT_OK_AND_ASSIGN(const auto graph, Graph::Capture(*stream_, [&] {
                         return stream_->Launch(load, {1, 128}, descriptor, 128, 50, tile);
                       }));
  matrix.Reset();
  ASSERT_OK(executor_->Synchronize());
  const auto later = Upload(std::vector<float>(values.size(), -1));
  ASSERT_OK(graph->Launch(*stream_));
  expect_tile_at(128, 50);
}

}  // namespace
}  // namespace sluice::cuda
