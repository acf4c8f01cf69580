#include "common_runtime/interop/tensors/tensor_exchange.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/page_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {
namespace {

using internal::Item;

constexpr uint64_t kLeaseBytes = 1;

absl::StatusOr<std::shared_ptr<void>> TakeLease(const Item& lease) {
  void* const address =
      mmap(nullptr, kLeaseBytes, PROT_READ | PROT_WRITE, MAP_SHARED, lease.file.number(), 0);
  if (address == MAP_FAILED) {
    return errno == EPERM ? absl::NotFoundError("its pool has slept since it was sent")
                          : absl::ErrnoToStatus(errno, "cannot map a file in memory");
  }
  // A child cannot use the pages.
  madvise(address, kLeaseBytes, MADV_DONTFORK);
  return std::shared_ptr<void>(address, [](void* mapping) {
    if (!internal::InForkedChild()) munmap(mapping, kLeaseBytes);
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<TensorOffers::Offer>> TensorOffers::Publish(
    internal::DescriptorServer& server, VirtualMemory& memory, std::vector<PhysicalPage> pages) {
  if (offers_.size() > 2 * offers_after_sweep_) {
    absl::erase_if(offers_, [](const auto& entry) { return entry.second.expired(); });
    offers_after_sweep_ = offers_.size();
  }
  std::vector<uint64_t> handles;
  handles.reserve(pages.size());
  for (const PhysicalPage page : pages) handles.push_back(page.handle);
  std::weak_ptr<Offer>& known = offers_[handles];
  if (std::shared_ptr<Offer> offer = known.lock()) return offer;

  // The sender is the one who can do something about a refusal.
  SLUICE_RETURN_IF_ERROR(memory.ExportPage(pages.front()).status());
  if (lease_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(Item lease, internal::NewFileItem(kLeaseBytes));
    lease_ = std::make_shared<const Item>(std::move(lease));
  }
  const size_t items = 1 + pages.size();
  auto supply = [lease = lease_, &memory, pages = std::move(pages)](size_t index) {
    return index == 0 ? internal::CopyOf(*lease) : internal::ItemOf(memory, pages[index - 1]);
  };
  SLUICE_ASSIGN_OR_RETURN(auto offer,
                          server.Publish(internal::TicketKind::kTensor, items, std::move(supply)));
  known = offer;
  return offer;
}

absl::Status TensorOffers::Withdraw() {
  if (lease_ != nullptr && fcntl(lease_->file.number(), F_ADD_SEALS, F_SEAL_WRITE) != 0) {
    if (errno != EBUSY) return absl::ErrnoToStatus(errno, "cannot seal a file in memory");
    return absl::FailedPreconditionError(
        "another process still has one of its tensors. Delete that there first, or send a clone "
        "that is made outside the pool.");
  }
  *this = {};
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<void>> ReceivePages(absl::string_view ticket,
                                                   VirtualMemory& memory) {
  // The lease outlasts the pages.
  struct Received {
    explicit Received(VirtualMemory& device) : pages(device) {}

    std::shared_ptr<void> lease;
    internal::ImportedPages pages;
  };
  auto received = std::make_shared<Received>(memory);
  SLUICE_RETURN_IF_ERROR(
      internal::FetchItems(ticket, internal::TicketKind::kTensor, [&](const Item& item) {
        if (received->lease != nullptr) return received->pages.Add(item);
        SLUICE_ASSIGN_OR_RETURN(received->lease, TakeLease(item));
        return absl::OkStatus();
      }));
  SLUICE_ASSIGN_OR_RETURN(const internal::AddressRange range,
                          received->pages.Map(/*is_read_only=*/false));
  return std::shared_ptr<void>(received, internal::ToPointer(range.start));
}

}  // namespace sluice::tensors
