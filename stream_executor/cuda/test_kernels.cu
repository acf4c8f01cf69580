// For tests and benchmarks of the CUDA back end on a real GPU.

extern "C" __global__ void Store(int* destination, int value) { *destination = value; }

// An illegal address: nothing is ever mapped there.
extern "C" __global__ void Fault() { *reinterpret_cast<volatile int*>(16) = 0; }
