#include "stream_executor/testing/collectives_fixture.h"

#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/collectives.h"
#include "stream_executor/platform.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {

std::vector<float> CollectivesTest::Rank::Download() const {
  std::vector<float> values(data.size());
  EXPECT_OK(stream->CopyToHost(data, absl::MakeSpan(values)));
  return values;
}

void CollectivesTest::Join(Platform& platform, int rank_count, absl::Duration operation_timeout) {
  ranks_ = std::vector<Rank>(rank_count);
  for (int index = 0; index < rank_count; ++index) {
    Rank& rank = ranks_[index];
    ASSERT_OK_AND_ASSIGN(rank.executor, platform.GetExecutor(index));
    ASSERT_OK_AND_ASSIGN(rank.stream, rank.executor->CreateStream());
    ASSERT_OK_AND_ASSIGN(rank.data, rank.executor->Allocate<float>(4));
    ASSERT_OK(rank.stream->Fill(rank.data, static_cast<float>(index + 1)));
    ASSERT_OK(rank.stream->Synchronize());
  }
  Rejoin(operation_timeout);
}

void CollectivesTest::Rejoin(absl::Duration operation_timeout) {
  const int rank_count = static_cast<int>(ranks_.size());
  ASSERT_OK_AND_ASSIGN(const std::string id, Communicator::CreateId(*ranks_[0].executor));
  OnEveryRank([&](int index) {
    Rank& rank = ranks_[index];
    ASSERT_OK_AND_ASSIGN(
        rank.comm, Communicator::Create(*rank.executor, {.id = id,
                                                         .rank = index,
                                                         .rank_count = rank_count,
                                                         .join_timeout = absl::Seconds(20),
                                                         .operation_timeout = operation_timeout}));
  });
}

void CollectivesTest::OnEveryRank(absl::FunctionRef<void(int)> function) const {
  std::vector<std::thread> threads;
  threads.reserve(ranks_.size());
  for (int rank = 0; rank < static_cast<int>(ranks_.size()); ++rank) {
    threads.emplace_back(function, rank);
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace sluice::test
