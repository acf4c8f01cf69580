// PyTorch allocates a few things on first use and then keeps them for every later caller: cuBLAS's
// workspaces, cuDNN's dropout state, and the generator's state for graphs. If those slept with the
// pool that happened to come first, other models would fault. Only the stack tells such a request
// from a tensor's. It also tells a quantized tensor's, whose storage is made after its block, and
// so could not be guarded in its sleep.

#pragma once

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>

namespace sluice::torch {

// Thread-safe.
class Callers {
 public:
  // Whether one of those is making the thread's present request.
  bool IncludeLibrary(uint64_t bytes) {
    // The dropout state is one call of the dispatcher away, and the generator's numbers several.
    constexpr int kNearFrames = 22;
    std::array<void*, 40> frames{};
    const int count =
        backtrace(frames.data(), bytes <= sizeof(int64_t) ? frames.size() : kNearFrames);
    const std::lock_guard lock(mutex_);
    return std::any_of(frames.begin(), frames.begin() + count, [&](void* frame) {
      const auto [known, is_new] = is_library_.try_emplace(frame);
      if (is_new) known->second = IsLibrary(frame);
      return known->second;
    });
  }

 private:
  static bool IsLibrary(void* frame) {
    Dl_info found{};
    if (dladdr(frame, &found) == 0 || found.dli_sname == nullptr) return false;
    constexpr std::array kNames = {"CUDABlas", "CUDAGeneratorState", "CUDAGraph13capture_begin",
                                   "cudnn_init_dropout_state", "new_qtensor"};
    return std::any_of(kNames.begin(), kNames.end(), [&](const char* name) {
      return std::strstr(found.dli_sname, name) != nullptr;
    });
  }

  std::mutex mutex_;
  std::unordered_map<void*, bool> is_library_;
};

}  // namespace sluice::torch
