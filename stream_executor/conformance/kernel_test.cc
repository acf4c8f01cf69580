#include <cstdint>
#include <numeric>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/conformance/kernels_fatbin.h"
#include "stream_executor/graph.h"
#include "stream_executor/kernel_arguments.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/module.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class KernelConformance : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(module_, executor_->LoadModule(KernelsFatbin()));
    ASSERT_OK_AND_ASSIGN(axpy_, module_->GetKernel("Axpy", Axpy));
  }

  // Runs `body` at once, or captures it and launches the graph. False if there are no graphs.
  bool Run(bool in_graph, absl::FunctionRef<absl::Status()> body) {
    if (!in_graph) {
      EXPECT_OK(body());
      return true;
    }
    const auto graph = Graph::Capture(*stream_, body);
    if (absl::IsUnimplemented(graph.status()) && MayLackParts()) return false;
    EXPECT_OK(graph.ok() ? (*graph)->Launch(*stream_) : graph.status());
    return true;
  }

  static std::vector<int32_t> Ascending(size_t count, int32_t first = 0) {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
  }

  const DeviceDescription& device() const { return executor_->description(); }

  std::optional<Module> module_;
  Kernel<float, const float*, float*, int64_t> axpy_;
};

TEST_F(KernelConformance, CoversEveryElementWithAnyGrid) {
  constexpr int64_t kCount = 10'001;
  auto x = Upload(std::vector<float>(kCount, 2));
  auto y = Upload(std::vector<float>(kCount, 1));
  ASSERT_OK(stream_->Launch(axpy_, LaunchConfig::ForElements(kCount), 3, x, y, kCount));
  ASSERT_OK(stream_->Launch(axpy_, {3, 32}, 1, x, y, kCount));
  ASSERT_OK(stream_->Launch(axpy_, LaunchConfig::ForElements(0), 100, x, y, 0));
  EXPECT_THAT(Download(y), Each(9));
}

TEST_F(KernelConformance, CopiesArgumentsOfEverySizeAtTheCall) {
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("StoreArguments", StoreArguments));
  auto out = Upload(std::vector<double>(6, -1));
  test::Gate gate(*stream_);
  Pair pair{4, 5.5};
  ASSERT_OK(stream_->Launch(kernel, {1, 1}, -1, 2.25, 300, pair, nullptr, out));
  pair = {};
  gate.Open();
  EXPECT_THAT(Download(out), ElementsAre(-1, 2.25, 300, 4, 5.5, 0));
  ASSERT_OK(stream_->Launch(kernel, {1, 1}, 0, 0, 0, pair, out, out));
  EXPECT_THAT(Download(out), ElementsAre(0, 0, 0, 0, 0, 1));
}

TEST_F(KernelConformance, SeesItsLaunchShape) {
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("StoreShape", StoreShape));
  auto out = Upload(std::vector<uint32_t>(6));
  ASSERT_OK(stream_->Launch(kernel, {{2, 3, 4}, {5, 6, 7}}, out));
  EXPECT_THAT(Download(out), ElementsAre(2, 3, 4, 5, 6, 7));
}

