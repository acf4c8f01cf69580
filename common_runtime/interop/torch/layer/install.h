// The layer's exports, which python/sluice calls.
#pragma once

#include <cstdint>

#include "c10/util/python_stub.h"
#include "common_runtime/interop/tensors/engine.h"

namespace c10 {
struct StorageImpl;
}  // namespace c10

namespace sluice::torch {

// Calls `add` with `owners` for each line of the program that has live tensors on the device.
using AddOwner = void (*)(void* owners, const char* name, uint64_t bytes, uint64_t tensors);
using OwnerFinder = void (*)(int device, void* owners, AddOwner add);

// Makes `engine` PyTorch's CUDA allocator, once. Returns null, or else why it cannot.
extern "C" __attribute__((visibility("default"))) const char* sluice_torch_install(
    tensors::Engine* engine, OwnerFinder find_owners);

// Makes PyTorch raise an error of its own for each storage that the pool has allocated for and that
// has none yet, or takes that back.
extern "C" __attribute__((visibility("default"))) void sluice_torch_mark_hidden_storages(
    int device, uint64_t pool, bool are_set);

// See python_objects.h.
extern "C" __attribute__((visibility("default"))) PyObject* sluice_torch_list_instances(
    PyObject* get_objects, PyObject* one_class, PyObject* other_class);

// Unlike Python's data_ptr(), it raises no error and never copies a lazy clone.
extern "C" __attribute__((visibility("default"))) const void* sluice_torch_storage_address(
    c10::StorageImpl* storage);

// Makes PyTorch raise `message` whenever the storage's memory is asked for, or takes that back. A
// storage that has another error keeps it.
extern "C" __attribute__((visibility("default"))) void sluice_torch_set_storage_error(
    c10::StorageImpl* storage, const char* message, bool is_set);

}  // namespace sluice::torch
