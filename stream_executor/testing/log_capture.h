#pragma once

#include <string>
#include <vector>

#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"

namespace sluice::test {

// Collects what is logged while it lives, by one thread at a time.
class LogCapture : public absl::LogSink {
 public:
  LogCapture() { absl::AddLogSink(this); }
  ~LogCapture() override { absl::RemoveLogSink(this); }
  void Send(const absl::LogEntry& entry) override { lines.emplace_back(entry.text_message()); }

  std::vector<std::string> lines;
};

}  // namespace sluice::test
