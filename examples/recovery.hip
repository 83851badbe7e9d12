// A job that loses a PE while its kernels wait for it, and starts again with the PEs that are left.
//
// The work is a sum of squares, which the PEs share out afresh in every job. The launcher must let
// the survivors live:
//
//   rocshmem-run --keep-going -n 4 recovery [DEATHS]
#include "common.hpp"

#include <rocshmem/rocshmemx.h>

#include <algorithm>
#include <csignal>
#include <cstdint>

using namespace rocshmem;

constexpr int kThreads = 64, kSteps = 8;
constexpr uint64_t kTermsPerStep = 1000;

// Adds this PE's share of a step's terms to every PE's total.
__global__ void take_step(uint64_t *total, int step) {
  const int me = rocshmem_my_pe(), pes = rocshmem_n_pes();
  uint64_t sum = 0;
  for (uint64_t i = me * kThreads + threadIdx.x; i < kTermsPerStep; i += pes * kThreads)
    sum += (step * kTermsPerStep + i) * (step * kTermsPerStep + i);
  for (int pe = 0; pe < pes; pe++)
    rocshmem_uint64_atomic_add(total, sum, pe);
  rocshmem_barrier_all_wg();
}

// Gives every PE a new job id from every PE, while they can still talk. Any of them may be the next
// job's PE 0, and an id must come from that PE's machine.
std::vector<rocshmem_uniqueid_t> exchange_spare_ids() {
  rocshmem_uniqueid_t own, *all = allocate<rocshmem_uniqueid_t>(rocshmem_n_pes());
  rocshmem_get_uniqueid(&own);
  for (int pe = 0; pe < rocshmem_n_pes(); pe++)
    rocshmem_putmem(&all[rocshmem_my_pe()], &own, sizeof own, pe);
  rocshmem_barrier_all();
  return download(all, rocshmem_n_pes());
}

// Makes a job of the last one's survivors, in their old order.
void regroup(int me, std::vector<rocshmem_uniqueid_t> spare_ids) {
  const int pes = spare_ids.size();
  std::vector<int> survivors;
  for (int pe = 0; pe < pes; pe++)
    if (rocshmemx_survived(pe))
      survivors.push_back(pe);
  const int rank = std::find(survivors.begin(), survivors.end(), me) - survivors.begin();
  rocshmem_init_attr_t attr;
  rocshmem_set_attr_uniqueid_args(rank, survivors.size(), &spare_ids[survivors[0]], &attr);
  rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attr);
}

void require_no_error() {
  rocshmemx_error_t error;
  require(rocshmemx_last_error(&error) == 0, error.message);
}

int main(int argc, char **argv) {
  choose_gpu();
  rocshmem_init();
  rocshmemx_set_error_mode(ROCSHMEMX_ERRORS_RETURN);
  const int in_the_end = std::max(1, rocshmem_n_pes() - argument(argc, argv, 1, 1));

  for (;;) {
    const int me = rocshmem_my_pe(), pes = rocshmem_n_pes();
    uint64_t *total = allocate<uint64_t>(1);
    const std::vector<rocshmem_uniqueid_t> spare_ids = exchange_spare_ids();
    require_no_error();

    for (int step = 0; step < kSteps; step++) {
      if (step == kSteps / 2 && me == 0 && pes > in_the_end) {
        download(total, 1);
        std::raise(SIGKILL);
      }
      hipLaunchKernelGGL(take_step, 1, kThreads, 0, 0, total, step);
      check(hipGetLastError());
    }
    // After a failure the kernels come out without their results. Finalize waits for the other
    // PEs, so afterwards all agree on whether there was one.
    const uint64_t result = download(total, 1)[0];
    rocshmem_finalize();
    rocshmemx_error_t error;
    if (rocshmemx_last_error(&error) == 0) {
      const uint64_t terms = kSteps * kTermsPerStep;
      require(result == (terms - 1) * terms * (2 * terms - 1) / 6, "the sum is wrong");
      require(pes == in_the_end, "the job has another size than it should");
      if (me == 0)
        std::printf("recovery: the sums of %d PEs are correct\n", pes);
      return 0;
    }
    require(error.kind == ROCSHMEMX_ERROR_PEER, error.message);
    std::printf("PE %d goes on without PE %d: %s\n", me, error.pe, error.message);
    std::fflush(stdout);
    regroup(me, spare_ids);
    require_no_error();
  }
}
