// As much of HIP's kernel language as the examples use, on the stand-in's fibers. A C++ compiler
// that is made to include this first builds them unchanged. Blocks and grids have one dimension.
#pragma once

#include <hip/hip_runtime.h>
#include <rocshmem/rocshmem.hpp>

#include <cstdlib>

#undef __shared__
#undef __launch_bounds__
#undef hipLaunchKernelGGL

#define __shared__ thread_local
#define __launch_bounds__(threads)
#define threadIdx dim3(rocshmem::cpu::running.thread_index)
#define blockIdx dim3(rocshmem::cpu::running.block_index)
#define blockDim dim3(rocshmem::cpu::running.block_size)
#define warpSize static_cast<int>(rocshmem::cpu::running.wave_width)

inline void __syncthreads() { rocshmem::cpu::barrier(); }

inline int atomicAdd(int *address, int value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <class... Parameters, class... Arguments>
void hipLaunchKernelGGL(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, size_t,
                        hipStream_t stream, Arguments... arguments) {
  const auto call = [=] { kernel(arguments...); };
  using Call = decltype(call);
  const auto entry = [](const void *raw) { (*static_cast<Call *>(raw))(); };
  if (rocshmem::cpu::launch({sizeof call, entry}, &call, blocks, threads, stream) != hipSuccess)
    std::abort();
}
