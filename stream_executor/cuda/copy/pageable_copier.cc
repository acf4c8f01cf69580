#include "stream_executor/cuda/copy/pageable_copier.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

// A copy with no workers asks again after the driver has moved this many chunks' worth.
constexpr uint64_t kChunksBetweenTries = 16;
constexpr uint64_t kPageBytes = 4096;

// What the driver knows of an address. The type is zero if it knows nothing: the memory is
// pageable.
struct Placement {
  unsigned type = 0;
  unsigned is_unified = 0;
  int device = 0;
};

absl::StatusOr<Placement> PlacementOf(const Context& context, const void* address) {
  Placement placement;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* values[] = {&placement.type, &placement.is_unified, &placement.device};
  SLUICE_RETURN_IF_ERROR(Call(context, &Driver::PointerGetAttributes, std::size(attributes),
                              attributes, values, reinterpret_cast<CUdeviceptr>(address)));
  return placement;
}

CopyRange RangeOf(void* destination, const void* source, uint64_t bytes) {
  return {static_cast<std::byte*>(destination), internal::ToAddress(source), bytes};
}

uint64_t DivideUp(uint64_t dividend, uint64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

}  // namespace

absl::Status PageableCopier::ToDevice(StreamBackend& stream, void* destination, const void* source,
                                      uint64_t bytes) {
  // Earlier work may write the source, and the driver too may read that as soon as it is called.
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  SLUICE_ASSIGN_OR_RETURN(const bool stage, IsWorthStaging(source, destination, bytes));
  if (!stage) return stream.Copy(destination, source, bytes);
  return CopyLarge(stream, Direction::kToDevice, /*file=*/-1,
                   {RangeOf(destination, source, bytes)});
}

absl::Status PageableCopier::ToHost(StreamBackend& stream, void* destination, const void* source,
                                    uint64_t bytes) {
  SLUICE_ASSIGN_OR_RETURN(const bool stage, IsWorthStaging(destination, source, bytes));
  if (!stage) return stream.Copy(destination, source, bytes);
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  return CopyLarge(stream, Direction::kToHost, /*file=*/-1, {RangeOf(destination, source, bytes)});
}

absl::Status PageableCopier::FromFile(StreamBackend& stream, int file,
                                      absl::Span<const ExecutorBackend::FileRead> reads) {
  std::vector<CopyRange> ranges;
  uint64_t bytes = 0;
  for (const ExecutorBackend::FileRead& read : reads) {
    ranges.push_back({static_cast<std::byte*>(read.destination), read.offset, read.bytes});
    bytes += read.bytes;
  }
  if (bytes < options_.min_staged_bytes)
    return device_.ExecutorBackend::CopyFromFile(stream, file, reads);
  return CopyLarge(stream, Direction::kFromFile, file, std::move(ranges));
}

absl::StatusOr<bool> PageableCopier::IsWorthStaging(const void* host, const void* device,
                                                    uint64_t bytes) const {
  if (bytes < options_.min_staged_bytes) return false;
  SLUICE_ASSIGN_OR_RETURN(const Placement near, PlacementOf(context_, host));
  if (near.type != 0) return false;
  // For any other memory, the bytes may not cross this card's link at all.
  SLUICE_ASSIGN_OR_RETURN(const Placement far, PlacementOf(context_, device));
  return far.type == CU_MEMORYTYPE_DEVICE && far.is_unified == 0 && far.device == context_.device();
}

int PageableCopier::MostWorkers(Direction direction) const {
  return direction == Direction::kFromFile
             ? options_.max_workers
             : std::min(options_.max_workers, options_.max_workers_for_memory);
}

uint64_t PageableCopier::PieceBytes(Direction direction, uint64_t bytes) const {
  const uint64_t chunks =
      static_cast<uint64_t>(MostWorkers(direction)) * options_.chunks_per_worker;
  return std::clamp(DivideUp(bytes, chunks * kPageBytes) * kPageBytes, options_.min_piece_bytes,
                    options_.chunk_bytes);
}

CopyWorkers PageableCopier::BorrowFor(Direction direction, uint64_t bytes, const Affinity& cpus) {
  // Each piece gets a worker, if there are that many.
  const auto useful = static_cast<int>(
      std::min<uint64_t>(MostWorkers(direction), DivideUp(bytes, PieceBytes(direction, bytes))));
  const bool is_small_download =
      direction == Direction::kToHost && bytes < options_.small_download_bytes;
  const int least = std::max(
      kMinWorkers, is_small_download ? std::min(useful, options_.workers_for_small_download) : 0);
  const int wanted = options_.oversubscribe ? useful : std::min(useful, cpus.count());
  CopyWorkers workers = workers_.Borrow(wanted >= least ? wanted : 0);
  if (workers.size() < static_cast<size_t>(least)) workers_.Return(std::exchange(workers, {}));
  return workers;
}

absl::Status PageableCopier::CopyLarge(StreamBackend& stream, Direction direction, int file,
                                       std::vector<CopyRange> ranges) {
  const Affinity cpus = Affinity::OfThisThread();
  uint64_t bytes_left = 0;
  for (const CopyRange& range : ranges) bytes_left += range.bytes;
  workers_.AddTraffic(bytes_left);
  Transfer transfer(stream, direction, file, std::move(ranges), PieceBytes(direction, bytes_left));
  absl::Status status;
  while (status.ok() && bytes_left > 0) {
    CopyWorkers workers = BorrowFor(direction, bytes_left, cpus);
    if (!workers.empty()) {
      staged_bytes_ += std::exchange(bytes_left, 0);
      status = Stage(transfer, workers, cpus);
    } else if (const auto slice = transfer.Claim(kChunksBetweenTries * options_.chunk_bytes)) {
      bytes_left -= slice->bytes;
      status = CopyUnstaged(transfer, *slice);
    }
    // What was enqueued may still be using the chunks or the caller's memory. If the wait fails
    // too, the device has stopped and is using neither.
    if (!status.ok()) stream.Synchronize().IgnoreError();
    workers_.Return(std::move(workers));
  }
  return status;
}

absl::Status PageableCopier::CopyUnstaged(const Transfer& transfer, CopyRange range) {
  if (transfer.direction() == Direction::kFromFile) {
    return device_.ExecutorBackend::CopyFromFile(transfer.stream(), transfer.file(),
                                                 {{range.destination, range.source, range.bytes}});
  }
  return transfer.stream().Copy(range.destination, internal::ToPointer(range.source), range.bytes);
}

absl::Status PageableCopier::Stage(Transfer& transfer, const CopyWorkers& workers,
                                   const Affinity& cpus) {
  // This thread works the first worker itself.
  const auto helpers = absl::MakeConstSpan(workers).subspan(1);
  for (const auto& worker : helpers) worker->Start(transfer, cpus);
  absl::Status status = workers.front()->Run(transfer);
  for (const auto& worker : helpers) status.Update(worker->Join());
  return status;
}

}  // namespace sluice::cuda
