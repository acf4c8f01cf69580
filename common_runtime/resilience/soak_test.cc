#include "common_runtime/resilience/soak.h"

#include <sys/mman.h>

#include <cstdint>
#include <vector>

#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/resilience/soak_kernels.h"
#include "gtest/gtest.h"
#include "stream_executor/checker/no_findings.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

class SoakTest : public FakeCudaTest {
 protected:
  static constexpr uint64_t kLimitBytes = 12 << 20;

  void RunRounds() {
    ASSERT_OK_AND_ASSIGN(const auto allocator,
                         CreatePagedAllocator(*first_, {.limit_bytes = kLimitBytes}));
    ASSERT_OK_AND_ASSIGN(const auto soak, Soak::Create(allocator));
    for (uint32_t seed = 0; seed < 2; ++seed) {
      ASSERT_OK(soak->RunRound(seed, 100));
      EXPECT_EQ(allocator->stats().bytes_in_use, 0);
      ASSERT_OK(allocator->Trim());
      EXPECT_EQ(fake_->resources().pages, 0);
      EXPECT_EQ(fake_->resources().graphs, 0);
    }
    EXPECT_EQ(allocator->stats().peak_pool_bytes, kLimitBytes);
    EXPECT_GT(soak->counts().verified_blocks, 1000);
    EXPECT_GT(soak->counts().refusals, 0);
    EXPECT_GT(soak->counts().graphs, 0);
  }
};

TEST_F(SoakTest, NoByteIsWrongAndNothingIsLeft) {
  fake_->RegisterKernel("VerifyWords", VerifyWords);
  RunRounds();
}

TEST_F(SoakTest, TheRaceCheckerIsSilent) {
  fake_->RegisterKernel("VerifyWords", +[](const uint32_t*, int64_t, uint32_t, uint32_t*) {});
  RaceChecker checker;
  checker.Watch(*first_);
  RunRounds();
  checker.Finish();
  EXPECT_TRUE(NoFindings(checker));
}

TEST_F(SoakTest, AWrongByteFailsIt) {
  fake_->RegisterKernel(
      "VerifyWords", +[](const uint32_t* words, int64_t /*count*/, uint32_t expected,
                         uint32_t* wrong) { VerifyWords(words, 1, expected + 1, wrong); });
  ASSERT_OK_AND_ASSIGN(const auto allocator,
                       CreatePagedAllocator(*first_, {.limit_bytes = kLimitBytes}));
  EXPECT_ERROR(Soak::Create(allocator).value()->RunRound(0, 5), kDataLoss, "wrong byte");
}

TEST_F(SoakTest, EachKindOfLeakFailsIt) {
  constexpr uint64_t kLeakBytes = 8 << 20;
  fake_->RegisterKernel("VerifyWords", VerifyWords);
  ASSERT_OK_AND_ASSIGN(const auto allocator,
                       CreatePagedAllocator(*first_, {.limit_bytes = kLimitBytes}));
  ASSERT_OK_AND_ASSIGN(const auto soak, Soak::Create(allocator));
  ASSERT_OK_AND_ASSIGN(const Soak::Footprint start, soak->TrimAndMeasure());
  auto check = [&] { return soak->TrimAndMeasure().value().CheckNoGrowthSince(start); };
  EXPECT_OK(check());

  void* const mapped = mmap(nullptr, kLeakBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  EXPECT_ERROR(check(), kInternal, "resident memory has grown");
  munmap(mapped, kLeakBytes);
  EXPECT_OK(check());

  const std::vector<char> on_heap(kLeakBytes);
  // An optimiser may leave out an allocation whose address goes nowhere.
  [[maybe_unused]] const char* volatile escaped = on_heap.data();
  EXPECT_ERROR(check(), kInternal, "the heap in use has grown");
  ASSERT_OK_AND_ASSIGN(const auto on_card, first_->Allocate<char>(kLeakBytes));
  EXPECT_ERROR(check(), kInternal, "the card's use has grown");
}

}  // namespace
}  // namespace sluice::test
