#pragma once

#include <string>

#include "stream_executor/backend.h"
#include "stream_executor/executor.h"

namespace sluice {

// Names a stretch of this thread's time, and the work that it enqueues meanwhile, for the profiler
// of an executor's platform. On CUDA it is an NVTX range, which Nsight shows.
//
//   const sluice::ScopedAnnotation annotation(stream.executor(), "decode");
//
// It does nothing with no profiler attached, on the Host platform, and in a host callback. Scopes
// nest. Keep it on the stack. `name` is not null, and need not outlive the constructor.
class ScopedAnnotation {
 public:
  ScopedAnnotation(const Executor& executor, const char* name);
  ScopedAnnotation(const Executor& executor, const std::string& name)
      : ScopedAnnotation(executor, name.c_str()) {}

  ScopedAnnotation(const ScopedAnnotation&) = delete;
  ScopedAnnotation& operator=(const ScopedAnnotation&) = delete;
  ~ScopedAnnotation();

 private:
  // Null in a host callback and a forked child.
  ExecutorBackend* const backend_;
};

}  // namespace sluice
