// What Sluice costs over the driver's own calls. Each iteration times a batch of each, in
// alternating order, so that drift in the clocks hits both. The counters are medians: the time of a
// call either way, and the ratio of each pair. testing/targets.h gives the exit codes.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "benchmark/benchmark.h"
#include "cuda.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/copy_shapes.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/graph.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/scoped_annotation.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/targets.h"

namespace sluice::cuda {
namespace {

absl::StatusOr<Executor*> FirstGpu() {
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins());
  SLUICE_ASSIGN_OR_RETURN(auto* platform, PlatformManager::Global().Find("CUDA"));
  return platform->GetExecutor(0);
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result);
  return *std::move(result);
}

// The first GPU, with its context current as the raw calls need.
struct Gpu {
  Gpu() { ABSL_CHECK_OK(driver.Call(&Driver::CtxSetCurrent, context.handle())); }

  CUstream raw_stream() const { return static_cast<CUstream>(stream->native_handle()); }

  // Host time of a call, with the stream drained between batches so that its queue never fills.
  template <typename Call>
  double HostNanoseconds(int calls, Call call) const {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    ABSL_CHECK_OK(stream->Synchronize());
    return time.count() / calls;
  }

  template <typename Call>
  double DeviceNanoseconds(int calls, Call call) const {
    ABSL_CHECK_OK(timer->Start(*stream));
    for (int i = 0; i < calls; ++i) call();
    ABSL_CHECK_OK(timer->Stop(*stream));
    return absl::ToDoubleNanoseconds(Must(timer->Elapsed())) / calls;
  }

  // The time until the calls' work has finished, whichever of the host and the device is slower.
  template <typename Call>
  double TotalNanoseconds(int calls, Call call) const {
    const auto start = std::chrono::steady_clock::now();
    HostNanoseconds(calls, call);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / calls;
  }

  Executor& executor = *Must(FirstGpu());
  const Context& context = *ContextOwner::ContextOf(executor);
  const Driver& driver = context.driver();
  std::unique_ptr<Stream> stream = Must(executor.CreateStream({.name = "benchmark"}));
  std::unique_ptr<Timer> timer = Must(executor.CreateTimer());
};

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// `raw` and `ours` each run a batch and return nanoseconds per call. A `target` of zero means none.
// `usual` is the ratio where Sluice is known to miss it.
template <typename Raw, typename Ours>
void Compare(benchmark::State& state, double target, Raw raw, Ours ours,
             std::optional<double> usual = std::nullopt) {
  raw();
  ours();
  std::vector<double> raw_times;
  std::vector<double> our_times;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const bool raw_first = ratios.size() % 2 == 0;
    if (raw_first) raw_times.push_back(raw());
    our_times.push_back(ours());
    if (!raw_first) raw_times.push_back(raw());
    ratios.push_back(our_times.back() / raw_times.back());
  }
  const double ratio = Median(ratios);
  state.counters["raw_ns"] = Median(raw_times);
  state.counters["sluice_ns"] = Median(our_times);
  state.counters["time_ratio"] = ratio;
  if (target > 0) {
    const char* const verdict = usual.has_value() ? test::JudgeKnownMiss(ratio, target, *usual)
                                                  : test::JudgeAtMost(ratio, target);
    state.SetLabel(absl::StrFormat("target %.3f: %s", target, verdict));
  }
}

