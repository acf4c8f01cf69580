#include "stream_executor/cuda/backend/transfers.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/cuda/backend/cuda_kernel.h"
#include "stream_executor/cuda/backend/cuda_module.h"
#include "stream_executor/cuda/backend/transfer_arguments.h"
#include "stream_executor/cuda/backend/transfer_fatbin.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

using internal::ToAddress;
using CopyPiece = StreamBackend::CopyPiece;
using StridedCopy = StreamBackend::StridedCopy;

// The driver's limit on the stride of rows: CU_DEVICE_ATTRIBUTE_MAX_PITCH of every card.
constexpr uint64_t kLargestPitch = INT32_MAX;
// A larger piece takes long enough to hide a call of its own.
constexpr uint64_t kLargestBatchedPiece = 4 << 20;
// Every piece of a launch gets as many blocks as its largest needs, up to this.
constexpr uint64_t kMostBlocksPerPiece = 64;

uint64_t TilesOf(uint64_t bytes) { return (bytes - 1) / kTransferTileBytes + 1; }

template <typename Arguments>
absl::Status LaunchTransfer(KernelBackend& kernel, CUstream stream, Dim3 grid,
                            Arguments& arguments) {
  void* values[] = {&arguments, nullptr};
  return static_cast<CudaKernel&>(kernel).Launch(stream, {grid, kTransferThreads}, values);
}

template <uint32_t kCapacity>
absl::Status LaunchCopies(KernelBackend& kernel, CUstream stream,
                          absl::Span<const CopyPiece> pieces) {
  CopyArguments<kCapacity> batch{};
  uint64_t largest = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    batch.destinations[i] = static_cast<uint8_t*>(pieces[i].destination);
    batch.sources[i] = static_cast<const uint8_t*>(pieces[i].source);
    batch.bytes[i] = static_cast<uint32_t>(pieces[i].bytes);
    largest = std::max(largest, pieces[i].bytes);
  }
  const Dim3 grid(std::min(TilesOf(largest), kMostBlocksPerPiece), pieces.size());
  return LaunchTransfer(kernel, stream, grid, batch);
}

template <typename Word>
Word WordAt(absl::Span<const std::byte> pattern, size_t offset) {
  Word word = 0;
  std::memcpy(&word, pattern.data() + offset, sizeof(word));
  return word;
}

bool FitsWords(CUdeviceptr destination, absl::Span<const std::byte> pattern, size_t width) {
  return pattern.size() % width == 0 && destination % width == 0;
}

// The widest memset that writes the pattern, or zero.
size_t MemsetWidth(CUdeviceptr destination, absl::Span<const std::byte> pattern) {
  for (const size_t width : {4, 2, 1}) {
    if (FitsWords(destination, pattern, width) &&
        std::equal(pattern.begin() + width, pattern.end(), pattern.begin())) {
      return width;
    }
  }
  return 0;
}

// Seen as a matrix with an element in each row, every column is a memset. That takes about a
// nanosecond an element.
absl::Status FillByColumns(const Context& context, CUstream stream, CUdeviceptr destination,
                           absl::Span<const std::byte> pattern, uint64_t count) {
  const size_t size = pattern.size();
  const size_t width = FitsWords(destination, pattern, 4) ? 4 : 1;
  for (size_t offset = 0; offset < size; offset += width) {
    SLUICE_RETURN_IF_ERROR(width == 4
                               ? Call(context, &Driver::MemsetD2D32Async, destination + offset,
                                      size, WordAt<uint32_t>(pattern, offset), 1, count, stream)
                               : Call(context, &Driver::MemsetD2D8Async, destination + offset, size,
                                      WordAt<uint8_t>(pattern, offset), 1, count, stream));
  }
  return absl::OkStatus();
}

// The driver's own calls cope with an address that is not the device's, where a kernel would fault.
bool HasMemoryAt(const Context& context, CUdeviceptr address) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  CUdeviceptr on_device = 0;
  void* value = &on_device;
  return Call(context, &Driver::PointerGetAttributes, 1, &attribute, &value, address).ok() &&
         on_device == address;
}

