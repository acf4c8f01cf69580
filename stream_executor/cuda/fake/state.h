// Everything that the fake driver knows.

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "cublas_v2.h"
#include "cuda.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/cuda/fake/handle_table.h"
#include "stream_executor/host/event_record.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/host/host_virtual_memory.h"
#include "stream_executor/host/launch_limits.h"
#include "stream_executor/host_function.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {

// An H100's.
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kMostUrgentPriority = -5;

struct Context;

// For each stream of a capture, by id, how many of its nodes come before some place in the graph.
using CaptureClock = absl::flat_hash_map<uint64_t, uint64_t>;

// An event that each launch of a graph records, with the time that one of its nodes sets.
struct Timestamp {
  CUevent event = nullptr;
  std::shared_ptr<const host::EventRecord::Clock::time_point> time;
};

// A stream capture that has begun and not ended.
struct Capture {
  uint64_t id = 0;
  CUgraph graph = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  uint64_t thread = 0;
  uint64_t origin_stream = 0;
  bool invalidated = false;
  // Whether it copies from host memory to host memory, for which a launch waits.
  bool blocks = false;
  // In the order that they were given.
  std::vector<absl::AnyInvocable<void()>> nodes;
  // Of each stream in it.
  absl::flat_hash_map<uint64_t, CaptureClock> clocks;
  std::vector<Timestamp> timestamps;
};

struct Stream {
  // Captures work, or enqueues it. It is dropped if the device has failed by its turn.
  void Run(absl::AnyInvocable<void()> work) const;
  // The same for a host function, which a failure does not stop once it has begun.
  void RunOnHost(absl::AnyInvocable<void()> work) const;

  Context* context = nullptr;
  std::unique_ptr<host::WorkQueue> queue;
  int priority = 0;
  uint64_t id = internal::NextId<Stream>();
  Capture* capture = nullptr;
};

// A device and its primary context.
struct Context {
  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }
  // Keeps the first error for good: not even a new context clears it.
  void Fail(CUresult error) {
    CUresult none = CUDA_SUCCESS;
    failure.compare_exchange_strong(none, error);
  }

  int references = 0;
  // Changes when the context is reset.
  uint64_t id = internal::NextId<Context>();
  uint64_t allocated_bytes = 0;
  // Read by the streams' threads.
  std::atomic<CUresult> failure{CUDA_SUCCESS};
  // Pieces of device work that are in progress.
  std::atomic<int> running{0};
  absl::flat_hash_set<const Context*> peers;
  // Those that cuBLAS has loaded.
  absl::flat_hash_set<std::string> blas_kernels;
  // These are started on first use.
  Stream legacy_stream;
  std::map<uint64_t, Stream> streams_by_thread;
  std::vector<host::WorkQueue::Fence> destroyed_streams;
};

struct Event {
  Context* context = nullptr;
  bool timing = false;
  host::EventRecord record;
  // If its latest record was captured: in which capture, and where.
  uint64_t capture_id = 0;
  CaptureClock clock;
};

struct Module {
  Context* context = nullptr;
  // Asking again gives the same one, as on the real driver.
  absl::flat_hash_map<std::string, CUfunction> functions;
};

struct Function {
  Context* context = nullptr;
  CUmodule module = nullptr;
  HostFunction twin;
  int max_shared_bytes = kDefaultSharedBytes;
  int max_blocks_per_cluster = host::kPortableBlocksPerCluster;
};

// A host variable that stands for a module's.
struct Variable {
  std::string name;
  uint64_t bytes = 0;
};

// The devices that may read and write some memory.
using Users = absl::flat_hash_set<const Context*>;

struct Pool {
  Context* context = nullptr;
  Users users;
  uint64_t held_bytes = 0;
};

struct Allocation {
  Context* context = nullptr;
  MemoryKind kind = MemoryKind::kDevice;
  uint64_t bytes = 0;
  // Null unless this is a pool's block.
  Pool* pool = nullptr;
  // Null if the caller has registered its own.
  std::shared_ptr<void> memory;
};

struct Reservation {
  uint64_t bytes = 0;
};

struct Page {
  Context* context = nullptr;
  uint64_t bytes = 0;
  bool rdma_capable = false;
  // One for each mapping, and one until it is released.
  int references = 1;
  bool released = false;
  // If so, it is charged to its exporter.
  bool imported = false;
};

struct Mapping {
  CUmemGenericAllocationHandle page = 0;
  uint64_t bytes = 0;
  Users users;
};

