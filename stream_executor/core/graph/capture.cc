#include "stream_executor/core/graph/capture.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/graph/graph_memory.h"
#include "stream_executor/core/graph/hold.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/observer.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

thread_local Capture* innermost = nullptr;

void RunHostTask(void* task) {
  const HostCallbackScope scope;
  (*static_cast<HostTask*>(task))();
}

}  // namespace

Capture::Capture(DeviceLink& device, TimelinePool& timelines, Reclaimer& reclaimer,
                 SlotTable& slots)
    : device_(device),
      timelines_(timelines),
      reclaimer_(reclaimer),
      slots_(slots),
      outer_(std::exchange(innermost, this)) {
  contents_.id = GraphId{NextId<Capture>()};
  reclaimer_.BeginCapture();
}

Capture::~Capture() {
  if (!members_.empty()) Finish(nullptr).IgnoreError();
  if (memory_ != nullptr) memory_->EndCapture();
  if (!has_result_) device_.observers().NotifyOfDestruction("Graph::Capture", {}, {}, id());
  innermost = outer_;
  reclaimer_.EndCapture();
}

Capture* Capture::OnThisThread(const Capture* capture) {
  Capture* own = innermost;
  while (own != nullptr && own != capture) own = own->outer_;
  return own;
}

Capture* Capture::OnThisThread(GraphId id) {
  Capture* own = innermost;
  while (own != nullptr && own->id() != id) own = own->outer_;
  return own;
}

absl::Status Capture::Begin(const Participant& origin, std::shared_ptr<GraphMemory> memory) {
  if (memory != nullptr && !memory->TryBeginCapture()) {
    return absl::FailedPreconditionError("another capture is using the same GraphPool");
  }
  memory_ = std::move(memory);
  SLUICE_RETURN_IF_ERROR(Enrol(origin));
  absl::Status status = origin.backend.BeginCapture();
  if (!status.ok()) Dismiss();
  return status;
}

absl::StatusOr<Capture::Result> Capture::End(GraphBackend* to_update) {
  for (size_t i = 1; i < members_.size(); ++i) {
    if (Follows(0, i, members_[i].last_work)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("'", members_[i].name, "' was forked and has work that is not joined. Make '",
                     members_[0].name, "' wait for it before the capture ends."));
  }
  SLUICE_ASSIGN_OR_RETURN(auto graph, Finish(to_update));
  has_result_ = true;
  if (memory_ != nullptr) {
    contents_.memory = memory_;
    memory_->ForEachSegment([&](const Arena::Segment& segment) {
      contents_.blocks.try_emplace(SlotOf(*segment), nullptr);
      AddClaim({&slots_.territories(), {ToAddress(segment->data()), 0}});
    });
  }
  return Result{std::move(graph), std::move(contents_)};
}

absl::StatusOr<std::unique_ptr<GraphBackend>> Capture::Finish(GraphBackend* to_update) {
  // Other libraries may have added work unseen. If a join fails, the back end says why below.
  for (size_t i = 1; i < members_.size(); ++i) Order(0, i).IgnoreError();
  absl::StatusOr<std::unique_ptr<GraphBackend>> graph = members_[0].backend->EndCapture(to_update);
  Dismiss();
  return graph;
}

void Capture::Dismiss() {
  for (const Member& member : members_) {
    // Polling the point makes its mark now, so that a launch does not wait for the stream's later
    // work.
    contents_.ready.emplace_back(PointOn(member.timeline, member.timeline->Now())).HasPassed();
    member.timeline->EndStandIn();
  }
  members_.clear();
}

size_t Capture::IndexOf(const Timeline& stream) const {
  return absl::c_find_if(members_,
                         [&](const Member& member) { return member.timeline == &stream; }) -
         members_.begin();
}

absl::Status Capture::Enrol(const Participant& stream) {
  if (&stream.device != &device_) {
    return absl::FailedPreconditionError(
        absl::StrCat("a capture on ", device_.label(), " cannot fork to another device"));
  }
  if (timelines_.Serving(stream.backend.native_handle()).size() > 1) {
    return absl::FailedPreconditionError(
        "another Stream wraps the same native stream, and polling that one would ruin the capture");
  }
  SLUICE_ASSIGN_OR_RETURN(StreamBackend* const stand_in, stream.timeline.BeginStandIn(*this));
  members_.push_back({&stream.timeline, &stream.backend, stand_in, std::string(stream.name)});
  for (Member& member : members_) member.clock.resize(members_.size());
  return absl::OkStatus();
}

