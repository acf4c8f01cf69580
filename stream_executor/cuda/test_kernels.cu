// For tests and benchmarks of the CUDA back end on a real GPU.

#include "stream_executor/dependent_launch.h"

extern "C" __global__ void Store(int* destination, int value) { *destination = value; }

extern "C" __global__ void Increment(int* value) {
  sluice::LetDependentsStart();
  sluice::WaitForPredecessor();
  ++*value;
}

// An illegal address: nothing is ever mapped there.
extern "C" __global__ void Fault() { *reinterpret_cast<volatile int*>(16) = 0; }
