// Passes the pages that a tensor lies in to another process.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/page_exchange.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {

// The offers of one pool. Not thread-safe.
class TensorOffers {
 public:
  using Offer = internal::DescriptorServer::Offer;

  // Tensors in the same pages get the same offer. Their table outlives it.
  absl::StatusOr<std::shared_ptr<Offer>> Publish(internal::DescriptorServer& server,
                                                 internal::OfferedPages pages);

 private:
  // By the pages' handles.
  absl::flat_hash_map<std::vector<uint64_t>, std::weak_ptr<Offer>> offers_;
  size_t offers_after_sweep_ = 0;
};

// Maps a ticket's pages until the result is dropped, by when no work may be using them.
absl::StatusOr<std::shared_ptr<void>> ReceivePages(absl::string_view ticket, VirtualMemory& memory);

}  // namespace sluice::tensors
