// Lets one definition serve as both a CUDA kernel and its host function:
//
//   SLUICE_KERNEL void Scale(float* x, float factor, int64_t n) {
//     for (int64_t i : sluice::GridStride(n)) x[i] *= factor;
//   }
//
// Put it in a header. Include that from a `.cu` file for the device, and from C++ to pass `Scale`
// to Module::GetKernel. The host calls the function once per launch, so this suits kernels whose
// iterations are independent; one that needs shared memory or barriers needs its own host function.
//
// A kernel can be a template. Each instance gets a name, by which a module finds it:
//
//   template <typename T>
//   SLUICE_DEVICE_FUNCTION void Negate(T* x, int64_t n) {
//     for (int64_t i : sluice::GridStride(n)) x[i] = T(-static_cast<float>(x[i]));
//   }
//   SLUICE_KERNEL_INSTANCE(NegateHalf, 2, Negate<sluice::Half>);
//
//   module.GetKernel("NegateHalf", Negate<sluice::Half>)

#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#ifdef __CUDACC__
#define SLUICE_KERNEL extern "C" __global__
// Marks a function that kernels call.
#define SLUICE_DEVICE_FUNCTION __device__ inline
// These define a variable that Module::GetGlobal can find. It needs an initialiser, if only `= {}`.
#define SLUICE_GLOBAL extern "C" __device__
#define SLUICE_CONSTANT extern "C" __constant__
// Marks a struct parameter whose address the kernel takes, as it does of a TMA descriptor.
#define SLUICE_GRID_CONSTANT const __grid_constant__
#else
#define SLUICE_KERNEL inline
#define SLUICE_DEVICE_FUNCTION inline
#define SLUICE_GLOBAL inline
#define SLUICE_CONSTANT inline
#define SLUICE_GRID_CONSTANT const
#endif

// Defines the kernel `name`, which calls a device function that has `count` parameters, from 1 to
// 16, and takes the same ones. The count is a literal: a kernel with C linkage cannot be variadic.
#define SLUICE_KERNEL_INSTANCE(name, count, ...)                                                  \
  SLUICE_KERNEL void name(SLUICE_INTERNAL_LIST_##count(SLUICE_INTERNAL_PARAMETER, __VA_ARGS__)) { \
    __VA_ARGS__(SLUICE_INTERNAL_LIST_##count(SLUICE_INTERNAL_ARGUMENT, __VA_ARGS__));             \
  }                                                                                               \
  static_assert(::sluice::internal::ParametersOf<decltype(&__VA_ARGS__)>::kCount == (count),      \
                #__VA_ARGS__ " does not have " #count " parameters")

#define SLUICE_INTERNAL_PARAMETER(i, ...) \
  ::sluice::internal::ParametersOf<decltype(&__VA_ARGS__)>::Type<i> argument##i
#define SLUICE_INTERNAL_ARGUMENT(i, ...) argument##i
#define SLUICE_INTERNAL_LIST_1(item, ...) item(0, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_2(item, ...) \
  SLUICE_INTERNAL_LIST_1(item, __VA_ARGS__), item(1, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_3(item, ...) \
  SLUICE_INTERNAL_LIST_2(item, __VA_ARGS__), item(2, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_4(item, ...) \
  SLUICE_INTERNAL_LIST_3(item, __VA_ARGS__), item(3, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_5(item, ...) \
  SLUICE_INTERNAL_LIST_4(item, __VA_ARGS__), item(4, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_6(item, ...) \
  SLUICE_INTERNAL_LIST_5(item, __VA_ARGS__), item(5, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_7(item, ...) \
  SLUICE_INTERNAL_LIST_6(item, __VA_ARGS__), item(6, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_8(item, ...) \
  SLUICE_INTERNAL_LIST_7(item, __VA_ARGS__), item(7, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_9(item, ...) \
  SLUICE_INTERNAL_LIST_8(item, __VA_ARGS__), item(8, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_10(item, ...) \
  SLUICE_INTERNAL_LIST_9(item, __VA_ARGS__), item(9, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_11(item, ...) \
  SLUICE_INTERNAL_LIST_10(item, __VA_ARGS__), item(10, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_12(item, ...) \
  SLUICE_INTERNAL_LIST_11(item, __VA_ARGS__), item(11, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_13(item, ...) \
  SLUICE_INTERNAL_LIST_12(item, __VA_ARGS__), item(12, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_14(item, ...) \
  SLUICE_INTERNAL_LIST_13(item, __VA_ARGS__), item(13, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_15(item, ...) \
  SLUICE_INTERNAL_LIST_14(item, __VA_ARGS__), item(14, __VA_ARGS__)
#define SLUICE_INTERNAL_LIST_16(item, ...) \
  SLUICE_INTERNAL_LIST_15(item, __VA_ARGS__), item(15, __VA_ARGS__)

namespace sluice {
namespace internal {

template <typename Function>
struct ParametersOf;

template <typename... Params>
struct ParametersOf<void (*)(Params...)> {
  static constexpr size_t kCount = sizeof...(Params);
  template <size_t kIndex>
  using Type = std::tuple_element_t<kIndex, std::tuple<Params...>>;
};

}  // namespace internal

// The indices in [0, count) that fall to the calling thread of a one-dimensional launch. On the
// host, all of them.
class GridStride {
  struct Iterator {
    SLUICE_DEVICE_FUNCTION int64_t operator*() const { return index; }
    SLUICE_DEVICE_FUNCTION void operator++() { index += Step(); }
    SLUICE_DEVICE_FUNCTION bool operator!=(Iterator end) const { return index < end.index; }

    int64_t index;
  };

 public:
  SLUICE_DEVICE_FUNCTION explicit GridStride(int64_t count) : count_(count) {}

  SLUICE_DEVICE_FUNCTION Iterator begin() const { return {First()}; }
  SLUICE_DEVICE_FUNCTION Iterator end() const { return {count_}; }

 private:
#ifdef __CUDACC__
  __device__ static int64_t First() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
  __device__ static int64_t Step() { return int64_t{gridDim.x} * blockDim.x; }
#else
  static int64_t First() { return 0; }
  static int64_t Step() { return 1; }
#endif

  int64_t count_;
};

}  // namespace sluice
