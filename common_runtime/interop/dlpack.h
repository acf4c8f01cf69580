// Passes tensors to and from other libraries through DLPack, with no copy.
//
//   auto logits = std::make_shared<sluice::Buffer<float>>(std::move(buffer));
//   SLUICE_ASSIGN_OR_RETURN(DLManagedTensorVersioned* const theirs,
//                           sluice::ExportDlpack(logits, {.shape = {batch, 50257}}, *ours,
//                           their_stream));
//
//   SLUICE_ASSIGN_OR_RETURN(const auto tensor, sluice::DlpackTensor::Import(given, *ours));
//   SLUICE_ASSIGN_OR_RETURN(const auto weights, tensor.View<const sluice::Half>());
//
// This only declares DLPack's types, so it goes with whichever dlpack.h the program has.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/float16.h"
#include "stream_executor/float8.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

// From DLPack 1.0, and from before it.
struct DLManagedTensorVersioned;
struct DLManagedTensor;

namespace sluice {

// An element's type, as in DLPack's DLDataType.
struct DlpackType {
  friend bool operator==(DlpackType a, DlpackType b) {
    return a.code == b.code && a.bits == b.bits;
  }

  // For bool, the integers, the floats, Sluice's small floats, and std::complex.
  template <typename T>
  static constexpr DlpackType Of();

  uint8_t code = 0;
  uint8_t bits = 0;
};

// Where a tensor's elements lie in its memory. All three count elements.
struct DlpackLayout {
  // Empty for a scalar.
  std::vector<int64_t> shape;
  // None is negative. If there are none, the tensor is compact, with the last dimension innermost.
  std::vector<int64_t> strides;
  uint64_t offset = 0;
};

// Another library's tensor. Its views are tracked as a Buffer's are, so it may be destroyed with
// work pending. Its producer's deleter runs once that work has finished, within a later call on the
// device such as an allocation or Executor::Synchronize, on any thread. Sluice may hold a lock
// then, so the deleter may drop Buffers but must make no other call on the device.
class DlpackTensor {
 public:
  // Takes `tensor` over, unless it fails. The producer has ordered its work before `stream`'s, as
  // `__dlpack__(stream=...)` does when it is given the native handle. Other streams wait for that
  // one.
  //
  // InvalidArgument if the memory is not of the stream's device, if a stride is negative, or if an
  // element is a vector or less than a byte.
  static absl::StatusOr<DlpackTensor> Import(DLManagedTensorVersioned* tensor, Stream& stream);
  static absl::StatusOr<DlpackTensor> Import(DLManagedTensor* tensor, Stream& stream);

  DlpackType type() const { return type_; }
  // It always has strides, and no offset.
  const DlpackLayout& layout() const { return layout_; }
  bool is_read_only() const { return is_read_only_; }

  // From its first element to its last. InvalidArgument unless T is its type, and is const if the
  // tensor is read-only.
  template <typename T>
  absl::StatusOr<DeviceMemory<T>> View() const {
    SLUICE_RETURN_IF_ERROR(CheckView(DlpackType::Of<std::remove_const_t<T>>(), std::is_const_v<T>));
    return memory_.As<T>();
  }

 private:
  template <typename Managed>
  static absl::StatusOr<DlpackTensor> Take(Managed* tensor, bool is_read_only, Stream& stream);
  absl::Status CheckView(DlpackType type, bool is_const) const;

  Buffer<std::byte> memory_;
  DlpackType type_;
  DlpackLayout layout_;
  bool is_read_only_ = false;
};

namespace internal {

struct DlpackSource {
  std::shared_ptr<const void> owner;
  DeviceMemory<std::byte> memory;
  DlpackType type;
  DlpackLayout layout;
  bool is_read_only = false;
};

template <typename Managed>
absl::StatusOr<Managed*> ExportDlpack(DlpackSource source, Stream& producer,
                                      std::shared_ptr<Stream> consumer, SourceLocation location);

}  // namespace internal

// Gives another library a tensor in `buffer`, which stays allocated until that library calls the
// tensor's deleter. Do not reset it meanwhile. For a library from before DLPack 1.0, name
// DLManagedTensor as the first template argument.
//
// `consumer` is the stream that the other library will use, from Executor::AdoptStream. It waits
// for the work that `producer` has now, and the memory is not reused before the work that it has at
// the deleter's call. If it is null, as for a library that works on the host, this call waits for
// `producer`, and the deleter must follow the library's last use.
//
// The tensor is read-only if the pointer is to a const Buffer. Otherwise the race checker takes the
// export for a write by the consumer. The deleter must be called before the Platform is destroyed,
// and until then `consumer`'s native stream must stay alive and out of other libraries' captures.
//
// OutOfRange if the layout passes the buffer's end. Neither stream may be capturing.
template <typename Managed = DLManagedTensorVersioned, typename AnyBuffer>
absl::StatusOr<Managed*> ExportDlpack(std::shared_ptr<AnyBuffer> buffer, DlpackLayout layout,
                                      Stream& producer, std::shared_ptr<Stream> consumer,
                                      SourceLocation location = SourceLocation::Current()) {
  using Element = std::remove_pointer_t<decltype(buffer->data())>;
  static_assert(std::is_same_v<std::remove_const_t<AnyBuffer>, Buffer<Element>>,
                "only a Buffer can be exported, since a view does not keep its memory");
  if (buffer == nullptr) return absl::InvalidArgumentError("ExportDlpack: the buffer is null");
  const DeviceMemory<std::byte> memory = buffer->AsBytes();
  return internal::ExportDlpack<Managed>({std::move(buffer), memory, DlpackType::Of<Element>(),
                                          std::move(layout), std::is_const_v<AnyBuffer>},
                                         producer, std::move(consumer), location);
}

template <typename T>
constexpr DlpackType DlpackType::Of() {
  constexpr bool kIsComplex =
      std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
  constexpr bool kIsFloat =
      std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, Half>;
  // Each kind, and its DLDataTypeCode.
  constexpr std::pair<bool, uint8_t> kCodes[] = {
      {std::is_same_v<T, bool>, 6},        {std::is_integral_v<T> && std::is_signed_v<T>, 0},
      {std::is_integral_v<T>, 1},          {kIsFloat, 2},
      {std::is_same_v<T, BFloat16>, 4},    {kIsComplex, 5},
      {std::is_same_v<T, Float8E4M3>, 10}, {std::is_same_v<T, Float8E5M2>, 12}};
  static_assert(std::is_integral_v<T> || kIsFloat || kIsComplex || std::is_same_v<T, BFloat16> ||
                    std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>,
                "DLPack has no such element type");
  for (const auto& [is_kind, code] : kCodes) {
    if (is_kind) return {code, 8 * sizeof(T)};
  }
  return {};
}

}  // namespace sluice
