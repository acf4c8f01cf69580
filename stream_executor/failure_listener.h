#pragma once

#include <memory>
#include <utility>

namespace sluice {
namespace internal {
class Subscription;
}  // namespace internal

// Keeps a callback that was given to Executor::OnFailure. Once it is destroyed, the callback will
// not start; if that is running on another thread, the destructor waits for it.
class FailureListener {
 public:
  FailureListener(const FailureListener&) = delete;
  FailureListener& operator=(const FailureListener&) = delete;
  ~FailureListener();

 private:
  friend class Executor;

  explicit FailureListener(std::shared_ptr<internal::Subscription> subscription)
      : subscription_(std::move(subscription)) {}

  const std::shared_ptr<internal::Subscription> subscription_;
};

}  // namespace sluice
