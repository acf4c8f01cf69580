#include "tools/cli/progress.h"

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "common_runtime/trace/progress_callback.h"

namespace sluice::cli {
namespace {

constexpr absl::Duration kTerminalDelay = absl::Milliseconds(500);
constexpr absl::Duration kTerminalPeriod = absl::Milliseconds(100);
constexpr absl::Duration kLogPeriod = absl::Seconds(10);
constexpr absl::string_view kEraseLine = "\r\x1B[K";

}  // namespace

Progress::Progress(std::ostream& out, bool is_terminal, std::function<absl::Time()> clock)
    : out_(out),
      is_terminal_(is_terminal),
      clock_(std::move(clock)),
      next_update_(clock_() + (is_terminal ? kTerminalDelay : kLogPeriod)) {}

Progress::~Progress() {
  if (must_erase_) out_ << kEraseLine << std::flush;
}

void Progress::Update(absl::string_view activity, uint64_t done, uint64_t total) {
  const absl::Time now = clock_();
  if (now < next_update_) return;
  next_update_ = now + (is_terminal_ ? kTerminalPeriod : kLogPeriod);
  const std::string line = total == 0 ? absl::StrCat(activity, "...")
                                      : absl::StrCat(activity, ": ", 100 * done / total, "%");
  out_ << (is_terminal_ ? absl::StrCat(kEraseLine, line) : absl::StrCat(line, "\n")) << std::flush;
  must_erase_ = is_terminal_;
}

ProgressCallback Progress::For(std::string activity) {
  return [this, activity = std::move(activity)](uint64_t done, uint64_t total) {
    Update(activity, done, total);
  };
}

}  // namespace sluice::cli
