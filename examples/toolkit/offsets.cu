#include <cstddef>
#include <cstdint>
#include <cub/device/device_scan.cuh>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "examples/toolkit/offsets.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/library/call.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace toolkit {
namespace {

constexpr int kThreads = 256;

__global__ void CountPages(const uint32_t* lengths, size_t count, uint32_t page_length,
                           uint32_t* pages) {
  const size_t i = blockIdx.x * size_t{kThreads} + threadIdx.x;
  if (i < count) pages[i] = lengths[i] / page_length + (lengths[i] % page_length != 0);
}

absl::Status ToStatus(cudaError_t error) {
  return error == cudaSuccess ? absl::OkStatus() : absl::InternalError(cudaGetErrorString(error));
}

}  // namespace

absl::Status FindFirstPages(sluice::Stream& stream, sluice::Allocator& allocator,
                            sluice::DeviceMemory<const uint32_t> lengths, uint32_t page_length,
                            sluice::DeviceMemory<uint32_t> first_pages,
                            sluice::SourceLocation location) {
  const size_t count = lengths.size();
  auto check = [&] {
    if (page_length > 0 && first_pages.size() == count) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("cannot put ", count, " sequences in pages of ",
                                                   page_length, ", with room for ",
                                                   first_pages.size(), " results"));
  };
  auto enqueue = [&]() -> absl::Status {
    // The runtime uses the thread's current context.
    const sluice::cuda::ScopedActivation scope(stream.executor());
    SLUICE_RETURN_IF_ERROR(scope.status());
    const auto native = static_cast<cudaStream_t>(stream.native_handle());
    uint32_t* const pages = first_pages.data();
    CountPages<<<(count + kThreads - 1) / kThreads, kThreads, 0, native>>>(lengths.data(), count,
                                                                           page_length, pages);
    SLUICE_RETURN_IF_ERROR(ToStatus(cudaGetLastError()));

    size_t bytes = 0;
    auto scan = [&](void* scratch) {
      return ToStatus(cub::DeviceScan::ExclusiveSum(scratch, bytes, pages, pages, count, native));
    };
    SLUICE_RETURN_IF_ERROR(scan(nullptr));
    SLUICE_ASSIGN_OR_RETURN(const auto scratch, allocator.Allocate<std::byte>(bytes, stream));
    SLUICE_RETURN_IF_ERROR(stream.RecordUse(scratch));
    return scan(scratch.data());
  };
  sluice::library::Call call{stream.executor(), stream, "FindFirstPages", location};
  call.has_work = count > 0;
  return sluice::library::Run(call,
                              {sluice::library::Reads(lengths, "lengths"),
                               sluice::library::Writes(first_pages, "first_pages")},
                              check, enqueue);
}

}  // namespace toolkit
