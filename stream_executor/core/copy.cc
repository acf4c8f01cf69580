// A stream's copies between views, and with ordinary host memory.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/footprint.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/buffer.h"
#include "stream_executor/copy_shapes.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

using internal::CoreOf;
using internal::DeviceLink;
using internal::Footprint;
using internal::Operand;
using internal::Reach;
using internal::StreamCore;
using internal::Timeline;
using internal::ToAddress;
using PageableCopy = decltype(&ExecutorBackend::CopyToPageable);
using Piece = StreamBackend::CopyPiece;

// A batch of this many allocates nothing.
constexpr size_t kFewParts = 16;

// Ordinary host memory as an operand. It is copied as pinned memory is, and the caller waits.
Operand Pageable(MemoryAccess range, const char* name) {
  range.custody = Custody::kCall;
  return {range, {nullptr, 0, MemoryKind::kPinned}, name};
}

// Adopted memory counts as being on the stream's own device.
DeviceLink& OwnerOf(const StreamCore& core, const Operand& operand) {
  const internal::Slot* slot = operand.origin.slot;
  return slot != nullptr ? slot->issuer().table().device() : core.device();
}

// Whether the stream's kernels could use the memory.
bool CanAddress(const StreamCore& core, const Operand& operand) {
  const DeviceLink& owner = OwnerOf(core, operand);
  return &owner == &core.device() || operand.origin.kind != MemoryKind::kDevice ||
         core.device().HasPeer(owner);
}

// Copies `piece`, which lies within the two operands.
absl::Status EnqueueCopy(StreamCore& core, const Operand& source, const Operand& destination,
                         const Piece& piece) {
  if (source.origin.kind != MemoryKind::kDevice || destination.origin.kind != MemoryKind::kDevice ||
      (CanAddress(core, source) && CanAddress(core, destination))) {
    return core.backend().Copy(piece.destination, piece.source, piece.bytes);
  }
  return core.backend().CopyAcrossDevices(piece.destination, OwnerOf(core, destination).backend(),
                                          piece.source, OwnerOf(core, source).backend(),
                                          piece.bytes);
}

Piece PieceOf(const Operand& source, const Operand& destination) {
  return {const_cast<void*>(destination.range.address), source.range.address, source.range.bytes};
}

absl::Status TooSmallError(uint64_t source_bytes, uint64_t destination_bytes) {
  return absl::OutOfRangeError(absl::StrCat(
      "the source has ", source_bytes, " bytes, but the destination only ", destination_bytes));
}

absl::Status OverlapError() {
  return absl::InvalidArgumentError("the source and the destination overlap");
}

absl::Status CopyBytes(StreamCore& core, absl::string_view name, const Operand& source,
                       Operand destination, SourceLocation location,
                       PageableCopy pageable_copy = nullptr) {
  const uint64_t bytes = source.range.bytes;
  if (bytes > destination.range.bytes) {
    return core.Explain(name, TooSmallError(bytes, destination.range.bytes));
  }
  destination.range.bytes = bytes;
  const Operand operands[] = {source, destination};
  const Timeline::Call call(core.timeline());
  SLUICE_RETURN_IF_ERROR(core.Prepare(name, location, operands, Reach::kAnyDevice));
  if (bytes == 0) return absl::OkStatus();
  if (internal::Overlap(source.range, destination.range)) return core.Explain(name, OverlapError());
  const Piece piece = PieceOf(source, destination);
  const absl::Status enqueued = pageable_copy == nullptr
                                    ? EnqueueCopy(core, source, destination, piece)
                                    : (core.device().backend().*pageable_copy)(
                                          core.backend(), piece.destination, piece.source, bytes);
  SLUICE_RETURN_IF_ERROR(core.Explain(name, enqueued));
  core.Notify(OperationKind::kCopy, name, location, operands);
  return absl::OkStatus();
}

// `a * b + c`, or the largest number if that overflows.
uint64_t MultiplyAdd(uint64_t a, uint64_t b, uint64_t c = 0) {
  uint64_t result = 0;
  const bool overflows =
      __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
  return overflows ? UINT64_MAX : result;
}

// The bytes that `extent`, which is not empty, covers of one side. They are within its view.
absl::StatusOr<Footprint> FootprintOf(const internal::StridedOperand& side, CopyExtent extent,
                                      uint64_t element_bytes) {
  const Operand& memory = side.memory;
  if (extent.rows > 1 && side.row_stride < extent.columns) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the %s's rows are %d elements apart, but have %d", memory.name,
                        side.row_stride, extent.columns));
  }
  const uint64_t plane_stride =
      side.plane_stride.value_or(MultiplyAdd(extent.rows, side.row_stride));
  const uint64_t span = MultiplyAdd(extent.planes - 1, plane_stride,
                                    MultiplyAdd(extent.rows - 1, side.row_stride, extent.columns));
  const uint64_t start = ToAddress(memory.range.address);
  // An adopted view may claim any size.
  const uint64_t size = std::min(memory.range.bytes, UINT64_MAX - 1 - start) / element_bytes;
  if (span > size) {
    return absl::OutOfRangeError(absl::StrFormat(
        "the copy spans %d elements of the %s, which has %d", span, memory.name, size));
  }
  // A stride that nothing steps over may be anything.
  return Footprint{
      .start = start,
      .line_bytes = extent.columns * element_bytes,
      .lines = extent.rows,
      .line_stride = (extent.rows > 1 ? side.row_stride : extent.columns) * element_bytes,
      .count = extent.planes,
      .group_stride = extent.planes > 1 ? plane_stride * element_bytes : 0};
}