TEST_F(KernelConformance, TakesMoreThan48KibibytesOfSharedMemory) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel("ReverseInSharedMemory", ReverseInSharedMemory));
  const std::vector<int32_t> values = Ascending(15'000);
  auto buffer = Upload(values);
  ASSERT_OK(stream_->Launch(kernel, {1, 256, 60'000}, buffer, 15'000));
  EXPECT_EQ(Download(buffer), std::vector(values.rbegin(), values.rend()));
}

TEST_F(KernelConformance, TakesPinnedAndUnifiedMemory) {
  auto x = Upload<float>({1, 2}, MemoryKind::kPinned);
  auto y = Upload<float>({10, 20}, MemoryKind::kUnified);
  ASSERT_OK(stream_->Launch(axpy_, {1, 2}, 2, x, y, 2));
  EXPECT_THAT(Download(y), ElementsAre(12, 24));
}

TEST_F(KernelConformance, ABadLaunchIsRefusedAndTheStreamStaysUsable) {
  StopCheckingRaces();  // It uses a stale view.
  auto x = Upload<float>({1});
  auto y = Upload<float>({1});
  const DeviceMemory<float> stale = Upload<float>({1});
  EXPECT_ERROR(stream_->Launch(axpy_, {0, 1}, 1, x, y, 1), kInvalidArgument, "Axpy on 'main'");
  EXPECT_ERROR(stream_->Launch(axpy_, {1, {1, 1, 0}}, 1, x, y, 1), kInvalidArgument, "zero");
  EXPECT_ERROR(stream_->Launch(axpy_, {1, {1 << 16, 1 << 16}}, 1, x, y, 1), kInvalidArgument,
               "at most");
  EXPECT_ERROR(stream_->Launch(axpy_, {1, 1}, 1, x, stale, 1), kFailedPrecondition, "argument 3");
  EXPECT_ERROR(stream_->Launch(Kernel<>(), {1, 1}), kInvalidArgument, "empty");
  ASSERT_OK(stream_->Launch(axpy_, {1, 1}, 1, x, y, 1));
  EXPECT_THAT(Download(y), ElementsAre(2));
}

TEST_F(KernelConformance, ABadShapeIsRefusedWithItsLimit) {
  if (device().max_shared_bytes_per_block == 0 && MayLackParts()) GTEST_SKIP() << "no limits";
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("DoNothing", DoNothing));
  const Dim3 grid = device().max_grid;
  const Dim3 block = device().max_block;
  const uint32_t threads = device().max_threads_per_block;
  const uint32_t shared_bytes = device().max_shared_bytes_per_block;
  EXPECT_GE(device().shared_bytes_per_multiprocessor, shared_bytes);
  EXPECT_OK(stream_->Launch(kernel, {{1, grid.y}, {1, 1, block.z}}));
  EXPECT_OK(stream_->Launch(kernel, {1, threads, shared_bytes}));
  EXPECT_ERROR(stream_->Launch(kernel, {{1, grid.y + 1}, 1}), kInvalidArgument, absl::StrCat(grid));
  EXPECT_ERROR(stream_->Launch(kernel, {1, {1, 1, block.z + 1}}), kInvalidArgument,
               absl::StrCat(block));
  EXPECT_ERROR(stream_->Launch(kernel, {1, {threads / 2, 3}}), kInvalidArgument,
               absl::StrCat("at most ", threads, " threads"));
  EXPECT_ERROR(stream_->Launch(kernel, {1, 1, shared_bytes + 1}), kInvalidArgument,
               absl::StrCat("at most ", shared_bytes));
  EXPECT_OK(stream_->Synchronize());
}

TEST_F(KernelConformance, OccupancyFallsAsBlocksGrow) {
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("DoNothing", DoNothing));
  const auto small = kernel.GetOccupancy({1, 128});
  if (absl::IsUnimplemented(small.status()) && MayLackParts()) GTEST_SKIP() << "no occupancy";
  ASSERT_OK(small);
  ASSERT_OK_AND_ASSIGN(const Occupancy wide, kernel.GetOccupancy({1, {32, 16}}));
  ASSERT_OK_AND_ASSIGN(const Occupancy full,
                       kernel.GetOccupancy({1, 128, device().max_shared_bytes_per_block}));
  EXPECT_EQ(small->blocks_per_multiprocessor, 4 * wide.blocks_per_multiprocessor);
  EXPECT_EQ(full.blocks_per_multiprocessor, 1);
  EXPECT_GE(full.blocks_per_device, device().multiprocessor_count);
  EXPECT_EQ(wide.blocks_per_device, wide.blocks_per_multiprocessor * full.blocks_per_device);

  ASSERT_OK_AND_ASSIGN(const uint32_t size, kernel.SuggestBlockSize());
  EXPECT_GE(size, 512);
  EXPECT_EQ(size * kernel.GetOccupancy({1, size}).value().blocks_per_multiprocessor,
            128 * small->blocks_per_multiprocessor);
  EXPECT_ERROR(kernel.GetOccupancy({1, 1 << 20}), kInvalidArgument, "at most");
  EXPECT_ERROR(kernel.SuggestBlockSize(1 << 30), kInvalidArgument, "shared memory");
  EXPECT_ERROR(Kernel<>().GetOccupancy({1, 1}), kInvalidArgument, "empty");
}

