#include "common_runtime/allocator/budget_allocator.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/support/accounts.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

class BudgetAllocator final : public AllocatorAdaptor {
 public:
  BudgetAllocator(std::shared_ptr<Allocator> pool, const BudgetOptions& options)
      : AllocatorAdaptor(std::move(pool),
                         absl::StrCat("the budget '", absl::Utf8SafeCEscape(options.name), "'")),
        tag_(options.name),
        accounts_(options.limit_bytes) {
    DeclareBlocksUnchanged();
  }

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    if (!accounts_.Admit(request.bytes)) return absl::ResourceExhaustedError("over the limit");
    Request tagged = request;
    if (tagged.options.tag.empty()) tagged.options.tag = tag_;
    absl::StatusOr<Allocation> allocation = AllocatorAdaptor::DoAllocate(tagged, stream);
    accounts_.Settle(request.bytes, allocation.ok());
    return allocation;
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    absl::Status status = AllocatorAdaptor::DoDeallocate(address, bytes, last_uses);
    accounts_.Refund(bytes);
    return status;
  }

  absl::Status DoSetLimit(uint64_t bytes) override {
    accounts_.SetLimit(bytes);
    return absl::OkStatus();
  }

  absl::Status DoResetPeaks() override {
    accounts_.ResetPeaks();
    return absl::OkStatus();
  }

  AllocatorStats GetStats() override {
    AllocatorStats stats = accounts_.stats();
    stats.pool_bytes = stats.bytes_in_use;
    stats.peak_pool_bytes = stats.peak_bytes_in_use;
    return stats;
  }

  uint64_t GetHeldBytes() override { return accounts_.stats().bytes_in_use; }

  const std::string tag_;
  internal::Accounts accounts_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Allocator>> CreateBudgetAllocator(std::shared_ptr<Allocator> pool,
                                                                 const BudgetOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreateBudgetAllocator"));
  if (pool == nullptr) return absl::InvalidArgumentError("the budget's pool is null");
  if (options.name.empty()) return absl::InvalidArgumentError("BudgetOptions::name is empty");
  if (options.limit_bytes == 0) {
    return absl::InvalidArgumentError("BudgetOptions::limit_bytes is zero");
  }
  return internal::ShareUnlessForked<BudgetAllocator>(std::move(pool), options);
}

}  // namespace sluice
