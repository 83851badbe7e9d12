// The calls of examples/experts.hip, each as NVSHMEM's cheapest way to do that step.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

namespace rocshmem {

constexpr int ROCSHMEM_CMP_GE = NVSHMEM_CMP_GE;

inline void rocshmem_init() { nvshmem_init(); }
inline void rocshmem_finalize() { nvshmem_finalize(); }
inline void rocshmem_barrier_all() { nvshmem_barrier_all(); }
inline void *rocshmem_calloc(size_t count, size_t size) { return nvshmem_calloc(count, size); }
inline void rocshmem_free(void *memory) { nvshmem_free(memory); }
__host__ __device__ inline int rocshmem_my_pe() { return nvshmem_my_pe(); }
__host__ __device__ inline int rocshmem_n_pes() { return nvshmem_n_pes(); }

__device__ inline void rocshmem_putmem_wave(void *dest, const void *source, size_t bytes, int pe) {
  nvshmemx_putmem_nbi_warp(dest, source, bytes, pe);
}

__device__ inline void rocshmem_int_put_wg(int *dest, const int *source, size_t count, int pe) {
  nvshmemx_int_put_nbi_block(dest, source, count, pe);
}

// rocSHMEM's is a release. One fence, as in NVSHMEM's own put with a signal from a block.
__device__ inline void rocshmem_uint64_atomic_set(uint64_t *flag, uint64_t value, int pe) {
  nvshmem_fence();
  nvshmemx_signal_op(flag, value, NVSHMEM_SIGNAL_SET, pe);
}

__device__ inline void rocshmem_uint64_wait_until(uint64_t *flag, int compare, uint64_t value) {
  nvshmem_uint64_wait_until(flag, compare, value);
}

} // namespace rocshmem
