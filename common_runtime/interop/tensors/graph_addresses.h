// Finds the memory that another library's graph uses.
//
// The driver knows the size of a kernel's argument but not its type, and libraries pass pointers
// inside structs. So any aligned eight bytes of an argument count as an address.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"

namespace sluice::tensors {

// Of its kernels, copies and fills, and those of its child graphs. The graph may still be in its
// capture. A driver from before CUDA 12.4 cannot say, and gives none.
absl::StatusOr<absl::flat_hash_set<uint64_t>> AddressesIn(const cuda::Driver& driver,
                                                          CUgraph graph);

// The same for the graph that a stream of `executor`'s is capturing. None if it is not.
absl::StatusOr<absl::flat_hash_set<uint64_t>> AddressesInCapture(Executor& executor,
                                                                 CUstream stream);

// Zeroes the stack below the caller. Call it just before a capture: the unused parts of a struct
// would otherwise carry earlier work's pointers into the graph.
void ClearStaleAddresses();

}  // namespace sluice::tensors
