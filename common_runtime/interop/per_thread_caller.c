#define CUDA_API_PER_THREAD_DEFAULT_STREAM

#include "common_runtime/interop/per_thread_caller.h"

#include "common_runtime/interop/sluice.h"

void* AllocateOnStreamZero(size_t bytes, int announced) {
  return (announced ? sluice_alloc_announced : sluice_alloc)(bytes, 0, NULL);
}

void FreeOnStreamZero(void* address, int announced) {
  (announced ? sluice_free_announced : sluice_free)(address, 0, 0, NULL);
}

int AnnounceTheEndOfStreamZero(void) { return sluice_announce_stream_destroy(0, NULL); }
