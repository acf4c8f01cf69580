// Loads a model's weights from the page cache, maps them in a second process, and pins memory.
// testing/targets.h gives the exit codes. python/benchmarks/elastic_benchmark.py has sleep and the
// peers. It needs 7 GiB in the temporary folder.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/pinned_allocator.h"
#include "common_runtime/sharing/exporter.h"
#include "common_runtime/sharing/shared_memory.h"
#include "stream_executor/buffer.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/targets.h"

namespace sluice {
namespace {

constexpr int kRounds = 5;
constexpr uint64_t kPinnedBytes = uint64_t{8} << 30;

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result);
  return *std::move(result);
}

double Milliseconds(absl::FunctionRef<void()> work) {
  const absl::Time start = absl::Now();
  work();
  return absl::ToDoubleMilliseconds(absl::Now() - start);
}

double Median(int rounds, absl::FunctionRef<double()> measure) {
  std::vector<double> times(rounds);
  absl::c_generate(times, measure);
  absl::c_sort(times);
  return times[rounds / 2];
}

// Of a 28-layer Llama in bf16: 254 tensors, 6.7 GiB. Each byte of a tensor is its index.
std::vector<uint64_t> TensorSizes() {
  constexpr uint64_t kRowBytes = 6144;
  std::vector<uint64_t> sizes(2, 128256 * kRowBytes);
  for (int layer = 0; layer < 28; ++layer) {
    for (const uint64_t rows : {3072, 1024, 1024, 3072, 8192, 8192, 8192, 1, 1}) {
      sizes.push_back(rows * kRowBytes);
    }
  }
  return sizes;
}

void CheckTensor(Stream& stream, const DeviceMemory<const char>& tensor, size_t index) {
  for (const uint64_t offset : {uint64_t{0}, tensor.size() / 2, tensor.size() - 1}) {
    char value = 0;
    ABSL_CHECK_OK(stream.CopyToHost(Must(tensor.Slice(offset, 1)), absl::MakeSpan(&value, 1)));
    ABSL_CHECK_EQ(value, static_cast<char>(index)) << "a weight is wrong";
  }
}

struct Process {
  static Executor& FirstGpu() {
    ABSL_CHECK_OK(RegisterBuiltins());
    return *Must(Must(PlatformManager::Global().Find("CUDA"))->GetExecutor(0));
  }

  Executor& gpu = FirstGpu();
  const std::unique_ptr<Stream> stream = Must(gpu.CreateStream());
  const std::shared_ptr<MemoryPool> pool = Must(CreateMemoryPool(gpu));
};

struct Model {
  std::shared_ptr<MemoryPool> pool;
  std::vector<Buffer<char>> tensors;
};

Model Load(Process& process, const std::string& path) {
  Model model{
      Must(process.pool->CreateSibling("weights", {.is_long_lived = true, .is_shareable = true}))};
  const std::vector<uint64_t> sizes = TensorSizes();
  // One large request takes large pages.
  Must(model.pool->Allocate<char>(absl::c_accumulate(sizes, uint64_t{0}), *process.stream));
  std::vector<FilePart> parts;
  uint64_t offset = 0;
  for (const uint64_t bytes : sizes) {
    model.tensors.push_back(Must(
        model.pool->Allocate<char>(bytes, *process.stream, {.tag = absl::StrCat(parts.size())})));
    parts.push_back({std::exchange(offset, offset + bytes), model.tensors.back().AsBytes()});
  }
  ABSL_CHECK_OK(process.stream->CopyFromFile(path, parts));
  return model;
}

struct Mapping {
  double milliseconds = 0;
  int64_t card_bytes = 0;
};

// The second process starts CUDA, and then answers each ticket with a Mapping.
void MapWeights(int socket) {
  Process process;
  std::array<char, 256> ticket{};
  for (Mapping mapping; write(socket, &mapping, sizeof mapping) > 0 &&
                        read(socket, ticket.data(), ticket.size() - 1) > 0;) {
    ABSL_CHECK_OK(process.gpu.Synchronize());
    const uint64_t free_bytes = Must(process.gpu.GetMemoryInfo()).free_bytes;
    SharedMemory weights;
    mapping.milliseconds = Milliseconds([&] {
      weights = Must(SharedMemory::Import(ticket.data(), *process.pool, *process.stream));
    });
    mapping.card_bytes =
        static_cast<int64_t>(free_bytes - Must(process.gpu.GetMemoryInfo()).free_bytes);
    for (size_t i = 0; i < TensorSizes().size(); ++i) {
      CheckTensor(*process.stream, Must(weights.Find<const char>(absl::StrCat(i))), i);
    }
  }
}

