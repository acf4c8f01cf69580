#include "common_runtime/interop/tensors/pending_uses.h"

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common_runtime/interop/capture.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/cuda_stream.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/status_macros.h"

namespace sluice::tensors {
namespace {

constexpr uint64_t kMostUnmarkedBytes = uint64_t{64} << 20;

}  // namespace

void PendingUses::Add(void* tensor, uint64_t bytes, absl::Span<const User> users) {
  uses_left_[tensor] = users.size();
  for (const User& user : users) {
    if (std::unique_ptr<EventBackend> event = user.is_markable ? RecordEvent(user) : nullptr) {
      marks_[{user.card, user.stream}].push_back({tensor, std::move(event)});
    } else {
      unmarked_[user.card].push_back(tensor);
      unmarked_bytes_ += bytes;
    }
  }
}

std::unique_ptr<EventBackend> PendingUses::RecordEvent(const User& user) {
  const cuda::Context& context = *cuda::ContextOwner::ContextOf(*user.card);
  const cuda::ScopedActivation scope(context);
  if (!scope.status().ok() || internal::IsInCapture(context.driver(), user.stream).value_or(true)) {
    return nullptr;
  }
  std::vector<std::unique_ptr<EventBackend>>& spare = spare_events_[user.card];
  if (spare.empty()) {
    auto created = cuda::NewEvent(context, /*timing=*/false);
    if (!created.ok()) return nullptr;
    spare.push_back(*std::move(created));
  }
  CUevent handle = cuda::EventHandle(*spare.back());
  if (!context.driver().Call(&cuda::Driver::EventRecord, handle, user.stream).ok()) return nullptr;
  std::unique_ptr<EventBackend> event = std::move(spare.back());
  spare.pop_back();
  return event;
}

absl::Status PendingUses::Collect(bool waits, std::vector<void*>& finished) {
  for (auto entry = marks_.begin(); entry != marks_.end();) {
    auto& [stream, marks] = *entry;
    if (waits) SLUICE_RETURN_IF_ERROR(marks.back().event->Synchronize());
    for (; !marks.empty(); marks.pop_front()) {
      SLUICE_ASSIGN_OR_RETURN(const bool has_ended, marks.front().event->IsComplete());
      if (!has_ended) break;
      EndUse(marks.front().tensor, finished);
      spare_events_[stream.first].push_back(std::move(marks.front().event));
    }
    if (const auto current = entry++; marks.empty()) marks_.erase(current);
  }
  if (!waits && unmarked_bytes_ <= kMostUnmarkedBytes) return absl::OkStatus();
  for (const auto& [card, tensors] : unmarked_) {
    SLUICE_RETURN_IF_ERROR(card->backend().WaitForAllWork());
  }
  for (const auto& [card, tensors] : std::exchange(unmarked_, {})) {
    for (void* tensor : tensors) EndUse(tensor, finished);
  }
  unmarked_bytes_ = 0;
  return absl::OkStatus();
}

void PendingUses::EndUse(void* tensor, std::vector<void*>& finished) {
  const auto entry = uses_left_.find(tensor);
  if (--entry->second > 0) return;
  uses_left_.erase(entry);
  finished.push_back(tensor);
}

}  // namespace sluice::tensors
