#include "stream_executor/cuda/fake/fake_cuda.h"

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/backend/platform_backend.h"
#include "stream_executor/cuda/backend/transfer_arguments.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/fake/blas_twins.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/cuda/fake/transfer_twins.h"
#include "stream_executor/host_function.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {
namespace {

using internal::MutexLock;

// Each function's address, by its name and version.
using ExportTable = absl::flat_hash_map<std::pair<absl::string_view, int>, void*>;

const ExportTable& Exports() {
  static const absl::NoDestructor<ExportTable> exports([] {
    ExportTable all;
    for (const auto& area :
         {fake::DeviceFunctions(), fake::MemoryFunctions(), fake::VirtualMemoryFunctions(),
          fake::PoolFunctions(), fake::StreamFunctions(), fake::CaptureFunctions(),
          fake::GraphFunctions(), fake::ModuleFunctions(), fake::PointerFunctions(),
          fake::TensorMapFunctions()}) {
      for (const fake::Export& each : area) all[{each.name, each.version}] = each.address;
    }
    return all;
  }());
  return *exports;
}

// The fake has one signature of each function, so it answers only for the version that names it.
CUresult GetProcAddress(const char* name, void** address, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult* /*query_result*/) {
  return fake::Call::Run("cuGetProcAddress", fake::Needs::kNothing, [&](fake::Call& call) {
    const FakeCudaOptions& options = call.state().options;
    if (flags != CU_GET_PROC_ADDRESS_LEGACY_STREAM) return CUDA_ERROR_NOT_SUPPORTED;
    if (version > options.driver_version) return CUDA_ERROR_INVALID_VALUE;
    *address = nullptr;
    if (absl::c_linear_search(options.missing_functions, name)) return CUDA_SUCCESS;
    if (const auto found = Exports().find({name, version}); found != Exports().end()) {
      *address = found->second;
    }
    return CUDA_SUCCESS;
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<FakeCuda>> FakeCuda::Create(FakeCudaOptions options) {
  if (options.device_count < 0) return absl::InvalidArgumentError("device_count is negative");
  auto state = std::make_unique<fake::State>(std::move(options));
  if (fake::State* none = nullptr;
      !fake::ActiveState().compare_exchange_strong(none, state.get())) {
    return absl::FailedPreconditionError("another FakeCuda exists; there can be one at a time");
  }
  auto cuda = absl::WrapUnique(new FakeCuda(std::move(state)));
  SLUICE_RETURN_IF_ERROR(CublasPlugin::Register(cuda->platform(), [] {
    return library::SharedLibrary("the fake cuBLAS", fake::FindCublasSymbol);
  }));
  for (const auto& [name, twin] : fake::BlasTwins()) cuda->RegisterKernel(name, twin);
  cuda->RegisterKernel(kFillKernel, fake::FillTwin);
  cuda->RegisterKernel(kCopyFewKernel, fake::CopyTwin<kFewPieces>);
  cuda->RegisterKernel(kCopyManyKernel, fake::CopyTwin<kManyPieces>);
  return cuda;
}

FakeCuda::FakeCuda(std::unique_ptr<fake::State> state)
    : state_(std::move(state)),
      platform_(std::make_unique<Platform>(NewPlatformBackend([] { return &GetProcAddress; }))) {}

FakeCuda::~FakeCuda() {
  if (internal::LeakIfForked(state_, platform_)) return;
  platform_.reset();
  // Work in a context that another "library" retained may still be using the state.
  for (const fake::Context& context : state_->contexts) {
    for (const auto& fence : state_->PendingWork(context)) fence.Wait();
  }
  // A driver holds a leaked graph's objects until the process ends. Finish reports those, and a
  // leak checker need not.
  static absl::NoDestructor<std::vector<void*>> leaked;
  state_->user_objects.ForEach(
      [](const fake::UserObject& object) { leaked->push_back(object.data); });
  fake::ActiveState() = nullptr;
}

absl::Status FakeCuda::Finish() {
  platform_.reset();
  const Resources live = resources();
  MutexLock lock(state_->mutex);
  std::vector<std::string> problems = state_->misuses;
  auto report = [&](int count, absl::string_view what) {
    if (count > 0) problems.push_back(absl::StrCat("leaked ", count, " ", what));
  };
  // What no context owns. The rest was reported when its context was released.
  report(live.contexts, "contexts");
  report(live.pages, "pages");
  report(live.reservations, "reservations");
  report(live.pools, "pools");
  report(live.graphs, "graphs");
  report(live.user_objects, "user objects");
  report(live.cublas_descriptors, "cuBLASLt descriptors");
  if (problems.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrJoin(problems, "\n"));
}

void FakeCuda::RegisterKernel(absl::string_view name, HostFunction twin) {
  MutexLock lock(state_->mutex);
  state_->twins.insert_or_assign(name, std::move(twin));
}

void FakeCuda::RegisterVariable(absl::string_view name, void* address, uint64_t bytes) {
  MutexLock lock(state_->mutex);
  state_->variables[reinterpret_cast<CUdeviceptr>(address)] = {std::string(name), bytes};
}

absl::StatusOr<FakeCuda::Hold> FakeCuda::HoldStream(const Stream& stream) {
  MutexLock lock(state_->mutex);
  fake::Stream* native = state_->streams.Find(static_cast<CUstream>(stream.native_handle()));
  if (native == nullptr) {
    return absl::InvalidArgumentError("only a stream that this driver created can be held");
  }
  auto signal = std::make_shared<std::promise<void>>();
  native->queue->Enqueue([released = signal->get_future()] { released.wait(); });
  return Hold(std::shared_ptr<void>(nullptr, [signal](void*) { signal->set_value(); }));
}

int64_t FakeCuda::CallCount(absl::string_view function) const {
  MutexLock lock(state_->mutex);
  int64_t total = 0;
  for (const auto& [name, count] : state_->call_counts) {
    if (function.empty() || function == name) total += count;
  }
  return total;
}

void FakeCuda::ResetCallCounts() {
  MutexLock lock(state_->mutex);
  state_->call_counts.clear();
}

void FakeCuda::FailCall(absl::string_view function, int64_t nth, CUresult code) {
  MutexLock lock(state_->mutex);
  state_->planned_failures.push_back({std::string(function), nth, code});
}

absl::Status FakeCuda::FailDevice(int ordinal, CUresult code) {
  fake::Context* context = state_->FindDevice(ordinal);
  if (context == nullptr) return absl::OutOfRangeError(absl::StrCat("no device ", ordinal));
  context->Fail(code);
  return absl::OkStatus();
}

FakeCuda::Resources FakeCuda::resources() const {
  MutexLock lock(state_->mutex);
  Resources live;
  for (const fake::Context& context : state_->contexts)
    live.contexts += context.references > 0 ? 1 : 0;
  live.streams = state_->streams.size();
  live.events = state_->events.size();
  state_->modules.ForEach([&](const fake::Module& module) {
    live.modules += module.functions.contains(kFillKernel) ? 0 : 1;
  });
  live.allocations = static_cast<int>(state_->allocations.size());
  live.cublas_handles = state_->blas_handles.size();
  live.pages = static_cast<int>(state_->pages.size());
  live.reservations = static_cast<int>(state_->reservations.size());
  live.pools = state_->pools.size();
  live.graphs = state_->graphs.size() + state_->graph_execs.size();
  live.user_objects = state_->user_objects.size();
  live.cublas_descriptors = state_->blas_descriptors;
  return live;
}

void* FakeCuda::FindAddress(const char* function, int version) {
  void* address = nullptr;
  GetProcAddress(function, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return address;
}

}  // namespace sluice::cuda