TEST_F(KernelConformance, RunsInClusters) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel("StoreClusterShape", StoreClusterShape));
  auto out = Upload(std::vector<uint32_t>(3));
  auto launch = [&](Dim3 grid, Dim3 cluster) {
    return stream_->Launch(kernel, LaunchConfig(grid, 1).WithCluster(cluster), out);
  };
  ASSERT_OK_AND_ASSIGN(const uint32_t most, kernel.MaxBlocksPerCluster({1, 1}));
  if (device().max_blocks_per_cluster == 0) {
    EXPECT_EQ(most, 0);
    EXPECT_ERROR(launch(2, 2), kInvalidArgument, "has no clusters");
    return;
  }
  EXPECT_GE(most, device().max_blocks_per_cluster);
  for (const bool in_graph : {false, true}) {
    for (const Dim3 cluster : {Dim3(1, 2, 3), Dim3(most)}) {
      const bool ran = Run(in_graph, [&] {
        EXPECT_ERROR(launch({4, 3}, {2, 2}), kInvalidArgument, "whole clusters of 2x2x1");
        EXPECT_ERROR(launch(4, {2, 0}), kInvalidArgument, "zero");
        EXPECT_ERROR(launch(most + 1, most + 1), kInvalidArgument, absl::StrCat("at most ", most));
        return launch({2 * most, 4, 3}, cluster);
      });
      if (!ran) return;
      EXPECT_THAT(Download(out), ElementsAre(cluster.x, cluster.y, cluster.z));
    }
  }
  ASSERT_OK_AND_ASSIGN(const Occupancy occupancy,
                       kernel.GetOccupancy(LaunchConfig(1, 64).WithCluster(7)));
  EXPECT_GT(occupancy.blocks_per_device, 0);
  EXPECT_EQ(occupancy.blocks_per_device % 7, 0);
}

TEST_F(KernelConformance, ACooperativeGridRunsAtOnceOrIsRefused) {
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel("ReverseAcrossBlocks", ReverseAcrossBlocks));
  constexpr uint32_t kThreads = 256;
  auto config = [](uint32_t blocks) { return LaunchConfig(blocks, kThreads).Cooperative(); };
  if (!device().has_cooperative_launch && MayLackParts()) {
    EXPECT_ERROR(stream_->Launch(kernel, config(1), nullptr, 0), kInvalidArgument,
                 "no cooperative");
    return;
  }
  ASSERT_OK_AND_ASSIGN(const Occupancy occupancy, kernel.GetOccupancy(config(1)));
  const uint32_t most = occupancy.blocks_per_device;
  const int64_t count = int64_t{most} * kThreads;
  const std::vector<int32_t> values = Ascending(count);
  for (const bool in_graph : {false, true}) {
    auto buffer = Upload(values);
    const bool ran = Run(in_graph, [&] {
      EXPECT_ERROR(stream_->Launch(kernel, config(most + 1), buffer, count), kInvalidArgument,
                   absl::StrCat("at most ", most));
      return stream_->Launch(kernel, config(most), buffer, count);
    });
    if (!ran) return;
    EXPECT_EQ(Download(buffer), std::vector(values.rbegin(), values.rend()));
  }
}

