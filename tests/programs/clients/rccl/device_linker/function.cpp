// The function, with a kernel that is there only to give it the shared variables' addresses.
#include "work.hpp"

using namespace rocshmem;

extern "C" __device__ __attribute__((noinline)) void all_to_all() {
  const Work &work = shared_work;
  const int pes = rocshmem_n_pes();
  if (const size_t *sizes = work.sizes)
    rocshmem_char_alltoallv_wg(work.team, work.dest, sizes, sizes + 2 * pes, work.source,
                               sizes + pes, sizes + 2 * pes);
  else
    rocshmem_char_alltoall_wg(work.team, work.dest, work.source, work.share);
  work.seen[0] = work.first_word;
  work.seen[1] = pes;
}

__global__ __launch_bounds__(THREADS) void specialised(Work work) {
  shared_work = work;
  all_to_all();
}
