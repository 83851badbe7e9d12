// What a kernel can ask about its job.
#include "device.hpp"

KERNEL void ask_rank(int me, int npes) {
  DEVICE_CHECK_EQ(rocshmem_my_pe(), me);
  DEVICE_CHECK_EQ(rocshmem_n_pes(), npes);
}

CASE(query, rank_and_size) { run(ask_rank, 2, {5, 3, 2}, me, npes); }