bool Capture::Follows(size_t member, size_t other, uint64_t step) const {
  return members_[member].clock[other] >= step;
}

bool Capture::Follows(GraphMemory::Member member, GraphMemory::Step step) const {
  if (member == step.member) return true;
  auto index_of = [&](GraphMemory::Member each) {
    return IndexOf(*static_cast<const Timeline*>(each));
  };
  return Follows(index_of(member), index_of(step.member), step.number);
}

// Each record takes a step, so only a later one than now can give another member this step.
GraphMemory::Step Capture::Next(GraphMemory::Member member) const {
  const size_t index = IndexOf(*static_cast<const Timeline*>(member));
  return {member, members_[index].clock[index] + 1};
}

absl::Status Capture::RecordPlace(size_t member, Place& place) {
  CollectLoans();
  Step(member);
  if (place.event == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(place.event, device_.backend().CreateEvent(/*timing=*/false));
  }
  SLUICE_RETURN_IF_ERROR(members_[member].backend->Record(*place.event));
  place.clock = members_[member].clock;
  return absl::OkStatus();
}

absl::Status Capture::WaitForPlace(size_t member, const Place& place) {
  SLUICE_RETURN_IF_ERROR(members_[member].backend->WaitFor(*place.event));
  Clock& clock = members_[member].clock;
  for (size_t i = 0; i < place.clock.size(); ++i) clock[i] = std::max(clock[i], place.clock[i]);
  if (memory_ != nullptr) memory_->NoteWait(members_[member].timeline, *this);
  return absl::OkStatus();
}

absl::Status Capture::WaitForPlace(const Participant& waiter, const Place& place) {
  const size_t index = IndexOf(waiter.timeline);
  if (index < members_.size()) return WaitForPlace(index, place);
  SLUICE_RETURN_IF_ERROR(Enrol(waiter));
  absl::Status status = WaitForPlace(index, place);
  if (!status.ok()) {
    waiter.timeline.EndStandIn();
    members_.pop_back();
    for (Member& member : members_) member.clock.pop_back();
  }
  return status;
}

absl::Status Capture::Order(size_t member, size_t after) {
  SLUICE_RETURN_IF_ERROR(RecordPlace(after, latest_place_));
  return WaitForPlace(member, latest_place_);
}

absl::Status Capture::Record(const Timeline& stream, EventId event) {
  return RecordPlace(IndexOf(stream), events_[event]);
}

absl::Status Capture::WaitFor(const Participant& waiter, EventId event) {
  return WaitForPlace(waiter, events_.at(event));
}

absl::Status Capture::WaitFor(const Participant& waiter, const Timeline& stream) {
  SLUICE_RETURN_IF_ERROR(RecordPlace(IndexOf(stream), latest_place_));
  return WaitForPlace(waiter, latest_place_);
}

absl::Status Capture::AddWork(const Timeline& stream, absl::Span<const Operand> operands) {
  const size_t index = IndexOf(stream);
  for (const Operand& operand : operands) {
    Slot* const slot = operand.origin.slot;
    if (slot == nullptr) continue;
    const auto found = loans_by_slot_.find(slot);
    if (found == loans_by_slot_.end() || found->second->generation != operand.origin.generation) {
      if (!contents_.blocks.contains(slot)) contents_.blocks[slot] = HoldBlock(*slot);
      continue;
    }
    Loan& loan = *found->second;
    if (loan.member == index) continue;
    if (!Follows(index, loan.member, loan.start)) SLUICE_RETURN_IF_ERROR(Order(index, loan.member));
    const auto known =
        absl::c_find_if(loan.uses, [&](GraphMemory::Step use) { return use.member == &stream; });
    (known != loan.uses.end() ? *known : loan.uses.emplace_back()) = Next(&stream);
  }
  members_[index].last_work = Step(index);
  return absl::OkStatus();
}

void Capture::AddClaim(const Territories::Claim& claim) {
  if (const auto condensed = claim.territories->Condense(claim.range)) {
    contents_.claims.insert(*condensed);
  }
}

