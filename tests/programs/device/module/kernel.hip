// A module that a program loads by itself, and so must initialise by itself.
#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

// Each PE leaves its rank, plus `salt`, with the next.
extern "C" __attribute__((global)) void greet(int *slot, int salt) {
  const int me = rocshmem_team_my_pe(ROCSHMEM_TEAM_WORLD);
  rocshmem_ctx_int_p(rocshmem_ctx_array[1], slot, me + salt, (me + 1) % rocshmem_n_pes());
  rocshmem_barrier_all();
}
