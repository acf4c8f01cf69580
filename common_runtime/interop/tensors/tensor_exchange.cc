#include "common_runtime/interop/tensors/tensor_exchange.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/page_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {

absl::StatusOr<std::shared_ptr<TensorOffers::Offer>> TensorOffers::Publish(
    internal::DescriptorServer& server, internal::OfferedPages pages) {
  if (offers_.size() > 2 * offers_after_sweep_) {
    absl::erase_if(offers_, [](const auto& entry) { return entry.second.expired(); });
    offers_after_sweep_ = offers_.size();
  }
  std::vector<uint64_t> handles;
  handles.reserve(pages.pages.size());
  for (const PhysicalPage page : pages.pages) handles.push_back(page.handle);
  std::weak_ptr<Offer>& known = offers_[handles];
  if (std::shared_ptr<Offer> offer = known.lock()) return offer;

  SLUICE_RETURN_IF_ERROR(pages.Check());
  const size_t items = pages.items();
  auto supply = [pages = std::move(pages)](size_t index) { return pages.Open(index); };
  SLUICE_ASSIGN_OR_RETURN(auto offer,
                          server.Publish(internal::TicketKind::kTensor, items, std::move(supply)));
  known = offer;
  return offer;
}

absl::StatusOr<std::shared_ptr<void>> ReceivePages(absl::string_view ticket,
                                                   VirtualMemory& memory) {
  auto pages = std::make_shared<internal::ImportedPages>(memory);
  SLUICE_RETURN_IF_ERROR(
      internal::FetchItems(ticket, internal::TicketKind::kTensor,
                           [&](const internal::Item& item) { return pages->Add(item); }));
  SLUICE_ASSIGN_OR_RETURN(const internal::AddressRange range, pages->Map(/*is_read_only=*/false));
  return std::shared_ptr<void>(pages, internal::ToPointer(range.start));
}

}  // namespace sluice::tensors