void Capture::ExtendUses(const Slot& slot) {
  const auto found = loans_by_slot_.find(&slot);
  if (found == loans_by_slot_.end() || found->second->generation != slot.generation()) return;
  for (GraphMemory::Step& use : found->second->uses) use = Next(use.member);
}

absl::Status Capture::AddHostTask(const Timeline& stream, HostTask task) {
  const size_t index = IndexOf(stream);
  auto kept = std::make_unique<HostTask>(std::move(task));
  SLUICE_RETURN_IF_ERROR(members_[index].backend->CaptureHostCall(RunHostTask, kept.get()));
  contents_.host_tasks.push_back(std::move(kept));
  members_[index].last_work = Step(index);
  return absl::OkStatus();
}

absl::Status Capture::AddTimestamp(const Timeline& stream, std::shared_ptr<EventCore> event,
                                   EventBackend& backend) {
  const size_t index = IndexOf(stream);
  SLUICE_RETURN_IF_ERROR(members_[index].backend->CaptureTimestamp(backend));
  contents_.timestamps.push_back(event.get());
  Keep(std::move(event));
  members_[index].last_work = Step(index);
  return absl::OkStatus();
}

absl::StatusOr<Buffer<std::byte>> Capture::Lend(Timeline& stream,
                                                const GraphMemory::Request& request,
                                                Arena::Source source) {
  if (memory_ == nullptr) memory_ = std::make_shared<GraphMemory>(slots_, timelines_);
  CollectLoans();
  const uint64_t pool_bytes = memory_->allocated_bytes();
  // `source` may itself call KeepNew, for the same memory.
  const uint64_t graph_bytes = contents_.allocated_bytes;
  absl::StatusOr<GraphMemory::Loan> lent = memory_->Lend(request, &stream, stream, *this, source);
  contents_.allocated_bytes = graph_bytes + memory_->allocated_bytes() - pool_bytes;
  if (!lent.ok()) return lent.status();

  slots_.territories().NoteUser(ToAddress(lent->buffer.data()), stream);
  const size_t index = IndexOf(stream);
  const Slot* const slot = SlotOf(lent->buffer);
  Loan& loan = loans_[lent->buffer.data()];
  // Memory that this capture has not used before needs no order, and so no edge in the graph.
  loan = {slot, slot->generation(), index, lent->is_reused ? Next(&stream).number : 0};
  loans_by_slot_[slot] = &loan;
  SLUICE_RETURN_IF_ERROR(AwaitMemory(members_[index]));
  return std::move(lent->buffer);
}

absl::Status Capture::AwaitMemory(Member& member) {
  for (const StreamPoint point : memory_->ready()) {
    Timeline& other = *TimelineOf(point);
    if (&other == member.timeline || absl::c_linear_search(member.awaited, point)) continue;
    SLUICE_RETURN_IF_ERROR(other.OrderAfter(PositionOf(point), *member.stand_in));
    KeepLatest(member.awaited, point);
  }
  return absl::OkStatus();
}

void Capture::CollectLoans() {
  if (memory_ == nullptr) return;
  using Steps = GraphMemory::Steps;
  memory_->Collect(*this, [&](const void* address, const StreamPoints& last_uses) {
    const auto entry = loans_.find(address);
    // A loan of an earlier capture ends only if this one has not used it, which would hold it.
    if (entry == loans_.end()) return std::optional(Steps());
    const Loan& loan = entry->second;
    Steps steps = loan.uses;
    steps.insert(steps.begin(), Next(members_[loan.member].timeline));
    // The slot may be a later loan's by now.
    if (const auto by_slot = loans_by_slot_.find(loan.slot);
        by_slot != loans_by_slot_.end() && by_slot->second == &loan) {
      loans_by_slot_.erase(by_slot);
    }
    loans_.erase(entry);
    // Each other user is a stream outside the capture.
    return last_uses.size() == steps.size() ? std::optional(std::move(steps)) : std::nullopt;
  });
}

absl::StatusOr<Buffer<std::byte>> Capture::KeepNew(absl::StatusOr<Buffer<std::byte>> buffer) {
  if (!buffer.ok()) return buffer;
  Slot& slot = *SlotOf(*buffer);
  contents_.blocks[&slot] = HoldBlock(slot);
  contents_.allocated_bytes += buffer->size();
  return buffer;
}

}  // namespace sluice::internal
