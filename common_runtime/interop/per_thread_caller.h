// The C interface on stream 0, from a file that is compiled as `nvcc --default-stream per-thread`
// would. `announced` chooses the pair.

#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void* AllocateOnStreamZero(size_t bytes, int announced);
void FreeOnStreamZero(void* address, int announced);
int AnnounceTheEndOfStreamZero(void);

#ifdef __cplusplus
}
#endif