TEST_F(KernelConformance, EachDependentLaunchSeesItsPredecessorsResults) {
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("ReverseAndAdd", ReverseAndAdd));
  constexpr int64_t kCount = 5000;
  const auto config = LaunchConfig::ForElements(kCount).Dependent();
  const auto step = Upload<int32_t>({3});
  for (const bool in_graph : {false, true}) {
    auto x = Upload(Ascending(kCount));
    auto y = Upload(std::vector<int32_t>(kCount));
    const bool ran = Run(in_graph, [&]() -> absl::Status {
      for (int i = 0; i < 50; ++i) {
        SLUICE_RETURN_IF_ERROR(stream_->Launch(kernel, config, ReadEarly(step), x, y, kCount));
        // A copy, a fill or a wait may come between two of them.
        if (i % 10 == 1) SLUICE_RETURN_IF_ERROR(stream_->Copy(y, x));
        if (i % 10 == 2) SLUICE_RETURN_IF_ERROR(stream_->Fill(x, 0));
        if (i % 10 == 3) {
          SLUICE_RETURN_IF_ERROR(other_stream_->WaitFor(*stream_));
          SLUICE_RETURN_IF_ERROR(other_stream_->Launch(kernel, config, step, y, x, kCount));
          SLUICE_RETURN_IF_ERROR(stream_->WaitFor(*other_stream_));
          continue;
        }
        SLUICE_RETURN_IF_ERROR(stream_->Launch(kernel, config, ReadEarly(step), y, x, kCount));
      }
      return absl::OkStatus();
    });
    if (!ran) return;
    EXPECT_EQ(Download(x), Ascending(kCount, 300));
  }
}

TEST_F(KernelConformance, AStructsViewsAreCheckedAsArgumentsAre) {
  StopCheckingRaces();  // It uses a stale view.
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("AddTerms", AddTerms));
  auto x = Upload<float>({1, 2});
  auto y = Upload<float>({10, 20});
  auto sum = Upload<float>({0, 0});
  const Pair scale{2, 0};
  WithViews<Terms> terms;
  terms->count = 2;
  terms.Set(terms->inputs[0], x).Set(terms->inputs[1], y).Set(&Terms::sum, sum);
  ASSERT_OK(stream_->Launch(kernel, {1, 2}, scale, terms));
  EXPECT_THAT(Download(sum), ElementsAre(22, 44));

  Terms plain{};
  EXPECT_ERROR(stream_->Launch(kernel, {1, 2}, scale, WithViews(plain).Set(plain.inputs[0], x)),
               kInvalidArgument, "its own copy");

  y.Reset();
  EXPECT_ERROR(stream_->Launch(kernel, {1, 2}, scale, terms), kFailedPrecondition,
               "a view in a struct argument: the view is stale");
  auto copy = terms;
  ASSERT_OK(stream_->Launch(kernel, {1, 2}, scale, copy.Set(copy->inputs[1], x)));
  EXPECT_THAT(Download(sum), ElementsAre(4, 8));
  // A struct without views may still be written in place.
  ASSERT_OK(stream_->Launch(kernel, {1, 2}, {3, 0}, {{x.data(), x.data()}, sum.data(), 2}));
  EXPECT_THAT(Download(sum), ElementsAre(6, 12));
}

TEST_F(KernelConformance, AGraphKeepsTheBuffersOfAStructsViews) {
  ASSERT_OK_AND_ASSIGN(const auto kernel, module_->GetKernel("AddTerms", AddTerms));
  auto x = Upload<float>({1, 2});
  auto sum = Upload<float>({0, 0});
  const auto graph = Graph::Capture(*stream_, [&] {
    return stream_->Launch(
        kernel, {1, 2}, Pair{1, 0},
        WithViews(Terms{{x.data(), x.data()}, nullptr, 2}).Add(x).Set(&Terms::sum, sum));
  });
  if (absl::IsUnimplemented(graph.status()) && MayLackParts()) GTEST_SKIP() << "no graphs";
  ASSERT_OK(graph);
  x.Reset();
  ASSERT_OK(stream_->Synchronize());
  const auto later = Upload<float>({7, 7});
  ASSERT_OK((*graph)->Launch(*stream_));
  EXPECT_THAT(Download(sum), ElementsAre(2, 4));

  sum.Reset();
  ASSERT_OK(stream_->Synchronize());
  const auto latest = Upload<float>({8, 8});
  ASSERT_OK((*graph)->Launch(*stream_));
  EXPECT_THAT(Download(later), Each(7));
  EXPECT_THAT(Download(latest), Each(8));
}

