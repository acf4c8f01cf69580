// Exchanges of data between devices, on their streams. docs/collectives.md is the guide.
//
//   SLUICE_ASSIGN_OR_RETURN(auto comm, Communicator::Create(executor, {id, rank, rank_count}));
//   return comm->AllReduce(stream, gradients, gradients, Reduction::kMean);

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice {

// One rank of a group of devices that exchange data, through its platform's collectives plugin.
//
// Every rank makes the same collective calls in the same order, with the same sizes, types,
// reductions and roots. A rank's operations run in the order of its calls, even on different
// streams. A call returns once its work is enqueued, but on CUDA it may first wait for its peers to
// connect, so give each rank a thread. A call that is refused names the operand and enqueues
// nothing. One with empty views does nothing.
//
// When a peer dies or an operation times out, the communicator fails for good: its pending
// operations end with their outputs undefined, and their streams go on but carry the error (see
// Stream). The error belongs to the native stream, so all Streams that adopt it share it. Reusing a
// failed operation's memory on another stream passes no error on.
//
// To recover, destroy this communicator and create another on its device. The error comes off every
// stream once all three of these hold:
//
//  1. The program knows of it: a wait, `status` or a later operation has returned it, or the
//     program has called Abort. The status that a callback is given does not count.
//  2. A communicator has been created on the same device since then.
//  3. The new one evidently replaces this one: this one has been aborted or destroyed, or its own
//     methods returned the error to the thread that called Create, or the new one enqueues an
//     operation on a stream that carries the error.
//
// So an error that nobody has seen stays, and so does one that a monitor thread has seen while
// another thread makes an unrelated group. Waits that have begun, callbacks that are enqueued and
// events that are recorded keep it, but do not pass it to a stream after the recovery.
//
// Thread-safe. It may be destroyed with work pending, which still runs and whose failure its
// stream reports, and in a host callback. On CUDA, if the device is idle, the destructor waits up
// to 5 seconds for NCCL to shut down.
class Communicator {
  // Takes a const or a mutable view, and stays out of type deduction.
  template <typename T>
  using Input = DeviceMemory<const std::remove_const_t<T>>;

 public:
  // Names one new group. Call it on one rank, and carry the result, which is printable ASCII, to
  // the others. NotFound, naming the Bazel target to add, if the platform has no such plugin.
  static absl::StatusOr<std::string> CreateId(Executor& executor);

  // Blocks until every rank has called it. DeadlineExceeded after `options.join_timeout`.
  static absl::StatusOr<std::unique_ptr<Communicator>> Create(Executor& executor,
                                                              const CommunicatorOptions& options);

  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  Executor& executor() const { return executor_; }
  int rank() const { return rank_; }
  int rank_count() const { return rank_count_; }

  // Reductions take the types of NumberType, and the other operations any type. An input and an
  // output may overlap only in the way that each call describes.

  // output[i] = the reduction of every rank's input[i]. The two may be the same view.
  template <typename T>
  absl::Status AllReduce(Stream& stream, const Input<T>& input, const DeviceMemory<T>& output,
                         Reduction reduction = Reduction::kSum,
                         SourceLocation location = SourceLocation::Current()) {
    return Run(stream, {CollectiveKind::kAllReduce, NumberTypeOf<T>(), reduction}, Read(input),
               Write(output), location);
  }

  // The output has a part for each rank, in order, which gets that rank's input. The input may be
  // this rank's part.
  template <typename T>
  absl::Status AllGather(Stream& stream, const Input<T>& input, const DeviceMemory<T>& output,
                         SourceLocation location = SourceLocation::Current()) {
    return Run(stream, {CollectiveKind::kAllGather}, Read(input), Write(output), location);
  }

  // The input has a part for each rank, in order. The output gets the reduction of this rank's part
  // of every input, and may be that part of its own.
  template <typename T>
  absl::Status ReduceScatter(Stream& stream, const Input<T>& input, const DeviceMemory<T>& output,
                             Reduction reduction = Reduction::kSum,
                             SourceLocation location = SourceLocation::Current()) {
    return Run(stream, {CollectiveKind::kReduceScatter, NumberTypeOf<T>(), reduction}, Read(input),
               Write(output), location);
  }

  // Copies the buffer of rank `root` over every other rank's.
  template <typename T>
  absl::Status Broadcast(Stream& stream, const DeviceMemory<T>& buffer, int root,
                         SourceLocation location = SourceLocation::Current()) {
    CollectiveCall call{CollectiveKind::kBroadcast};
    call.root = root;
    internal::Operand operand = Write(buffer, "buffer");
    if (root == rank_) operand.range.access = Access::kRead;
    return Run(stream, call, {}, operand, location);
  }

  // A send meets the next receive from this rank on rank `to`, which has the same size. Either may
  // hold its stream until the other runs, so two ranks must not both Send first.
  template <typename T>
  absl::Status Send(Stream& stream, const DeviceMemory<T>& input, int to,
                    SourceLocation location = SourceLocation::Current()) {
    CollectiveCall call{CollectiveKind::kSend};
    call.to = to;
    return Run(stream, call, Read(input), {}, location);
  }

  template <typename T>
  absl::Status Receive(Stream& stream, const DeviceMemory<T>& output, int from,
                       SourceLocation location = SourceLocation::Current()) {
    CollectiveCall call{CollectiveKind::kReceive};
    call.from = from;
    return Run(stream, call, {}, Write(output), location);
  }

  // A send and a receive that progress together, for a swap or a ring. Here alone a rank may name
  // itself, as both `to` and `from`.
  template <typename Sent, typename Received>
  absl::Status SendAndReceive(Stream& stream, const DeviceMemory<Sent>& input, int to,
                              const DeviceMemory<Received>& output, int from,
                              SourceLocation location = SourceLocation::Current()) {
    CollectiveCall call{CollectiveKind::kSendAndReceive};
    call.to = to;
    call.from = from;
    return Run(stream, call, Read(input), Write(output), location);
  }

  // Stream::SynchronizeAndClearError, and then `status`.
  absl::Status Synchronize(Stream& stream, SourceLocation location = SourceLocation::Current());

  // `status` and `Abort` may be called in a host callback.

  // OK means that every operation that has finished so far has succeeded. Otherwise the first
  // failure, which every later operation returns too: DeadlineExceeded for the timeout, Unavailable
  // for a peer that is known to be gone, and Aborted after Abort.
  absl::Status status() const;
  // Fails the communicator now, for a caller that has its own news of a dead peer.
  void Abort();

 private:
  Communicator(Executor& executor, const CommunicatorOptions& options,
               std::unique_ptr<CommunicatorBackend> backend);

  template <typename T>
  static internal::Operand Read(const DeviceMemory<T>& view) {
    return internal::Operand::Of(view, Access::kRead, "input");
  }
  template <typename T>
  static internal::Operand Write(const DeviceMemory<T>& view, const char* name = "output") {
    static_assert(!std::is_const_v<T>, "the output is const");
    return internal::Operand::Of(view, Access::kWrite, name);
  }

  // Completes `call` from the operands, checks it and enqueues it.
  absl::Status Run(Stream& stream, CollectiveCall call, const internal::Operand& input,
                   const internal::Operand& output, SourceLocation location);
  absl::Status Enqueue(Stream& stream, const CollectiveCall& call);
  // Notes how an operation ends, for a back end that has no CommunicatorBackend::outcomes.
  absl::Status EnqueueOutcomeCheck(Stream& stream, uint64_t operation);

  Executor& executor_;
  const int rank_;
  const int rank_count_;
  // Pending outcome checks share the back end.
  std::shared_ptr<CommunicatorBackend> backend_;
  std::shared_ptr<internal::Outcomes> outcomes_;
  const bool backend_notes_outcomes_;
  internal::Mutex enqueue_mutex_;
  uint64_t operation_count_ ABSL_GUARDED_BY(enqueue_mutex_) = 0;
};

}  // namespace sluice
