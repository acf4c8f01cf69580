#include "common_runtime/sharing/exporter.h"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/sharing.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/manifest.h"
#include "common_runtime/sharing/page_exchange.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace {

using internal::DescriptorServer;

absl::StatusOr<internal::OfferedPages> ToOffer(
    const absl::StatusOr<internal::SharedPages>& shared) {
  SLUICE_RETURN_IF_ERROR(shared.status());
  if (shared->pages.empty()) return absl::FailedPreconditionError("there is no block to share");
  internal::OfferedPages pages{shared->table.get(), shared->pages};
  SLUICE_RETURN_IF_ERROR(pages.Check());
  return pages;
}

absl::StatusOr<std::shared_ptr<DescriptorServer::Offer>> PublishBlocks(
    DescriptorServer& server, const Executor& device, absl::StatusOr<internal::SharedPages> shared,
    const ShareOptions& options) {
  SLUICE_ASSIGN_OR_RETURN(const internal::OfferedPages pages, ToOffer(shared));
  std::string manifest = internal::Manifest{internal::Manifest::NameOf(device),
                                            options.is_read_only, std::move(shared->blocks)}
                             .ToText();
  return server.Publish(
      internal::TicketKind::kMemory, 1 + pages.items(),
      [manifest = std::move(manifest), kept = std::move(shared->table), pages](size_t index) {
        return index == 0 ? internal::NewFileItem(0, manifest) : pages.Open(index - 1);
      });
}

}  // namespace

absl::StatusOr<Exporter> Exporter::Create(ExporterOptions options) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("Exporter::Create"));
  SLUICE_ASSIGN_OR_RETURN(auto server, DescriptorServer::Start(std::move(options.other_users)));
  return Exporter(std::move(server));
}

absl::StatusOr<Export> Exporter::Share(MemoryPool& pool, const ShareOptions& options) const {
  // A refusal leaves the pool unsealed. The list that counts is made once no block can be added.
  SLUICE_RETURN_IF_ERROR(ToOffer(internal::PagesOfPool(pool)).status());
  internal::SealPool(pool);
  SLUICE_ASSIGN_OR_RETURN(const auto offer, PublishBlocks(*server_, pool.executor(),
                                                          internal::PagesOfPool(pool), options));
  return Export(offer->ticket(), offer);
}

absl::StatusOr<Export> Exporter::ShareView(MemoryPool& pool,
                                           const DeviceMemory<const std::byte>& view,
                                           const ShareOptions& options) const {
  SLUICE_ASSIGN_OR_RETURN(
      const auto offer,
      PublishBlocks(*server_, pool.executor(), internal::PagesOfView(pool, view), options));
  return Export(offer->ticket(), offer);
}

}  // namespace sluice
