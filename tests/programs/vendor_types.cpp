// The C++ header beside the vendor's own, with the vendor's 16-bit floats passed by value.
#include "check.h"

#ifdef __HIP_PLATFORM_NVIDIA__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#endif

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

int main() {
  rocshmem_init();
  const int me = rocshmem_my_pe(), npes = rocshmem_n_pes();
  const int right = (me + 1) % npes, left = (me + npes - 1) % npes;
  auto *half = static_cast<__half *>(rocshmem_calloc(1, sizeof(__half)));
  auto *brain = static_cast<__hip_bfloat16 *>(rocshmem_calloc(1, sizeof(__hip_bfloat16)));

  rocshmem_half_p(half, __half(me + 0.5f), right);
  rocshmem_bfloat16_p(brain, __hip_bfloat16(-1.5f - me), right);
  rocshmem_half_wait_until(half, ROCSHMEM_CMP_EQ, __half(left + 0.5f));
  rocshmem_barrier_all();
  CHECK(float(rocshmem_half_g(half, right)) == me + 0.5f);
  CHECK(float(rocshmem_bfloat16_g(brain, right)) == -1.5f - me);
  rocshmem_barrier_all();

  const hipStream_t stream = gpu_stream_create();
  CHECK(rocshmem_ctx_bfloat16_min_reduce_on_stream(ROCSHMEM_HOST_CTX_DEFAULT, ROCSHMEM_TEAM_WORLD,
                                                   brain, brain, 1, stream) == 0);
  gpu_stream_sync(stream);
  CHECK(float(rocshmem_bfloat16_g(brain, me)) == -0.5f - npes);
  rocshmem_barrier_all();
  rocshmem_finalize();
  printf("PE %d passed\n", me);
}
