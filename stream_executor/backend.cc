#include "stream_executor/backend.h"

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stream_executor/internal/health.h"

namespace sluice {

absl::Status ExecutorBackend::Fail(absl::string_view cause) {
  return health_ != nullptr ? health_->Fail(cause) : absl::InternalError(cause);
}

}  // namespace sluice
