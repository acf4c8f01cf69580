// The layer: PyTorch's CUDAAllocator interface, over the engine. Each release of PyTorch has
// another table of virtual functions, so python/sluice/_layer.py compiles this for each.

#include "c10/core/Allocator.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "c10/core/AllocatorConfig.h"
#include "c10/core/impl/GPUTrace.h"
#include "c10/cuda/CUDAAllocatorConfig.h"
#include "c10/cuda/CUDACachingAllocator.h"
#include "c10/cuda/CUDAFunctions.h"
#include "c10/cuda/CUDAGraphsC10Utils.h"
#include "c10/cuda/CUDAGuard.h"
#include "c10/cuda/CUDAStream.h"
#include "c10/util/Exception.h"
#include "c10/util/env.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/torch/layer/callers.h"
#include "common_runtime/interop/torch/layer/hidden_storages.h"
#include "common_runtime/interop/torch/layer/history.h"
#include "common_runtime/interop/torch/layer/install.h"
#include "common_runtime/interop/torch/layer/python_objects.h"
#include "common_runtime/interop/torch/layer/storage_error.h"
#include "common_runtime/interop/torch/layer/translation.h"

namespace sluice::torch {
namespace {

using c10::DeviceIndex;
using c10::MempoolId_t;
using caching::CUDAAllocator;
using caching::RecordContext;
using caching::TraceEntry;
using tensors::Change;
using Settings = caching::CUDAAllocatorConfig;

// What the program has said about the thread's allocations.
thread_local std::string user_metadata;
thread_local std::vector<std::string> compile_contexts;
// The stack of the thread's present call of the engine, if history wants it.
thread_local const History::Context* present_context = nullptr;
// Whether its latest request is for a bare address, which has no storage to guard while it sleeps.
thread_local bool is_raw_request = false;
// The engine cannot pass on an exception from a function that it calls, so that waits here.
thread_local std::exception_ptr deferred_exception;

class ContextScope {
 public:
  explicit ContextScope(History::Context context)
      : context_(std::move(context)), outer_(std::exchange(present_context, &context_)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { present_context = outer_; }

  const History::Context& context() const { return context_; }

 private:
  const History::Context context_;
  const History::Context* const outer_;
};

template <typename Call>
void DeferException(Call call) {
  try {
    call();
  } catch (...) {
    deferred_exception = std::current_exception();
  }
}

void ThrowDeferred() {
  if (deferred_exception) std::rethrow_exception(std::exchange(deferred_exception, nullptr));
}

class PoolAllocator final : public tensors::SegmentSource {
 public:
  PoolAllocator(std::shared_ptr<CUDAAllocator> allocator, DeviceIndex device)
      : allocator_(std::move(allocator)), device_(device) {}

  void* Allocate(uint64_t bytes) override {
    void* address = nullptr;
    Run([&] { address = allocator_->raw_alloc(bytes); });
    // The runtime would report the allocator's failure at the next launch.
    if (address == nullptr) static_cast<void>(cudaGetLastError());
    return address;
  }
  void Free(void* address) override {
    Run([&] { allocator_->raw_delete(address); });
  }

 private:
  template <typename Call>
  void Run(Call call) const {
    DeferException([&] {
      const c10::cuda::CUDAGuard on_its_device(device_);
      // Otherwise a call of cudaMalloc or cudaFree would ruin an open capture.
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      call();
    });
  }

  const std::shared_ptr<CUDAAllocator> allocator_;
  const DeviceIndex device_;
};

struct SavedPool final : caching::AllocatorState {
  std::shared_ptr<const tensors::Checkpoint> checkpoint;
};

// PyTorch begins a route for a graph as it does for a MemPool. Only the filter's type, a lambda of
// that class, tells them apart.
bool IsGraphsFilter(const std::function<bool(cudaStream_t)>& filter) {
  return std::strstr(filter.target_type().name(), "CUDAGraph") != nullptr;
}

// The setting `roundup_power2_divisions` allows only so many sizes between two powers of two.
uint64_t ConfiguredPadding(uint64_t bytes) {
  using c10::CachingAllocator::AcceleratorAllocatorConfig;
  constexpr uint64_t kLeastStep = 512;
  const uint64_t divisions = AcceleratorAllocatorConfig::roundup_power2_divisions(bytes);
  if (divisions <= 1 || bytes <= kLeastStep * divisions) return 0;
  const uint64_t step = (uint64_t{1} << (63 - __builtin_clzll(bytes))) / divisions;
  return (step - bytes % step) % step;
}

// Lets PyTorch drop the tensors that other processes have finished with.
void RunFreeMemoryCallbacks() {
  for (const std::string& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
    c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
  }
}

class SluiceAllocator final : public CUDAAllocator, private tensors::Framework {
 public:
  // `previous` is PyTorch's own. It still serves whatever is not Sluice's memory: uncached tensors,
  // and those that other processes send through the driver's IPC.
  SluiceAllocator(tensors::Engine& engine, CUDAAllocator& previous, OwnerFinder find_owners)
      : engine_(engine), previous_(previous), find_owners_(find_owners) {
    instance_ = this;
    engine_.Attach(*this);
  }

