// A host program in the manner of rocSHMEM 2.0, compiled as plain C++ and by a GPU compiler.
#include "check.h"

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

#if defined(HAVE_EXTERNAL_MPI) != defined(MPI_VERSION)
#error "the header must bring in mpi.h on request, and only then"
#endif

// With an argument, it allocates behind a block whose size differs by PE, which must fail.
int main(int argc, char **) {
  const int me = rocshmem_my_pe(), npes = rocshmem_n_pes();
  CHECK(me >= 0 && me < npes);
  gpu_select(me);
  int provided = -1;
  CHECK(rocshmem_init_thread(ROCSHMEM_THREAD_MULTIPLE, &provided) == ROCSHMEM_SUCCESS);
  CHECK(provided == ROCSHMEM_THREAD_MULTIPLE);
  CHECK(rocshmem_my_pe() == me && rocshmem_n_pes() == npes);

  const rocshmem_ctx_t ctx = ROCSHMEM_CTX_DEFAULT;
  auto *word = static_cast<int *>(rocshmem_calloc(1, sizeof(int)));
  rocshmem_ctx_int_p(ctx, word, me + 1, (me + 1) % npes);
  rocshmem_barrier_all();
  const int from_left = rocshmem_ctx_int_g(ctx, word, me);
  CHECK(from_left == (me + npes - 1) % npes + 1);
  int sum = 0;
  CHECK(rocshmem_ctx_int_sum_reduce(ctx, ROCSHMEM_TEAM_WORLD, &sum, &from_left, 1) == 0);
  CHECK(sum == npes * (npes + 1) / 2);

  auto *uneven = static_cast<int *>(rocshmem_calloc(100 * me + 1, sizeof(int)));
  const int next = (me + 1) % npes;
  rocshmem_int_p(uneven + 100 * next, next + 1, next);
  rocshmem_barrier_all();
  CHECK(rocshmem_int_g(uneven + 100 * me, me) == me + 1);
  if (argc > 1)
    rocshmem_malloc(1000);
  rocshmem_free(uneven);
  CHECK(rocshmem_malloc(1000) == uneven);

  rocshmem_finalize();
  CHECK(rocshmem_my_pe() == me);
  printf("PE %d passed\n", me);
}
