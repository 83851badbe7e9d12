// The kernel that is launched. It makes no call of the library itself.
#include "work.hpp"

__global__ __launch_bounds__(THREADS) void dispatcher(Work work) {
  // The linker would give it as many registers as the function takes.
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" ::: "v255", "a63", "s99");
#endif
  if (threadIdx.x == 0)
    shared_work = work;
  __syncthreads();
  if (blockIdx.x == 0)
    all_to_all();
}

void launch_dispatcher(const Work &work) { dispatcher<<<2, THREADS>>>(work); }
