// The layer's one export, which python/sluice calls.
#pragma once

#include <cstdint>

#include "common_runtime/interop/tensors/engine.h"

namespace sluice::torch {

// Calls `add` with `owners` for each line of the program that has live tensors on the device.
using AddOwner = void (*)(void* owners, const char* name, uint64_t bytes, uint64_t tensors);
using OwnerFinder = void (*)(int device, void* owners, AddOwner add);

// Makes `engine` PyTorch's CUDA allocator, once. Returns null, or else why it cannot.
extern "C" __attribute__((visibility("default"))) const char* sluice_torch_install(
    tensors::Engine* engine, OwnerFinder find_owners);

}  // namespace sluice::torch
