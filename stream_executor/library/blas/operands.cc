#include "stream_executor/library/blas/operands.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/footprint.h"
#include "stream_executor/buffer.h"
#include "stream_executor/data_type.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/matrix.h"
#include "stream_executor/observer.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

// Up to here, comparing every pair of operands is quicker than sorting them.
constexpr size_t kFewOperands = 8;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename View>
absl::Status Named(absl::string_view name, const View& view, const absl::Status& status) {
  return absl::Status(status.code(), absl::StrCat(Describe(name, view), " ", status.message()));
}

int64_t LinesOf(const ConstMatrix& view) {
  return view.layout == Layout::kRowMajor ? view.rows : view.columns;
}

int64_t LineLengthOf(const ConstMatrix& view) {
  return view.layout == Layout::kRowMajor ? view.columns : view.rows;
}

// Counts from the view's first element to its last. The view is not empty, and has nothing
// negative.
absl::uint128 ElementsSpannedBy(const ConstMatrix& view) {
  auto product = [](uint64_t a, uint64_t b) { return absl::uint128(a) * b; };
  return product(view.batch_count - 1, view.batch_stride) +
         product(LinesOf(view) - 1, view.leading_dimension) +
         static_cast<uint64_t>(LineLengthOf(view));
}

bool MayConflict(const MemoryAccess& a, const MemoryAccess& b) {
  const auto distance =
      reinterpret_cast<uintptr_t>(a.address) - reinterpret_cast<uintptr_t>(b.address);
  return (distance < b.bytes || -distance < a.bytes) &&
         (a.access != Access::kRead || b.access != Access::kRead);
}

bool DifferOnlyInMemory(const ConstMatrix& a, const ConstMatrix& b) {
  return std::tie(a.type, a.rows, a.columns, a.layout, a.leading_dimension, a.conjugated) ==
         std::tie(b.type, b.rows, b.columns, b.layout, b.leading_dimension, b.conjugated);
}

bool ShareABuffer(absl::Span<const Operand> uses) {
  const Slot* const slot = uses.front().origin.slot;
  return slot != nullptr &&
         absl::c_all_of(uses, [&](const Operand& use) { return use.origin.slot == slot; });
}

// The distance between neighbours, if it is the same throughout and not negative.
std::optional<uint64_t> EvenSpacing(absl::Span<std::byte* const> addresses) {
  auto at = [&](size_t i) { return reinterpret_cast<uintptr_t>(addresses[i]); };
  for (size_t i = 1; i < addresses.size(); ++i) {
    if (at(i) < at(i - 1) || at(i) - at(i - 1) != at(1) - at(0)) return std::nullopt;
  }
  return at(1) - at(0);
}

}  // namespace

std::string Describe(absl::string_view name, const ConstMatrix& matrix) {
  const std::string batch = matrix.batch_count == 1 ? "" : absl::StrCat(matrix.batch_count, " of ");
  return absl::StrFormat("%s (%s%d x %d, %v)", name, batch, matrix.rows, matrix.columns,
                         matrix.type);
}

std::string Describe(absl::string_view name, const ConstVector& vector) {
  return absl::StrFormat("%s (%d, %v)", name, vector.size, vector.type);
}

absl::Status Operands::Explain(const ConstMatrix& view, Flaw flaw) {
  switch (flaw) {
    case Flaw::kNegative:
      return Invalid("has a negative dimension or batch stride");
    case Flaw::kShortLeadingDimension:
      return Invalid("needs a leading dimension of at least ", LineLengthOf(view), ", not ",
                     view.leading_dimension);
    case Flaw::kUnknownType:
      return Invalid("has an unknown type or layout");
    case Flaw::kMisaligned:
      return Invalid("is not aligned to its element size");
    case Flaw::kConjugatedOutput:
      return Invalid("is written, so it cannot be conjugated");
    case Flaw::kOutOfBounds:
      return absl::OutOfRangeError(absl::StrCat("spans ", ElementsSpannedBy(view),
                                                " elements, but its memory holds ",
                                                view.memory.size() / SizeOf(view.type)));
    case Flaw::kOverlapsItself:
      return Invalid("is written, but its matrices overlap at a batch stride of ",
                     view.batch_stride);
    case Flaw::kNone:
      break;
  }
  return absl::OkStatus();
}

