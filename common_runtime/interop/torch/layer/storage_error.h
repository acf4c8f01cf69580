// PyTorch can mark a storage so that any use of its memory raises an error. It does that to the
// outputs of a graph that has run again, and Sluice to tensors that sleep.

#pragma once

#include <optional>
#include <string>

#include "c10/core/StorageImpl.h"
#include "common_runtime/interop/torch/layer/translation.h"

namespace sluice::torch {

#if SLUICE_TORCH_AT_LEAST(14)
inline void Unmark(c10::StorageImpl& storage) { storage.clear_data_ptr_access_error_msg_(); }
#else
// These releases have no function that takes the mark off. An explicit instantiation may name a
// private member.
void Unmark(c10::StorageImpl& storage);
template <bool c10::StorageImpl::* kIsMarked>
struct Unmarker {
  friend void Unmark(c10::StorageImpl& storage) {
    storage.*kIsMarked = false;
    storage.get_extra_meta().custom_data_ptr_error_msg_ = std::nullopt;
  }
};
template struct Unmarker<&c10::StorageImpl::throw_on_immutable_data_ptr_>;
#endif

inline void SetStorageError(c10::StorageImpl& storage, const std::string& message, bool is_set) {
  if (is_set) {
    // Despite its name, this releases nothing.
    storage.release_data_and_set_meta_custom_data_ptr_error_msg_(message);
  } else if (storage.get_extra_meta().custom_data_ptr_error_msg_ == message) {
    Unmark(storage);
  }
}

}  // namespace sluice::torch