// The copy from one footprint to another of the same shape, in as few rows and planes as it can be.
StreamBackend::StridedCopy Simplified(const Footprint& from, const Footprint& to) {
  StreamBackend::StridedCopy copy{.first_row = {internal::ToPointer(to.start),
                                                internal::ToPointer(from.start), from.line_bytes},
                                  .rows = {from.lines, to.line_stride, from.line_stride},
                                  .planes = {from.count, to.group_stride, from.group_stride}};
  auto join_adjacent_rows = [&] {
    uint64_t& bytes = copy.first_row.bytes;
    if (copy.rows.destination_stride != bytes || copy.rows.source_stride != bytes) return;
    bytes *= copy.rows.count;
    copy.rows = {1, bytes, bytes};
  };
  join_adjacent_rows();
  if (copy.rows.count == 1 && copy.planes.source_stride >= copy.first_row.bytes) {
    copy.rows = std::exchange(copy.planes, {});
  } else if (copy.planes.destination_stride == copy.rows.count * copy.rows.destination_stride &&
             copy.planes.source_stride == copy.rows.count * copy.rows.source_stride) {
    copy.rows.count *= std::exchange(copy.planes, {}).count;
  }
  join_adjacent_rows();
  return copy;
}

// InvalidArgument if a part's destination shares a byte with any source or another destination.
absl::Status CheckApart(absl::Span<const CopyPart> parts) {
  struct Written {
    uint64_t start;
    uint64_t end;
    size_t part;
  };
  absl::InlinedVector<Written, kFewParts> written;
  written.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t start = ToAddress(parts[i].destination.data());
    if (!parts[i].source.empty()) written.push_back({start, start + parts[i].source.size(), i});
  }
  if (written.empty()) return absl::OkStatus();
  auto by_start = [](const Written& a, const Written& b) { return a.start < b.start; };
  if (!absl::c_is_sorted(written, by_start)) absl::c_sort(written, by_start);

  auto error = [](const Written& range, const char* side, size_t other) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the destination of parts[%d] overlaps the %s of parts[%d]", range.part, side, other));
  };
  for (size_t i = 1; i < written.size(); ++i) {
    if (written[i - 1].end > written[i].start)
      return error(written[i - 1], "destination", written[i].part);
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t start = ToAddress(parts[i].source.data());
    const uint64_t end = start + parts[i].source.size();
    if (start == end || end <= written.front().start || start >= written.back().end) continue;
    const auto next =
        absl::c_partition_point(written, [&](const Written& range) { return range.end <= start; });
    if (next->start < end) return error(*next, "source", i);
  }
  return absl::OkStatus();
}

std::array<Operand, 2> OperandsOf(const CopyPart& part) {
  std::array operands{Operand::Of(part.source, Access::kRead, "source"),
                      Operand::Of(part.destination, Access::kWrite, "destination")};
  operands[1].range.bytes = part.source.size();
  return operands;
}

}  // namespace

absl::Status StreamBackend::CopyStrided(const StridedCopy& copy) {
  return copy.ForEachRow(
      [&](const Piece& row) { return Copy(row.destination, row.source, row.bytes); });
}

absl::Status StreamBackend::CopyBatch(absl::Span<const CopyPiece> pieces) {
  for (const Piece& piece : pieces) {
    SLUICE_RETURN_IF_ERROR(Copy(piece.destination, piece.source, piece.bytes));
  }
  return absl::OkStatus();
}

absl::Status StreamBackend::StridedCopy::ForEachRow(
    absl::FunctionRef<absl::Status(const CopyPiece&)> visit) const {
  for (uint64_t plane = 0; plane < planes.count; ++plane) {
    const Piece first = planes.Step(first_row, plane);
    for (uint64_t row = 0; row < rows.count; ++row)
      SLUICE_RETURN_IF_ERROR(visit(rows.Step(first, row)));
  }
  return absl::OkStatus();
}

absl::Status Stream::CopyUntyped(const Operand& source, const Operand& destination,
                                 SourceLocation location) {
  return CopyBytes(CoreOf(*this), "Copy", source, destination, location);
}

