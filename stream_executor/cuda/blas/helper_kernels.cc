#include "stream_executor/cuda/blas/helper_kernels.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/bound_handle.h"
#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/cuda/blas/kernel_arguments.h"
#include "stream_executor/cuda/blas/kernels_fatbin.h"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/realigning/kernels_fatbin.h"
#include "stream_executor/cuda/blas/realigning/product.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/data_type.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/library/first_party.h"
#include "stream_executor/library/handle.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {
namespace {

constexpr library::SpareKind kSpareKernels{.may_have_work_pending = true};
constexpr int64_t kMostTilesPerBand = 4;
constexpr int64_t kMostBlocksInY = 65535;

RepackJob JobFor(const Repack& repack) {
  const auto& [from, to, batch_count, transposed_bytes] = repack;
  const bool is_aligned = (to.address | to.stride | to.batch_stride) % kChunkBytes == 0;
  RepackJob job{.repack = repack,
                .from_end = from.address + (batch_count - 1) * from.batch_stride +
                            (from.count - 1) * from.stride + from.line_bytes,
                .chunks_per_line = static_cast<uint32_t>(
                    Cover(to.line_bytes + (is_aligned ? 0 : kChunkBytes - 1), kChunkBytes))};
  if (transposed_bytes == 0) {
    job.blocks = Cover(job.chunks_per_line * to.count * batch_count, kHelperThreads);
    return job;
  }
  const uint32_t tiles_across = Cover(to.count, kTileBytes / transposed_bytes);
  job.tiles_along = Cover(job.chunks_per_line, kTileChunks);
  job.bands = Cover(tiles_across, kMostTilesPerBand);
  job.tiles_per_band = Cover(tiles_across, job.bands);
  job.blocks = job.tiles_along * job.bands * job.tiles_per_band * batch_count;
  return job;
}

}  // namespace

int RealigningClustersOf(const Executor& executor) {
  const DeviceDescription& device = executor.description();
  const bool is_hopper =
      device.compute_capability.major == 9 && device.compute_capability.minor == 0;
  return is_hopper ? device.multiprocessor_count / realigning::kClusterBlocks : 0;
}

absl::Status HelperKernels::Load() {
  if (is_loaded_.load(std::memory_order_acquire)) return absl::OkStatus();
  internal::MutexLock lock(load_mutex_);
  if (loaded_ != nullptr) return absl::OkStatus();
  SLUICE_ASSIGN_OR_RETURN(const auto loaded, library::ReuseOrMake(executor_, kSpareKernels,
                                                                  [&] { return LoadAnew(); }));
  loaded_ = std::static_pointer_cast<const Loaded>(loaded);
  is_loaded_.store(true, std::memory_order_release);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<void>> HelperKernels::LoadAnew() const {
  constexpr std::pair<const char*, size_t> kSignatures[kCount] = {
      {"SluiceRepack", sizeof(RepackJobs)},
      {"SluiceTranspose1", sizeof(RepackJobs)},
      {"SluiceTranspose2", sizeof(RepackJobs)},
      {"SluiceTranspose4", sizeof(RepackJobs)},
      {"SluiceFinish", sizeof(FinishArguments)},
      {"SluiceStoreAddresses", sizeof(AddressList)},
      {"SluiceRealigningProduct", sizeof(realigning::Product)},
      {"SluiceAddPartialSums", sizeof(realigning::Output)}};
  auto loaded = std::make_shared<Loaded>();
  auto load = [&](absl::string_view image, std::unique_ptr<ModuleBackend>& module, int first,
                  int end) -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(module, executor_.backend().LoadModule(image));
    for (int i = first; i < end; ++i) {
      const auto& [name, size] = kSignatures[i];
      SLUICE_ASSIGN_OR_RETURN(loaded->kernels[i], module->GetKernel(name, {size}, nullptr));
    }
    return absl::OkStatus();
  };
  SLUICE_RETURN_IF_ERROR(load(BlasKernelsFatbin(), loaded->module, 0, kRealigningProduct));
  if (RealigningClustersOf(executor_) == 0) return loaded;
  absl::Status status =
      load(realigning::KernelsFatbin(), loaded->realigning_module, kRealigningProduct, kCount);
  // A driver that is told to use only PTX finds none for these.
  if (!status.ok() && !absl::IsNotFound(status)) return status;
  return loaded;
}

