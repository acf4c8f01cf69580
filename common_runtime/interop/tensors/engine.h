// The boundary between Sluice and the layer that makes it PyTorch's allocator.
//
// The *engine* does all the work, and is built once. The *layer*, in ../torch, translates, and is
// built for each release of PyTorch, perhaps by the user's compiler. So this header includes only
// the standard library, and the wheel carries it. A *tensor* here is one block of memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// cudaStream_t and CUstream point to this.
struct CUstream_st;

namespace sluice::tensors {

using NativeStream = CUstream_st*;

// Names a private pool: a graph's or a MemPool's. Zeros stand for the default pool.
using PoolId = std::pair<uint64_t, uint64_t>;

// Says which streams' requests go to a private pool. It is called under a lock.
using Filter = std::function<bool(NativeStream)>;

// Where a tensor was made. The engine only keeps it, and may drop it under a lock.
using Origin = std::shared_ptr<void>;

struct Counter {
  int64_t current = 0;
  int64_t peak = 0;
  int64_t added = 0;
  int64_t removed = 0;
};

// The total, and the parts for small and for large tensors.
using Counters = std::array<Counter, 3>;

// A tensor is *allocated* until it is freed, and *active* until its memory can be reused.
struct Statistics {
  Counters allocated;
  Counters allocated_bytes;
  Counters active;
  Counters active_bytes;
  // Of the active tensors, before rounding.
  Counters requested_bytes;
  // Taken from the driver, or from a MemPool's allocator.
  Counters reserved_bytes;
  std::map<PoolId, Counters> reserved_bytes_by_pool;
  Counters plain_segments;
  // The free parts of plain segments that are partly in use. Only their present values are kept.
  Counters split_holes;
  Counters split_hole_bytes;
  int64_t driver_allocations = 0;
  int64_t driver_frees = 0;
  int64_t retries = 0;
  int64_t refusals = 0;
  // The retries, and the calls of EmptyCache.
  int64_t reclaims = 0;
};

// Addresses that have memory, and that one stream of one pool had last. A *plain* segment is one
// allocation of the driver's, or of a MemPool's allocator. Any other is made of pages.
struct Segment {
  struct Block {
    enum class State : uint8_t { kFree, kAllocated, kAwaitingStreams };

    State state = State::kFree;
    uint64_t bytes = 0;
    uint64_t requested_bytes = 0;
    Origin origin;
  };

  uint64_t address = 0;
  uint64_t bytes = 0;
  PoolId pool;
  NativeStream stream = nullptr;
  bool is_large = false;
  // Counts the device's plain segments from one, so that ranks can register them in one order.
  // Zero for pages.
  uint32_t plain_number = 0;
  // They tile the segment.
  std::vector<Block> blocks;
};

struct Event {
  // Pages that pass to another pool or stream, or to a stitched address, are unmapped and mapped.
  enum class Action : uint8_t {
    kAllocate,
    kFree,
    kReusable,
    kAddPlainSegment,
    kRemovePlainSegment,
    kMap,
    kUnmap,
    // Its address is the card's free bytes.
    kRefusal,
  };

  Action action = Action::kAllocate;
  int device = 0;
  uint64_t address = 0;
  // For a tensor, the size that was asked for.
  uint64_t bytes = 0;
  NativeStream stream = nullptr;
  PoolId pool;
  // Of the tensor, if it is about one.
  Origin origin;
};

// A tensor that has come or gone, and its device's totals afterwards.
struct Change {
  void* address = nullptr;
  int device = 0;
  uint64_t bytes = 0;
  uint64_t allocated_bytes = 0;
  uint64_t reserved_bytes = 0;
  // Whether the device has taken memory from the driver since the last change.
  bool has_grown = false;
  // For a new tensor in a pool that can sleep, the device's number for that pool. Otherwise zero.
  uint64_t named_pool = 0;
};

struct LiveTensor {
  int device = 0;
  void* address = nullptr;
  uint64_t requested_bytes = 0;
  NativeStream stream = nullptr;
  PoolId pool;
  Origin origin;
};

struct Failure {
  struct Refusal {
    int device = 0;
    uint64_t requested_bytes = 0;
    uint64_t limit_bytes = 0;
    uint64_t card_free_bytes = 0;
    uint64_t card_bytes = 0;
  };

  std::string message;
  // Set if a tensor did not fit.
  std::optional<Refusal> refusal;
};

// A line of the user's program, and the tensors that it has made.
struct Owner {
  std::string name;
  uint64_t bytes = 0;
  uint64_t tensors = 0;
};

// A MemPool's own allocator. It is called with no lock held.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  // Null if it has no memory.
  virtual void* Allocate(uint64_t bytes) = 0;
  virtual void Free(void* address) = 0;
};

// The tensors that were allocated in a private pool at some moment.
class Checkpoint;

struct Restoration {
  // An address may be in both.
  std::vector<void*> freed;
  std::vector<void*> revived;
};