  static HiddenStorages& storages() { return instance_->storages_; }

  std::string name() override { return "sluice"; }
  void init(int device_count) override {
    previous_.init(device_count);
    device_count_ = device_count;
  }
  bool initialized() override { return device_count_ > 0; }
  void enable(bool value) override { previous_.enable(value); }
  bool isEnabled() const override { return previous_.isEnabled(); }

  // Tensors.

  c10::DataPtr allocate(size_t bytes) override {
    if (!IsCaching()) return previous_.allocate(bytes);
    const DeviceIndex device = c10::cuda::current_device();
    if (bytes == 0) return Own(nullptr, device);
    const Change change =
        Allocate(device, bytes, c10::cuda::getCurrentCUDAStream(device), /*is_raw=*/false);
    c10::DataPtr tensor = Own(change.address, device);
    if (change.named_pool != 0) {
      storages_.Note(change.address, {device, change.named_pool}, __builtin_frame_address(0));
    }
    return tensor;
  }
  void* raw_alloc(size_t bytes) override {
    return raw_alloc_with_stream(bytes, c10::cuda::getCurrentCUDAStream());
  }
  void* raw_alloc_with_stream(size_t bytes, cudaStream_t stream) override {
    if (!IsCaching()) return previous_.raw_alloc_with_stream(bytes, stream);
    if (bytes == 0) return nullptr;
    return Allocate(c10::cuda::current_device(), bytes, stream, /*is_raw=*/true).address;
  }
  c10::DeleterFnPtr raw_deleter() const override { return Delete; }
  void raw_delete(void* address) override {
    if (address == nullptr) return;
    storages_.Forget(address);
    const ContextScope scope(history_.Gather(RecordContext::ALL));
    const std::optional<Change> change = engine_.Free(address);
    if (!change.has_value()) return previous_.raw_delete(address);
    if (const c10::impl::PyInterpreter* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<uintptr_t>(address));
    }
    TellProfiler(*change, -1);
  }
  void copy_data(void* destination, const void* source, size_t bytes) const override {
    previous_.copy_data(destination, source, bytes);
  }

  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& tensor, c10::cuda::CUDAStream stream) override {
    if (tensor.get() == nullptr) return;
    // Memory from another library or process is its owner's to keep.
    if (!engine_.RecordStream(tensor.get(), stream.device_index(), stream.stream()) &&
        tensor.get_deleter() != Delete) {
      previous_.recordStream(tensor, stream);
    }
  }
  void emptyCache(MempoolId_t pool) override {
    const ContextScope scope(history_.Gather(RecordContext::ALL));
    engine_.EmptyCache(pool);
    if (pool == MempoolId_t()) ThrowDeferred();
  }
  void* getBaseAllocation(void* address, size_t* bytes) override {
    const tensors::LiveTensor tensor = FindTensor(address);
    const auto start = reinterpret_cast<uintptr_t>(address);
    for (const tensors::Segment& segment : engine_.ListSegments(tensor.device)) {
      if (start - segment.address >= segment.bytes) continue;
      if (bytes != nullptr) *bytes = segment.bytes;
      return reinterpret_cast<void*>(segment.address);
    }
    Raise({"the tensor has been freed"});
  }

  // Limits and figures.

