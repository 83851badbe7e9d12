/* A small job, to show that some way of linking gives a library that works. */
#include "ring.h"

int neighbour_catches_a_panic(void);

int main(void) {
  rocshmem_init();
  pass_round_the_ring(1);
#ifdef WITH_NEIGHBOUR
  CHECK(neighbour_catches_a_panic());
#endif
  pass_round_the_ring(2);
  printf("PE %d passed\n", rocshmem_my_pe());
  rocshmem_finalize();
  return 0;
}