// Against cuLaunchKernel with the context current. Without `current`, Sluice also sets and clears
// the context around each launch, which the raw loop does not: that case has no target.
void Launch(benchmark::State& state, bool current) {
  constexpr int kCalls = 200;
  const Gpu gpu;
  const auto kernel =
      Must(Must(gpu.executor.LoadModule(TestFatbin())).GetKernel<int*, int>("Store"));
  const auto destination = Must(gpu.executor.Allocate<int>(1));
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::ModuleLoadDataEx, &module,
                                std::string(TestFatbin()).c_str(), 0, nullptr, nullptr));
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::ModuleGetFunction, &function, module, "Store"));
  auto* const stream = gpu.raw_stream();

  auto raw = [&] {
    gpu.driver.CtxSetCurrent.call(gpu.context.handle());
    return gpu.HostNanoseconds(kCalls, [&] {
      int* pointer = destination.data();
      int value = 1;
      void* arguments[] = {static_cast<void*>(&pointer), &value};
      ABSL_CHECK(gpu.driver.LaunchKernel.call(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments,
                                              nullptr) == CUDA_SUCCESS);
    });
  };
  auto ours = [&] {
    gpu.driver.CtxSetCurrent.call(current ? gpu.context.handle() : nullptr);
    return gpu.HostNanoseconds(
        kCalls, [&] { ABSL_CHECK(gpu.stream->Launch(kernel, {1, 1}, destination, 1).ok()); });
  };
  Compare(state, current ? 1.03 : 0, raw, ours);
  gpu.driver.CtxSetCurrent.call(gpu.context.handle());
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::ModuleUnload, module));
}
BENCHMARK_CAPTURE(Launch, context_current, true)->Iterations(1000);
BENCHMARK_CAPTURE(Launch, no_context_current, false)->Iterations(1000);

// Against cuGraphLaunch of the same graph: a chain of kernels, each on a buffer of its own.
void Replay(benchmark::State& state) {
  constexpr int kCalls = 20;
  const Gpu gpu;
  const auto kernel =
      Must(Must(gpu.executor.LoadModule(TestFatbin())).GetKernel<int*, int>("Store"));
  const auto graph = Must(Graph::Capture(*gpu.stream, [&] {
    for (int i = 0; i < state.range(); ++i) {
      SLUICE_RETURN_IF_ERROR(
          gpu.stream->Launch(kernel, {1, 1}, Must(gpu.executor.Allocate<int>(1)), i));
    }
    return absl::OkStatus();
  }));
  auto* const native = static_cast<CUgraphExec>(graph->native_handle());
  auto* const stream = gpu.raw_stream();
  auto raw = [&] {
    return gpu.HostNanoseconds(
        kCalls, [&] { ABSL_CHECK(gpu.driver.GraphLaunch.call(native, stream) == CUDA_SUCCESS); });
  };
  auto ours = [&] {
    return gpu.HostNanoseconds(kCalls, [&] { ABSL_CHECK(graph->Launch(*gpu.stream).ok()); });
  };
  Compare(state, 1.1, raw, ours);
}
BENCHMARK(Replay)->Arg(1)->Arg(100)->Iterations(200);

