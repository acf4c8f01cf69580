#include "common_runtime/resilience/soak.h"

#include <cstdint>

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

}  // namespace
}  // namespace sluice::test
