#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace sluice::cuda {

// Whether a device's memory can be registered with a network card.
enum class FakeRdma : uint8_t {
  kSupported,
  kUnsupported,
  // As with some drivers and containers: the device reports it, but cuMemCreate refuses the flag.
  kRefusedForPages,
};

struct FakeCudaOptions {
  int device_count = 1;
  // Of each device. It may exceed the machine's: pages are backed only once they are touched.
  uint64_t memory_bytes = uint64_t{8} << 30;
  // As cuDriverGetVersion reports it.
  int driver_version = 13000;
  // Whether the devices can address each other's memory.
  bool peer_access = true;
  // Functions that the driver lacks: "cuFuncGetParamInfo".
  std::vector<std::string> missing_functions;
  // Whether the devices support cuMemMap and its kin, and stream-ordered pools.
  bool virtual_memory = true;
  bool memory_pools = true;
  // A larger cuMemAddressReserve runs out of memory.
  uint64_t largest_reservation_bytes = std::numeric_limits<uint64_t>::max();
  FakeRdma rdma = FakeRdma::kSupported;
  // What every kernel claims to have been compiled for: 80 for `compute_80`.
  int kernel_architecture = 90;
};

}  // namespace sluice::cuda