absl::Status HelperKernels::Launch(Stream& stream, KernelIndex kernel, const LaunchConfig& config,
                                   void* argument) const {
  void* arguments[] = {argument, nullptr};
  SLUICE_RETURN_IF_ERROR(library::KeepIfCapturing(stream, loaded_));
  return stream.backend().Launch(*loaded_->kernels[kernel], config, arguments);
}

absl::Status HelperKernels::Run(Stream& stream, absl::Span<const Repack> repacks) const {
  constexpr std::pair<KernelIndex, int64_t> kByTransposedBytes[] = {
      {kRepack, 0}, {kTranspose1, 1}, {kTranspose2, 2}, {kTranspose4, 4}};
  for (const auto& [kernel, bytes] : kByTransposedBytes) {
    RepackJobs all;
    RepackJob* next = all.jobs;
    uint32_t blocks = 0;
    for (const Repack& repack : repacks) {
      if (repack.transposed_bytes != bytes) continue;
      *next = JobFor(repack);
      blocks += next++->blocks;
    }
    if (blocks > 0) SLUICE_RETURN_IF_ERROR(Launch(stream, kernel, {blocks, kHelperThreads}, &all));
  }
  return absl::OkStatus();
}

absl::Status HelperKernels::Realign(Stream& stream, const GemmCall& call, const Realigning& plan,
                                    std::byte* scratch) const {
  SLUICE_ASSIGN_OR_RETURN(
      realigning::Product product,
      realigning::DescribeProduct(*ContextOwner::ContextOf(executor_), call, plan, scratch));
  if (plan.before.has_value()) SLUICE_RETURN_IF_ERROR(Run(stream, {&*plan.before, 1}));
  const Schedule& schedule = plan.schedule;
  const uint32_t blocks =
      std::min(schedule.jobs(), RealigningClustersOf(executor_)) * realigning::kClusterBlocks;
  SLUICE_RETURN_IF_ERROR(
      Launch(stream, kRealigningProduct,
             LaunchConfig(blocks, realigning::kProductThreads, realigning::kProductSharedBytes)
                 .Dependent(),
             &product));
  const uint32_t patches = (schedule.tiles() - schedule.writing_jobs) * realigning::kPatchesPerTile;
  if (patches == 0) return absl::OkStatus();
  const absl::Status status =
      Launch(stream, kAddPartialSums, LaunchConfig(patches, realigning::kPatchThreads).Dependent(),
             &product.output);
  return schedule.writing_jobs > 0 ? SayPartlyWritten(status) : status;
}

absl::Status HelperKernels::Finish(Stream& stream, const GemmCall& call, double keep) const {
  FinishArguments arguments{.c = call.c.data,
                            .rows = call.m,
                            .columns = call.n,
                            .batch_count = call.batch_count,
                            .leading_dimension = call.c.leading_dimension,
                            .batch_stride = call.c.batch_stride,
                            .epilogue = EpilogueOf(call, keep)};
  const uint32_t x =
      absl::bit_ceil(static_cast<uint32_t>(std::min<int64_t>(call.m, kHelperThreads)));
  const uint32_t y = kHelperThreads / x;
  const Dim3 grid(Cover(std::min<int64_t>(call.m, INT32_MAX), x),
                  Cover(std::min(call.n * call.batch_count, kMostBlocksInY * y), y));
  return Launch(stream, kFinish, {grid, {x, y}}, &arguments);
}

absl::Status HelperKernels::StoreAddresses(Stream& stream,
                                           absl::Span<const RawMatrix* const> batches,
                                           int64_t count, uintptr_t* to) const {
  AddressList list{to};
  auto flush = [&]() -> absl::Status {
    if (list.count == 0) return absl::OkStatus();
    SLUICE_RETURN_IF_ERROR(
        Launch(stream, kStoreAddresses, LaunchConfig::ForElements(list.count), &list));
    list.to += std::exchange(list.count, 0);
    return absl::OkStatus();
  };
  for (const RawMatrix* batch : batches) {
    if (batch->addresses.empty() && count > AddressList::kCapacity) {
      SLUICE_RETURN_IF_ERROR(flush());
      list.count = count;
      list.values[0] = reinterpret_cast<uintptr_t>(batch->data);
      list.step = batch->batch_stride * SizeOf(batch->type);
      SLUICE_RETURN_IF_ERROR(flush());
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      list.values[list.count++] = reinterpret_cast<uintptr_t>(batch->At(i));
      if (list.count == AddressList::kCapacity) SLUICE_RETURN_IF_ERROR(flush());
    }
  }
  return flush();
}

}  // namespace sluice::cuda
