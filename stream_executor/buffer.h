#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/observer.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace internal {

class SlotTable;

struct SlotDeleter {
  void operator()(Slot* slot) const;
};

// A new block, before it has an element type.
struct UntypedBuffer {
  void* address = nullptr;
  Origin origin;
};

// Null for adopted memory.
template <typename T>
Slot* SlotOf(const DeviceMemory<T>& view) {
  return Operand::Of(view, Access::kRead).origin.slot;
}

// count * element_bytes, or InvalidArgument if that does not fit in 64 bits.
absl::StatusOr<uint64_t> ArrayBytes(uint64_t count, uint64_t element_bytes);

}  // namespace internal

// Owns memory from Allocator::Allocate or Executor::Allocate, and is also a view of all of it. The
// elements start uninitialised.
//
// Destroying it frees the memory in stream order: nothing else gets it before the work that was
// given a view of it has finished, on any stream. That is safe on any thread, in a host callback,
// and after its streams or its allocator's last handle are gone. It must not outlive its Platform,
// or be destroyed while another thread is giving a stream one of its views.
template <typename T>
class Buffer : public DeviceMemory<T> {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : DeviceMemory<T>(std::exchange<DeviceMemory<T>>(other, {})), slot_(std::move(other.slot_)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    DeviceMemory<T>::operator=(std::exchange<DeviceMemory<T>>(other, {}));
    slot_ = std::move(other.slot_);
    return *this;
  }
  ~Buffer() = default;

  DeviceMemory<T> view() const { return *this; }

  // Frees the memory now, and leaves the buffer empty.
  void Reset() {
    DeviceMemory<T>::operator=({});
    slot_.reset();
  }

 private:
  friend class Allocator;
  friend class Executor;
  friend class internal::SlotTable;

  Buffer(internal::UntypedBuffer memory, uint64_t size)
      : DeviceMemory<T>(static_cast<T*>(memory.address), size, memory.origin),
        slot_(memory.origin.slot) {}

  std::unique_ptr<internal::Slot, internal::SlotDeleter> slot_;
};

// What follows is private to Sluice. It is here so that freeing a Buffer is one virtual call.
namespace internal {

// Where a Buffer's block came from, and goes back to. One issuer may serve many blocks.
class Issuer {
 public:
  Issuer(const Issuer&) = delete;
  Issuer& operator=(const Issuer&) = delete;

  // The table of the device that has the memory.
  SlotTable& table() const { return table_; }
  // The stream that its blocks were allocated on, which counts as a user of each. May be null.
  Timeline* home() const { return home_; }

  // Until this has passed, the memory's previous user may still be running.
  virtual StreamPoint ReadyPoint(const Slot& slot) = 0;
  // Ends a Buffer's life. Safe on any thread, and in a host callback.
  virtual void Free(Slot& slot) = 0;
  // Null unless a graph has put this issuer in the place of the real one: see HoldBlock.
  virtual std::shared_ptr<void> ShareHold() { return nullptr; }

 protected:
  Issuer(SlotTable& table, Timeline* home) : table_(table), home_(home) {}
  ~Issuer() = default;

 private:
  SlotTable& table_;
  Timeline* const home_;
};

// The record that a Buffer and its views point to. It names the block's issuer, and lists the
// streams that have used the block besides its home.
//
// Slots live as long as their device, and the generation rises at each free, so a stale view is
// safe to check. A generation never comes round again: a slot that has used them all is worn out,
// and is never reused. The rest of a slot is valid only while its generation is the view's.
class Slot {
 public:
  uint32_t generation() const { return state_.load(std::memory_order_relaxed) >> kGenerationShift; }
  // Timeline::bit() of each listed stream that has one, kOtherUsers if any has none, and kReported.
  uint32_t user_bits() const {
    return static_cast<uint32_t>(state_.load(std::memory_order_acquire));
  }

  // One Buffer's life takes at most two generations.
  bool is_worn_out() const { return generation() > kLastGeneration - 2; }

  // Makes the block's views stale, and forgets the users in `user_bits`.
  void Expire() {
    state_.store(uint64_t{generation() + 1} << kGenerationShift, std::memory_order_relaxed);
  }

  // Makes the block's views stale, and keeps its users.
  void MakeViewsStale() {
    state_.fetch_add(uint64_t{1} << kGenerationShift, std::memory_order_relaxed);
  }

  // A capture may replace the issuer while other threads use the block.
  Issuer& issuer() const { return *issuer_.load(std::memory_order_acquire); }
  void set_issuer(Issuer& issuer) { issuer_.store(&issuer, std::memory_order_release); }
  bool TryReplaceIssuer(Issuer* expected, Issuer& issuer) {
    return issuer_.compare_exchange_strong(expected, &issuer);
  }

  // Keeps the block's free off its issuer's fast path, so that listeners hear of it.
  void MarkReported() { state_.fetch_or(kReported, std::memory_order_relaxed); }

  static constexpr uint32_t kReported = uint32_t{1} << 30;
  static constexpr uint32_t kOtherUsers = uint32_t{1} << 31;

  // The issuer's own pointer. In a list of unused slots, it points to the next one.
  void* detail = nullptr;

 private:
  friend class SlotTable;
  friend class SlotTestPeer;

  static constexpr uint32_t kLastGeneration = UINT32_MAX;
  static constexpr int kGenerationShift = 32;

  std::atomic<Issuer*> issuer_{nullptr};
  std::atomic<uint64_t> state_{0};
};

inline void SlotDeleter::operator()(Slot* slot) const {
  if (!InForkedChild()) slot->issuer().Free(*slot);
}

}  // namespace internal
}  // namespace sluice
