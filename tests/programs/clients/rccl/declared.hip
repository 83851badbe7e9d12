// Device code that was compiled against declarations alone, as upstream's header leaves it.
#include <hip/hip_runtime.h>

namespace rocshmem {
using rocshmem_team_t = unsigned long *;
__device__ int rocshmem_n_pes();
__device__ void rocshmem_char_alltoall_wg(rocshmem_team_t, char *, const char *, int);
__device__ void rocshmem_char_alltoallv_wg(rocshmem_team_t, char *, const size_t *, const size_t *,
                                           char *, const size_t *, const size_t *);
} // namespace rocshmem

using namespace rocshmem;

extern "C" __global__ void client(rocshmem_team_t team, char *dest, char *source,
                                  const size_t *sizes) {
  rocshmem_char_alltoall_wg(team, dest, source, rocshmem_n_pes());
  rocshmem_char_alltoallv_wg(team, dest, sizes, sizes + 8, source, sizes + 16, sizes + 24);
}