  double getMemoryFraction(DeviceIndex device) override {
    return engine_.GetFraction(Checked(device));
  }
  void setMemoryFraction(double fraction, DeviceIndex device) override {
    engine_.SetFraction(Checked(device), fraction);
  }
  void cacheInfo(DeviceIndex device, size_t* largest_block) override {
    *largest_block = std::max<size_t>(*largest_block, engine_.GetRoom(Checked(device)));
  }
  caching::DeviceStats getDeviceStats(DeviceIndex device) override {
    return Translate(engine_.GetStatistics(Checked(device)));
  }
  void resetAccumulatedStats(DeviceIndex device) override { engine_.ResetSums(Checked(device)); }
  void resetPeakStats(DeviceIndex device) override { engine_.ResetPeaks(Checked(device)); }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex device) override {
    std::map<std::pair<cudaStream_t, bool>, size_t> totals;
    for (const tensors::Segment& segment : engine_.ListSegments(Checked(device))) {
      if (segment.plain_number == 0) totals[{segment.stream, !segment.is_large}] += segment.bytes;
    }
    std::vector<caching::StreamSegmentSize> sizes;
    sizes.reserve(totals.size());
    for (const auto& [kind, bytes] : totals) sizes.emplace_back(kind.first, kind.second, bytes);
    return sizes;
  }

  // Snapshots and history.

  caching::SnapshotInfo snapshot(MempoolId_t pool, bool include_traces) override {
    // It has PyTorch's settings, which a snapshot must name although they do not apply.
    caching::SnapshotInfo info{};
    info.config_metadata = previous_.snapshot(pool, /*include_traces=*/false).config_metadata;
    if (include_traces) history_.CopyTo(info, device_count_);
    for (int device = 0; device < device_count_; ++device) {
      uint64_t active_bytes = 0;
      for (const tensors::Segment& segment : engine_.ListSegments(device)) {
        if (pool != MempoolId_t() && pool != MempoolId_t(segment.pool)) continue;
        active_bytes += info.segments.emplace_back(Translate(segment, device)).active_size;
      }
      if (include_traces && history_.is_enabled()) {
        Record(TraceEntry::SNAPSHOT, {.device = device, .bytes = active_bytes, .pool = pool},
               nullptr);
      }
    }
    return info;
  }
  void recordHistory(bool enabled, caching::CreateContextFn gather, size_t most_entries,
                     RecordContext when, bool clears,
                     const std::vector<std::string>& skipped_actions) override {
    History::Options options{enabled, gather, std::max<size_t>(most_entries, 1), when};
    for (const std::string& action : skipped_actions) {
      options.skipped.set(c10::CachingDeviceAllocator::parseTraceEntryAction(action));
    }
    history_.Configure(options, clears);
    wants_events = history_.WantsEvents();
  }
  bool isHistoryEnabled() override { return history_.is_enabled(); }
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& notes) override {
    if (!history_.is_enabled()) return;
    c10::CachingDeviceAllocator::AnnotationEntry annotation(c10::cuda::current_device(), 0);
    for (const auto& [key, value] : notes) annotation.recordUserMetadata(key, value);
    history_.Add(std::move(annotation));
  }
  void pushCompileContext(std::string& context) override { compile_contexts.push_back(context); }
  void popCompileContext() override {
    if (!compile_contexts.empty()) compile_contexts.pop_back();
  }
  void setUserMetadata(const std::string& metadata) override { user_metadata = metadata; }
  std::string getUserMetadata() override { return user_metadata; }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    history_.AddTracker(std::move(tracker));
    wants_events = true;
  }
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    const std::lock_guard lock(observers_mutex_);
    observers_.push_back(std::move(observer));
  }

  // Graphs and MemPools.

  void beginAllocateToPool(DeviceIndex device, MempoolId_t pool,
                           std::function<bool(cudaStream_t)> filter) override {
    std::optional<cudaStream_t> capture;
    if (IsGraphsFilter(filter)) capture = c10::cuda::getCurrentCUDAStream(device).stream();
    if (capture.has_value() && Settings::graph_capture_record_stream_reuse()) {
      TORCH_WARN_ONCE(
          "Sluice ignores graph_capture_record_stream_reuse: a tensor that is given to "
          "record_stream is not reused within its capture. Join the streams before you free it, "
          "in place of recording it.");
    }
    auto chooses = [filter = std::move(filter)](cudaStream_t stream) {
      bool is_chosen = false;
      DeferException([&] { is_chosen = filter(stream); });
      return is_chosen;
    };
    engine_.BeginRoute(Checked(device), pool, std::move(chooses), capture);
  }
  void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override {
    engine_.EndRoute(Checked(device), pool);
  }
  void createOrIncrefPool(DeviceIndex device, MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> allocator) override {
    engine_.RetainPool(Checked(device), pool,
                       allocator != nullptr
                           ? std::make_shared<PoolAllocator>(std::move(allocator), device)
                           : nullptr);
  }
  void releasePool(DeviceIndex device, MempoolId_t pool) override {
    engine_.ReleasePool(Checked(device), pool);
  }
  int getPoolUseCount(DeviceIndex device, MempoolId_t pool) override {
    return engine_.CountPoolUsers(Checked(device), pool);
  }
  void setUseOnOOM(DeviceIndex device, MempoolId_t pool, bool lends) override {
    engine_.SetPoolLends(Checked(device), pool, lends);
  }
  void setNoSplit(DeviceIndex device, MempoolId_t pool) override {
    engine_.KeepSegmentsWhole(Checked(device), pool);
  }
  bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override {
    const std::vector<void*> live = engine_.ListPoolTensors(Checked(device), pool);
    return std::unordered_set(live.begin(), live.end()) == expected;
  }
  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device,
                                                              MempoolId_t pool) override {
    auto saved = std::make_shared<SavedPool>();
    saved->checkpoint = engine_.SavePool(Checked(device), pool);
    return saved;
  }
  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) override {
    const auto* const saved = dynamic_cast<const SavedPool*>(state.get());
    if (saved == nullptr) Raise({"the checkpoint is another allocator's"});
    tensors::Restoration restoration = engine_.RestorePool(Checked(device), *saved->checkpoint);
    for (const void* address : restoration.freed) storages_.Forget(address);
    caching::CheckpointDelta delta{std::move(restoration.freed)};
    for (void* address : restoration.revived) delta.dataptrs_allocd.push_back(Own(address, device));
    return delta;
  }

  // Other cards and other processes.

  void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override {
    engine_.EnablePeerAccess(Checked(device), Checked(owner));
  }
  cudaError_t memcpyAsync(void* destination, int destination_device, const void* source,
                          int source_device, size_t bytes, cudaStream_t stream,
                          bool has_peer_access) override {
    // Without peer access, only this form can reach another card's pages.
    if (destination_device != source_device && !has_peer_access) {
      return cudaMemcpyPeerAsync(destination, destination_device, source, source_device, bytes,
                                 stream);
    }
    return cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToDevice, stream);
  }
  caching::ShareableHandle shareIpcHandle(void* address) override {
    tensors::Export exported = engine_.ExportTensor(address);
    if (exported.plain_segment != nullptr) {
      // PyTorch's own allocator opens a bare handle too.
      cudaIpcMemHandle_t handle{};
      C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, exported.plain_segment));
      exported.ticket.assign(handle.reserved, sizeof handle.reserved);
    }
    return {static_cast<ptrdiff_t>(exported.offset), std::move(exported.ticket)};
  }
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    std::shared_ptr<void> pages = engine_.Import(c10::cuda::current_device(), handle);
    return pages != nullptr ? pages : previous_.getIpcDevPtr(std::move(handle));
  }

