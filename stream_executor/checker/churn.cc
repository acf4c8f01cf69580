#include "stream_executor/checker/churn.h"

#include <cstdint>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/graph.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/heap_bytes.h"

namespace sluice::checker {
namespace {

constexpr uint64_t kTableElements = 1 << 22;
constexpr int kStepsInRequest = 30;
constexpr int kOperationsInStep = 7;

absl::Status ServeRequest(Stream& main, Allocator& allocator, DeviceMemory<int> table,
                          std::mt19937& random) {
  SLUICE_ASSIGN_OR_RETURN(const auto side, main.executor().CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto event, main.executor().CreateEvent());
  for (int i = 0; i < kStepsInRequest; ++i) {
    SLUICE_ASSIGN_OR_RETURN(const auto row, allocator.Allocate<int>(1 + random() % 64, *side));
    SLUICE_ASSIGN_OR_RETURN(const auto place,
                            table.Slice(random() % (kTableElements - 64), row.size()));
    SLUICE_RETURN_IF_ERROR(side->Fill(row, i));
    SLUICE_RETURN_IF_ERROR(side->Record(*event));
    SLUICE_RETURN_IF_ERROR(main.WaitFor(*event));
    SLUICE_RETURN_IF_ERROR(main.Copy(row, place));
    SLUICE_RETURN_IF_ERROR(main.RecordUse(DeviceMemory<const int>(place)));
  }
  SLUICE_ASSIGN_OR_RETURN(const auto graph, Graph::Capture(main, [&]() -> absl::Status {
                            SLUICE_RETURN_IF_ERROR(side->WaitFor(main));
                            SLUICE_RETURN_IF_ERROR(side->Fill(*table.Slice(0, 64), 0));
                            return main.WaitFor(*side);
                          }));
  SLUICE_RETURN_IF_ERROR(graph->Launch(main));
  return main.Synchronize();
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> Churn(Executor& executor, int64_t operations) {
  SLUICE_ASSIGN_OR_RETURN(const auto allocator,
                          CreatePagedAllocator(executor, {.limit_bytes = 64 << 20}));
  SLUICE_ASSIGN_OR_RETURN(const auto main, executor.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto table, allocator->Allocate<int>(kTableElements, *main));
  SLUICE_RETURN_IF_ERROR(main->Fill(table, 0));
  SLUICE_RETURN_IF_ERROR(main->Synchronize());
  std::mt19937 random(1);
  std::vector<int64_t> heap_bytes(10);
  for (int64_t& bytes : heap_bytes) {
    for (int64_t done = 0; done < operations / 10; done += kStepsInRequest * kOperationsInStep) {
      SLUICE_RETURN_IF_ERROR(ServeRequest(*main, *allocator, table, random));
    }
    SLUICE_RETURN_IF_ERROR(executor.Synchronize());
    bytes = test::HeapBytes();
  }
  return heap_bytes;
}

}  // namespace sluice::checker
