// Marks a request whose maker has another way to go on if it does not fit.
#pragma once

namespace sluice::internal {

// While one exists, this thread's requests do not wait for frees, and get no report if they fail.
// So they do not count as refusals, and listeners do not hear of them.
class TentativeRequest {
 public:
  TentativeRequest() { ++depth_; }
  ~TentativeRequest() { --depth_; }
  TentativeRequest(const TentativeRequest&) = delete;
  TentativeRequest& operator=(const TentativeRequest&) = delete;

  static bool is_active() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace sluice::internal
