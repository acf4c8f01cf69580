// To guard a sleeping tensor, Sluice needs its storage. Python cannot list those that only C++
// holds, such as saved activations, and PyTorch does not tell its allocator which storage a block
// is for. But it has that storage's address at hand, because it puts the block there next. So, like
// a conservative garbage collector, this keeps the caller's registers and frame, and checks later
// which of those words leads to the block.
//
// It can take no reference to such a storage, which another thread may be destroying. It relies on
// the storage having to free its block first, and that waits for the lock.

#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "c10/core/Allocator.h"
#include "c10/core/StorageImpl.h"
#include "c10/util/Exception.h"
#include "c10/util/intrusive_ptr.h"
#include "common_runtime/interop/torch/layer/storage_error.h"

namespace sluice::torch {

// Thread-safe.
class HiddenStorages {
 public:
  // A device, and the engine's number for one of its pools.
  using Pool = std::pair<int, uint64_t>;

  // `deleter` frees the blocks, and calls Forget.
  explicit HiddenStorages(c10::DeleterFnPtr deleter) : deleter_(deleter) {}

  // `frame` is that of the function which is about to return `block` to PyTorch.
  [[gnu::noinline]] void Note(const void* block, Pool pool, const void* frame) {
    // The registers that callers still need are now on the stack, above this function's variables.
    __builtin_unwind_init();
    Entry entry{pool};
    const auto* const end = static_cast<const uintptr_t*>(frame) + kCallersWords;
    for (const volatile auto* place = reinterpret_cast<uintptr_t*>(&entry + 1); place < end;
         ++place) {
      if (const uintptr_t word = *place;
          word >= kLeastAddress && word % alignof(std::max_align_t) == 0) {
        entry.candidates.push_back(reinterpret_cast<c10::StorageImpl*>(word));
      }
    }
    const std::lock_guard lock(mutex_);
    entries_[block] = std::move(entry);
    has_entries_ = true;
  }

  // Comes before any block is freed.
  void Forget(const void* block) {
    if (!has_entries_) return;
    const std::lock_guard lock(mutex_);
    entries_.erase(block);
    has_entries_ = !entries_.empty();
  }

  // Marks the storages of the pool's blocks, or takes those marks off. Others' marks stay.
  void SetMarks(Pool pool, bool are_set) {
    const std::lock_guard lock(mutex_);
    for (auto& [block, entry] : entries_) {
      if (entry.pool != pool || entry.has_marked == are_set) continue;
      const auto storage = std::find_if(entry.candidates.begin(), entry.candidates.end(),
                                        [&, at = block](void* each) { return Owns(each, at); });
      if (storage == entry.candidates.end()) continue;
      const bool was_marked = ExchangeMark(**storage, are_set);
      entry.has_marked = are_set && !was_marked;
      entry.candidates = {*storage};
    }
  }

 private:
  struct Entry {
    Pool pool;
    std::vector<c10::StorageImpl*> candidates;
    bool has_marked = false;
  };

  // PyTorch's functions that allocate for a storage have smaller frames than this.
  static constexpr size_t kCallersWords = 64;
  static constexpr uintptr_t kLeastAddress = 1 << 16;

  // `candidate` may point anywhere, so the kernel reads it.
  bool Owns(void* candidate, const void* block) const {
    alignas(c10::StorageImpl) std::byte bytes[sizeof(c10::StorageImpl)];
    const iovec to{bytes, sizeof bytes};
    const iovec from{candidate, sizeof bytes};
    const ssize_t count = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    if (count < 0 && errno != EFAULT) {
      TORCH_WARN_ONCE(
          "Sluice cannot guard the sleeping tensors that only C++ holds, because this system "
          "forbids process_vm_readv. Using one is a CUDA fault.");
    }
    if (count != sizeof bytes) return false;
    // An object starts with the address of its class's virtual table.
    const c10::StorageImpl sample({}, 0, c10::DataPtr(), nullptr, false);
    if (std::memcmp(bytes, static_cast<const void*>(&sample), sizeof(void*)) != 0) return false;
    auto* const copy = reinterpret_cast<c10::StorageImpl*>(bytes);
    const c10::DataPtr& memory = copy->_mutable_data_ptr_no_checks();
    return memory.get_context() == block && memory.get_deleter() == deleter_ &&
           c10::raw::intrusive_ptr::use_count(copy) > 0;
  }

  const c10::DeleterFnPtr deleter_;
  std::mutex mutex_;
  std::unordered_map<const void*, Entry> entries_;
  std::atomic<bool> has_entries_{false};
};

}  // namespace sluice::torch
