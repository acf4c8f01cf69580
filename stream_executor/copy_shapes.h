// The operands of Stream::CopyStrided and Stream::CopyBatch, which do in one call what would take a
// Copy for each row or part.
//
//   // The top left 100 rows of 64 columns, from a matrix that has 1024, to a packed one.
//   stream.CopyStrided(StridedView(wide, 1024), StridedView(packed, 64), {64, 100});
//
//   stream.CopyBatch({{first_key, first_slot}, {second_key, second_slot}});

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "stream_executor/device_memory.h"

namespace sluice {

// `planes` of `rows`, each of which is `columns` adjacent elements.
struct CopyExtent {
  uint64_t columns = 0;
  uint64_t rows = 1;
  uint64_t planes = 1;
};

// Memory seen as planes of rows. The first row starts with the view, so use Slice for an offset.
template <typename T>
struct StridedView {
  StridedView(const DeviceMemory<T>& elements, uint64_t between_rows,
              std::optional<uint64_t> between_planes = std::nullopt)
      : memory(elements), row_stride(between_rows), plane_stride(between_planes) {}

  DeviceMemory<T> memory;
  // Elements from the start of one row to the start of the next: at least the number of columns.
  uint64_t row_stride;
  // The same for planes, which may interleave. Without it, each starts where its next row would.
  std::optional<uint64_t> plane_stride;
};

// One copy of a batch: all of `source`, to the start of `destination`.
struct CopyPart {
  template <typename From, typename To>
  CopyPart(const DeviceMemory<From>& from, const DeviceMemory<To>& to)
      : source(from.AsBytes()), destination(to.AsBytes()) {
    static_assert(std::is_same_v<std::remove_const_t<From>, To>,
                  "a copy needs one element type and a destination that is not const");
  }

  DeviceMemory<const std::byte> source;
  DeviceMemory<std::byte> destination;
};

namespace internal {

// A StridedView as a copy uses it. The strides still count elements.
struct StridedOperand {
  template <typename T>
  static StridedOperand Of(const StridedView<T>& view, Access access, const char* name) {
    return {Operand::Of(view.memory, access, name), view.row_stride, view.plane_stride};
  }

  Operand memory;
  uint64_t row_stride = 0;
  std::optional<uint64_t> plane_stride;
};

}  // namespace internal
}  // namespace sluice
