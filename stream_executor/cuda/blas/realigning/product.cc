#include "stream_executor/cuda/blas/realigning/product.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda::realigning {
namespace {

absl::Status DescribeTensor(const Context& context, const Lines& lines, Box box,
                            CUtensorMapSwizzle swizzle, CUtensorMap& map) {
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(lines.line_bytes / kElementBytes),
                                static_cast<cuuint64_t>(lines.count)};
  const auto stride = static_cast<cuuint64_t>(lines.stride);
  const cuuint32_t box_extents[] = {static_cast<cuuint32_t>(box.line_elements),
                                    static_cast<cuuint32_t>(box.lines)};
  const cuuint32_t steps[] = {1, 1};
  return Call(context, &Driver::TensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_UINT16,
              /*rank=*/2, reinterpret_cast<void*>(lines.address), extents, &stride, box_extents,
              steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// With at least two, a line that is read from before its start still ends before the next begins.
Phases PhasesOf(const Lines& lines) {
  return {static_cast<int>(std::max<int64_t>(kFastAlignment / AlignmentOf(lines.stride), 2)),
          static_cast<int>(lines.address / kElementBytes % kUnit),
          static_cast<int>(lines.stride / kElementBytes % kUnit)};
}

// The bytes that this adds before a line are never used, and lie in the page of its first.
Lines PhaseOf(const Lines& lines, const Phases& phases, int phase) {
  const int early_bytes = phases.ShiftOf(phase) * kElementBytes;
  return {lines.address + phase * lines.stride - early_bytes, lines.line_bytes + early_bytes,
          (lines.count - phase + phases.count - 1) / phases.count, lines.stride * phases.count};
}

}  // namespace

absl::StatusOr<Product> DescribeProduct(const Context& context, const GemmCall& call,
                                        const Realigning& plan, std::byte* scratch) {
  Product product{
      .phases = PhasesOf(plan.x.lines),
      .type = call.a.type,
      .is_x_along_k = plan.x.is_along_k,
      .is_y_along_k = plan.y.is_along_k,
      .output = {.c = call.c.data,
                 .rows = plan.rows,
                 .columns = plan.columns,
                 .leading_dimension = call.c.leading_dimension,
                 .is_row_major = !plan.is_x_a,
                 .alpha = static_cast<float>(call.scaling.alpha.real()),
                 .epilogue = EpilogueOf(call, /*keep=*/call.scaling.beta.real()),
                 .schedule = plan.schedule,
                 .partial_sums = reinterpret_cast<float*>(scratch + plan.partial_sums_offset)}};
  product.output.epilogue.bias_is_column = plan.is_x_a;

  Box box = SlabOf(plan.x.is_along_k);
  box.lines /= product.phases.count;
  for (int phase = 0; phase < product.phases.count; ++phase) {
    SLUICE_RETURN_IF_ERROR(DescribeTensor(context, PhaseOf(plan.x.lines, product.phases, phase),
                                          box, CU_TENSOR_MAP_SWIZZLE_NONE, product.x[phase]));
  }
  SLUICE_RETURN_IF_ERROR(DescribeTensor(context, plan.y.lines, {kPanelSide, kPanelSide},
                                        CU_TENSOR_MAP_SWIZZLE_128B, product.y));
  return product;
}

}  // namespace sluice::cuda::realigning
