// As RCCL's unit tests: the real header, the program's own definitions, and no library.
#include "check.h"

#include <rocshmem/rocshmem.hpp>

static int calls;

namespace rocshmem {

int rocshmem_get_uniqueid(rocshmem_uniqueid_t *) { return ++calls; }
int rocshmem_set_attr_uniqueid_args(int, int, rocshmem_uniqueid_t *, rocshmem_init_attr_t *) {
  return ++calls;
}
int rocshmem_init_attr(unsigned, rocshmem_init_attr_t *) { return ++calls; }
void *rocshmem_malloc(size_t) { return &++calls; }
void rocshmem_free(void *) { ++calls; }
int rocshmem_team_split_strided(rocshmem_team_t parent, int, int, int,
                                const rocshmem_team_config_t *, long, rocshmem_team_t *team) {
  *team = parent;
  return ++calls;
}
void rocshmem_team_destroy(rocshmem_team_t) { ++calls; }
void rocshmem_finalize() { ++calls; }

namespace host {
rocshmem_team_t ROCSHMEM_TEAM_WORLD = reinterpret_cast<rocshmem_team_t>(&calls);
}

} // namespace rocshmem

using namespace rocshmem;

#ifdef __HIP__
// Such files include the headers that hold the kernels' code.
__device__ inline void unused(char *data) {
  rocshmem_ctx_char_alltoall_wg(ROCSHMEM_CTX_DEFAULT, device::ROCSHMEM_TEAM_WORLD, data, data, 1);
}
#endif

int main() {
  rocshmem_uniqueid_t id;
  rocshmem_init_attr_t attr;
  rocshmem_team_t team;
  rocshmem_get_uniqueid(&id);
  rocshmem_set_attr_uniqueid_args(0, 1, &id, &attr);
  rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attr);
  rocshmem_free(rocshmem_malloc(1));
  rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, 1, nullptr, 0, &team);
  rocshmem_team_destroy(team);
  rocshmem_finalize();
  CHECK(calls == 8 && team == reinterpret_cast<rocshmem_team_t>(&calls));
  puts("PE 0 passed");
}
