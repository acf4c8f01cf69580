// Checks the views of one BLAS call against their memory and against each other, and lists the
// memory that they use, for the stream and for observers.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/footprint.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/matrix.h"
#include "stream_executor/observer.h"

namespace sluice::internal {

// "a (2 x 3, f32)", "x (5, c64)".
std::string Describe(absl::string_view name, const ConstMatrix& matrix);
std::string Describe(absl::string_view name, const ConstVector& vector);

inline bool IsConjugated(const ConstMatrix& matrix) {
  return matrix.conjugated && IsComplex(matrix.type);
}
inline bool IsConjugated(const ConstVector& vector) {
  return vector.conjugated && IsComplex(vector.type);
}

// A batched view, or a list of like views, as one operand.
struct Batch {
  // The first view, with the whole batch's count and, if it is even, its stride.
  ConstMatrix matrix;
  // Empty if the matrices are evenly spaced.
  absl::Span<std::byte* const> addresses;
};

// The memory that one BLAS call uses. Each Add checks a view against its memory.
//
// A small GEMM's time is all on the host, so success is inline here and the wording of errors is
// not.
class Operands {
 public:
  absl::Status Add(const char* name, const ConstMatrix& matrix, Access access) {
    const Flaw flaw = AddView(name, matrix, access);
    return flaw == Flaw::kNone ? absl::OkStatus() : Refuse(name, matrix, flaw);
  }
  absl::Status Add(const char* name, const ConstVector& vector, Access access);
  // Adds the first element of `memory`.
  absl::Status AddElement(const char* name, const DeviceMemory<const std::byte>& memory,
                          uint64_t element_bytes, Access access);
  // `views` is not empty. The result is valid as long as this object.
  template <typename View>
  absl::StatusOr<Batch> AddBatch(const char* name, absl::Span<const View> views, Access access) {
    absl::StatusOr<Batch> batch = Batch{views[0]};
    if (absl::Status status = views.size() == 1 ? Add(name, batch->matrix, access)
                                                : AddList(name, views, access, *batch);
        !status.ok()) {
      batch = std::move(status);
    }
    return batch;
  }

  // The range of each operand, from its first element to its last.
  absl::Span<const Operand> uses() const { return uses_; }

  // For observers: each operand as ForEachRun gives it.
  std::vector<MemoryAccess> Accesses(bool is_exact) const;
  // Refuses an output that shares memory with another operand.
  absl::Status CheckOverlap() const;

 private:
  enum class Flaw : uint8_t {
    kNone,
    kNegative,
    kShortLeadingDimension,
    kUnknownType,
    kMisaligned,
    kConjugatedOutput,
    kOutOfBounds,
    kOverlapsItself,
  };

  // Says what is wrong without naming the view.
  static absl::Status Explain(const ConstMatrix& view, Flaw flaw);
  static absl::Status Refuse(absl::string_view name, const ConstMatrix& view, Flaw flaw);

  Flaw AddView(const char* name, const ConstMatrix& view, Access access);
  template <typename View>
  absl::Status AddList(const char* name, absl::Span<const View> views, Access access, Batch& batch);
  absl::Status CheckManyOverlaps() const;
  absl::Status CheckPair(size_t first, size_t second) const;

  absl::InlinedVector<Operand, 6> uses_;
  // One for each use. That of an empty use is meaningless.
  absl::InlinedVector<Footprint, 6> footprints_;
  std::vector<std::vector<std::byte*>> address_lists_;
};

}  // namespace sluice::internal
