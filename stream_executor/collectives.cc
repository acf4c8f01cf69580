#include "stream_executor/collectives.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/internal/collectives/rules.h"
#include "stream_executor/internal/device.h"
#include "stream_executor/internal/fork.h"
#include "stream_executor/internal/messages.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/observer.h"
#include "stream_executor/platform.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

absl::StatusOr<std::unique_ptr<CollectivesBackend>> PluginOf(Executor& executor) {
  return executor.platform().plugins().Create<CollectivesBackend>(executor, {});
}

}  // namespace

absl::StatusOr<std::string> Communicator::CreateId(Executor& executor) {
  SLUICE_RETURN_IF_ERROR(internal::DeviceOf(executor).CheckUsable("Communicator::CreateId"));
  SLUICE_ASSIGN_OR_RETURN(const auto plugin, PluginOf(executor));
  return plugin->CreateId();
}

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Create(
    Executor& executor, const CommunicatorOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::DeviceOf(executor).CheckUsable("Communicator::Create"));
  SLUICE_RETURN_IF_ERROR(internal::CheckCommunicatorOptions(options));
  SLUICE_ASSIGN_OR_RETURN(const auto plugin, PluginOf(executor));
  auto backend = plugin->Join(options);
  if (!backend.ok()) {
    return internal::WithContext(
        absl::StrCat("cannot join as rank ", options.rank, " of ", options.rank_count),
        backend.status());
  }
  return absl::WrapUnique(new Communicator(executor, options, *std::move(backend)));
}

Communicator::Communicator(Executor& executor, const CommunicatorOptions& options,
                           std::unique_ptr<CommunicatorBackend> backend)
    : executor_(executor),
      rank_(options.rank),
      rank_count_(options.rank_count),
      backend_(std::move(backend)) {}

Communicator::~Communicator() { internal::LeakIfForked(backend_); }

absl::Status Communicator::Synchronize(Stream& stream, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(stream.Synchronize(location));
  return status();
}

absl::Status Communicator::status() const {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Communicator::status"));
  const absl::Status failure = backend_->status();
  if (failure.ok()) return absl::OkStatus();
  return internal::WithContext(
      absl::StrCat("the communicator of rank ", rank_, " of ", rank_count_, " has failed"),
      failure);
}

void Communicator::Abort() {
  if (internal::InForkedChild()) return;
  backend_->Abort(absl::AbortedError(absl::StrCat("rank ", rank_, " called Abort")));
}

absl::Status Communicator::Run(Stream& stream, CollectiveCall call, const internal::Operand& input,
                               const internal::Operand& output, SourceLocation location) {
  const absl::string_view name = NameOf(call.kind);
  SLUICE_RETURN_IF_ERROR(stream.RefuseInCapture(name));
  if (&stream.executor() != &executor_) {
    return stream.Explain(
        name, absl::InvalidArgumentError("this Communicator was created for another device"));
  }
  call.input = input.range.address;
  call.input_bytes = input.range.bytes;
  call.output = const_cast<void*>(output.range.address);
  call.output_bytes = output.range.bytes;
  SLUICE_RETURN_IF_ERROR(stream.Explain(name, internal::CheckCollective(call, rank_, rank_count_)));
  const internal::Operand operands[] = {input, output};
  SLUICE_RETURN_IF_ERROR(stream.Prepare(name, location, operands, Stream::Reach::kPeers));
  SLUICE_RETURN_IF_ERROR(stream.Explain(name, status()));
  if (call.input_bytes == 0 && call.output_bytes == 0) return absl::OkStatus();
  {
    const internal::MutexLock lock(enqueue_mutex_);
    SLUICE_RETURN_IF_ERROR(stream.Explain(name, backend_->Enqueue(stream, call)));
  }
  stream.Notify(OperationKind::kCollective, name, location, operands);
  return absl::OkStatus();
}

}  // namespace sluice
