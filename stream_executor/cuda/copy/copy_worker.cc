#include "stream_executor/cuda/copy/copy_worker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/read_file.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/copy/staging_options.h"
#include "stream_executor/cuda/copy/uncached_copy.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {

using internal::MutexLock;

std::optional<CopyRange> Transfer::Claim(uint64_t most_bytes) {
  const internal::SpinLockHolder lock(lock_);
  if (range_ == ranges_.size()) return std::nullopt;
  const CopyRange piece = ranges_[range_].Part(offset_, most_bytes);
  offset_ += piece.bytes;
  if (offset_ == ranges_[range_].bytes) {
    ++range_;
    offset_ = 0;
  }
  return piece;
}

void Transfer::Abandon() {
  const internal::SpinLockHolder lock(lock_);
  range_ = ranges_.size();
}

absl::StatusOr<std::unique_ptr<CopyWorker>> CopyWorker::Create(ContextOwner& device,
                                                               const StagingOptions& options) {
  auto worker = absl::WrapUnique(new CopyWorker(device, options.worker_bytes()));
  SLUICE_ASSIGN_OR_RETURN(worker->thread_, host::WorkQueue::Start("sluice copy"));
  worker->chunks_.resize(options.chunks_per_worker);
  for (StagingBuffer& chunk : worker->chunks_) {
    SLUICE_ASSIGN_OR_RETURN(chunk.moved, device.CreateEvent(/*timing=*/false));
  }
  // The memory comes last, so that no failure has to free it, which would wait for the device.
  SLUICE_ASSIGN_OR_RETURN(worker->memory_, device.Allocate(MemoryKind::kPinned, worker->bytes_));
  for (size_t i = 0; i < worker->chunks_.size(); ++i) {
    worker->chunks_[i].memory = static_cast<std::byte*>(worker->memory_) + i * options.chunk_bytes;
  }
  return worker;
}

CopyWorker::~CopyWorker() {
  if (memory_ != nullptr) LogCleanupError(device_.Free(MemoryKind::kPinned, memory_, bytes_));
}

absl::Status CopyWorker::Run(Transfer& transfer) {
  absl::Status status = MovePieces(transfer);
  if (!status.ok()) {
    transfer.Abandon();
    for (StagingBuffer& chunk : chunks_) chunk.piece.reset();
  }
  return status;
}

void CopyWorker::Start(Transfer& transfer, const Affinity& cpus) {
  thread_->Enqueue([this, &transfer, &cpus] {
    cpus.ApplyToThisThread();
    thread_result_ = Run(transfer);
  });
}

absl::Status CopyWorker::Join() {
  thread_->Tail().Wait();
  return std::move(thread_result_);
}

absl::Status CopyWorker::MovePieces(Transfer& transfer) {
  const RelaxedScope scope(device_.context());
  SLUICE_RETURN_IF_ERROR(scope.status());
  for (bool any_in_flight = true; any_in_flight;) {
    any_in_flight = false;
    for (StagingBuffer& chunk : chunks_) {
      if (chunk.piece.has_value()) SLUICE_RETURN_IF_ERROR(FinishPiece(transfer, chunk));
      chunk.piece = transfer.Claim();
      if (!chunk.piece.has_value()) continue;
      SLUICE_RETURN_IF_ERROR(BeginPiece(transfer, chunk));
      any_in_flight = true;
    }
  }
  return absl::OkStatus();
}

absl::Status CopyWorker::BeginPiece(const Transfer& transfer, const StagingBuffer& chunk) {
  const auto& [destination, source, bytes] = *chunk.piece;
  StreamBackend& stream = transfer.stream();
  switch (transfer.direction()) {
    case Direction::kToDevice:
      UncachedCopy(chunk.memory, static_cast<const std::byte*>(internal::ToPointer(source)), bytes);
      SLUICE_RETURN_IF_ERROR(stream.Copy(destination, chunk.memory, bytes));
      break;
    case Direction::kFromFile:
      SLUICE_RETURN_IF_ERROR(internal::ReadAt(transfer.file(), source, chunk.memory, bytes));
      SLUICE_RETURN_IF_ERROR(stream.Copy(destination, chunk.memory, bytes));
      break;
    case Direction::kToHost:
      SLUICE_RETURN_IF_ERROR(stream.Copy(chunk.memory, internal::ToPointer(source), bytes));
      break;
  }
  return stream.Record(*chunk.moved);
}

absl::Status CopyWorker::FinishPiece(const Transfer& transfer, const StagingBuffer& chunk) {
  SLUICE_RETURN_IF_ERROR(chunk.moved->Synchronize());
  if (transfer.direction() == Direction::kToHost) {
    UncachedCopy(chunk.piece->destination, chunk.memory, chunk.piece->bytes);
  }
  return absl::OkStatus();
}

void CopyWorkerPool::AddTraffic(uint64_t bytes) {
  MutexLock lock(mutex_);
  unspent_traffic_ += bytes;
}

CopyWorkers CopyWorkerPool::Borrow(int count) {
  CopyWorkers workers;
  {
    MutexLock lock(mutex_);
    for (; count > 0 && !idle_.empty(); --count) {
      workers.push_back(std::move(idle_.back()));
      idle_.pop_back();
    }
  }
  for (; count > 0; --count) {
    std::unique_ptr<CopyWorker> worker = Grow();
    if (worker == nullptr) break;
    workers.push_back(std::move(worker));
  }
  return workers;
}

void CopyWorkerPool::Return(CopyWorkers workers) {
  MutexLock lock(mutex_);
  for (std::unique_ptr<CopyWorker>& worker : workers) idle_.push_back(std::move(worker));
}

uint64_t CopyWorkerPool::pinned_bytes() const {
  MutexLock lock(mutex_);
  return size_ * options_.worker_bytes();
}

std::unique_ptr<CopyWorker> CopyWorkerPool::Grow() {
  {
    const uint64_t price = options_.worker_bytes() * options_.traffic_per_pinned_byte;
    MutexLock lock(mutex_);
    const int needed = std::max(kMinWorkers - size_, 1);
    if (size_ == options_.max_workers || unspent_traffic_ < needed * price) return nullptr;
    unspent_traffic_ -= price;
    ++size_;
  }
  absl::StatusOr<std::unique_ptr<CopyWorker>> worker = CopyWorker::Create(device_, options_);
  if (worker.ok()) return *std::move(worker);
  // The copy can do without a worker, so it does not fail. The pool grows after new traffic.
  MutexLock lock(mutex_);
  unspent_traffic_ = 0;
  --size_;
  return nullptr;
}

}  // namespace sluice::cuda