absl::Status Stream::CopyStridedUntyped(const internal::StridedOperand& source,
                                        const internal::StridedOperand& destination,
                                        CopyExtent extent, uint64_t element_bytes,
                                        SourceLocation location) {
  constexpr char kName[] = "CopyStrided";
  StreamCore& core = CoreOf(*this);
  if (extent.columns == 0 || extent.rows == 0 || extent.planes == 0) {
    return core.device().CheckUsable(kName);
  }
  Operand operands[] = {source.memory, destination.memory};
  Footprint footprints[2];
  for (const int i : {0, 1}) {
    const auto found = FootprintOf(i == 0 ? source : destination, extent, element_bytes);
    if (!found.ok()) return core.Explain(kName, found.status());
    footprints[i] = *found;
    operands[i].range.bytes = found->Span();
  }
  const Timeline::Call call(core.timeline());
  SLUICE_RETURN_IF_ERROR(core.Prepare(kName, location, operands, Reach::kAnyDevice));
  const auto& [from, to] = footprints;
  if (internal::Overlap(from, to)) return core.Explain(kName, OverlapError());
  if (internal::OverlapsItself(to)) {
    return core.Explain(kName, absl::InvalidArgumentError("the destination's planes overlap"));
  }

  const StreamBackend::StridedCopy copy = Simplified(from, to);
  const bool is_one_call = (copy.rows.count > 1 || copy.planes.count > 1) &&
                           CanAddress(core, operands[0]) && CanAddress(core, operands[1]);
  SLUICE_RETURN_IF_ERROR(core.Explain(
      kName, is_one_call ? backend_.CopyStrided(copy) : copy.ForEachRow([&](const Piece& row) {
        return EnqueueCopy(core, operands[0], operands[1], row);
      })));

  if (!core.device().observers().active()) return absl::OkStatus();
  std::vector<MemoryAccess> accesses;
  for (const int i : {0, 1}) {
    internal::ForEachRun(footprints[i], [&](internal::AddressRange run, bool is_exact) {
      MemoryAccess& access = accesses.emplace_back(internal::Observed(operands[i]));
      access.address = internal::ToPointer(run.start);
      access.bytes = run.bytes;
      access.is_exact = is_exact;
    });
  }
  core.Notify(
      {.kind = OperationKind::kCopy, .name = kName, .location = location, .accesses = accesses});
  return absl::OkStatus();
}

absl::Status Stream::CopyBatch(absl::Span<const CopyPart> parts, SourceLocation location) {
  constexpr char kName[] = "CopyBatch";
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable(kName));
  const Timeline::Call call(core.timeline());
  absl::InlinedVector<Piece, kFewParts> pieces;
  pieces.reserve(parts.size());
  // These have memory of a device that is no peer, and need a call each.
  std::vector<const CopyPart*> distant;
  for (const CopyPart& part : parts) {
    const auto operands = OperandsOf(part);
    const absl::Status status =
        part.source.size() <= part.destination.size()
            ? core.Prepare(kName, location, operands, Reach::kAnyDevice)
            : core.Explain(kName, TooSmallError(part.source.size(), part.destination.size()));
    if (!status.ok()) {
      return internal::WithContext(absl::StrFormat("parts[%d]", &part - parts.data()), status);
    }
    if (part.source.empty()) continue;
    if (CanAddress(core, operands[0]) && CanAddress(core, operands[1])) {
      pieces.emplace_back(PieceOf(operands[0], operands[1])).is_adopted =
          operands[0].origin.slot == nullptr || operands[1].origin.slot == nullptr;
    } else {
      distant.push_back(&part);
    }
  }
  SLUICE_RETURN_IF_ERROR(core.Explain(kName, CheckApart(parts)));

  for (const CopyPart* part : distant) {
    const auto [source, destination] = OperandsOf(*part);
    SLUICE_RETURN_IF_ERROR(
        core.Explain(kName, EnqueueCopy(core, source, destination, PieceOf(source, destination))));
  }
  if (!pieces.empty()) SLUICE_RETURN_IF_ERROR(core.Explain(kName, backend_.CopyBatch(pieces)));

  if (!core.device().observers().active()) return absl::OkStatus();
  std::vector<Operand> operands;
  for (const CopyPart& part : parts) absl::c_copy(OperandsOf(part), std::back_inserter(operands));
  core.Notify(OperationKind::kCopy, kName, location, operands);
  return absl::OkStatus();
}

absl::Status Stream::CopyFromPageable(MemoryAccess source, const Operand& destination,
                                      SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("CopyToDevice"));
  SLUICE_RETURN_IF_ERROR(CopyBytes(core, "CopyToDevice", Pageable(source, "source"), destination,
                                   location, &ExecutorBackend::CopyFromPageable));
  if (source.bytes == 0) return absl::OkStatus();
  // A driver may read the source after its call has returned. Observers do not hear of this wait,
  // because callers are not promised it.
  return core.Explain("CopyToDevice", core.timeline().Synchronize(backend_));
}

absl::Status Stream::CopyToPageable(const Operand& source, MemoryAccess destination,
                                    SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("CopyToHost"));
  const internal::Prerequisites awaited = core.prerequisites();
  SLUICE_RETURN_IF_ERROR(CopyBytes(core, "CopyToHost", source, Pageable(destination, "destination"),
                                   location, &ExecutorBackend::CopyToPageable));
  SLUICE_RETURN_IF_ERROR(core.Drain(location));
  return core.Settle("CopyToHost", awaited, awaited.Check());
}

}  // namespace sluice