struct UserObject {
  void* data = nullptr;
  CUhostFn destroy = nullptr;
  uint64_t caller_references = 0;
  uint64_t graph_references = 0;
};

struct CapturedWork {
  std::vector<absl::AnyInvocable<void()>> nodes;
  bool blocks = false;
  std::vector<Timestamp> timestamps;
};
using Nodes = std::shared_ptr<CapturedWork>;

struct Graph {
  std::vector<std::pair<CUuserObject, uint64_t>> references;
  // Null until its capture has ended.
  Nodes nodes;
};

struct GraphExec {
  Context* context = nullptr;
  Nodes nodes;
  host::WorkQueue::Fence last_launch;
};

struct BlasHandle {
  Context* context = nullptr;
  CUstream stream = nullptr;
  void* workspace = nullptr;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
};

struct PlannedFailure {
  std::string function;
  int64_t calls_left = 0;
  CUresult code = CUDA_SUCCESS;
};

// `mutex` guards all that is not const or atomic.
struct State {
  explicit State(FakeCudaOptions driver_options);

  // Null if there is no such device or context.
  Context* FindDevice(CUdevice device);
  Context* FindDevice(const CUmemLocation& location);
  Context* FindContext(CUcontext handle);

  uint64_t FreeBytes(const Context& device) const;
  // Finds memory for `allocation`, which has none yet, and charges its device and its pool.
  CUresult Allocate(Allocation allocation, CUdeviceptr* address);
  // Undoes that for a live allocation. Its memory lasts as long as the result.
  Allocation Deallocate(CUdeviceptr address);
  // Adds to `users`, who share `owner`'s memory, as cuMemSetAccess or cuMemPoolSetAccess asks.
  CUresult Grant(const Context& owner, absl::Span<const CUmemAccessDesc> access, Users& users);

  // Nothing for pageable memory, which is in no allocation, reservation or variable.
  std::optional<MemoryKind> KindAt(CUdeviceptr address) const;
  // Whether the range is inside one allocation, or inside adjacent mappings, that `user` can
  // access. A null `user` is a copy engine, for which any device's access will do.
  bool CanAccess(const Context* user, CUdeviceptr address, uint64_t bytes) const;
  bool WasFreed(CUdeviceptr address) const;

  // Complete once all work that the context has now is.
  std::vector<host::WorkQueue::Fence> PendingWork(const Context& context) const;

  const FakeCudaOptions options;
  // Tells this driver's thread-local state from an earlier one's.
  const uint64_t instance;
  internal::Mutex mutex;
  bool initialized = false;

  std::vector<Context> contexts;
  HandleTable<CUstream, Stream> streams{0x1000'0000};
  HandleTable<CUevent, Event> events{0x2000'0000};
  HandleTable<CUmodule, Module> modules{0x3000'0000};
  HandleTable<CUfunction, Function> functions{0x4000'0000};
  HandleTable<cublasHandle_t, BlasHandle> blas_handles{0x5000'0000};
  HandleTable<CUmemoryPool, Pool> pools{0x6000'0000};
  HandleTable<CUgraph, Graph> graphs{0x7000'0000};
  HandleTable<CUuserObject, UserObject> user_objects{0x8000'0000};
  HandleTable<CUgraphExec, GraphExec> graph_execs{0x9000'0000};
  std::atomic<int> blas_descriptors{0};
  std::list<Capture> captures;
  std::map<CUdeviceptr, Allocation> allocations;
  // The latest frees, oldest first. Their addresses are kept from reuse so that a use is caught.
  std::deque<Allocation> freed;
  absl::flat_hash_map<std::string, HostFunction> twins;
  std::map<CUdeviceptr, Variable> variables;

  // One address space for all devices. Pages are charged to their contexts, not to this budget.
  host::MemoryBudget no_limit{std::numeric_limits<uint64_t>::max()};
  host::HostVirtualMemory virtual_memory{no_limit};
  std::map<CUdeviceptr, Reservation> reservations;
  absl::flat_hash_map<CUmemGenericAllocationHandle, Page> pages;
  std::map<CUdeviceptr, Mapping> mappings;

  absl::flat_hash_map<std::string, int64_t> call_counts;
  std::vector<PlannedFailure> planned_failures;
  std::vector<std::string> misuses;
};

// The state that the driver's functions act on, or null.
std::atomic<State*>& ActiveState();

}  // namespace sluice::cuda::fake
