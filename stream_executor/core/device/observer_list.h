// A device's observers, and the one place from which they hear of its operations.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

class Slot;

// What observers are told of a Buffer's block.
struct BlockDescription {
  void* address = nullptr;
  uint64_t bytes = 0;
  MemoryKind kind = MemoryKind::kDevice;
};

// Where a Buffer was allocated.
struct Provenance {
  StreamId stream{};
  SourceLocation location;
};

// Thread-safe. Observers are called with no lock of this class held. Check active() before building
// an Operation: with no observer, that is all it costs.
class ObserverList {
 public:
  void Add(std::shared_ptr<Observer> observer);
  void Remove(const Observer& observer);
  void Clear();

  bool active() const { return ABSL_PREDICT_FALSE(active_.load(std::memory_order_relaxed)); }
  void Notify(const Operation& operation);

  // The rest check active() themselves. A Buffer's free is reported with its provenance, which
  // only this class keeps. NotifyOfBuffer notes that, and reports the allocation.
  void NoteProvenance(const Slot& slot, Provenance provenance);
  void NotifyOfBuffer(const Slot& slot, const BlockDescription& block, Provenance provenance);
  void NotifyOfFree(const Slot& slot, const BlockDescription& block);
  // Memory has gone back to the driver, or may serve anybody.
  void NotifyOfRelease(const void* address, uint64_t bytes);
  void NotifyOfDestruction(const char* name, StreamId stream, EventId event = {},
                           GraphId graph = {});

  // Observers know all the Streams on one native stream by the id of the first. This returns that
  // id for a Stream whose own is `id`. `is_new` says that the native stream has just been made.
  StreamId NameNativeStream(const void* handle, StreamId id, bool is_new);
  // For a native stream that is being destroyed, and that observers know by `id`.
  void ForgetNativeStream(const void* handle, StreamId id);

 private:
  using List = std::vector<std::shared_ptr<Observer>>;

  void NotifyOfBlock(OperationKind kind, const char* name, const BlockDescription& block,
                     Provenance provenance);

  std::atomic<bool> active_{false};
  Mutex mutex_;
  // Replaced, never changed, so that Notify can walk it without the lock.
  std::shared_ptr<const List> list_ ABSL_GUARDED_BY(mutex_) = std::make_shared<List>();
  absl::flat_hash_map<const void*, StreamId> native_streams_ ABSL_GUARDED_BY(mutex_);
  // Empty while there is no observer.
  absl::flat_hash_map<const Slot*, Provenance> provenances_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
