// Clean-up that has to wait. Destructors in Sluice never block and may run in a host callback, so
// they leave their driver calls here.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Something that a new owner can use as it is, and whose destructor waits for the whole device.
class Spare {
 public:
  Spare() = default;
  Spare(const Spare&) = delete;
  Spare& operator=(const Spare&) = delete;
  virtual ~Spare() = default;
};

struct SpareLabel {
  // An address that stands for spares which can replace each other, size apart.
  const void* type = nullptr;
  // The memory that its destructor frees.
  uint64_t bytes = 0;
  // It may be reused at once, but is not destroyed until these have passed.
  StreamPoints last_uses;
  // Whether destroying it would ruin a capture that is open on the device.
  bool ruins_captures = false;
};

// Does the clean-up that a destructor cannot do on the spot. It has no thread: later calls on the
// device run what is due. Clean-up is put off in one of four ways:
//  - RunOutsideCallback: it is quick, but makes driver calls and arose in a host callback.
//  - RunAfter: it must follow some streams' work, and waits for nothing else.
//  - Retire: it also makes a call, such as unloading a module, in which the driver waits for the
//    whole device. So it runs when every stream is idle, or in a call that may wait.
//  - KeepSpare: the same, for something that can be reused meanwhile.
//
// A server's device may never be idle, and then retired tasks and spares would pile up. So code
// that makes an object which will be retired calls ReleaseRetired first, and code that makes one
// which will be a spare tries TakeSpare first.
//
// Thread-safe. Tasks run with no lock held.
class Reclaimer {
 public:
  using Task = absl::AnyInvocable<void() &&>;

  explicit Reclaimer(TimelinePool& timelines) : timelines_(timelines) {}

  // Only these four ways of putting off are safe in a host callback. `bytes` is the memory that
  // `task` frees. A task that frees none may unload code, so it does not run during a capture.
  void RunOutsideCallback(Task task);
  void RunAfter(StreamPoints last_uses, uint64_t bytes, Task task,
                MemoryKind kind = MemoryKind::kDevice);
  void Retire(StreamPoints last_uses, uint64_t bytes, Task task);
  void KeepSpare(std::unique_ptr<Spare> spare, SpareLabel label);

  // The smallest spare of this type, which is a T, within the bounds. Null if there is none.
  template <typename T>
  std::unique_ptr<T> TakeSpare(const void* type, uint64_t least_bytes = 0,
                               uint64_t most_bytes = UINT64_MAX) {
    return std::unique_ptr<T>(
        static_cast<T*>(TakeUntypedSpare(type, least_bytes, most_bytes).release()));
  }
  uint64_t SpareBytes(const void* type);

  // Runs the tasks that RunOutsideCallback has put off.
  void RunDeferred() {
    if (ABSL_PREDICT_FALSE(has_deferred_.load(std::memory_order_acquire))) RunDeferredSlow();
  }
  // Runs what can run without waiting for a stream.
  void Poll();
  // Also runs the retired tasks whose uses have passed, though the driver may then wait.
  void ReleaseRetired();
  // Also destroys the spares whose uses have passed.
  void ReleasePassed();
  // Destroys the spares of one type whose uses have passed, and runs no task.
  void ReleaseSpares(const void* type);
  // An allocator calls the first two around giving the driver memory of its own. `bytes` is what
  // has gone back. The third waits for those that would make room for memory of this kind.
  void BeginRelease(MemoryKind kind);
  void EndRelease(MemoryKind kind, uint64_t bytes);
  void AwaitAllocatorsReleases(MemoryKind kind);
  // Waits for the threads that are running tasks or destroying spares now.
  void AwaitOtherReleases();
  // Waits until the memory that is pending now has been freed, by this thread or another.
  void ReleaseMemory();
  // Between these two calls, tasks that free no memory are put off, and so are spares that ruin
  // captures. They nest.
  void BeginCapture();
  void EndCapture();
  // For teardown, once all streams have been waited for: runs every task and destroys every spare,
  // even if the device has failed. Returns whether there was any.
  bool Drain();

  // The memory that spares and unfinished tasks still have, and the total that has been freed.
  uint64_t pending_bytes() const { return pending_bytes_; }
  uint64_t released_bytes() const { return released_bytes_; }
  // The device memory of RunAfter's tasks, which waits for nothing but its uses.
  uint64_t awaited_card_bytes() const { return awaited_card_bytes_; }

 private:
  using IsOver = absl::FunctionRef<bool(StreamPoint)>;

  // A task, or a spare.
  struct Pending {
    StreamPoints last_uses;
    uint64_t bytes = 0;
    bool ruins_captures = false;
    Task task;
    std::unique_ptr<Spare> spare;
    uint64_t awaited_card_bytes = 0;
  };

  // A spare's type and size. For RunAfter's tasks it is the timeline and position of one use that
  // holds the task back, so that finding those which can run costs nothing for those which cannot.
  using Key = std::pair<uintptr_t, uint64_t>;
  using Entries = std::multimap<Key, Pending>;

  struct Queue {
    // Guarded by `mutex_`.
    Entries entries;
    std::atomic<bool> has_entries{false};
  };

  void RunDeferredSlow();
  void Add(Queue& queue, Key key, Pending pending);
  std::unique_ptr<Spare> TakeUntypedSpare(const void* type, uint64_t least_bytes,
                                          uint64_t most_bytes);
  void RunUnblocked();
  bool ReleaseIf(Queue& queue, IsOver is_over);
  // This form considers only the entries that `take` removes. It calls `take` under the lock.
  bool ReleaseIf(Queue& queue, IsOver is_over, absl::FunctionRef<Entries(Entries&)> take);

  TimelinePool& timelines_;
  std::atomic<bool> has_deferred_{false};
  std::atomic<int> captures_{0};
  std::atomic<uint64_t> pending_bytes_{0};
  std::atomic<uint64_t> released_bytes_{0};
  std::atomic<uint64_t> awaited_card_bytes_{0};
  Mutex mutex_;
  // Threads that have taken entries out of a queue, to release them or put them back.
  int releasing_ ABSL_GUARDED_BY(mutex_) = 0;
  // The allocators that are releasing the card's memory, and those that are releasing pinned.
  std::array<int, 2> allocators_releasing_ ABSL_GUARDED_BY(mutex_){};
  std::condition_variable released_;
  std::vector<Task> deferred_ ABSL_GUARDED_BY(mutex_);
  Queue after_uses_;
  Queue retired_;
  Queue spares_;
};

}  // namespace sluice::internal
