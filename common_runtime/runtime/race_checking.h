#pragma once

#include <memory>

#include "stream_executor/checker/race_checker.h"
#include "stream_executor/platform.h"

namespace sluice::internal {

// The race checker of a platform's Runtimes. They share its executors, so with a checker each,
// every race would be reported twice and one's buffers would be another's leaks. The last to end
// finishes it.
class RaceChecking {
 public:
  static std::shared_ptr<RaceChecking> For(const Platform& platform);

  RaceChecking() = default;
  RaceChecking(const RaceChecking&) = delete;
  RaceChecking& operator=(const RaceChecking&) = delete;
  ~RaceChecking() { checker_->Finish(); }

  const std::shared_ptr<RaceChecker>& checker() const { return checker_; }

 private:
  const std::shared_ptr<RaceChecker> checker_ = std::make_shared<RaceChecker>();
};

}  // namespace sluice::internal
