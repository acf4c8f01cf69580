#include "stream_executor/cuda/fake/blas_twins.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/cuda/blas/kernel_arguments.h"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/cuda/fake/tensor_map.h"
#include "stream_executor/host_function.h"
#include "stream_executor/library/blas/elements.h"

namespace sluice::cuda::fake {
namespace {

using internal::LoadElement;

void RepackOne(const Repack& repack) {
  const auto& [from, to, batch_count, size] = repack;
  for (int64_t matrix = 0; matrix < batch_count; ++matrix) {
    const auto* source =
        reinterpret_cast<const std::byte*>(from.address + matrix * from.batch_stride);
    for (int64_t line = 0; line < to.count; ++line) {
      auto* out =
          reinterpret_cast<std::byte*>(to.address + matrix * to.batch_stride + line * to.stride);
      std::memset(out, 0, to.line_bytes);
      if (size == 0 && line < from.count) {
        std::memcpy(out, source + line * from.stride, std::min(from.line_bytes, to.line_bytes));
      } else if (size != 0 && line * size < from.line_bytes) {
        for (int64_t i = 0; i < std::min(from.count, to.line_bytes / size); ++i) {
          std::memcpy(out + i * size, source + i * from.stride + line * size, size);
        }
      }
    }
  }
}

// Finishes element `index` of c, which is at that row and column.
void Apply(const Epilogue& epilogue, double sum, void* c, int64_t index, int64_t row,
           int64_t column) {
  if (epilogue.keep != 0) sum += epilogue.keep * LoadElement(epilogue.type, c, index).real();
  if (epilogue.bias != nullptr) {
    sum += LoadElement(epilogue.bias_type, epilogue.bias, epilogue.bias_is_column ? row : column)
               .real();
  }
  const Activation other = epilogue.gelu ? Activation::kGelu : Activation::kNone;
  internal::StoreElement(epilogue.type, c, index,
                         internal::Activate(epilogue.relu ? Activation::kRelu : other, sum));
}

void Write(const realigning::Output& output, float sum, int row, int column) {
  const int64_t index = output.is_row_major ? row * output.leading_dimension + column
                                            : column * output.leading_dimension + row;
  Apply(output.epilogue, output.alpha * sum, output.c, index, row, column);
}

float& PartialSum(const realigning::Output& output, int64_t job, int row, int column) {
  const int64_t line =
      (job - output.schedule.writing_jobs) * Schedule::kTileRows + row % Schedule::kTileRows;
  return output.partial_sums[line * Schedule::kTileColumns + column % Schedule::kTileColumns];
}

void ForEachElement(const realigning::Output& output, int tile,
                    absl::FunctionRef<void(int row, int column)> visit) {
  const auto [top, left] = output.schedule.CornerOf(tile);
  for (int row = top; row < std::min(top + Schedule::kTileRows, output.rows); ++row) {
    for (int column = left; column < std::min(left + Schedule::kTileColumns, output.columns);
         ++column) {
      visit(row, column);
    }
  }
}

// Reads the inputs through their tensor maps, as the kernel does, and so past the end of k too.
float SumOf(const realigning::Product& product, Schedule::Job job, int row, int column) {
  auto widen = [&](uint16_t bits) {
    return bits == 0 ? 0 : static_cast<float>(LoadElement(product.type, &bits).real());
  };
  const realigning::Phases& phases = product.phases;
  const TensorMap y = TensorMap::In(product.y);
  float sum = 0;
  for (int term = job.first_step * Schedule::kStepTerms; term < job.end_step * Schedule::kStepTerms;
       ++term) {
    const auto [element, line] = product.is_x_along_k ? std::pair(term, row) : std::pair(row, term);
    const TensorMap x = TensorMap::In(product.x[line % phases.count]);
    sum += widen(x.At(element + phases.ShiftOf(line % phases.count), line / phases.count)) *
           widen(product.is_y_along_k ? y.At(term, column) : y.At(column, term));
  }
  return sum;
}

// NOLINTBEGIN(performance-unnecessary-value-param): kernels take values.
void RepackAll(RepackJobs all) {
  for (const RepackJob& job : all.jobs) {
    if (job.blocks > 0) RepackOne(job.repack);
  }
}

void Finish(FinishArguments arguments) {
  for (int64_t y = 0; y < arguments.columns * arguments.batch_count; ++y) {
    const int64_t column = y % arguments.columns;
    const int64_t start =
        y / arguments.columns * arguments.batch_stride + column * arguments.leading_dimension;
    for (int64_t row = 0; row < arguments.rows; ++row) {
      Apply(arguments.epilogue, /*sum=*/0, arguments.c, start + row, row, column);
    }
  }
}

void RealigningProduct(realigning::Product product) {
  const realigning::Output& output = product.output;
  for (int index = 0; index < output.schedule.jobs(); ++index) {
    const Schedule::Job job = output.schedule.JobAt(index);
    ForEachElement(output, job.tile, [&](int row, int column) {
      const float sum = SumOf(product, job, row, column);
      if (index < output.schedule.writing_jobs) {
        Write(output, sum, row, column);
      } else {
        PartialSum(output, index, row, column) = sum;
      }
    });
  }
}

void AddPartialSums(realigning::Output output) {
  for (int tile = output.schedule.writing_jobs; tile < output.schedule.tiles(); ++tile) {
    ForEachElement(output, tile, [&](int row, int column) {
      float sum = 0;
      output.schedule.ForEachJobOf(tile,
                                   [&](int job) { sum += PartialSum(output, job, row, column); });
      Write(output, sum, row, column);
    });
  }
}

void StoreAddresses(AddressList list) {
  for (int64_t i = 0; i < list.count; ++i) {
    list.to[i] =
        list.count > AddressList::kCapacity ? list.values[0] + i * list.step : list.values[i];
  }
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

std::vector<std::pair<const char*, HostFunction>> BlasTwins() {
  return {{"SluiceRepack", RepackAll},
          {"SluiceTranspose1", RepackAll},
          {"SluiceTranspose2", RepackAll},
          {"SluiceTranspose4", RepackAll},
          {"SluiceFinish", Finish},
          {"SluiceStoreAddresses", StoreAddresses},
          {"SluiceRealigningProduct", RealigningProduct},
          {"SluiceAddPartialSums", AddPartialSums}};
}

}  // namespace sluice::cuda::fake
