#include "stream_executor/cuda/backend/executor_backend.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/backend/cuda_memory_pools.h"
#include "stream_executor/cuda/backend/cuda_module.h"
#include "stream_executor/cuda/backend/cuda_stream.h"
#include "stream_executor/cuda/backend/cuda_virtual_memory.h"
#include "stream_executor/cuda/backend/memory_request.h"
#include "stream_executor/cuda/backend/nvtx.h"
#include "stream_executor/cuda/backend/pinned_memory.h"
#include "stream_executor/cuda/backend/transfers.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/pageable_copier.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/device_description.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_options.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda {
namespace {

class CudaExecutorBackend final : public ContextOwner {
 public:
  explicit CudaExecutorBackend(std::unique_ptr<Context> context)
      : ContextOwner(std::move(context)), kernels_(TransferKernels::Load(this->context())) {}

  absl::StatusOr<MemoryInfo> GetMemoryInfo() override {
    size_t free = 0;
    size_t total = 0;
    SLUICE_RETURN_IF_ERROR(Call<RelaxedScope>(context(), &Driver::MemGetInfo, &free, &total));
    return MemoryInfo{free, total};
  }

  absl::StatusOr<void*> Allocate(MemoryKind kind, uint64_t bytes) override {
    SLUICE_RETURN_IF_ERROR(CheckRequestSize(bytes));
    if (kind == MemoryKind::kPinned) return pinned_.Allocate(bytes);
    CUdeviceptr address = 0;
    SLUICE_RETURN_IF_ERROR(kind == MemoryKind::kUnified
                               ? Call<RelaxedScope>(context(), &Driver::MemAllocManaged, &address,
                                                    bytes, CU_MEM_ATTACH_GLOBAL)
                               : Call<RelaxedScope>(context(), &Driver::MemAlloc, &address, bytes));
    return reinterpret_cast<void*>(address);
  }

  absl::Status Free(MemoryKind kind, void* address, uint64_t /*bytes*/) override {
    return kind == MemoryKind::kPinned
               ? pinned_.Free(address)
               : GiveBack(context(), &Driver::MemFree, reinterpret_cast<CUdeviceptr>(address));
  }

  absl::Status RegisterHostMemory(void* address, uint64_t bytes) override {
    return pinned_.Register(address, bytes);
  }
  absl::Status UnregisterHostMemory(void* address) override { return pinned_.Unregister(address); }

  absl::StatusOr<VirtualMemory*> GetVirtualMemory() override {
    SLUICE_RETURN_IF_ERROR(virtual_memory_.Initialize());
    return &virtual_memory_;
  }

  absl::StatusOr<std::unique_ptr<MemoryPoolBackend>> CreateMemoryPool() override {
    return pools_.Create();
  }

  absl::StatusOr<std::unique_ptr<StreamBackend>> CreateStream(
      const StreamOptions& options) override {
    SLUICE_ASSIGN_OR_RETURN(auto stream, NewStream(context(), options.priority, kernels_.get()));
    if (!options.name.empty()) {
      nvtx_.NameStream(static_cast<CUstream>(stream->native_handle()), options.name.c_str());
    }
    return stream;
  }

  absl::StatusOr<std::unique_ptr<StreamBackend>> AdoptStream(void* native_handle) override {
    if (native_handle == CU_STREAM_PER_THREAD) {
      return absl::InvalidArgumentError(
          "the per-thread default stream cannot be adopted: it is another stream on each thread");
    }
    return BorrowStream(context(), static_cast<CUstream>(native_handle), kernels_.get());
  }

  absl::StatusOr<std::unique_ptr<EventBackend>> CreateEvent(bool timing) override {
    return NewEvent(context(), timing);
  }

  absl::StatusOr<std::unique_ptr<ModuleBackend>> LoadModule(absl::string_view image) override {
    return NewModule(context(), image);
  }

  absl::Status CopyFromPageable(StreamBackend& stream, void* destination, const void* source,
                                uint64_t bytes) override {
    return copier_.ToDevice(stream, destination, source, bytes);
  }

  absl::Status CopyToPageable(StreamBackend& stream, void* destination, const void* source,
                              uint64_t bytes) override {
    return copier_.ToHost(stream, destination, source, bytes);
  }

  absl::Status CopyFromFile(StreamBackend& stream, int file,
                            absl::Span<const FileRead> reads) override {
    return copier_.FromFile(stream, file, reads);
  }

  // cuCtxSynchronize and cuCtxRecordEvent ruin every open capture, whoever began it, and the driver
  // does not say whether there is one. A free waits for the same work, and ruins none. This one is
  // of host memory, because the card may be full.
  absl::Status WaitForAllWork() override {
    SLUICE_ASSIGN_OR_RETURN(void* const address, Allocate(MemoryKind::kPinned, 1));
    return Free(MemoryKind::kPinned, address, 1);
  }

  absl::StatusOr<bool> CanAccessPeer(ExecutorBackend& peer) override {
    const CUdevice other = static_cast<ContextOwner&>(peer).context().device();
    int possible = 0;
    SLUICE_RETURN_IF_ERROR(context().driver().Call(&Driver::DeviceCanAccessPeer, &possible,
                                                   context().device(), other));
    return possible != 0;
  }

  absl::Status EnablePeerAccess(ExecutorBackend& peer) override {
    auto& owner = static_cast<CudaExecutorBackend&>(peer);
    SLUICE_RETURN_IF_ERROR(Ask(context(), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
                               &Driver::CtxEnablePeerAccess, owner.context().handle(), 0)
                               .status());
    SLUICE_RETURN_IF_ERROR(owner.virtual_memory_.ShareWith(context().device()));
    return owner.pools_.ShareWith(context().device());
  }

  void BeginAnnotation(const char* name) override { nvtx_.PushRange(name); }
  void EndAnnotation() override { nvtx_.PopRange(); }

 private:
  Nvtx nvtx_;
  const std::unique_ptr<const TransferKernels> kernels_;
  CudaVirtualMemory virtual_memory_{context()};
  CudaMemoryPools pools_{context()};
  PinnedMemory pinned_{context()};
  PageableCopier copier_{*this};
};

}  // namespace

std::unique_ptr<ExecutorBackend> NewExecutor(std::unique_ptr<Context> context) {
  return std::make_unique<CudaExecutorBackend>(std::move(context));
}

}  // namespace sluice::cuda