void Report(absl::string_view what, double ours, absl::string_view peer, double theirs,
            double target) {
  absl::PrintF("%-26s %8.1f ms  %-16s %8.1f ms  %6.2fx, target %.2f %s\n", what, ours, peer, theirs,
               theirs / ours, target, test::JudgeAtLeast(theirs / ours, target));
}

void Measure(int socket) {
  Process process;
  Stream& stream = *process.stream;
  Mapping mapping;
  ABSL_CHECK_GT(read(socket, &mapping, sizeof mapping), 0);

  // Opened by its descriptor, so that nothing is left behind.
  std::FILE* const file = std::tmpfile();
  ABSL_CHECK(file != nullptr) << "cannot make a temporary file";
  const std::string path = absl::StrCat("/proc/self/fd/", fileno(file));
  uint64_t total_bytes = 0;
  char index = 0;
  for (const uint64_t bytes : TensorSizes()) {
    total_bytes += std::fwrite(std::string(bytes, index++).data(), 1, bytes, file);
  }
  ABSL_CHECK_EQ(std::fflush(file), 0) << "cannot write the temporary file";

  Model model;
  const double first_load = Milliseconds([&] { model = Load(process, path); });
  const double load = Median(kRounds, [&] {
    model = {};
    ABSL_CHECK_OK(process.gpu.Synchronize());
    return Milliseconds([&] { model = Load(process, path); });
  });
  std::fclose(file);
  for (size_t i = 0; i < model.tensors.size(); ++i) CheckTensor(stream, model.tensors[i], i);

  const Export offer = Must(Must(Exporter::Create()).Share(*model.pool, {.is_read_only = true}));
  const double map = Median(kRounds, [&] {
    ABSL_CHECK_GT(write(socket, offer.ticket().data(), offer.ticket().size()), 0);
    ABSL_CHECK_GT(read(socket, &mapping, sizeof mapping), 0);
    return mapping.milliseconds;
  });

  double link = 0;
  const double pin = Median(3, [&] {
    ABSL_CHECK_OK(process.gpu.Synchronize());
    const auto allocator = Must(CreatePinnedAllocator(process.gpu));
    Buffer<char> pinned;
    const double time =
        Milliseconds([&] { pinned = Must(allocator->Allocate<char>(kPinnedBytes, stream)); });
    const auto target = Must(process.pool->Allocate<char>(total_bytes, stream));
    link = Median(3, [&] {
      return Milliseconds([&] {
        ABSL_CHECK_OK(stream.Copy(Must(pinned.Slice(0, total_bytes)), target));
        ABSL_CHECK_OK(stream.Synchronize());
      });
    });
    return time;
  });
  const cuda::Driver& driver = cuda::ContextOwner::ContextOf(process.gpu)->driver();
  const cuda::ScopedActivation activation(process.gpu);
  const double drivers_pin = Median(3, [&] {
    ABSL_CHECK_OK(process.gpu.Synchronize());
    void* address = nullptr;
    const double time = Milliseconds([&] {
      ABSL_CHECK_OK(driver.Call(&cuda::Driver::MemHostAlloc, &address, kPinnedBytes, 0));
    });
    ABSL_CHECK_OK(driver.Call(&cuda::Driver::MemFreeHost, address));
    return time;
  });

  absl::PrintF("%s. Medians; the first load took %.1f ms.\n", process.gpu.description().name,
               first_load);
  Report("Load from the page cache", load, "the pinned link", link, 0.75);
  Report("Map in a second process", map, "our load", load, 5);
  Report("Pin 8 GiB", pin, "cuMemHostAlloc", drivers_pin, 8);
  absl::PrintF("Mapping took %.1f MiB of the card.\n",
               static_cast<double>(mapping.card_bytes) / (1 << 20));
  test::Require(mapping.card_bytes < static_cast<int64_t>(total_bytes / 100));
}

}  // namespace
}  // namespace sluice

int main() {
  std::array<int, 2> ends{};
  ABSL_CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  // Neither process has used CUDA yet.
  const bool is_second = fork() == 0;
  close(ends[is_second ? 0 : 1]);
  if (is_second) {
    sluice::MapWeights(ends[1]);
    return 0;
  }
  sluice::Measure(ends[0]);
  close(ends[0]);
  wait(nullptr);
  return sluice::test::BenchmarkExitCode();
}