bool HasMemoryIn(const Context& context, CUdeviceptr start, uint64_t bytes) {
  return HasMemoryAt(context, start) && HasMemoryAt(context, start + bytes - 1);
}

FillArguments ArgumentsOfFill(void* destination, absl::Span<const std::byte> pattern,
                              uint64_t bytes) {
  constexpr size_t kWordBytes = sizeof(TransferWord);
  FillArguments fill{
      .period = static_cast<uint32_t>(std::lcm(pattern.size(), kWordBytes) / kWordBytes),
      .destination = static_cast<uint8_t*>(destination),
      .bytes = bytes};
  auto* const run = reinterpret_cast<std::byte*>(fill.words);
  size_t phase = -ToAddress(destination) % kWordBytes % pattern.size();
  for (size_t i = 0; i < fill.period * kWordBytes; ++i) {
    run[i] = pattern[phase];
    if (++phase == pattern.size()) phase = 0;
  }
  return fill;
}

// Whether the driver can take the axis for the rows of a copy.
bool CanBeRows(const StridedCopy::Axis& axis, uint64_t row_bytes) {
  const auto [least, most] = std::minmax(axis.destination_stride, axis.source_stride);
  return least >= row_bytes && most <= kLargestPitch;
}

// Whether the driver can take the planes too: on each side, they are a whole number of rows apart.
bool HasWholePlanes(const StridedCopy& copy) {
  auto is_whole = [&](uint64_t plane_stride, uint64_t row_stride) {
    const uint64_t height = plane_stride / row_stride;
    return plane_stride % row_stride == 0 && height >= copy.rows.count && height <= INT32_MAX;
  };
  return is_whole(copy.planes.destination_stride, copy.rows.destination_stride) &&
         is_whole(copy.planes.source_stride, copy.rows.source_stride);
}

// `Native` is CUDA_MEMCPY2D or CUDA_MEMCPY3D.
template <typename Native>
Native NativePlane(const CopyPiece& first_row, const StridedCopy::Axis& rows) {
  Native native{};  // NOLINT(bugprone-invalid-enum-default-initialization): set below.
  native.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  native.srcDevice = ToAddress(first_row.source);
  native.srcPitch = rows.source_stride;
  native.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  native.dstDevice = ToAddress(first_row.destination);
  native.dstPitch = rows.destination_stride;
  native.WidthInBytes = first_row.bytes;
  native.Height = rows.count;
  return native;
}

}  // namespace

std::unique_ptr<const TransferKernels> TransferKernels::Load(const Context& context) {
  auto kernels = std::make_unique<TransferKernels>();
  const absl::Status status = [&] {
    const RelaxedScope scope(context);
    SLUICE_ASSIGN_OR_RETURN(kernels->module, NewModule(context, TransferFatbin()));
    SLUICE_ASSIGN_OR_RETURN(kernels->fill, kernels->module->GetKernel(kFillKernel, {}, nullptr));
    SLUICE_ASSIGN_OR_RETURN(kernels->copy_few,
                            kernels->module->GetKernel(kCopyFewKernel, {}, nullptr));
    SLUICE_ASSIGN_OR_RETURN(kernels->copy_many,
                            kernels->module->GetKernel(kCopyManyKernel, {}, nullptr));
    return absl::OkStatus();
  }();
  // That code means that the build has no code which this card and driver can run.
  if (!absl::IsFailedPrecondition(status)) {
    internal::LogIfError("Loading the kernels that make wide fills and batches of copies quick",
                         status);
  }
  return status.ok() ? std::move(kernels) : nullptr;
}

absl::Status Transfers::Copy(const CopyPiece& piece) const {
  return Call(context, &Driver::MemcpyAsync, ToAddress(piece.destination), ToAddress(piece.source),
              piece.bytes, stream);
}