// The device's time for each of 200 tiny kernels in a graph, against a graph that the driver's own
// calls have captured. Those are always dependent launches, so the plain case has no target.
void Chain(benchmark::State& state, bool is_dependent) {
  constexpr int kKernels = 200;
  constexpr int kLaunches = 20;
  const Gpu gpu;
  const auto kernel =
      Must(Must(gpu.executor.LoadModule(TestFatbin())).GetKernel<int*>("Increment"));
  const auto counter = Must(gpu.executor.Allocate<int>(1));
  ABSL_CHECK_OK(gpu.stream->Fill(counter, 0));
  const LaunchConfig config = is_dependent ? LaunchConfig(1, 1).Dependent() : LaunchConfig(1, 1);
  const auto graph = Must(Graph::Capture(*gpu.stream, [&] {
    for (int i = 0; i < kKernels; ++i)
      SLUICE_RETURN_IF_ERROR(gpu.stream->Launch(kernel, config, counter));
    return absl::OkStatus();
  }));

  auto* const stream = gpu.raw_stream();
  CUlaunchAttribute dependent{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  dependent.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig native{1, 1, 1, 1, 1, 1, 0, stream, &dependent, 1};
  int* pointer = counter.data();
  void* arguments[] = {static_cast<void*>(&pointer)};
  CUgraph captured = nullptr;
  CUgraphExec raw_graph = nullptr;
  ABSL_CHECK_OK(
      gpu.driver.Call(&Driver::StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < kKernels; ++i) {
    ABSL_CHECK_OK(gpu.driver.Call(&Driver::LaunchKernelEx, &native,
                                  static_cast<CUfunction>(kernel.native_handle()), arguments,
                                  nullptr));
  }
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::StreamEndCapture, stream, &captured));
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::GraphInstantiateWithFlags, &raw_graph, captured, 0));

  int expected = 0;
  auto time = [&](auto launch) {
    expected += kLaunches * kKernels;
    return gpu.DeviceNanoseconds(kLaunches, [&] { ABSL_CHECK_OK(launch()); }) / kKernels;
  };
  Compare(
      state, is_dependent ? 1.03 : 0,
      [&] {
        return time([&] { return gpu.driver.Call(&Driver::GraphLaunch, raw_graph, stream); });
      },
      [&] { return time([&] { return graph->Launch(*gpu.stream); }); });
  std::array<int, 1> count{};
  ABSL_CHECK_OK(gpu.stream->CopyToHost(counter, count));
  ABSL_CHECK_EQ(count[0], expected);
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::GraphExecDestroy, raw_graph));
  ABSL_CHECK_OK(gpu.driver.Call(&Driver::GraphDestroy, captured));
}
BENCHMARK_CAPTURE(Chain, dependent, true)->Iterations(50);
BENCHMARK_CAPTURE(Chain, plain, false)->Iterations(50);

// An outermost scope, entered and left, against one cuCtxSetCurrent.
void Scope(benchmark::State& state, ActivationPolicy policy, double target) {
  constexpr int kCalls = 20'000;
  const Gpu gpu;
  const CudaExecutor executor = Must(CudaExecutor::From(gpu.executor));
  auto* const set_current = gpu.driver.CtxSetCurrent.call;
  auto* const context = gpu.context.handle();
  ABSL_CHECK_OK(SetThreadActivationPolicy(policy));
  auto raw = [&] {
    return gpu.HostNanoseconds(kCalls, [&] { ABSL_CHECK(set_current(context) == CUDA_SUCCESS); });
  };
  auto ours = [&] {
    return gpu.HostNanoseconds(kCalls, [&] {
      const ScopedActivation scope(executor);
      ABSL_CHECK(scope.status().ok());
    });
  };
  Compare(state, target, raw, ours);
  ABSL_CHECK_OK(SetThreadActivationPolicy(ActivationPolicy::kShared));
}
BENCHMARK_CAPTURE(Scope, exclusive, ActivationPolicy::kExclusive, 0.5)->Iterations(300);
BENCHMARK_CAPTURE(Scope, shared, ActivationPolicy::kShared, 0.8)->Iterations(300);

// With no profiler attached: a launch inside an annotation, against a launch alone.
void AnnotatedLaunch(benchmark::State& state) {
  constexpr int kCalls = 200;
  const Gpu gpu;
  const auto kernel =
      Must(Must(gpu.executor.LoadModule(TestFatbin())).GetKernel<int*, int>("Store"));
  const auto destination = Must(gpu.executor.Allocate<int>(1));
  auto launch = [&] { ABSL_CHECK(gpu.stream->Launch(kernel, {1, 1}, destination, 1).ok()); };
  auto annotated = [&] {
    const ScopedAnnotation annotation(gpu.executor, "annotated");
    launch();
  };
  Compare(
      state, 1.01, [&] { return gpu.HostNanoseconds(kCalls, launch); },
      [&] { return gpu.HostNanoseconds(kCalls, annotated); });
}
BENCHMARK(AnnotatedLaunch)->Iterations(500);

void AnnotationAlone(benchmark::State& state) {
  const Gpu gpu;
  while (state.KeepRunning()) const ScopedAnnotation annotation(gpu.executor, "alone");
}
BENCHMARK(AnnotationAlone)->Iterations(10'000'000);

