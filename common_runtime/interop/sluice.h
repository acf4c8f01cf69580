// Sluice's C interface: the paged allocator, on the caller's own CUDA streams.
//
// Each device has a default pool, made on first use and never destroyed. `device` is a CUDA
// ordinal, and `stream` is one of that device's primary context, the default streams included.
// Every function is thread-safe, leaves the thread's context as it found it, and must not be called
// from a CUDA host callback. A failure becomes the thread's error: see sluice_error.h.
//
// A null `stream` means what it does to CUDA in the calling file: the legacy default stream, or the
// thread's own under `nvcc --default-stream per-thread`. To a caller that finds these functions
// without this header, it is the legacy one.

#ifndef SLUICE_COMMON_RUNTIME_INTEROP_SLUICE_H_
#define SLUICE_COMMON_RUNTIME_INTEROP_SLUICE_H_

#include <stddef.h>

#include "sluice_error.h"

#ifdef __cplusplus
extern "C" {
#endif

// What cudaStream_t and CUstream point to.
struct CUstream_st;

// These two are safe on any stream: one that is capturing a graph, or that is destroyed after the
// call with work pending.
//
// The block is aligned to 256 bytes, and ready for the later work of `stream`. Null if it does not
// fit, on any other failure, and for zero bytes. A block that is allocated during a capture may
// have the memory of one that was allocated and freed in it. Otherwise, a block that is allocated
// or freed during a capture is not reused until the graph, and every executable graph made from it,
// has been destroyed.
void* sluice_alloc(size_t bytes, int device, struct CUstream_st* stream);
// Frees the block after the work that `stream` has now. The caller orders uses on other streams
// before that. `bytes` is ignored, and so is null. Anything else that is not a live block is
// logged, and changes nothing.
void sluice_free(void* address, size_t bytes, int device, struct CUstream_st* stream);

// The same, several times faster, for a caller that makes the announcements below. Sluice may query
// such a stream at any time. It cannot query a thread's own default stream, so there they are only
// as fast as the other pair. A block from either pair may be freed through the other.
void* sluice_alloc_announced(size_t bytes, int device, struct CUstream_st* stream);
void sluice_free_announced(void* address, size_t bytes, int device, struct CUstream_st* stream);

// The functions that return int give zero, or the error's code.

// Call these before any capture on the device begins, and after it has ended; the second even if
// the first failed. Captures may overlap. In between, the announced pair is as slow as the other.
int sluice_announce_capture_begin(int device);
int sluice_announce_capture_end(int device);
// Call this before destroying a stream that the announced pair has been given, and after the last
// such call has returned. It does not wait for the stream's work.
int sluice_announce_stream_destroy(int device, struct CUstream_st* stream);

// Gives the driver back the memory that is free and known to be out of use. It waits for the device
// only if that includes a block from before a capture that was freed during it.
int sluice_trim(int device);
// Of all the device's pools. Either pointer may be null.
int sluice_memory_usage(int device, size_t* bytes_in_use, size_t* bytes_held);

// A pool with pages of its own, which can sleep. It takes the device's other pools' free pages when
// the card is full, as they take its.
// NOLINTNEXTLINE(modernize-use-using,readability-identifier-naming): this is C.
typedef struct sluice_pool sluice_pool;

// Null on failure. `name` is for messages.
sluice_pool* sluice_pool_create(int device, const char* name);
// It fails, and the pool stays, unless every block has been freed. Null is ignored.
int sluice_pool_destroy(sluice_pool* pool);
// As sluice_alloc and sluice_free. A sleeping pool refuses the first.
void* sluice_pool_alloc(sluice_pool* pool, size_t bytes, struct CUstream_st* stream);
void sluice_pool_free(sluice_pool* pool, void* address, struct CUstream_st* stream);

// What becomes of a pool's contents when it sleeps. The last says that nothing has written to them
// since it woke, so that a copy which the host has kept need not be made again.
#define SLUICE_KEEP 0
#define SLUICE_DISCARD 1
#define SLUICE_UNCHANGED 2

// Waits for the work that `stream` has now, and then gives the driver the pool's pages. As for a
// free, the caller orders other streams' uses before that. Until it wakes, work that touches its
// blocks faults. If the host has no room for the contents, the pool is as it was.
int sluice_pool_sleep(sluice_pool* pool, int contents, struct CUstream_st* stream);
// Puts pages and contents back at the same addresses, so that pointers and graphs work again. If
// they do not fit, the pool sleeps on with nothing lost. Unless `keeps_host_copy` is zero, the
// host's copy is kept and pinned for the next sleep. Sleeping or waking twice does nothing.
int sluice_pool_wake(sluice_pool* pool, int keeps_host_copy);

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM

// The library cannot see how its caller was compiled, so these tell it, as CUDA's own headers do.

static inline struct CUstream_st* sluice_internal_stream(struct CUstream_st* stream) {
  return stream != NULL ? stream : (struct CUstream_st*)0x2;  // cudaStreamPerThread
}
static inline void* sluice_internal_alloc(size_t bytes, int device, struct CUstream_st* stream) {
  return sluice_alloc(bytes, device, sluice_internal_stream(stream));
}
static inline void sluice_internal_free(void* address, size_t bytes, int device,
                                        struct CUstream_st* stream) {
  sluice_free(address, bytes, device, sluice_internal_stream(stream));
}
static inline void* sluice_internal_alloc_announced(size_t bytes, int device,
                                                    struct CUstream_st* stream) {
  return sluice_alloc_announced(bytes, device, sluice_internal_stream(stream));
}
static inline void sluice_internal_free_announced(void* address, size_t bytes, int device,
                                                  struct CUstream_st* stream) {
  sluice_free_announced(address, bytes, device, sluice_internal_stream(stream));
}
static inline int sluice_internal_announce_stream_destroy(int device, struct CUstream_st* stream) {
  return sluice_announce_stream_destroy(device, sluice_internal_stream(stream));
}

static inline void* sluice_internal_pool_alloc(sluice_pool* pool, size_t bytes,
                                               struct CUstream_st* stream) {
  return sluice_pool_alloc(pool, bytes, sluice_internal_stream(stream));
}
static inline void sluice_internal_pool_free(sluice_pool* pool, void* address,
                                             struct CUstream_st* stream) {
  sluice_pool_free(pool, address, sluice_internal_stream(stream));
}
static inline int sluice_internal_pool_sleep(sluice_pool* pool, int contents,
                                             struct CUstream_st* stream) {
  return sluice_pool_sleep(pool, contents, sluice_internal_stream(stream));
}
#define sluice_pool_alloc sluice_internal_pool_alloc
#define sluice_pool_free sluice_internal_pool_free
#define sluice_pool_sleep sluice_internal_pool_sleep
#define sluice_alloc sluice_internal_alloc
#define sluice_free sluice_internal_free
#define sluice_alloc_announced sluice_internal_alloc_announced
#define sluice_free_announced sluice_internal_free_announced
#define sluice_announce_stream_destroy sluice_internal_announce_stream_destroy

#endif  // CUDA_API_PER_THREAD_DEFAULT_STREAM

#ifdef __cplusplus
}
#endif

#endif  // SLUICE_COMMON_RUNTIME_INTEROP_SLUICE_H_