// A declaration gives the parameters, so an argument of the right size but another type is refused.
static_assert(std::is_same_v<decltype(std::declval<Module>().GetKernel<decltype(Axpy)>("")),
                             absl::StatusOr<Kernel<float, const float*, float*, int64_t>>>);
static_assert(std::is_same_v<KernelFor<decltype(StoreShape)>, Kernel<uint32_t*>>);
static_assert(!std::is_convertible_v<DeviceMemory<int32_t>, internal::Argument<float*>>);
static_assert(!std::is_convertible_v<ReadEarly<float>, internal::Argument<float*>>);

TEST_F(KernelConformance, AModulesVariablesAreViews) {
  const auto found = module_->GetGlobal("coefficients", coefficients);
  if (absl::IsUnimplemented(found.status()) && MayLackParts()) GTEST_SKIP() << "no variables";
  ASSERT_OK_AND_ASSIGN(const DeviceMemory<int32_t> constants, found);
  ASSERT_OK_AND_ASSIGN(const DeviceMemory<int64_t> sum, module_->GetGlobal("total", total));
  ASSERT_OK_AND_ASSIGN(const auto kernel,
                       module_->GetKernel("AddCoefficientsToTotal", AddCoefficientsToTotal));
  ASSERT_OK(stream_->CopyToDevice({10, 20, 30}, constants));
  ASSERT_OK(stream_->Fill(sum, 1));
  ASSERT_OK(stream_->Launch(kernel, {1, 1}));
  ASSERT_OK(stream_->Fill(*constants.Slice(1, 2), 100));
  ASSERT_OK(stream_->Launch(kernel, {1, 1}));
  EXPECT_THAT(Download(sum), ElementsAre(271));
  EXPECT_THAT(Download(constants), ElementsAre(10, 100, 100));
  EXPECT_ERROR(module_->GetGlobal<int>("absent"), kNotFound, "'absent'");
}

TEST_F(KernelConformance, AVariableLastsAsLongAsItsCodeOrAGraphThatUsesIt) {
  StopCheckingRaces();  // It uses a stale view.
  const auto found = module_->GetGlobal("total", total);
  if (absl::IsUnimplemented(found.status()) && MayLackParts()) GTEST_SKIP() << "no variables";
  ASSERT_OK_AND_ASSIGN(const DeviceMemory<int64_t> variable, found);
  const auto copy = Upload<int64_t>({0});
  const auto graph = Graph::Capture(*stream_, [&] { return stream_->Copy(variable, copy); });
  module_.reset();
  ASSERT_OK(stream_->Fill(variable, 5));
  axpy_ = {};
  EXPECT_ERROR(stream_->Fill(variable, 6), kFailedPrecondition, "stale");
  if (absl::IsUnimplemented(graph.status()) && MayLackParts()) return;
  ASSERT_OK(graph);
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK((*graph)->Launch(*stream_));
  EXPECT_THAT(Download(copy), ElementsAre(5));
}

TEST_F(KernelConformance, AMissingKernelIsNamed) {
  EXPECT_ERROR(module_->GetKernel<int>("Absent"), kNotFound, "'Absent'");
}

TEST_F(KernelConformance, APendingLaunchOutlivesItsKernelModuleAndInput) {
  auto x = Upload<float>({4});
  auto y = Upload<float>({1});
  test::Gate gate(*stream_);
  ASSERT_OK(stream_->Launch(axpy_, {1, 1}, 1, x, y, 1));
  module_.reset();
  axpy_ = {};
  x.Reset();
  gate.Open();
  EXPECT_THAT(Download(y), ElementsAre(5));
}

}  // namespace
}  // namespace sluice::conformance
