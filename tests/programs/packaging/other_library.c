/* Somebody else's shared librocshmem, in C or in C++: what ring.c uses, and none of it works. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __cplusplus
namespace rocshmem {
  namespace host { uint64_t *ROCSHMEM_TEAM_WORLD; }
#else
uint64_t *rocshmemx_team_world;
#endif

#pragma GCC diagnostic ignored "-Wunused-parameter"

  void rocshmem_init(void) { _Exit(77); }
  void rocshmem_finalize(void) { _Exit(77); }
  int rocshmem_my_pe(void) { _Exit(77); }
  int rocshmem_n_pes(void) { _Exit(77); }
  int rocshmem_team_n_pes(uint64_t *team) { _Exit(77); }
  void *rocshmem_malloc(size_t size) { _Exit(77); }
  void rocshmem_free(void *memory) { _Exit(77); }
  void rocshmem_int_p(int *dest, int value, int pe) { _Exit(77); }
  int rocshmem_int_g(const int *source, int pe) { _Exit(77); }
  void rocshmem_barrier_all(void) { _Exit(77); }

#ifdef __cplusplus
}
#endif
