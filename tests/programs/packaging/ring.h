/* One round of traffic, by the C names or, compiled as C++, by the mangled ones. */
#include "check.h"

#ifdef __cplusplus
#include <rocshmem/rocshmem.hpp>
using namespace rocshmem;
#else
#include <rocshmem/rocshmem.h>
#endif

static void pass_round_the_ring(int round) {
  const int me = rocshmem_my_pe(), npes = rocshmem_n_pes();
  int *word = (int *)rocshmem_malloc(sizeof(int));
  CHECK(word != NULL && npes == atoi(getenv("SUITE_PES")));
  CHECK(rocshmem_team_n_pes(ROCSHMEM_TEAM_WORLD) == npes);
  rocshmem_int_p(word, 100 * round + me, (me + 1) % npes);
  rocshmem_barrier_all();
  CHECK(rocshmem_int_g(word, me) == 100 * round + (me + npes - 1) % npes);
  rocshmem_free(word);
}
