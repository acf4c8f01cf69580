// A CUDA driver for tests on a machine with no GPU. docs/testing.md shows how to use it.

#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/host_function.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {
namespace fake {
struct State;
}  // namespace fake

// A CUDA driver and a cuBLAS that run on the CPU, for testing code that uses the CUDA platform on a
// machine with no GPU. The real back end runs on top of them.
//
// Device memory is host memory, streams are asynchronous, contexts are current per thread, and
// handle values are reused. It refuses what the real driver refuses, and also what that leaves
// undefined: a call under the wrong context, from a host callback, or with a dead handle. As the
// real one does, it waits for the device when memory is freed or a module is loaded or unloaded.
// It does not wait to unmap a page, and a kernel that touches an address with no page crashes.
//
// A call that a stream capture forbids is a misuse, and invalidates the capture.
//
// Thread-safe. The driver's interface has no instance argument, so only one exists at a time.
class FakeCuda {
 public:
  // Keeps a stream's later work from starting until every copy is released or destroyed.
  class Hold {
   public:
    void Release() { signal_.reset(); }

   private:
    friend class FakeCuda;
    explicit Hold(std::shared_ptr<void> signal) : signal_(std::move(signal)) {}

    std::shared_ptr<void> signal_;  // Its deleter wakes the stream.
  };

  // What is alive in the driver.
  struct Resources {
    int contexts = 0;
    int streams = 0;
    int events = 0;
    // Apart from the one that each executor has for its fills and copies.
    int modules = 0;
    int allocations = 0;
    int cublas_handles = 0;
    int pages = 0;
    int reservations = 0;
    int pools = 0;
    int graphs = 0;
    int user_objects = 0;
    int cublas_descriptors = 0;
  };

  // FailedPrecondition if another one exists.
  static absl::StatusOr<std::unique_ptr<FakeCuda>> Create(FakeCudaOptions options = {});

  FakeCuda(const FakeCuda&) = delete;
  FakeCuda& operator=(const FakeCuda&) = delete;
  ~FakeCuda();

  // A CUDA platform over this driver, with cuBLAS registered. Valid until Finish.
  Platform& platform() { return *platform_; }

  // Destroys the platform, and fails if the driver was misused or anything has leaked. Release all
  // holds first.
  absl::Status Finish();

  // The host twin that runs, once per launch, for the kernel of this name in any module.
  void RegisterKernel(absl::string_view name, HostFunction twin);
  // The host variable that is the one of this name in every module. It must outlive the driver.
  template <typename Variable>
  void RegisterGlobal(absl::string_view name, Variable& twin) {
    RegisterVariable(name, &twin, sizeof(Variable));
  }

  // InvalidArgument if the stream is not this driver's.
  absl::StatusOr<Hold> HoldStream(const Stream& stream);

  // Functions are named without a version suffix: "cuMemAlloc", "cublasCreate", and
  // "cublasXaxpy" for that routine in any type. An empty name means every function.
  int64_t CallCount(absl::string_view function = "") const;
  void ResetCallCounts();
  // Makes the nth call from now (1 is the next) return `code` and do nothing. A cuBLAS function
  // gives the nearest of its own codes: ALLOC_FAILED for CUDA_ERROR_OUT_OF_MEMORY. A fatal code,
  // such as CUDA_ERROR_ILLEGAL_ADDRESS, is FailDevice just before that call: for the current
  // context's device or, with none, for all.
  void FailCall(absl::string_view function, int64_t nth, CUresult code);
  // As after an illegal address: queued work is dropped, waiters wake, and they, callbacks and
  // later calls in the device's context get the error. A kernel's host twin may call it.
  absl::Status FailDevice(int ordinal, CUresult code);

  Resources resources() const;

  // A driver function, for a test that plays another library. Null if the fake has none.
  //
  //   auto set_current = fake.Find<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent", 4000);
  template <typename Pointer>
  Pointer Find(const char* function, int version) const {
    return reinterpret_cast<Pointer>(FindAddress(function, version));
  }

 private:
  explicit FakeCuda(std::unique_ptr<fake::State> state);

  static void* FindAddress(const char* function, int version);
  void RegisterVariable(absl::string_view name, void* address, uint64_t bytes);

  std::unique_ptr<fake::State> state_;
  std::unique_ptr<Platform> platform_;
};

}  // namespace sluice::cuda
