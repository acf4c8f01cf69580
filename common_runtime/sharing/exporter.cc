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

absl::StatusOr<std::shared_ptr<DescriptorServer::Offer>> PublishBlocks(
    DescriptorServer& server, const Executor& device, absl::StatusOr<internal::SharedPages> shared,
    const ShareOptions& options) {
  SLUICE_RETURN_IF_ERROR(shared.status());
  if (shared->pages.empty()) return absl::FailedPreconditionError("there is no block to share");
  // The owner is the one who can do something about a refusal.
  SLUICE_RETURN_IF_ERROR(shared->memory->ExportPage(shared->pages.front()).status());
  const size_t items = 1 + shared->pages.size();
  std::string manifest = internal::Manifest{internal::Manifest::NameOf(device),
                                            options.is_read_only, std::move(shared->blocks)}
                             .ToText();
  return server.Publish(internal::TicketKind::kMemory, items,
                        [manifest = std::move(manifest), memory = std::move(shared->memory),
                         pages = std::move(shared->pages)](size_t index) {
                          return index == 0 ? internal::NewFileItem(0, manifest)
                                            : internal::ItemOf(*memory, pages[index - 1]);
                        });
}

}  // namespace

absl::StatusOr<Exporter> Exporter::Create(ExporterOptions options) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("Exporter::Create"));
  SLUICE_ASSIGN_OR_RETURN(auto server, DescriptorServer::Start(std::move(options.other_users)));
  return Exporter(std::move(server));
}

absl::StatusOr<Export> Exporter::Share(MemoryPool& pool, const ShareOptions& options) const {
  SLUICE_ASSIGN_OR_RETURN(const auto offer, PublishBlocks(*server_, pool.executor(),
                                                          internal::SealAndList(pool), options));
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
