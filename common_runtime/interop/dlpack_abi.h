// DLPack's binary interface, under names of Sluice's own, so that it cannot clash with a dlpack.h.

#pragma once

#include <cstdint>

namespace sluice::dlpack {

inline constexpr uint32_t kMajorVersion = 1;
// The first to have the 8-bit floats.
inline constexpr uint32_t kMinorVersion = 1;
inline constexpr uint64_t kReadOnlyFlag = 1;

// NOLINTNEXTLINE(performance-enum-size): it is the interface's.
enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kOther = 12, kCudaManaged = 13 };

struct Tensor {
  void* data = nullptr;
  DeviceType device_type = kCpu;
  int32_t device_id = 0;
  int32_t rank = 0;
  uint8_t code = 0;
  uint8_t bits = 0;
  uint16_t lanes = 1;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
  uint64_t byte_offset = 0;
};

// DLManagedTensor.
struct Unversioned {
  Tensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

// DLManagedTensorVersioned. In another major version, only the first four fields can be read.
struct Versioned {
  uint32_t major_version = kMajorVersion;
  uint32_t minor_version = kMinorVersion;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  Tensor tensor;
};

}  // namespace sluice::dlpack