// How another process can reach a tensor, which lies `offset` bytes into what it maps.
struct Export {
  // For Engine::Import, if the tensor is in pages.
  std::string ticket;
  // Otherwise the start of the allocation that it is in, for the driver's own IPC.
  void* plain_segment = nullptr;
  uint64_t offset = 0;
};

// What the engine asks of the layer. Only Raise may throw.
class Framework {
 public:
  // Called under the device's lock, on the thread that caused it, while `wants_events`.
  virtual void OnEvent(const Event& event) = 0;
  // The rest are called with no lock held. This one precedes the last attempt at a request.
  virtual void FreeUnusedTensors() = 0;
  // Whether the thread's present request must stay out of the pool that the thread has entered, as
  // a cuBLAS workspace must, which then serves every caller. It is asked only in such a pool.
  virtual bool StaysAwake(uint64_t bytes) = 0;
  // A card's fraction, until SetFraction.
  virtual double FirstFraction() = 0;
  // Nothing if origins are not being recorded.
  virtual std::vector<Owner> FindOwners(int device) = 0;
  // Reports the failure of a call of the engine.
  [[noreturn]] virtual void Raise(const Failure& failure) = 0;

  std::atomic<bool> wants_events{false};

 protected:
  ~Framework() = default;
};

// All of a process's cards. It is never destroyed. A call that only reads does not start a card
// that is not in use. Thread-safe.
class Engine {
 public:
  // Comes before any other call. `framework` is never destroyed.
  virtual void Attach(Framework& framework) = 0;

  // `bytes` is not zero. The tensor takes at least `padding_bytes` more. Its address and its size
  // are multiples of 512.
  virtual Change Allocate(int device, uint64_t bytes, uint64_t padding_bytes, NativeStream stream,
                          Origin origin) = 0;
  // Nothing if there is no such tensor. It raises nothing.
  virtual std::optional<Change> Free(void* address) = 0;
  // The tensor will not be reused until the work that `stream` has at its free has finished. The
  // stream may be another card's, and outlives the tensor. False if there is no such tensor.
  virtual bool RecordStream(void* address, int stream_device, NativeStream stream) = 0;
  // The tensor that has the byte at `address`.
  virtual std::optional<LiveTensor> Find(const void* address) = 0;
  // Gives back all free memory but that of private pools which are in use. Given a private pool, it
  // gives back only that one's.
  virtual void EmptyCache(PoolId pool) = 0;

  // The limit is the lesser of this share of the card and the one that Sluice was installed with.
  virtual void SetFraction(int device, double fraction) = 0;
  virtual double GetFraction(int device) = 0;
  // About the largest request that would fit.
  virtual uint64_t GetRoom(int device) = 0;

  virtual Statistics GetStatistics(int device) = 0;
  virtual void ResetPeaks(int device) = 0;
  virtual void ResetSums(int device) = 0;
  // By address.
  virtual std::vector<Segment> ListSegments(int device) = 0;

  // A private pool has a count of users, and keeps all of its memory while it has any. These two
  // add one, and create the pool if need be: the first of plain segments, which come from the
  // driver if `source` is null, and the second of pages. So is a pool with no source whose first
  // use is a graph's.
  virtual void RetainPool(int device, PoolId pool, std::shared_ptr<SegmentSource> source) = 0;
  // Until EndRoute, the requests that `filter` chooses go to the pool. Later routes come first. If
  // the route is a graph's, `capture` is the stream that captures it or is about to. Should that
  // capture stop with no EndRoute, it has failed, and the engine ends the route and drops its user.
  virtual void BeginRoute(int device, PoolId pool, Filter filter,
                          std::optional<NativeStream> capture) = 0;
  virtual void EndRoute(int device, PoolId pool) = 0;
  virtual void ReleasePool(int device, PoolId pool) = 0;
  virtual int CountPoolUsers(int device, PoolId pool) = 0;
  // Whether the pool's free memory serves ordinary requests that fit nowhere else.
  virtual void SetPoolLends(int device, PoolId pool, bool lends) = 0;
  // From now on each of a plain pool's tensors takes a whole segment.
  virtual void KeepSegmentsWhole(int device, PoolId pool) = 0;
  virtual std::vector<void*> ListPoolTensors(int device, PoolId pool) = 0;
  virtual std::shared_ptr<const Checkpoint> SavePool(int device, PoolId pool) = 0;
  // Frees the pool's tensors, and allocates the checkpoint's at their old addresses.
  virtual Restoration RestorePool(int device, const Checkpoint& checkpoint) = 0;

  // Lets `device`'s work use `owner`'s memory.
  virtual void EnablePeerAccess(int device, int owner) = 0;
  // A ticket is good until the tensor is freed.
  virtual Export ExportTensor(void* address) = 0;
  // Null if `handle` is not Sluice's. Tensors in the same pages share one mapping, and dropping the
  // last waits for the device.
  virtual std::shared_ptr<void> Import(int device, const std::string& handle) = 0;

 protected:
  ~Engine() = default;
};

}  // namespace sluice::tensors
