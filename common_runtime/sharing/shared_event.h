// An event that one process records and others wait for, such as the one that publishes new
// weights.
//
//   owner:     SLUICE_RETURN_IF_ERROR(ready.Record(stream));  // after the writes
//              Send("round 7");
//   importer:  Receive();
//              SLUICE_RETURN_IF_ERROR(ready.OrderBefore(stream));  // before the reads
//
// As with an Event, a wait is for the latest record that has been made, so the owner still has to
// say when it has made one. For an answer, the importer exports an event of its own.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"

namespace sluice {

namespace internal {
class DescriptorServer;
}  // namespace internal

// Get it from Exporter::CreateEvent. Copies are handles on the same event. It may be dropped with
// records pending. Thread-safe.
class ExportedEvent {
 public:
  // For ImportedEvent::Import, for as long as this lives.
  const std::string& ticket() const { return ticket_; }

  // Makes it stand for the work that `stream` has now, and for that of the earlier records. The
  // stream may be any device's, and is not capturing.
  absl::Status Record(Stream& stream) const;

 private:
  friend class Exporter;
  class Records;

  ExportedEvent() = default;
  static absl::StatusOr<ExportedEvent> Create(internal::DescriptorServer& server);

  std::string ticket_;
  std::shared_ptr<void> offer_;
  std::shared_ptr<Records> records_;
};

// If the owner dies before its work has finished, a wait ends with Unavailable. If that work fails,
// it ends with Aborted. It has a thread and a descriptor. Copies are handles on the same event, and
// it may be dropped with waits pending. Thread-safe.
class ImportedEvent {
 public:
  // For the streams of `executor`. Errors are those of SharedMemory::Import.
  static absl::StatusOr<ImportedEvent> Import(absl::string_view ticket, Executor& executor);

  // Orders the later work of `stream`, which is not capturing, after the latest record. The host
  // does not wait. If the wait ends with an error, the stream goes on, and carries that as it would
  // a collective's.
  absl::Status OrderBefore(Stream& stream) const;

  // Blocks until the latest record is complete, or gives DeadlineExceeded.
  absl::Status Synchronize(absl::Time deadline = absl::InfiniteFuture()) const;

 private:
  struct State;

  explicit ImportedEvent(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace sluice
