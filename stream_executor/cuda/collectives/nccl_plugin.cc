#include "stream_executor/cuda/collectives/nccl_plugin.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/collectives/nccl_abi.h"
#include "stream_executor/cuda/collectives/nccl_communicator.h"
#include "stream_executor/cuda/collectives/nccl_library.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda::nccl {
namespace {

class NcclPlugin final : public CollectivesBackend {
 public:
  NcclPlugin(const Library& library, Executor& executor) : library_(library), executor_(executor) {}

  absl::StatusOr<std::string> CreateId() override {
    const ScopedActivation activation(*ContextOwner::ContextOf(executor_));
    SLUICE_RETURN_IF_ERROR(activation.status());
    UniqueId id;
    SLUICE_RETURN_IF_ERROR(library_.ToStatus(library_.GetUniqueId(&id), "ncclGetUniqueId"));
    return absl::BytesToHexString({id.bytes.data(), id.bytes.size()});
  }

  absl::StatusOr<std::unique_ptr<CommunicatorBackend>> Join(
      const CommunicatorOptions& options) override {
    UniqueId id;
    std::string bytes;
    if (!absl::HexStringToBytes(options.id, &bytes) || bytes.size() != id.bytes.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "`id` is not from CreateId on the CUDA platform, which gives ", 2 * id.bytes.size(),
          " hexadecimal digits. It has ", options.id.size(), " characters."));
    }
    absl::c_copy(bytes, id.bytes.begin());
    return JoinGroup(library_, executor_, id, options);
  }

 private:
  const Library library_;
  Executor& executor_;
};

}  // namespace

absl::Status RegisterPlugin(Platform& platform, std::function<absl::StatusOr<Library>()> open) {
  if (platform.name() != "CUDA") {
    return absl::InvalidArgumentError(
        absl::StrCat("NCCL is for the CUDA platform, not ", platform.name()));
  }
  return platform.plugins().Register<CollectivesBackend>(
      "NCCL",
      [open = std::move(open)](Executor& executor, const CollectivesBackend::Options&)
          -> absl::StatusOr<std::unique_ptr<CollectivesBackend>> {
        SLUICE_ASSIGN_OR_RETURN(const Library library, open());
        return std::make_unique<NcclPlugin>(library, executor);
      });
}

}  // namespace sluice::cuda::nccl
