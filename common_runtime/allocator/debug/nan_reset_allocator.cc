#include "common_runtime/allocator/nan_reset_allocator.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/support/fill_block.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

constexpr std::byte kNan{0xff};

class NanResetAllocator final : public AllocatorAdaptor {
 public:
  NanResetAllocator(std::shared_ptr<Allocator> inner, internal::FreeQueue frees)
      : AllocatorAdaptor(std::move(inner), "the NaN-reset allocator"), frees_(std::move(frees)) {}

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    SLUICE_ASSIGN_OR_RETURN(const Allocation block, AllocatorAdaptor::DoAllocate(request, stream));
    const absl::StatusOr<StreamPoint> filled = internal::FillNewBlock(
        {internal::ToAddress(block.address), request.bytes}, kNan, kind(), stream);
    if (filled.ok()) return Allocation{block.address, *filled};
    AllocatorAdaptor::DoDeallocate(block.address, request.bytes, {stream.Now()}).IgnoreError();
    return filled.status();
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    const absl::StatusOr<std::optional<StreamPoint>> filled = frees_.Enqueue(
        address, last_uses,
        [&](StreamBackend& stream) { return stream.Fill(address, kind(), {&kNan, 1}, bytes); });
    const std::optional<StreamPoint> end = filled.value_or(std::nullopt);
    absl::Status status = filled.status();
    status.Update(AllocatorAdaptor::DoDeallocate(address, bytes,
                                                 end.has_value() ? StreamPoints{*end} : last_uses));
    return status;
  }

  internal::FreeQueue frees_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Allocator>> CreateNanResetAllocator(
    std::shared_ptr<Allocator> inner) {
  if (inner == nullptr) return absl::InvalidArgumentError("the inner allocator is null");
  SLUICE_ASSIGN_OR_RETURN(auto frees, internal::FreeQueue::Create(inner->executor()));
  return internal::ShareUnlessForked<NanResetAllocator>(std::move(inner), std::move(frees));
}

}  // namespace sluice