absl::Status Operands::Refuse(absl::string_view name, const ConstMatrix& view, Flaw flaw) {
  return Named(name, view, Explain(view, flaw));
}

absl::Status Operands::Add(const char* name, const ConstVector& vector, Access access) {
  ConstMatrix column{vector.memory, vector.type, vector.size, 1, Layout::kRowMajor, vector.stride};
  column.conjugated = vector.conjugated;
  const absl::Status status = vector.stride < 1
                                  ? Invalid("needs a stride of at least 1, not ", vector.stride)
                                  : Explain(column, AddView(name, column, access));
  return status.ok() ? absl::OkStatus() : Named(name, vector, status);
}

absl::Status Operands::AddElement(const char* name, const DeviceMemory<const std::byte>& memory,
                                  uint64_t element_bytes, Access access) {
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  if (memory.size() < element_bytes) {
    return absl::OutOfRangeError(absl::StrCat(name, " needs room for one element"));
  }
  if (address % element_bytes != 0) return Invalid(name, " is not aligned to its element size");
  uses_.push_back(Operand::Of(memory, access, name));
  uses_.back().range.bytes = element_bytes;
  footprints_.push_back({address, element_bytes});
  return absl::OkStatus();
}

template <typename View>
absl::Status Operands::AddList(const char* name, absl::Span<const View> views, Access access,
                               Batch& batch) {
  std::vector<std::byte*>& addresses = address_lists_.emplace_back();
  addresses.reserve(views.size());
  for (const View& given : views) {
    const ConstMatrix& view = given;
    absl::Status status = Explain(view, AddView(name, view, access));
    if (view.batch_count != 1) status = Invalid("is Batched, but in a list");
    if (!DifferOnlyInMemory(view, batch.matrix)) {
      status = Invalid("differs from the first of its list in type, shape, layout or stride");
    }
    if (!status.ok()) {
      return Named(absl::StrCat(name, "[", addresses.size(), "]"), view, status);
    }
    addresses.push_back(const_cast<std::byte*>(view.memory.data()));
  }
  std::optional<uint64_t> spacing = EvenSpacing(addresses);
  // Separate allocations are evenly spaced only by chance, which must not choose the kernel.
  if (spacing != 0U && !ShareABuffer(uses().last(views.size()))) spacing.reset();
  batch.matrix.batch_count = static_cast<int64_t>(views.size());
  batch.matrix.batch_stride = static_cast<int64_t>(spacing.value_or(0)) / SizeOf(batch.matrix.type);
  if (!spacing.has_value()) batch.addresses = addresses;
  return absl::OkStatus();
}

template absl::Status Operands::AddList(const char*, absl::Span<const Matrix>, Access, Batch&);
template absl::Status Operands::AddList(const char*, absl::Span<const ConstMatrix>, Access, Batch&);

