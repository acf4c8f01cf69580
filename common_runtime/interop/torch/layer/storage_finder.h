// To guard a sleeping tensor, Sluice needs its storage. Python cannot list those that only C++
// holds, such as saved activations, and PyTorch does not tell its allocator which storage a block
// is for. But it has that storage's address at hand, because it puts the block there next. So, like
// a conservative garbage collector, this keeps the caller's registers and frame, and checks later
// which of those words leads to the block.

#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "c10/core/StorageImpl.h"
#include "c10/util/intrusive_ptr.h"

namespace sluice::torch {

// Thread-safe.
class StorageFinder {
 public:
  // `frame` is that of the function which is about to return `block` to PyTorch.
  [[gnu::noinline]] void Note(const void* block, const void* frame) {
    // The registers that callers still need are now on the stack, above this function's variables.
    __builtin_unwind_init();
    std::vector<uintptr_t> candidates;
    const auto first = reinterpret_cast<uintptr_t>(&candidates + 1);
    const uintptr_t end = reinterpret_cast<uintptr_t>(frame) + kCallersBytes;
    for (uintptr_t place = first; place < end; place += sizeof(uintptr_t)) {
      const uintptr_t word = *reinterpret_cast<const volatile uintptr_t*>(place);
      if (word >= kLeastAddress && word % alignof(std::max_align_t) == 0)
        candidates.push_back(word);
    }
    const std::lock_guard lock(mutex_);
    candidates_[block] = std::move(candidates);
    has_blocks_ = true;
  }

  // Comes before any block is freed. A dying storage therefore lasts until a search has ended.
  void Forget(const void* block) {
    if (!has_blocks_) return;
    const std::lock_guard lock(mutex_);
    candidates_.erase(block);
    has_blocks_ = !candidates_.empty();
  }

  // The storages of the live blocks that have been noted since the last call.
  std::vector<c10::intrusive_ptr<c10::StorageImpl>> TakeStorages() {
    std::vector<c10::intrusive_ptr<c10::StorageImpl>> storages;
    const pid_t process = getpid();
    const std::lock_guard lock(mutex_);
    for (const auto& [block, candidates] : candidates_) {
      for (const uintptr_t candidate : candidates) {
        auto* const storage = reinterpret_cast<c10::StorageImpl*>(candidate);
        if (!IsStorageOf(block, storage, process) ||
            c10::raw::intrusive_ptr::use_count(storage) == 0)
          continue;
        storages.push_back(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage));
        break;
      }
    }
    candidates_.clear();
    has_blocks_ = false;
    return storages;
  }

 private:
  // PyTorch's functions that allocate for a storage have smaller frames than this.
  static constexpr uintptr_t kCallersBytes = 512;
  static constexpr uintptr_t kLeastAddress = 1 << 16;

  // `candidate` may point anywhere, so the kernel reads it.
  static bool IsStorageOf(const void* block, void* candidate, pid_t process) {
    alignas(c10::StorageImpl) std::byte bytes[sizeof(c10::StorageImpl)];
    const iovec to{bytes, sizeof bytes};
    const iovec from{candidate, sizeof bytes};
    if (process_vm_readv(process, &to, 1, &from, 1, 0) != sizeof bytes) return false;
    // An object starts with the address of its class's virtual table.
    const c10::StorageImpl sample({}, 0, c10::DataPtr(), nullptr, false);
    if (std::memcmp(bytes, static_cast<const void*>(&sample), sizeof(void*)) != 0) return false;
    return reinterpret_cast<c10::StorageImpl*>(bytes)
               ->_mutable_data_ptr_no_checks()
               .get_context() == block;
  }

  std::mutex mutex_;
  std::unordered_map<const void*, std::vector<uintptr_t>> candidates_;
  std::atomic<bool> has_blocks_{false};
};

}  // namespace sluice::torch
