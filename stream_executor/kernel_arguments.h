// What Stream::Launch takes besides plain views and values.
//
//   struct Rows { const float* from; float* to; int64_t count; };
//
//   auto rows = sluice::WithViews(Rows{.count = n}).Set(&Rows::from, x).Set(&Rows::to, y);
//   stream.Launch(kernel, config.Dependent(), rows, sluice::ReadEarly(weights));

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/observer.h"

namespace sluice {

// A view for a `const` pointer that a dependent launch reads before WaitForPredecessor, as it may
// do to prefetch weights. The race checker then reports a write by work that may still be running.
template <typename T>
struct ReadEarly {
  explicit ReadEarly(const DeviceMemory<T>& read) : view(read) {}

  DeviceMemory<T> view;
};

namespace internal {

// What Stream::Launch takes for a `T*` parameter: a view, or nullptr.
template <typename T>
struct PointerArgument {
  // Not derived-to-base conversions: they would change the stride.
  template <typename U>
  static constexpr bool kAccepts =
      std::is_convertible_v<U*, T*> && (std::is_void_v<T> || std::is_same_v<const U, const T>);

  // NOLINTBEGIN(google-explicit-constructor)
  template <typename U, typename = std::enable_if_t<kAccepts<U>>>
  PointerArgument(const DeviceMemory<U>& view)
      : pointer(view.data()),
        operand(Operand::Of(view, std::is_const_v<T> ? Access::kRead : Access::kReadWrite)) {}
  template <typename U, typename = std::enable_if_t<kAccepts<U> && std::is_const_v<T>>>
  PointerArgument(const ReadEarly<U>& early) : PointerArgument(early.view) {
    operand.range.is_early = true;
  }
  PointerArgument(std::nullptr_t) {}
  // NOLINTEND(google-explicit-constructor)

  T* pointer = nullptr;
  Operand operand;
};

// Only deduction sheds `__restrict__`, which std::remove_pointer does not see through.
template <typename T>
PointerArgument<T> DeducePointerArgument(T* pointer);
template <typename Pointer>
using ArgumentForPointer = decltype(DeducePointerArgument(std::declval<Pointer>()));

template <typename Struct>
struct StructArgument;

}  // namespace internal

// A struct argument, with the views that it points into. A launch checks and tracks each of them
// as it does a view that is an argument itself. It owns no memory, and may be launched many times.
template <typename Struct>
class WithViews {
  static_assert(std::is_class_v<Struct>, "pass a view for a pointer parameter as it is");

 public:
  explicit WithViews(const Struct& value = {}) : value_(value) {}

  Struct* operator->() { return &value_; }
  const Struct* operator->() const { return &value_; }

  // Points a member at a view or at nullptr, in place of any earlier one. The kernel only reads
  // through a `const` pointer.
  template <typename Pointer, typename Owner>
  WithViews& Set(Pointer Owner::* member, internal::ArgumentForPointer<Pointer> view) {
    return Set(value_.*member, view);
  }
  // The same for a pointer that is deeper inside: `list.Set(list->inputs[i], view)`. Given one that
  // is not, such as the original struct's, it changes nothing and each launch is InvalidArgument.
  template <typename Pointer>
  WithViews& Set(Pointer& member, internal::ArgumentForPointer<Pointer> view) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(&member) - reinterpret_cast<uintptr_t>(&value_);
    has_stray_member_ |= offset >= sizeof(Struct);
    if (offset >= sizeof(Struct)) return *this;
    member = view.pointer;
    auto known = std::find_if(views_.begin(), views_.end(),
                              [&](const View& each) { return each.offset == offset; });
    (known != views_.end() ? *known : views_.emplace_back()) = {view.operand, offset};
    return *this;
  }

  // Adds a view whose address the struct has in some other form, as a TMA descriptor does. The
  // kernel only reads a const view. It stays for good, so make a new WithViews for another.
  template <typename T>
  WithViews& Add(const DeviceMemory<T>& view) {
    views_.push_back({internal::PointerArgument<T>(view).operand, std::nullopt});
    return *this;
  }

 private:
  friend struct internal::StructArgument<Struct>;

  struct View {
    internal::Operand operand;
    // Of the member that points to it.
    std::optional<uintptr_t> offset;
  };

  Struct value_;
  absl::InlinedVector<View, 8> views_;
  bool has_stray_member_ = false;
};

namespace internal {

// What Stream::Launch takes for a struct parameter in a call that has a WithViews.
template <typename Struct>
struct StructArgument {
  // NOLINTBEGIN(google-explicit-constructor)
  // It is a template so that no conversion leads here, which would make a plain call ambiguous.
  template <typename Same, typename = std::enable_if_t<std::is_same_v<Same, Struct>>>
  StructArgument(const Same& plain) : value(&plain) {}
  StructArgument(const WithViews<Struct>& with_views)
      : value(&with_views.value_),
        views(with_views.views_),
        has_stray_member(with_views.has_stray_member_) {}
  // NOLINTEND(google-explicit-constructor)

  const Struct* value;
  absl::Span<const typename WithViews<Struct>::View> views;
  bool has_stray_member = false;
};

template <typename Param>
using Argument = std::conditional_t<std::is_pointer_v<Param>,
                                    PointerArgument<std::remove_pointer_t<Param>>, Param>;
template <typename Param>
using ArgumentWithViews =
    std::conditional_t<std::is_class_v<Param>, StructArgument<Param>, Argument<Param>>;

template <typename T>
void* AddressOfValue(T& value) {
  return &value;
}
template <typename T>
void* AddressOfValue(PointerArgument<T>& argument) {
  return static_cast<void*>(&argument.pointer);
}
template <typename Struct>
void* AddressOfValue(StructArgument<Struct>& argument) {
  return const_cast<Struct*>(argument.value);
}

template <typename T>
Operand OperandOf(const T& /*value*/) {
  return {};
}
template <typename T>
Operand OperandOf(const PointerArgument<T>& argument) {
  return argument.operand;
}

using OperandList = absl::InlinedVector<Operand, 16>;

// These return false for a WithViews that has been misused.
template <typename T>
bool AppendInnerOperands(const T& /*value*/, OperandList& /*operands*/) {
  return true;
}
template <typename Struct>
bool AppendInnerOperands(const StructArgument<Struct>& argument, OperandList& operands) {
  for (const auto& view : argument.views) {
    operands.emplace_back(view.operand).name = "a view in a struct argument";
  }
  return !argument.has_stray_member;
}

}  // namespace internal
}  // namespace sluice
