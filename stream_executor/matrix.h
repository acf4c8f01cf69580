// Memory seen as matrices and vectors. The routine that takes a view checks it against its memory.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "stream_executor/data_type.h"
#include "stream_executor/device_memory.h"

namespace sluice {

enum class Layout : uint8_t { kRowMajor, kColumnMajor };

// Matrix or ConstMatrix, usually made by RowMajor or ColumnMajor.
template <typename Byte>
struct BasicMatrix {
  // The same memory with rows and columns exchanged.
  BasicMatrix Transposed() const {
    BasicMatrix result = *this;
    std::swap(result.rows, result.columns);
    result.layout = layout == Layout::kRowMajor ? Layout::kColumnMajor : Layout::kRowMajor;
    return result;
  }

  // The conjugate transpose, for inputs.
  BasicMatrix Adjoint() const {
    BasicMatrix result = Transposed();
    result.conjugated = !conjugated;
    return result;
  }

  // `count` such matrices, `stride` elements apart. With no stride, each follows the last.
  BasicMatrix Batched(int64_t count, std::optional<int64_t> stride = std::nullopt) const {
    BasicMatrix result = *this;
    result.batch_count = count;
    const int64_t lines = layout == Layout::kRowMajor ? rows : columns;
    if (stride.has_value()) {
      result.batch_stride = *stride;
    } else if (__builtin_mul_overflow(lines, leading_dimension, &result.batch_stride)) {
      result.batch_stride = INT64_MAX;
    }
    return result;
  }

  // A Matrix converts to a ConstMatrix.
  template <typename To, typename = std::enable_if_t<std::is_same_v<To, const Byte>>>
  operator BasicMatrix<To>() const {  // NOLINT(google-explicit-constructor)
    return {memory,      type,         rows,      columns, layout, leading_dimension,
            batch_count, batch_stride, conjugated};
  }

  DeviceMemory<Byte> memory;
  DataType type = DataType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  Layout layout = Layout::kRowMajor;
  // Elements from the start of one row (or column, if column-major) to the start of the next.
  int64_t leading_dimension = 0;
  // An input with a count of one serves every matrix of a batched output.
  int64_t batch_count = 1;
  int64_t batch_stride = 0;
  // Whether the elements are read as their complex conjugates. It means nothing for a real type.
  bool conjugated = false;
};

using Matrix = BasicMatrix<std::byte>;
using ConstMatrix = BasicMatrix<const std::byte>;

namespace internal {
template <typename T>
using MatrixOf = std::conditional_t<std::is_const_v<T>, ConstMatrix, Matrix>;
}  // namespace internal

// With no leading dimension, the matrix is packed.
template <typename T>
internal::MatrixOf<T> RowMajor(const DeviceMemory<T>& memory, int64_t rows, int64_t columns,
                               std::optional<int64_t> leading_dimension = std::nullopt) {
  return {memory.AsBytes(), DataTypeOf<T>(),   rows,
          columns,          Layout::kRowMajor, leading_dimension.value_or(columns)};
}

template <typename T>
internal::MatrixOf<T> ColumnMajor(const DeviceMemory<T>& memory, int64_t rows, int64_t columns,
                                  std::optional<int64_t> leading_dimension = std::nullopt) {
  return RowMajor(memory, columns, rows, leading_dimension).Transposed();
}

// Vector or ConstVector. A DeviceMemory converts to the vector of all its elements; see also
// Strided.
template <typename Byte>
struct BasicVector {
  BasicVector() = default;

  template <typename T, typename = std::enable_if_t<std::is_const_v<Byte> || !std::is_const_v<T>>>
  BasicVector(const DeviceMemory<T>& elements)  // NOLINT(google-explicit-constructor)
      : memory(elements.AsBytes()),
        type(DataTypeOf<T>()),
        size(static_cast<int64_t>(elements.size())) {}

  // A Vector converts to a ConstVector.
  template <typename From, typename = std::enable_if_t<std::is_same_v<const From, Byte>>>
  BasicVector(const BasicVector<From>& other)  // NOLINT(google-explicit-constructor)
      : memory(other.memory),
        type(other.type),
        size(other.size),
        stride(other.stride),
        conjugated(other.conjugated) {}

  DeviceMemory<Byte> memory;
  DataType type = DataType::kF32;
  int64_t size = 0;
  // Elements from one to the next: at least 1.
  int64_t stride = 1;
  bool conjugated = false;
};

using Vector = BasicVector<std::byte>;
using ConstVector = BasicVector<const std::byte>;

namespace internal {
template <typename T>
using VectorOf = std::conditional_t<std::is_const_v<T>, ConstVector, Vector>;
}  // namespace internal

// `size` elements of `memory`, `stride` apart.
template <typename T>
internal::VectorOf<T> Strided(const DeviceMemory<T>& memory, int64_t size, int64_t stride) {
  internal::VectorOf<T> vector = memory;
  vector.size = size;
  vector.stride = stride;
  return vector;
}

// For Blas::Dot and Blas::Ger.
inline ConstVector Conjugated(ConstVector vector) {
  vector.conjugated = !vector.conjugated;
  return vector;
}

}  // namespace sluice
