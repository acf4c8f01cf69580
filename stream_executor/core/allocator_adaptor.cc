#include "stream_executor/allocator_adaptor.h"

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {

AllocatorAdaptor::~AllocatorAdaptor() {
  if (internal::InForkedChild() || borrowed_.empty()) return;
  internal::ExecutorCore& parts = internal::CoreOf(executor());
  parts.reclaimer.RunOutsideCallback(
      [inner = inner_, blocks = std::move(borrowed_), uses = parts.timelines.Now()] {
        for (void* const address : blocks) {
          internal::LogIfError("Freeing a raw block",
                               inner->Deallocate(address, Holder::kAdaptor, uses));
        }
      });
}

absl::StatusOr<Allocator::Allocation> AllocatorAdaptor::DoAllocate(const Request& request,
                                                                   Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(const Allocation allocation,
                          inner_->AllocateAndReport(request, stream, Holder::kAdaptor));
  const internal::MutexLock lock(borrowed_mutex_);
  borrowed_.insert(allocation.address);
  return allocation;
}

absl::Status AllocatorAdaptor::DoDeallocate(void* address, uint64_t /*bytes*/,
                                            const StreamPoints& last_uses) {
  {
    const internal::MutexLock lock(borrowed_mutex_);
    if (borrowed_.erase(address) == 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s has no live block of %s at %p", name(), inner_->name(), address));
    }
  }
  return inner_->Deallocate(address, Holder::kAdaptor, last_uses);
}

}  // namespace sluice