absl::Status Transfers::CopyStrided(StridedCopy copy) const {
  const uint64_t row_bytes = copy.first_row.bytes;
  // The two axes can change places. The better for rows is one that makes the copy one call, and
  // otherwise the longer.
  auto calls_for = [&](const StridedCopy& order) {
    if (!CanBeRows(order.rows, row_bytes)) return order.rows.count * order.planes.count;
    return HasWholePlanes(order) ? 1 : order.planes.count;
  };
  const StridedCopy exchanged{copy.first_row, copy.planes, copy.rows};
  if (calls_for(exchanged) < calls_for(copy)) copy = exchanged;

  if (!CanBeRows(copy.rows, row_bytes)) {
    return copy.ForEachRow([&](const CopyPiece& row) { return Copy(row); });
  }
  if (HasWholePlanes(copy)) {
    auto native = NativePlane<CUDA_MEMCPY3D>(copy.first_row, copy.rows);
    native.srcHeight = copy.planes.source_stride / copy.rows.source_stride;
    native.dstHeight = copy.planes.destination_stride / copy.rows.destination_stride;
    native.Depth = copy.planes.count;
    return Call(context, &Driver::Memcpy3DAsync, &native, stream);
  }
  for (uint64_t plane = 0; plane < copy.planes.count; ++plane) {
    const auto native =
        NativePlane<CUDA_MEMCPY2D>(copy.planes.Step(copy.first_row, plane), copy.rows);
    SLUICE_RETURN_IF_ERROR(Call(context, &Driver::Memcpy2DAsync, &native, stream));
  }
  return absl::OkStatus();
}

absl::Status Transfers::CopyBatch(absl::Span<const CopyPiece> pieces) const {
  while (!pieces.empty()) {
    auto is_batched = [&](size_t i) {
      if (kernels == nullptr || i == pieces.size()) return false;
      const CopyPiece& piece = pieces[i];
      return piece.bytes <= kLargestBatchedPiece &&
             (!piece.is_adopted ||
              (HasMemoryIn(context, ToAddress(piece.source), piece.bytes) &&
               HasMemoryIn(context, ToAddress(piece.destination), piece.bytes)));
    };
    size_t count = 0;
    while (count < kManyPieces && is_batched(count)) ++count;
    const auto next = pieces.first(std::max<size_t>(count, 1));
    SLUICE_RETURN_IF_ERROR(count <= 1 ? Copy(next[0])
                           : count <= kFewPieces
                               ? LaunchCopies<kFewPieces>(*kernels->copy_few, stream, next)
                               : LaunchCopies<kManyPieces>(*kernels->copy_many, stream, next));
    pieces.remove_prefix(next.size());
  }
  return absl::OkStatus();
}

absl::Status Transfers::Fill(void* destination, absl::Span<const std::byte> pattern, uint64_t count,
                             bool is_known) const {
  const CUdeviceptr address = ToAddress(destination);
  const uint64_t bytes = pattern.size() * count;
  switch (MemsetWidth(address, pattern)) {
    case 4:
      return Call(context, &Driver::MemsetD32Async, address, WordAt<uint32_t>(pattern, 0),
                  bytes / 4, stream);
    case 2:
      return Call(context, &Driver::MemsetD16Async, address, WordAt<uint16_t>(pattern, 0),
                  bytes / 2, stream);
    case 1:
      return Call(context, &Driver::MemsetD8Async, address, WordAt<uint8_t>(pattern, 0), bytes,
                  stream);
    default:
      break;
  }
  if (kernels == nullptr || !(is_known || HasMemoryIn(context, address, bytes))) {
    return FillByColumns(context, stream, address, pattern, count);
  }
  FillArguments fill = ArgumentsOfFill(destination, pattern, bytes);
  return LaunchTransfer(*kernels->fill, stream, static_cast<uint32_t>(TilesOf(bytes)), fill);
}

}  // namespace sluice::cuda