#if SLUICE_TORCH_AT_LEAST(12)
  // A rejection is a policy of PyTorch's own allocator, so there is never one to report.
  void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}
  History::Context getContextForPointer(const void* address) override {
    const std::optional<tensors::LiveTensor> tensor = engine_.Find(address);
    return tensor.has_value() ? ToContext(tensor->origin) : nullptr;
  }
#endif
#if SLUICE_TORCH_AT_LEAST(13)
  c10::DataPtr allocateWithAddress(size_t /*bytes*/, void* /*address*/) override {
    RefuseFixedAddress();
  }
#endif
#if SLUICE_TORCH_AT_LEAST(14)
  bool supportsUserMetadata() override { return true; }
  void annotateMemory(const void* address, const std::string& metadata) override {
    const tensors::LiveTensor tensor = FindTensor(address);
    const History::Context context = history_.Gather(RecordContext::ALLOC);
    const std::string own_metadata = std::exchange(user_metadata, metadata);
    Record(TraceEntry::ANNOTATE,
           {{},
            tensor.device,
            reinterpret_cast<uintptr_t>(tensor.address),
            tensor.requested_bytes,
            tensor.stream,
            tensor.pool},
           context);
    user_metadata = own_metadata;
  }
#endif
#if SLUICE_TORCH_AT_LEAST(16)
  void restoreExpandableSegment(DeviceIndex /*device*/, cudaStream_t /*stream*/,
                                MempoolId_t /*pool*/, bool /*is_small*/, size_t /*address*/,
                                size_t /*reserved_bytes*/, size_t /*page_bytes*/,
                                caching::Expandable_Segments_Handle_Type /*type*/,
                                const std::vector<std::pair<size_t, size_t>>& /*mapped*/) override {
    RefuseFixedAddress();
  }
