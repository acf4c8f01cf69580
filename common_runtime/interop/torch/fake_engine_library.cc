// The engine over a fake driver with two cards, for python/tests/layer.

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/base/no_destructor.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/process_engine.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

namespace sluice::tensors {
namespace {

cuda::FakeCuda& Fake() {
  static cuda::FakeCuda* const fake = cuda::FakeCuda::Create({.device_count = 2}).value().release();
  return *fake;
}

Platform& FakePlatform() { return Fake().platform(); }

ProcessEngine& TheEngine() {
  static absl::NoDestructor<ProcessEngine> engine(FakePlatform);
  return *engine;
}

std::unique_ptr<Stream> NewStream(int device) {
  return FakePlatform().GetExecutor(device).value()->CreateStream().value();
}

struct Stall {
  std::unique_ptr<Stream> stream;
  std::optional<cuda::FakeCuda::Hold> hold;
};

Stall& TheStall() {
  static absl::NoDestructor<Stall> stall;
  return *stall;
}

}  // namespace

extern "C" {

Engine* sluice_torch_engine() { return &TheEngine(); }

// Calls `block` as Python's `with Pool(...)` would, on the first card.
bool sluice_fake_in_new_pool(void (*block)(NamedPoolId)) {
  TensorAllocator& allocator = *TheEngine().EnsureAllocator(0).value();
  const NamedPoolId pool = allocator.CreateNamedPool("weights").value();
  ProcessEngine::Enter(0, pool);
  block(pool);
  const bool has_left = ProcessEngine::Leave(0, pool).ok();
  allocator.ReleaseNamedPool(pool);
  return has_left;
}

// Whether work on `device` may write the byte at `address`.
bool sluice_fake_can_write(int device, uint8_t* address) {
  const std::unique_ptr<Stream> stream = NewStream(device);
  return stream->Fill(DeviceMemory<uint8_t>::Adopt(address, 1), uint8_t{1}).ok() &&
         stream->Synchronize().ok();
}

// Returns a new stream, which runs nothing until the call after this.
void* sluice_fake_stall(int device) {
  Stall& stall = TheStall();
  stall.stream = NewStream(device);
  stall.hold = Fake().HoldStream(*stall.stream).value();
  return stall.stream->native_handle();
}

bool sluice_fake_finish_stall() {
  TheStall().hold.reset();
  return TheStall().stream->Synchronize().ok();
}

}  // extern "C"
}  // namespace sluice::tensors
