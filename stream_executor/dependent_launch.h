// The calls that a kernel makes so that it can overlap its neighbours on a stream. See
// LaunchConfig::Dependent.
//
//   SLUICE_KERNEL void Scale(float* x, float factor, int64_t n) {
//     sluice::LetDependentsStart();
//     sluice::WaitForPredecessor();
//     for (int64_t i : sluice::GridStride(n)) x[i] *= factor;
//   }
//
// Such a kernel may also be launched in the ordinary way. Both calls do nothing on the Host
// platform, and in code that is compiled for a card older than Hopper. Launches never overlap
// there.

#pragma once

#include "stream_executor/portable_kernel.h"

namespace sluice {

// Blocks until the earlier work of the stream has finished, and its writes can be seen. Each thread
// must call it before it touches any memory but its block's shared memory and ReadEarly arguments.
// That goes for outputs too, since they may have the memory of a buffer that is still in use.
//
// Do not read the predecessor's results through a `const __restrict__` pointer or `__ldg`. Those
// promise that the memory does not change, so the compiler may move the load above this call.
SLUICE_DEVICE_FUNCTION void WaitForPredecessor() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets a dependent launch that follows this kernel start, once every block has called this or
// ended. That launch still waits for all of this kernel in WaitForPredecessor, so an early call is
// safe. Its blocks take up room on the device meanwhile.
SLUICE_DEVICE_FUNCTION void LetDependentsStart() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace sluice
