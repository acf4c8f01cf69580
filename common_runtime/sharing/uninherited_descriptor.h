#pragma once

#include "stream_executor/file_descriptor.h"

namespace sluice::internal {

// A descriptor whose closing tells other processes that this one has gone. So a forked child closes
// it at once, and must not destroy this object.
class UninheritedDescriptor {
 public:
  explicit UninheritedDescriptor(FileDescriptor file);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  int number() const { return file_.number(); }

 private:
  const FileDescriptor file_;
};

}  // namespace sluice::internal
