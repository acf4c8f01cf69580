// Fills, strided copies and batches of copies on CUDA, each in as few driver calls as it can be.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/context.h"

namespace sluice::cuda {

// The kernels of transfer_kernels.cu, on one device.
struct TransferKernels {
  // Loading waits for the whole device, which a fill or a copy may not. So an executor does it as
  // it starts. Null if it fails, as when the build has no code for the card.
  static std::unique_ptr<const TransferKernels> Load(const Context& context);

  std::unique_ptr<ModuleBackend> module;
  std::unique_ptr<KernelBackend> fill;
  std::unique_ptr<KernelBackend> copy_few;
  std::unique_ptr<KernelBackend> copy_many;
};

// These are StreamBackend's methods of the same names, for one stream. Without `kernels`, the
// driver's own calls do all the work, some of it much more slowly.
struct Transfers {
  absl::Status Copy(const StreamBackend::CopyPiece& piece) const;
  absl::Status CopyStrided(StreamBackend::StridedCopy copy) const;
  absl::Status CopyBatch(absl::Span<const StreamBackend::CopyPiece> pieces) const;
  // `is_known` says that the device has memory there.
  absl::Status Fill(void* destination, absl::Span<const std::byte> pattern, uint64_t count,
                    bool is_known) const;

  const Context& context;
  CUstream stream;
  const TransferKernels* kernels;
};

}  // namespace sluice::cuda
