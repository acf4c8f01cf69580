// Views of element types that BLAS lacks. See compile_error_test.bzl.

#include <cstdint>

#include "stream_executor/device_memory.h"
#include "stream_executor/matrix.h"

namespace sluice {

#ifdef MATRIX_OF_UINT16
using MatrixElement = uint16_t;
#else
using MatrixElement = int8_t;
#endif

#ifdef VECTOR_OF_INT64
using VectorElement = int64_t;
#else
using VectorElement = int32_t;
#endif

Matrix MatrixOver(const DeviceMemory<MatrixElement>& memory) { return RowMajor(memory, 1, 1); }
ConstVector VectorOver(const DeviceMemory<const VectorElement>& memory) { return memory; }

}  // namespace sluice
