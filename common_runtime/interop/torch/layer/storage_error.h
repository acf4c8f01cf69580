// PyTorch can mark a storage so that any use of its memory raises an error. It does that to the
// outputs of a graph that has run again, and Sluice to tensors that sleep.

#pragma once

#include <optional>
#include <string>
#include <utility>

#include "c10/core/StorageImpl.h"

namespace sluice::torch {

// Returns whether it was marked before. This touches only flags, where PyTorch's own function also
// writes a message, so it is safe on a storage whose destructor has begun.
bool ExchangeMark(c10::StorageImpl& storage, bool is_marked);

// An explicit instantiation may name private members.
template <bool c10::StorageImpl::* kIsMarked, void (c10::StorageImpl::*kRefresh)()>
struct MarkAccess {
  // GCC 12 rejects a local variable in the friend itself.
  static bool Exchange(c10::StorageImpl& storage, bool is_marked) {
    const bool was_marked = std::exchange(storage.*kIsMarked, is_marked);
    (storage.*kRefresh)();
    return was_marked;
  }
  friend bool ExchangeMark(c10::StorageImpl& storage, bool is_marked) {
    return Exchange(storage, is_marked);
  }
};
template struct MarkAccess<&c10::StorageImpl::throw_on_immutable_data_ptr_,
                           &c10::StorageImpl::refresh_has_data_ptr_check>;

// The caller has a reference to the storage.
inline void SetStorageError(c10::StorageImpl& storage, const std::string& message, bool is_set) {
  std::optional<std::string>& present = storage.get_extra_meta().custom_data_ptr_error_msg_;
  if (present.has_value() ? present != message : !is_set) return;
  present = is_set ? std::optional(message) : std::nullopt;
  ExchangeMark(storage, is_set);
}

}  // namespace sluice::torch