// Compares the total times of two ways to move `bytes`, each made often enough to hide the wait.
template <typename Raw, typename Ours>
void CompareTransfers(benchmark::State& state, const Gpu& gpu, uint64_t bytes, Raw raw, Ours ours,
                      std::optional<double> usual = std::nullopt) {
  const auto calls = static_cast<int>(std::clamp<uint64_t>((256 << 20) / bytes, 2, 50));
  Compare(
      state, 1.1,
      [&] { return gpu.TotalNanoseconds(calls, [&] { ABSL_CHECK(raw() == CUDA_SUCCESS); }); },
      [&] { return gpu.TotalNanoseconds(calls, [&] { ABSL_CHECK_OK(ours()); }); }, usual);
}

CUdeviceptr AddressOf(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// A fill with elements for which the driver has no memset, against its 32-bit one.
template <size_t kWords>
void Fill(benchmark::State& state) {
  const Gpu gpu;
  const auto bytes = static_cast<uint64_t>(state.range());
  std::array<uint32_t, kWords> value{};
  std::iota(value.begin(), value.end(), 0x12345678);
  const auto elements = Must(gpu.executor.Allocate<decltype(value)>(bytes / sizeof(value)));
  CompareTransfers(
      state, gpu, bytes,
      [&] {
        return gpu.driver.MemsetD32Async.call(AddressOf(elements.data()), value[0], bytes / 4,
                                              gpu.raw_stream());
      },
      [&] { return gpu.stream->Fill(elements, value); },
      // The driver makes so small a memset with no kernel.
      bytes <= 4096 ? std::optional(3.3) : std::nullopt);
}
BENCHMARK(Fill<2>)->Name("Fill/8")->RangeMultiplier(32)->Range(1 << 10, 1 << 30)->Iterations(30);
BENCHMARK(Fill<4>)->Name("Fill/16")->RangeMultiplier(32)->Range(1 << 10, 1 << 30)->Iterations(30);

// A copy from half of each row and half of each plane to a packed block, against cuMemcpy2DAsync
// or cuMemcpy3DAsync. The arguments are the row's bytes, the rows and the planes.
void CopyStrided(benchmark::State& state, MemoryKind source_kind) {
  const Gpu gpu;
  const auto row_bytes = static_cast<uint64_t>(state.range(0));
  const auto rows = static_cast<uint64_t>(state.range(1));
  const auto planes = static_cast<uint64_t>(state.range(2));
  const uint64_t bytes = row_bytes * rows * planes;
  const auto source = Must(gpu.executor.Allocate<uint8_t>(4 * bytes, source_kind));
  const auto packed = Must(gpu.executor.Allocate<uint8_t>(bytes));
  ABSL_CHECK_OK(gpu.stream->Fill(source, 0x5a));
  auto describe = [&](auto copy) {
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    copy.srcDevice = AddressOf(source.data());
    copy.dstDevice = AddressOf(packed.data());
    copy.srcPitch = 2 * row_bytes;
    copy.dstPitch = copy.WidthInBytes = row_bytes;
    copy.Height = rows;
    return copy;
  };
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): `describe` sets them.
  const CUDA_MEMCPY2D plane = describe(CUDA_MEMCPY2D{});
  CUDA_MEMCPY3D block = describe(CUDA_MEMCPY3D{});
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  block.srcHeight = 2 * rows;
  block.dstHeight = rows;
  block.Depth = planes;
  CompareTransfers(
      state, gpu, bytes,
      [&] {
        return planes == 1 ? gpu.driver.Memcpy2DAsync.call(&plane, gpu.raw_stream())
                           : gpu.driver.Memcpy3DAsync.call(&block, gpu.raw_stream());
      },
      [&] {
        return gpu.stream->CopyStrided(StridedView(source, 2 * row_bytes, 4 * row_bytes * rows),
                                       StridedView(packed, row_bytes), {row_bytes, rows, planes});
      });
}
constexpr auto kBlocks = [](auto* cases) {
  cases->Args({256, 16, 1})
      ->Args({4096, 4096, 1})
      ->Args({256, 16, 4})
      ->Args({512, 256, 64})
      ->Iterations(30);
};
BENCHMARK_CAPTURE(CopyStrided, device, MemoryKind::kDevice)->Apply(kBlocks);
BENCHMARK_CAPTURE(CopyStrided, pinned, MemoryKind::kPinned)->Apply(kBlocks);

