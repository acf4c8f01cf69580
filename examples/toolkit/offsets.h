// An operation that is written with the CUDA runtime and CUB, and runs on a Sluice stream.

#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "stream_executor/allocator.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace toolkit {

// Packs sequences into a paged cache: gives each the first of its pages, counting from zero. The
// temporaries come from `allocator`. It can be captured.
absl::Status FindFirstPages(sluice::Stream& stream, sluice::Allocator& allocator,
                            sluice::DeviceMemory<const uint32_t> lengths, uint32_t page_length,
                            sluice::DeviceMemory<uint32_t> first_pages,
                            sluice::SourceLocation location = sluice::SourceLocation::Current());

}  // namespace toolkit
