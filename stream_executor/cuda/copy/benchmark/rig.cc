#include "stream_executor/cuda/copy/benchmark/rig.h"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/copy/pageable_copier.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"

namespace sluice::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kWordBytes = sizeof(uint64_t);

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result);
  return *std::move(result);
}

// No two words are alike, and none is zero.
uint64_t PatternAt(uint64_t index) { return (index + 1) * 0x9e37'79b9'7f4a'7c15; }

}  // namespace

Rig::Rig(Executor& executor)
    : device_(static_cast<ContextOwner&>(executor.backend())),
      activation_(executor),
      stream_(Must(executor.CreateStream())),
      on_device_(Must(executor.Allocate<uint64_t>(kBytes / kWordBytes))),
      on_host_(kBytes / kWordBytes, 1) {
  ABSL_CHECK_OK(activation_.status());
}

Rig::DriverSeconds Rig::ByDriver(const Job& job) {
  const Driver& driver = device_.context().driver();
  auto* const stream = static_cast<CUstream>(stream_->native_handle());
  const CopyRange range = RangeOf(job);

  const Clock::time_point start = Clock::now();
  ABSL_CHECK(driver.MemcpyAsync.call(reinterpret_cast<CUdeviceptr>(range.destination), range.source,
                                     range.bytes, stream) == CUDA_SUCCESS);
  const double call = SecondsSince(start);
  ABSL_CHECK(driver.StreamSynchronize.call(stream) == CUDA_SUCCESS);
  return {SecondsSince(start), call};
}

double Rig::ByStream(const Job& job) {
  const uint64_t first = job.offset / kWordBytes;
  const uint64_t count = job.bytes / kWordBytes;
  const auto view = Must(on_device_.Slice(first, count));
  const auto host = absl::MakeSpan(on_host_).subspan(first, count);
  const Clock::time_point start = Clock::now();
  ABSL_CHECK_OK(job.direction == Direction::kToDevice ? stream_->CopyToDevice(host, view)
                                                      : stream_->CopyToHost(view, host));
  return SecondsSince(start);
}

double Rig::ByCopier(PageableCopier& copier, const Job& job) {
  const auto [destination, address, bytes] = RangeOf(job);
  const void* const source = internal::ToPointer(address);
  const Clock::time_point start = Clock::now();
  ABSL_CHECK_OK(job.direction == Direction::kToDevice
                    ? copier.ToDevice(stream_->backend(), destination, source, bytes)
                    : copier.ToHost(stream_->backend(), destination, source, bytes));
  ABSL_CHECK_OK(stream_->Synchronize());
  return SecondsSince(start);
}

bool Rig::MovesTheRightBytes(uint64_t bytes, absl::FunctionRef<void(const Job&)> copy) {
  WritePattern(bytes);
  ABSL_CHECK_OK(stream_->Fill(on_device_, 0));
  copy({Direction::kToDevice, 0, bytes});
  std::memset(on_host_.data(), 0, bytes);
  ByDriver({Direction::kToHost, 0, bytes});
  if (!HasPattern(bytes)) return false;
  std::memset(on_host_.data(), 0, bytes);
  copy({Direction::kToHost, 0, bytes});
  return HasPattern(bytes);
}

CopyRange Rig::RangeOf(const Job& job) {
  auto* host = reinterpret_cast<std::byte*>(on_host_.data()) + job.offset;
  auto* device = reinterpret_cast<std::byte*>(on_device_.data()) + job.offset;
  return job.direction == Direction::kToDevice
             ? CopyRange{device, internal::ToAddress(host), job.bytes}
             : CopyRange{host, internal::ToAddress(device), job.bytes};
}

void Rig::WritePattern(uint64_t bytes) {
  for (uint64_t i = 0; i < bytes / kWordBytes; ++i) on_host_[i] = PatternAt(i);
}

bool Rig::HasPattern(uint64_t bytes) const {
  for (uint64_t i = 0; i < bytes / kWordBytes; ++i) {
    if (on_host_[i] != PatternAt(i)) return false;
  }
  return true;
}

double Median(std::vector<double> values) {
  absl::c_sort(values);
  return values[values.size() / 2];
}

std::string SizeName(uint64_t bytes) {
  if (bytes >= 1 << 30) return absl::StrCat(bytes >> 30, "G");
  return bytes >= 1 << 20 ? absl::StrCat(bytes >> 20, "M") : absl::StrCat(bytes >> 10, "K");
}

}  // namespace sluice::cuda
