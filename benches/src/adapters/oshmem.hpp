// The host's calls under test, as OpenSHMEM 1.4 spells them.
#pragma once

#include "../meeting.hpp"
#include "../runtime.hpp"

#include <shmem.h>

namespace shmem {

// Reductions use two sets of work arrays in turn, so that they need no barrier between them.
struct Scratch {
  long *sync;
  float *work;
};
inline Scratch scratch[2];

inline void init(Meeting &, size_t heap) {
  shmem_init();
  for (Scratch &set : scratch) {
    set.sync = static_cast<long *>(shmem_malloc(SHMEM_REDUCE_SYNC_SIZE * sizeof(long)));
    // A reduction needs half its size, and the heap holds at least four times that size.
    set.work = static_cast<float *>(shmem_malloc(heap / 8));
    require(set.sync && set.work, "the symmetric heap is too small");
    std::fill_n(set.sync, SHMEM_REDUCE_SYNC_SIZE, SHMEM_SYNC_VALUE);
  }
}

inline void finalize() { shmem_finalize(); }
inline void *allocate(size_t bytes) { return shmem_malloc(bytes); }
inline void release(void *memory) { shmem_free(memory); }
inline void host_barrier() { shmem_barrier_all(); }
inline void host_quiet() { shmem_quiet(); }

inline void host_put(void *dest, const void *source, size_t bytes, int pe) {
  shmem_putmem(dest, source, bytes, pe);
}

inline void host_put_nbi(void *dest, const void *source, size_t bytes, int pe) {
  shmem_putmem_nbi(dest, source, bytes, pe);
}

inline void host_get(void *dest, const void *source, size_t bytes, int pe) {
  shmem_getmem(dest, source, bytes, pe);
}

inline uint64_t host_fetch_add(uint64_t *dest, uint64_t value, int pe) {
  return shmem_ulong_atomic_fetch_add(dest, value, pe);
}

inline void host_set(uint64_t *dest, uint64_t value, int pe) { shmem_ulong_p(dest, value, pe); }

inline void host_wait_at_least(uint64_t *word, uint64_t value) {
  shmem_long_wait_until(reinterpret_cast<long *>(word), SHMEM_CMP_GE, value);
}

inline void host_sum(float *dest, const float *source, size_t count) {
  static unsigned turn = 0;
  const Scratch &set = scratch[turn++ % 2];
  shmem_float_sum_to_all(dest, source, count, 0, 0, shmem_n_pes(), set.work, set.sync);
}

} // namespace shmem