#endif

 private:
  static void Delete(void* address) { instance_->raw_delete(address); }
  static c10::DataPtr Own(void* address, DeviceIndex device) {
    return {address, address, Delete, c10::Device(c10::kCUDA, device)};
  }
  static void TellProfiler(const Change& change, int64_t sign) {
    c10::reportMemoryUsageToProfiler(
        change.address, sign * static_cast<int64_t>(change.bytes), change.allocated_bytes,
        change.reserved_bytes, c10::Device(c10::kCUDA, static_cast<DeviceIndex>(change.device)));
  }

  bool IsCaching() const { return is_caching_allowed_ && isEnabled(); }

  int Checked(DeviceIndex device) const {
    TORCH_CHECK(device >= 0 && device < device_count_, "Invalid device argument ", int{device},
                ": Sluice has been started for ", device_count_.load(), " devices");
    return device;
  }

  Change Allocate(DeviceIndex device, size_t bytes, cudaStream_t stream, bool is_raw) {
    const ContextScope scope(history_.Gather(RecordContext::STATE));
    is_raw_request = is_raw;
    const Change change =
        engine_.Allocate(Checked(device), bytes, ConfiguredPadding(bytes), stream, scope.context());
    TellProfiler(change, 1);
    if (const c10::impl::PyInterpreter* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)
          ->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<uintptr_t>(change.address));
    }
    c10::DataPtr tensor = Own(change.address, device);
    if (change.has_grown) RunFreeMemoryCallbacks();
    ThrowDeferred();
    tensor.release_context();
    return change;
  }

  tensors::LiveTensor FindTensor(const void* address) {
    std::optional<tensors::LiveTensor> tensor = engine_.Find(address);
    TORCH_CHECK(tensor.has_value(), "Sluice: invalid device pointer: ", address);
    return *std::move(tensor);
  }

  [[noreturn]] void RefuseFixedAddress() {
    Raise(
        {"it cannot put a tensor at an address of the caller's choice. Run this program without "
         "Sluice"});
  }

  // The event's own action and origin are not used.
  void Record(TraceEntry::Action action, const tensors::Event& event, History::Context context) {
    history_.Add(
        TraceEntry(action, static_cast<DeviceIndex>(event.device), event.address, event.bytes,
                   event.stream, event.pool, c10::getApproximateTime(), std::move(context),
                   compile_contexts.empty() ? "N/A" : compile_contexts.back(), user_metadata));
  }

  // The Framework.

  void OnEvent(const tensors::Event& event) override {
    // A delayed free has nothing to do with the call that happens to finish it.
    const bool has_own_stack = present_context != nullptr && *present_context != nullptr &&
                               event.action != tensors::Event::Action::kReusable;
    DeferException([&] {
      Record(Translate(event.action), event,
             has_own_stack ? *present_context : ToContext(event.origin));
    });
  }

  void FreeUnusedTensors() override { DeferException(RunFreeMemoryCallbacks); }

  bool StaysAwake(uint64_t bytes) override {
    return is_raw_request || callers_.IncludeLibrary(bytes);
  }

  double FirstFraction() override { return Settings::per_process_memory_fraction(); }

  std::vector<tensors::Owner> FindOwners(int device) override {
    using Owners = std::vector<tensors::Owner>;
    Owners owners;
    if (!history_.has_origins()) return owners;
    find_owners_(device, &owners, [](void* list, const char* name, uint64_t bytes, uint64_t count) {
      static_cast<Owners*>(list)->push_back({name, bytes, count});
    });
    return owners;
  }

  [[noreturn]] void Raise(const tensors::Failure& failure) override {
    ThrowDeferred();
    TORCH_CHECK(failure.refusal.has_value(), "Sluice: ", failure.message);
    const tensors::Failure::Refusal& refusal = *failure.refusal;
    const tensors::Statistics statistics = engine_.GetStatistics(refusal.device);
    c10::reportOutOfMemoryToProfiler(
        static_cast<int64_t>(refusal.requested_bytes), statistics.allocated_bytes[0].current,
        statistics.reserved_bytes[0].current,
        c10::Device(c10::kCUDA, static_cast<DeviceIndex>(refusal.device)));
    // An observer may take a snapshot, or attach another.
    std::unique_lock lock(observers_mutex_);
    const std::vector<caching::OutOfMemoryObserver> observers = observers_;
    lock.unlock();
    for (const caching::OutOfMemoryObserver& observer : observers) {
      observer(refusal.device, refusal.requested_bytes, refusal.limit_bytes,
               refusal.card_free_bytes);
    }
    // Libraries match these phrases.
    using c10::CachingAllocator::format_size;
    constexpr uint64_t kExabyte = uint64_t{1} << 60;
    C10_THROW_ERROR(
        OutOfMemoryError,
        c10::str("CUDA out of memory. Tried to allocate ",
                 refusal.requested_bytes < kExabyte ? format_size(refusal.requested_bytes)
                                                    : "more than 1EB memory",
                 ". GPU ", refusal.device, " has a total capacity of ",
                 format_size(refusal.card_bytes), " of which ",
                 format_size(refusal.card_free_bytes), " is free.\n", failure.message));
  }

  // A deleter is a plain function.
  static inline SluiceAllocator* instance_ = nullptr;

  tensors::Engine& engine_;
  CUDAAllocator& previous_;
  const OwnerFinder find_owners_;
  const bool is_caching_allowed_ = c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING") != true;
  std::atomic<int> device_count_{0};
  History history_;
  Callers callers_;
  HiddenStorages storages_{Delete};
  std::mutex observers_mutex_;
  std::vector<caching::OutOfMemoryObserver> observers_;
};

