#include "common_runtime/resilience/soak_kernels.h"
