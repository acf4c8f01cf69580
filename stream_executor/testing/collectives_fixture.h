#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/collectives.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

namespace sluice::test {

// A group of ranks in this process, one on each of a platform's first devices.
class CollectivesTest : public testing::Test {
 protected:
  // For a test that waits for the timeout.
  static constexpr absl::Duration kShort = absl::Milliseconds(50);

  struct Rank {
    // A sum of `data` in place.
    absl::Status AllReduce() const { return comm->AllReduce(*stream, data, data); }
    absl::Status Synchronize() const { return comm->Synchronize(*stream); }
    std::vector<float> Download() const;

    Executor* executor = nullptr;
    std::unique_ptr<Stream> stream;
    std::unique_ptr<Communicator> comm;
    // Four elements, each of the rank plus one.
    Buffer<float> data;
  };

  // Replaces `ranks_`.
  void Join(Platform& platform, int rank_count, absl::Duration operation_timeout);
  // Gives each rank a new communicator, and keeps its stream and its data.
  void Rejoin(absl::Duration operation_timeout);
  // Runs `function` on a thread for each rank, and waits for them.
  void OnEveryRank(absl::FunctionRef<void(int)> function) const;

  std::vector<Rank> ranks_;
};

}  // namespace sluice::test