// Asking what the card is starts PyTorch's allocator, and many libraries do that on import.
bool HasBeenUsed(CUDAAllocator& allocator) {
  if (!allocator.initialized()) return false;
  if (allocator.isHistoryEnabled()) return true;
  for (DeviceIndex device = 0; device < c10::cuda::device_count(); ++device) {
    const caching::DeviceStats stats = allocator.getDeviceStats(device);
    const c10::CachingAllocator::Stat& reserved = stats.reserved_bytes[0];
    // It keeps the fraction as a number of bytes.
    constexpr double kRounding = 1e-6;
    const bool has_fraction = std::abs(allocator.getMemoryFraction(device) -
                                       Settings::per_process_memory_fraction()) > kRounding;
    if (reserved.current > 0 || reserved.allocated > 0 || has_fraction) return true;
  }
  return false;
}

}  // namespace

const char* sluice_torch_install(tensors::Engine* engine, OwnerFinder find_owners) try {
  CUDAAllocator& previous = *caching::get();
  if (previous.name() != "native") {
    return "PyTorch has been given another allocator. Remove that, or the `backend` in "
           "PYTORCH_CUDA_ALLOC_CONF.";
  }
  if (HasBeenUsed(previous)) {
    return "PyTorch has used its own allocator. Call sluice.torch.install() before anything uses "
           "CUDA, or set SLUICE_TORCH=1.";
  }
  // Tensors may be freed during exit, so it is never destroyed.
  auto* const allocator = new SluiceAllocator(*engine, previous, find_owners);
  if (previous.initialized()) allocator->init(c10::cuda::device_count());
  caching::allocator = allocator;
  // This is the one that torch.accelerator reads. Its entry's priority depends on the release.
  for (int priority = 0; priority <= UINT8_MAX && c10::GetAllocator(c10::kCUDA) != allocator;
       ++priority) {
    c10::SetAllocator(c10::kCUDA, allocator, static_cast<uint8_t>(priority));
  }
  return nullptr;
} catch (const std::exception& error) {
  static std::string message;
  return (message = error.what()).c_str();
}

void sluice_torch_mark_hidden_storages(int device, uint64_t pool, bool are_set) {
  SluiceAllocator::storages().SetMarks({device, pool}, are_set);
}

PyObject* sluice_torch_list_instances(PyObject* get_objects, PyObject* one_class,
                                      PyObject* other_class) {
  return ListInstances(get_objects, one_class, other_class);
}

const void* sluice_torch_storage_address(c10::StorageImpl* storage) {
  return storage->_mutable_data_ptr_no_checks().get();
}

void sluice_torch_set_storage_error(c10::StorageImpl* storage, const char* message, bool is_set) {
  SetStorageError(*storage, message, is_set);
}

}  // namespace sluice::torch
