// One file of device code. Several copies, told apart by UNIT, go into each linked object.
#include "check.h"
#include "unit.hpp"

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

#ifdef __CUDACC__
#define RUNTIME(name) cuda##name
#define REFERENCE constexpr auto &
#else
#define RUNTIME(name) hip##name
#define REFERENCE const auto &
// HIP accepts a client's own declaration of this variable.
namespace rocshmem {
extern "C" __device__ rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
}
#endif

namespace {

// As DeepEP does. A reference binds to the host's twin, and the kernel must reach the device's.
REFERENCE my_pe = rocshmem_my_pe;
REFERENCE add = rocshmem_long_atomic_add;
REFERENCE add_on = rocshmem_ctx_long_atomic_add;
REFERENCE sync_wave = rocshmem_ctx_sync_wave;

__global__ void add_kernel(long *total, long value) {
  const int next = (my_pe() + 1) % rocshmem_team_n_pes(ROCSHMEM_TEAM_WORLD);
  add(total, value - 1, next);
  if (rocshmem_ctx_array[0] != ROCSHMEM_CTX_INVALID)
    add_on(rocshmem_ctx_array[0], total, 1, next);
  sync_wave(ROCSHMEM_CTX_DEFAULT, ROCSHMEM_TEAM_SHARED);
}

void add_to_next(long *total, long value) {
  CHECK(my_pe() >= 0);
  add_kernel<<<1, 1>>>(total, value);
  CHECK(RUNTIME(GetLastError)() == 0 && RUNTIME(DeviceSynchronize)() == 0);
}

void *address_of(const void *symbol) {
  void *address = nullptr;
  CHECK(RUNTIME(GetSymbolAddress)(&address, symbol) == 0);
  return address;
}

void *default_context() { return address_of(&ROCSHMEM_CTX_DEFAULT); }
void *context_array() { return address_of(&rocshmem_ctx_array); }

const Unit unit{default_context, context_array, add_to_next};

} // namespace

// Both compilers name a file's module after its options or its first external symbol.
__attribute__((constructor, visibility("hidden"))) void UNIT() { announce(&unit); }
