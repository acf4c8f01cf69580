#include "stream_executor/failure_listener.h"

#include "stream_executor/internal/fork.h"
#include "stream_executor/internal/health.h"

namespace sluice {

FailureListener::~FailureListener() {
  if (!internal::InForkedChild()) subscription_->Cancel();
}

}  // namespace sluice
