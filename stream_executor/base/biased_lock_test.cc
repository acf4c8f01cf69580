#include "stream_executor/base/biased_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <thread>

#include "gtest/gtest.h"

namespace sluice::internal {
namespace {

class BiasedLockTest : public testing::Test {
 protected:
  void SetUp() override {
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0) {
      GTEST_SKIP() << "this system has no membarrier";
    }
    BiasedLock::EnableFavours();
  }

  static int LocksUntilFavoured(BiasedLock& lock) {
    int locks = 0;
    for (; !lock.favours_this_thread(); ++locks) const BiasedLockHolder holder(lock);
    return locks;
  }
};

TEST_F(BiasedLockTest, AFavourThatAnotherThreadEndsTakesLongerToEarnAgain) {
  BiasedLock lock;
  const int first = LocksUntilFavoured(lock);
  std::thread([&] { const BiasedLockHolder holder(lock); }).join();
  EXPECT_FALSE(lock.favours_this_thread());
  EXPECT_GT(LocksUntilFavoured(lock), first * 3 / 2);
}

TEST_F(BiasedLockTest, AThreadThatEndsTheFavourWaitsForTheFavouredOne) {
  constexpr uint64_t kRounds = 200;
  uint64_t count = 0;
  uint64_t expected = 0;
  for (uint64_t round = 0; round < kRounds; ++round) {
    BiasedLock lock;
    LocksUntilFavoured(lock);
    auto add_one = [&] {
      const BiasedLockHolder holder(lock);
      const uint64_t before = count;
      std::this_thread::yield();
      count = before + 1;
    };
    std::atomic<bool> is_done{false};
    std::thread other([&] {
      add_one();
      is_done = true;
    });
    for (; !is_done; ++expected) add_one();
    other.join();
  }
  EXPECT_EQ(count, expected + kRounds);
}

}  // namespace
}  // namespace sluice::internal