// Copies to scattered places, against cuMemcpyBatchAsync. The arguments are a copy's bytes and the
// number of copies.
void CopyBatch(benchmark::State& state, MemoryKind source_kind, MemoryKind destination_kind) {
  // These are CUDA 13's types, spelled out for older toolkits. The order is the stream's.
  struct Attributes {
    int source_access_order = 1;
    CUmemLocation hints[2] = {};
    unsigned flags = 0;
  };
  using BatchFunction =
      CUresult(CUdeviceptr*, CUdeviceptr*, size_t*, size_t, Attributes*, size_t*, size_t, CUstream);
  const Gpu gpu;
  void* found = nullptr;
  Must(OpenDriver("libcuda.so.1"))("cuMemcpyBatchAsync", &found, 13000,
                                   CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  if (found == nullptr) return state.SkipWithError("it needs a driver for CUDA 13");

  const auto bytes = static_cast<size_t>(state.range(0));
  const auto count = static_cast<size_t>(state.range(1));
  const auto source = Must(gpu.executor.Allocate<uint8_t>(2 * bytes * count, source_kind));
  const auto destination =
      Must(gpu.executor.Allocate<uint8_t>(2 * bytes * count, destination_kind));
  ABSL_CHECK_OK(gpu.stream->Fill(source, 0x5a));
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::shuffle(places.begin(), places.end(), std::mt19937(count));
  std::vector<CopyPart> parts;
  std::vector<CUdeviceptr> from;
  std::vector<CUdeviceptr> to;
  for (size_t i = 0; i < count; ++i) {
    parts.emplace_back(*source.Slice(2 * bytes * i, bytes),
                       *destination.Slice(2 * bytes * places[i], bytes));
    from.push_back(AddressOf(parts[i].source.data()));
    to.push_back(AddressOf(parts[i].destination.data()));
  }
  std::vector<size_t> sizes(count, bytes);
  Attributes attributes;
  size_t first = 0;
  CompareTransfers(
      state, gpu, bytes * count,
      [&] {
        return reinterpret_cast<BatchFunction*>(found)(to.data(), from.data(), sizes.data(), count,
                                                       &attributes, &first, 1, gpu.raw_stream());
      },
      [&] { return gpu.stream->CopyBatch(parts); },
      // The driver makes so few copies over the link in less time than any launch.
      count <= 4 && source_kind != destination_kind ? std::optional(1.5) : std::nullopt);
}
constexpr auto kBatches = [](auto* cases) {
  cases->Args({256, 4})
      ->Args({256, 1000})
      ->Args({4096, 64})
      ->Args({32 << 10, 256})
      ->Args({1 << 20, 16})
      ->Iterations(10);
};
BENCHMARK_CAPTURE(CopyBatch, device, MemoryKind::kDevice, MemoryKind::kDevice)->Apply(kBatches);
BENCHMARK_CAPTURE(CopyBatch, up, MemoryKind::kPinned, MemoryKind::kDevice)->Apply(kBatches);
BENCHMARK_CAPTURE(CopyBatch, down, MemoryKind::kDevice, MemoryKind::kPinned)->Apply(kBatches);

}  // namespace
}  // namespace sluice::cuda

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const absl::StatusOr<sluice::Executor*> gpu = sluice::cuda::FirstGpu();
  if (!gpu.ok()) {
    std::cerr << "This benchmark needs a GPU: " << gpu.status().message() << "\n";
    return 1;
  }
  benchmark::AddCustomContext("gpu", (*gpu)->description().name);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return sluice::test::BenchmarkExitCode();
}