Operands::Flaw Operands::AddView(const char* name, const ConstMatrix& view, Access access) {
  if ((view.rows | view.columns | view.batch_count | view.batch_stride) < 0) return Flaw::kNegative;
  if (view.leading_dimension < LineLengthOf(view)) return Flaw::kShortLeadingDimension;
  const uint64_t size = SizeOf(view.type);
  const auto address = reinterpret_cast<uintptr_t>(view.memory.data());
  if (size == 0 || view.layout > Layout::kColumnMajor) return Flaw::kUnknownType;
  if ((address & (size - 1)) != 0) return Flaw::kMisaligned;
  if (access != Access::kRead && IsConjugated(view)) return Flaw::kConjugatedOutput;

  const bool is_empty = view.rows == 0 || view.columns == 0 || view.batch_count == 0;
  const absl::uint128 elements = is_empty ? 0 : ElementsSpannedBy(view);
  if (elements > view.memory.size() >> absl::countr_zero(size)) return Flaw::kOutOfBounds;
  uses_.emplace_back(Operand::Of(view.memory, access, name)).range.bytes =
      static_cast<uint64_t>(elements) * size;
  // A stride that nothing steps over may be anything, so its product may wrap.
  const Footprint& footprint = footprints_.emplace_back(
      Footprint{address, LineLengthOf(view) * size, static_cast<uint64_t>(LinesOf(view)),
                view.leading_dimension * size, static_cast<uint64_t>(view.batch_count),
                view.batch_stride * size});
  const bool is_batched_output = access != Access::kRead && view.batch_count > 1 && !is_empty;
  return is_batched_output && OverlapsItself(footprint) ? Flaw::kOverlapsItself : Flaw::kNone;
}

std::vector<MemoryAccess> Operands::Accesses(bool is_exact) const {
  std::vector<MemoryAccess> accesses;
  for (size_t i = 0; i < uses_.size(); ++i) {
    MemoryAccess access = Observed(uses_[i]);
    if (access.bytes == 0) continue;
    ForEachRun(footprints_[i], [&](AddressRange run, bool is_exact_run) {
      access.address = ToPointer(run.start);
      access.bytes = run.bytes;
      access.is_exact = is_exact && is_exact_run;
      accesses.push_back(access);
    });
  }
  return accesses;
}

absl::Status Operands::CheckPair(size_t first, size_t second) const {
  const Operand* a = &uses_[first];
  const Operand* b = &uses_[second];
  if (a->range.access == Access::kRead) std::swap(a, b);
  if (a->range.access == Access::kRead || a->range.bytes == 0 || b->range.bytes == 0 ||
      !Overlap(footprints_[first], footprints_[second])) {
    return absl::OkStatus();
  }
  return Invalid(a->name, " overlaps ", a->name == b->name ? "another " : "", b->name);
}

absl::Status Operands::CheckOverlap() const {
  const absl::Span<const Operand> uses = uses_;
  if (uses.size() > kFewOperands) return CheckManyOverlaps();
  for (size_t i = 1; i < uses.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (MayConflict(uses[j].range, uses[i].range)) SLUICE_RETURN_IF_ERROR(CheckPair(j, i));
    }
  }
  return absl::OkStatus();
}

absl::Status Operands::CheckManyOverlaps() const {
  std::vector<std::pair<uintptr_t, size_t>> by_start;
  by_start.reserve(uses_.size());
  for (size_t i = 0; i < uses_.size(); ++i) by_start.emplace_back(footprints_[i].start, i);
  absl::c_sort(by_start);

  // The earlier operands whose spans may reach the next one's start. Inputs are not compared with
  // each other, since many may be one matrix.
  std::vector<size_t> open_inputs;
  std::vector<size_t> open_outputs;
  auto check_against = [&](std::vector<size_t>& open, size_t next) -> absl::Status {
    auto has_ended = [&](size_t i) {
      return footprints_[next].start - footprints_[i].start >= uses_[i].range.bytes;
    };
    open.erase(std::remove_if(open.begin(), open.end(), has_ended), open.end());
    for (const size_t i : open) SLUICE_RETURN_IF_ERROR(CheckPair(i, next));
    return absl::OkStatus();
  };
  for (const auto& [start, next] : by_start) {
    const bool is_input = uses_[next].range.access == Access::kRead;
    SLUICE_RETURN_IF_ERROR(check_against(open_outputs, next));
    if (!is_input) SLUICE_RETURN_IF_ERROR(check_against(open_inputs, next));
    (is_input ? open_inputs : open_outputs).push_back(next);
  }
  return absl::OkStatus();
}

}  // namespace sluice::internal
