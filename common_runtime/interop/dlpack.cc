#include "common_runtime/interop/dlpack.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common_runtime/interop/dlpack_abi.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/call.h"
#include "stream_executor/library/memory/shared_buffers.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat("DLPack: ", pieces...));
}

// DLPack's type and id for a kind of the device's memory.
std::pair<dlpack::DeviceType, int32_t> PlaceOf(const Executor& executor, MemoryKind kind) {
  if (executor.platform().name() == "Host") return {dlpack::kCpu, 0};
  if (executor.platform().name() != "CUDA") return {dlpack::kOther, executor.ordinal()};
  if (kind == MemoryKind::kPinned) return {dlpack::kCudaHost, 0};
  return {kind == MemoryKind::kUnified ? dlpack::kCudaManaged : dlpack::kCuda, executor.ordinal()};
}

absl::StatusOr<MemoryKind> KindOf(const dlpack::Tensor& tensor, const Executor& executor) {
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kPinned, MemoryKind::kUnified}) {
    const auto [type, id] = PlaceOf(executor, kind);
    // Every card can reach the other two kinds, and libraries disagree on their ids.
    const bool has_id = type == dlpack::kCuda || type == dlpack::kOther;
    if (tensor.device_type == type && (!has_id || tensor.device_id == id)) return kind;
  }
  return Invalid("the tensor is on device ", tensor.device_id, " of type ", tensor.device_type,
                 ", which is not ", executor.label());
}

// Checks the layout, and gives it strides if it has none. Returns the bytes from its first element
// to the end of its last.
absl::StatusOr<uint64_t> Complete(DlpackLayout& layout, uint64_t element_bytes) {
  auto refuse = [&](const char* cause) {
    return Invalid("the shape [", absl::StrJoin(layout.shape, ", "), "] with the strides [",
                   absl::StrJoin(layout.strides, ", "), "] ", cause);
  };
  if (absl::c_any_of(layout.shape, [](int64_t size) { return size < 0; })) {
    return refuse("has a negative size");
  }
  bool overflows = false;
  if (layout.strides.empty()) {
    layout.strides.resize(layout.shape.size(), 1);
    for (size_t i = layout.shape.size(); i-- > 1;) {
      overflows |=
          __builtin_mul_overflow(layout.strides[i], layout.shape[i], &layout.strides[i - 1]);
    }
  }
  if (layout.strides.size() != layout.shape.size()) return refuse("needs a stride for each size");
  if (absl::c_linear_search(layout.shape, 0)) return 0;
  uint64_t extent = 1;
  for (size_t i = 0; i < layout.shape.size() && !overflows; ++i) {
    // The stride of a dimension that has one element means nothing.
    if (layout.shape[i] == 1) continue;
    if (layout.strides[i] < 0) return refuse("has a negative stride. Make the tensor contiguous");
    uint64_t reach = 0;
    overflows = __builtin_mul_overflow(layout.shape[i] - 1, layout.strides[i], &reach) ||
                __builtin_add_overflow(extent, reach, &extent);
  }
  if (overflows || __builtin_mul_overflow(extent, element_bytes, &extent)) {
    return refuse("does not fit in 64 bits");
  }
  return extent;
}

template <typename Managed>
struct Export {
  Managed managed;
  // It is destroyed after the buffer's owner, so that the free sees all of its work.
  std::shared_ptr<Stream> consumer;
  internal::DlpackSource source;
};

}  // namespace

