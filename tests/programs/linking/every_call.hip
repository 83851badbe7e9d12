// Calls every device function. It is compiled and linked, and never run.
#ifdef __CUDACC__
// Even unoptimised, nvcc would inline some thousands of calls, which takes many minutes.
#define always_inline
#endif

#include <rocshmem/rocshmem.hpp>
#include <rocshmem/rocshmem_device.hpp>

using namespace rocshmem;

#include "../../support/deprecated.hpp"
#include "../generated/every_call.hpp"

struct Tensor {
  using element_type = float;
  static constexpr int ndim = 2;
  float *data;
  __device__ float *data_handle() const { return data; }
  __device__ size_t stride(int dimension) const { return dimension == 0 ? 8 : 1; }
};

struct Coordinate {
  size_t value;
  __device__ size_t get(int) const { return value; }
};

#define BOTH_FORMS(name, ...)                                                                      \
  rocshmem_##name(__VA_ARGS__);                                                                    \
  rocshmem_ctx_##name(ctx, __VA_ARGS__)
#define EACH_GROUP(name, ...)                                                                      \
  BOTH_FORMS(name, __VA_ARGS__);                                                                   \
  BOTH_FORMS(name##_wave, __VA_ARGS__);                                                            \
  BOTH_FORMS(name##_wg, __VA_ARGS__)

__global__ void tiles(rocshmem_ctx_t ctx, rocshmem_team_t team, Tensor tensor, Coordinate corner) {
  EACH_GROUP(tile_put, tensor, tensor, corner, corner, 0, 0);
  EACH_GROUP(tile_get, tensor, tensor, corner, corner, 0, 0);
  EACH_GROUP(tile_allgather, team, tensor, tensor, corner, corner, 0);
  EACH_GROUP(tile_broadcast, team, tensor, tensor, corner, corner, 0, 0);
  EACH_GROUP(tile_sum_reduce, team, tensor, tensor, corner, corner, 0, 0);
  EACH_GROUP(tile_max_reduce, team, tensor, tensor, corner, corner, 0, 0);
  EACH_GROUP(tile_min_reduce, team, tensor, tensor, corner, corner, 0, 0);
  BOTH_FORMS(tile_collective_wait, team, 0);
}

int main() {
  rocshmem_init();
  const rocshmem_team_t team = ROCSHMEM_TEAM_WORLD;
  auto *words = static_cast<uint64_t *>(rocshmem_malloc(sizeof(uint64_t)));
  rocshmem_barrier_all_kernel<<<1, 1>>>();
  rocshmem_barrier_kernel<<<1, 1>>>(team);
  rocshmem_sync_all_kernel<<<1, 1>>>();
  rocshmem_team_sync_kernel<<<1, 1>>>(team);
  rocshmem_quiet_kernel<<<1, 1>>>();
  rocshmem_putmem_kernel<<<1, 1>>>(words, words, 0, 0);
  rocshmem_getmem_kernel<<<1, 1>>>(words, words, 0, 0);
  rocshmem_putmem_signal_kernel<<<1, 1>>>(words, words, 0, words, 0, ROCSHMEM_SIGNAL_SET, 0);
  rocshmem_signal_set_kernel<<<1, 1>>>(words, 0, 0);
  rocshmem_signal_add_kernel<<<1, 1>>>(words, 0, 0);
  rocshmem_signal_wait_until_kernel<<<1, 1>>>(words, ROCSHMEM_CMP_EQ, 0);
  rocshmem_alltoallmem_kernel<<<1, 1>>>(team, words, words, 0);
  rocshmem_broadcastmem_kernel<<<1, 1>>>(team, words, words, 0, 0);
  rocshmem_reduce_on_stream_kernel<uint64_t, ROCSHMEM_SUM><<<1, 1>>>(team, words, words, 0);
  rocshmem_finalize();
}
