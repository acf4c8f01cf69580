#include "common_runtime/sharing/uninherited_descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <utility>

#include "absl/base/no_destructor.h"
#include "stream_executor/file_descriptor.h"

namespace sluice::internal {
namespace {

// A fork holds the lock, so the child finds the numbers whole.
struct Uninherited {
  static Uninherited& Get() {
    static absl::NoDestructor<Uninherited> all;
    return *all;
  }

  Uninherited() {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] {
                     for (const int number : std::exchange(Get().numbers, {})) close(number);
                     Get().mutex.unlock();
                   });
  }

  std::mutex mutex;
  std::set<int> numbers;
};

}  // namespace

UninheritedDescriptor::UninheritedDescriptor(FileDescriptor file) : file_(std::move(file)) {
  Uninherited& all = Uninherited::Get();
  const std::lock_guard lock(all.mutex);
  all.numbers.insert(number());
}

UninheritedDescriptor::~UninheritedDescriptor() {
  Uninherited& all = Uninherited::Get();
  const std::lock_guard lock(all.mutex);
  all.numbers.erase(number());
}

}  // namespace sluice::internal
