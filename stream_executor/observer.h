#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/source_location.h"

namespace sluice {

// Unlike addresses and native handles, these are never reused. Zero means none.
enum class StreamId : uint64_t {};
enum class EventId : uint64_t {};
// Of one capture: a recaptured Graph has a new one.
enum class GraphId : uint64_t {};

enum class Access : uint8_t { kRead, kWrite, kReadWrite };

// What keeps memory from being reused under the work that uses it.
enum class Custody : uint8_t {
  // Sluice does: it is a Buffer, or a view of one.
  kBuffer,
  // The caller does: it is a raw block, or an adopted view.
  kCaller,
  // Nothing need: it is ordinary host memory, which is used only until the call returns.
  kCall,
};

struct MemoryAccess {
  const void* address = nullptr;
  uint64_t bytes = 0;
  Access access = Access::kReadWrite;
  MemoryKind kind = MemoryKind::kDevice;
  Custody custody = Custody::kCaller;
  // False if the work may use only some of the bytes, as a kernel may of its argument.
  bool is_exact = true;
  // Whether a dependent launch reads them before it waits for its predecessor: see ReadEarly.
  bool is_early = false;
};

// Later releases may add kinds.
enum class OperationKind : uint8_t {
  // `accesses` holds the block. `stream` is none for Executor::Allocate's buffers. A Buffer's free
  // has the stream and location of its allocation, if there was an observer at that time.
  kAllocate,
  kFree,
  // Work enqueued on `stream`.
  kCopy,
  kFill,
  kLaunch,
  kBlas,
  kCallback,
  // Stream::RecordUse: work on `stream` that Sluice cannot see uses `accesses`.
  kExternalUse,
  // `stream` records `event`, waits for `event`, or waits for `other_stream`.
  kRecordEvent,
  kWaitForEvent,
  kWaitForStream,
  // The calling thread is about to wait for, or ask about, `stream`, `event` or else the device.
  kBeginSynchronize,
  // It has seen the work finish that was there at that beginning. Other threads may have added
  // more.
  kSynchronizeStream,
  kSynchronizeEvent,
  kSynchronizeDevice,
  // `stream` runs the operations that were captured into `graph`. It waits for `event` first and
  // records it last: that stands for the Graph's launches, those before a recapture too.
  kLaunchGraph,
  // An operation of a Communicator, enqueued on `stream`. `accesses` are this rank's.
  kCollective,
  // DeviceMemory::HostSpan: the calling thread uses `accesses` now. Not reported from a callback.
  kHostAccess,
  // A call was refused, because `accesses` is a view of a Buffer that has been freed.
  kStaleUse,
  // `accesses` is handed out anew, with undefined contents, and stays allocated: it is a thread's
  // scratch, or a Buffer inside a graph. Sluice orders its new uses after the old.
  kReuse,
  // `accesses` is about to go back to the driver, which may give the addresses to another library.
  kRelease,
  // Whichever of `stream`, `event` and `graph` is given will have no more operations.
  kDestroy,
  // A pool has slept, or a buffer has grown: later uses of `accesses` follow all the earlier ones.
  kRenew,
  // An end of a Timer is captured: each launch of `graph` records `event` at this place.
  kTimestamp,
};

// Its views are valid only during the call to the observer.
struct Operation {
  OperationKind kind;
  // The method, routine or kernel.
  absl::string_view name;
  SourceLocation location;
  // All Streams that wrap one native stream go by the id of the first.
  StreamId stream{};
  absl::string_view stream_name;
  StreamId other_stream{};
  EventId event{};
  absl::Span<const MemoryAccess> accesses;
  // With any kind but kLaunchGraph and kDestroy, this says that the operation was captured and has
  // not run. Allocations and frees are reported when memory leaves and returns to its allocator.
  GraphId graph{};
  // AllocateOptions::tag, with kAllocate and kReuse.
  absl::string_view tag;
  // With kLaunch: see LaunchConfig::Dependent.
  bool is_dependent = false;
};

// Hears of a device's operations: see Executor::AddObserver.
class Observer {
 public:
  virtual ~Observer() = default;

  // Called on the thread that made the call: after the call has succeeded, but before a callback is
  // enqueued or a freed block can be reused. That may be any thread, several at once, or a host
  // callback's, and Sluice may hold a lock, so it must not call Sluice. The waits that allocators
  // make for themselves are not reported.
  virtual void OnOperation(const Operation& operation) = 0;
};

}  // namespace sluice
