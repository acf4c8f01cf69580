#include <cstdint>

// Stands for an operator that leaves most of the card to other streams: it writes to its output,
// and takes `cycles`.
extern "C" __global__ void Spin(char* output, int64_t cycles) {
  const int64_t end = clock64() + cycles;
  *output = 1;
  while (clock64() < end) {
  }
}
