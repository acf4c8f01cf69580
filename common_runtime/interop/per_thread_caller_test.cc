// Stands in for the library, to see which stream the header passes to it.

#include "common_runtime/interop/per_thread_caller.h"

#include <cstddef>
#include <vector>

#include "common_runtime/interop/sluice.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

std::vector<CUstream>* seen = nullptr;

void* See(CUstream stream) {
  seen->push_back(stream);
  return nullptr;
}

TEST(PerThreadCallerTest, StreamZeroIsTheThreadsOwnInEveryFunction) {
  std::vector<CUstream> streams;
  seen = &streams;
  for (const int announced : {0, 1})
    FreeOnStreamZero(AllocateOnStreamZero(1, announced), announced);
  AnnounceTheEndOfStreamZero();
  seen = nullptr;
  EXPECT_THAT(streams, testing::AllOf(testing::SizeIs(5), testing::Each(CU_STREAM_PER_THREAD)));
}

}  // namespace

void* sluice_alloc(size_t /*bytes*/, int /*device*/, CUstream stream) { return See(stream); }
void* sluice_alloc_announced(size_t /*bytes*/, int /*device*/, CUstream stream) {
  return See(stream);
}
void sluice_free(void* /*address*/, size_t /*bytes*/, int /*device*/, CUstream stream) {
  See(stream);
}
void sluice_free_announced(void* /*address*/, size_t /*bytes*/, int /*device*/, CUstream stream) {
  See(stream);
}
int sluice_announce_stream_destroy(int /*device*/, CUstream stream) {
  See(stream);
  return 0;
}
