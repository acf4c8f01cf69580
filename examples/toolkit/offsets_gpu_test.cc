#include <cstdint>
#include <cstdlib>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "examples/toolkit/offsets.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/cuda/cuda_platform.h"
#include "stream_executor/executor.h"
#include "stream_executor/graph.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

#define ASSERT_OK(expression) ASSERT_EQ(expression, absl::OkStatus())

namespace toolkit {
namespace {

TEST(OffsetsTest, RunsOnAStreamAndInAGraph) {
  const auto platform = sluice::cuda::CreatePlatform();
  const absl::Status usable = platform->DeviceCount().status();
  if (absl::IsUnavailable(usable) && std::getenv("SLUICE_REQUIRE_GPU") == nullptr) {
    GTEST_SKIP() << usable.message();
  }
  ASSERT_OK(usable);
  sluice::Executor& executor = *platform->GetExecutor(0).value();
  const auto stream = executor.CreateStream().value();
  const auto allocator = sluice::CreatePagedAllocator(executor).value();
  constexpr uint32_t kCount = 100'003;
  constexpr uint32_t kPageLength = 16;
  const auto lengths = allocator->Allocate<uint32_t>(kCount, *stream).value();
  const auto pages = allocator->Allocate<uint32_t>(kCount, *stream).value();
  auto find = [&] { return FindFirstPages(*stream, *allocator, lengths, kPageLength, pages); };
  const auto graph = sluice::Graph::Capture(*stream, find).value();

  for (const bool replays : {false, true}) {
    std::vector<uint32_t> given;
    std::vector<uint32_t> expected;
    for (uint32_t i = 0, total = 0; i < kCount; ++i) {
      given.push_back(i % (replays ? 70 : 50));
      expected.push_back(total);
      total += (given.back() + kPageLength - 1) / kPageLength;
    }
    ASSERT_OK(stream->CopyToDevice(given, lengths));
    ASSERT_OK(replays ? graph->Launch(*stream) : find());
    std::vector<uint32_t> found(kCount);
    ASSERT_OK(stream->CopyToHost(pages, absl::MakeSpan(found)));
    EXPECT_EQ(found, expected);
  }
  EXPECT_TRUE(absl::IsInvalidArgument(FindFirstPages(*stream, *allocator, lengths, 0, pages)));
}

}  // namespace
}  // namespace toolkit
