#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/cuda_platform.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {

// Made on first use, and never destroyed.
inline Platform& ProcessCudaPlatform() {
  static Platform* const platform = cuda::CreatePlatform().release();
  return *platform;
}

// A global's worth of one T for each CUDA ordinal, made on first use. They are
// never destroyed, because blocks may be freed during exit. A forked child has none. Thread-safe.
template <typename T>
class PerDevice {
 public:
  constexpr explicit PerDevice(Platform& (*platform)() = ProcessCudaPlatform)
      : platform_(platform) {}

  // Takes no lock. Null if there is none yet.
  T* Find(int device) const {
    return device >= 0 && device < kMaxDevices && !InForkedChild()
               ? objects_[device].load(std::memory_order_acquire)
               : nullptr;
  }

  // Calls T::Create(executor, arguments...) if need be.
  template <typename... Arguments>
  absl::StatusOr<T*> FindOrCreate(int device, Arguments&&... arguments) {
    if (T* object = Find(device)) return object;
    SLUICE_RETURN_IF_ERROR(RefuseAfterFork("The allocator"));
    static absl::NoDestructor<Mutex> mutex;
    SLUICE_ASSIGN_OR_RETURN(Executor * executor, platform_().GetExecutor(device));
    if (device >= kMaxDevices) {
      return absl::OutOfRangeError(absl::StrCat("the allocator serves ", kMaxDevices, " devices"));
    }
    MutexLock lock(*mutex);
    if (objects_[device] == nullptr) {
      SLUICE_ASSIGN_OR_RETURN(std::unique_ptr<T> object, T::Create(*executor, arguments...));
      objects_[device] = object.release();
      if (end_ <= device) end_ = device + 1;
    }
    return objects_[device].load();
  }

  std::vector<T*> All() const {
    std::vector<T*> all;
    for (int device = 0; device < end_; ++device) {
      if (T* object = Find(device)) all.push_back(object);
    }
    return all;
  }

 private:
  static constexpr int kMaxDevices = 256;

  Platform& (*const platform_)();
  std::array<std::atomic<T*>, kMaxDevices> objects_{};
  // Past the last device that has one.
  std::atomic<int> end_{0};
};

}  // namespace sluice::internal