template <typename Public>
absl::StatusOr<Public*> internal::ExportDlpack(DlpackSource source, Stream& producer,
                                               std::shared_ptr<Stream> consumer,
                                               SourceLocation location) {
  using Managed = std::conditional_t<std::is_same_v<Public, DLManagedTensor>, dlpack::Unversioned,
                                     dlpack::Versioned>;
  const uint64_t element_bytes = source.type.bits / 8;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, Complete(source.layout, element_bytes));
  SLUICE_ASSIGN_OR_RETURN(const uint64_t skipped, ArrayBytes(source.layout.offset, element_bytes));
  SLUICE_ASSIGN_OR_RETURN(const auto used, source.memory.Slice(skipped, bytes));
  auto use_on = [&](Stream& stream, bool has_work) {
    auto nothing = [] { return absl::OkStatus(); };
    return library::Run(
        {stream.executor(), stream, "ExportDlpack", location, /*is_capturable=*/false, has_work},
        {source.is_read_only ? library::Reads(used, "buffer") : library::Writes(used, "buffer")},
        nothing, nothing);
  };
  SLUICE_RETURN_IF_ERROR(use_on(producer, /*has_work=*/consumer == nullptr));
  if (const auto other = OtherDeviceOf(used, producer)) {
    return Invalid("the buffer is on ", *other, ", and the producer on ",
                   producer.executor().label());
  }
  if (consumer == nullptr) {
    SLUICE_RETURN_IF_ERROR(producer.Synchronize());
  } else {
    SLUICE_RETURN_IF_ERROR(use_on(*consumer, /*has_work=*/false));
    SLUICE_RETURN_IF_ERROR(consumer->WaitFor(producer, location));
    SLUICE_RETURN_IF_ERROR(use_on(*consumer, /*has_work=*/true));
  }

  auto* const kept = new Export<Managed>{{}, std::move(consumer), std::move(source)};
  DlpackLayout& layout = kept->source.layout;
  const auto [type, id] = PlaceOf(producer.executor(), used.kind());
  // Few libraries heed `byte_offset`, so the offset goes into the address.
  kept->managed.tensor = {.data = bytes != 0 ? used.data() : nullptr,
                          .device_type = type,
                          .device_id = id,
                          .rank = static_cast<int32_t>(layout.shape.size()),
                          .code = kept->source.type.code,
                          .bits = kept->source.type.bits,
                          .shape = layout.shape.data(),
                          .strides = layout.strides.data()};
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    if (kept->source.is_read_only) kept->managed.flags = dlpack::kReadOnlyFlag;
  }
  kept->managed.context = kept;
  kept->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->context);
  };
  return reinterpret_cast<Public*>(&kept->managed);
}

template absl::StatusOr<DLManagedTensorVersioned*> internal::ExportDlpack(DlpackSource, Stream&,
                                                                          std::shared_ptr<Stream>,
                                                                          SourceLocation);
template absl::StatusOr<DLManagedTensor*> internal::ExportDlpack(DlpackSource, Stream&,
                                                                 std::shared_ptr<Stream>,
                                                                 SourceLocation);

template <typename Managed>
absl::StatusOr<DlpackTensor> DlpackTensor::Take(Managed* tensor, bool is_read_only,
                                                Stream& stream) {
  const dlpack::Tensor& given = tensor->tensor;
  SLUICE_ASSIGN_OR_RETURN(const MemoryKind kind, KindOf(given, stream.executor()));
  if (given.lanes != 1 || given.bits == 0 || given.bits % 8 != 0) {
    return Invalid("an element has ", given.lanes, " lanes of ", given.bits,
                   " bits, and not one of whole bytes");
  }
  if (given.rank < 0 || (given.rank > 0 && given.shape == nullptr)) {
    return Invalid("the tensor has ", given.rank, " dimensions, and no shape");
  }
  DlpackTensor taken;
  taken.type_ = {given.code, given.bits};
  taken.is_read_only_ = is_read_only;
  taken.layout_.shape.assign(given.shape, given.shape + given.rank);
  if (given.strides != nullptr)
    taken.layout_.strides.assign(given.strides, given.strides + given.rank);
  SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, Complete(taken.layout_, given.bits / 8));
  if (given.data == nullptr && bytes != 0) return Invalid("the tensor has elements, and no data");

  std::byte* const first =
      bytes != 0 ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  taken.memory_ = internal::TrackForeignMemory(stream, {first, bytes}, kind, [tensor] {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  });
  return taken;
}

absl::StatusOr<DlpackTensor> DlpackTensor::Import(DLManagedTensorVersioned* tensor,
                                                  Stream& stream) {
  if (tensor == nullptr) return Invalid("the tensor is null");
  auto* const managed = reinterpret_cast<dlpack::Versioned*>(tensor);
  if (managed->major_version != dlpack::kMajorVersion) {
    return Invalid("the tensor is of version ", managed->major_version,
                   ", and Sluice reads version ", dlpack::kMajorVersion);
  }
  return Take(managed, (managed->flags & dlpack::kReadOnlyFlag) != 0, stream);
}

absl::StatusOr<DlpackTensor> DlpackTensor::Import(DLManagedTensor* tensor, Stream& stream) {
  if (tensor == nullptr) return Invalid("the tensor is null");
  return Take(reinterpret_cast<dlpack::Unversioned*>(tensor), /*is_read_only=*/false, stream);
}

absl::Status DlpackTensor::CheckView(DlpackType type, bool is_const) const {
  if (!(type == type_)) {
    return Invalid("the tensor's elements have type code ", type_.code, " and ", type_.bits,
                   " bits, and the view's ", type.code, " and ", type.bits);
  }
  return is_read_only_ && !is_const ? Invalid("the tensor is read-only: take a const view")
                                    : absl::OkStatus();
}

}  // namespace sluice
