#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {

// The base of an allocator that gets its blocks from another, which it keeps alive. As it stands it
// forwards every call. Observers hear only of the outermost allocator's blocks.
class AllocatorAdaptor : public Allocator {
 public:
  // Gives the inner allocator back the raw blocks that were never freed.
  ~AllocatorAdaptor() override;

 protected:
  // `inner` is not null.
  AllocatorAdaptor(std::shared_ptr<Allocator> inner, std::string name)
      : Allocator(inner->executor(), inner->kind(), std::move(name)), inner_(std::move(inner)) {}

  // An override calls these to reach the inner allocator, and may change the request.
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override;
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override;
  absl::Status DoTrim() override { return inner_->DoTrim(); }
  AllocatorStats GetStats() override { return inner_->GetStats(); }
  uint64_t GetHeldBytes() override { return inner_->GetHeldBytes(); }
  absl::Status DoSetLimit(uint64_t bytes) override { return inner_->DoSetLimit(bytes); }
  absl::Status DoResetPeaks() override { return inner_->DoResetPeaks(); }

  // Call this in the constructor if each block is the inner allocator's, unchanged. A graph can
  // then join and stitch the blocks that it gets from this one, and so holds less.
  void DeclareBlocksUnchanged() { SetStitcher(inner_->stitcher_); }

 private:
  const std::shared_ptr<Allocator> inner_;
  internal::Mutex borrowed_mutex_;
  // The inner allocator's blocks that this one has yet to give back.
  absl::flat_hash_set<void*> borrowed_ ABSL_GUARDED_BY(borrowed_mutex_);
};

}  // namespace sluice
