// Kernels whose AMD assembly the suite reads. They never run.
#include "../support/deprecated.hpp"

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

struct Args {
  void *dest;
  const void *source;
  size_t bytes;
  uint64_t *flag;
  uint64_t value;
  int operation;
  int pe;
  int *data;
  int *out;
};

#define KERNEL(name, ...)                                                                          \
  extern "C" __attribute__((global)) void name(const Args a) { __VA_ARGS__; }

// The program's own accesses, which a call must order. They differ by thread to be vector accesses.
#define MINE __builtin_amdgcn_workitem_id_x()
#define WRITE a.data[MINE] = 1
#define READ a.out[MINE] = a.data[MINE + 1]

#define AT_SCOPE(S)                                                                                \
  KERNEL(put##S, rocshmem_putmem##S(a.dest, a.source, a.bytes, a.pe))                              \
  KERNEL(put_nbi##S, rocshmem_schar_put_nbi##S((signed char *)a.dest,                              \
                                               (const signed char *)a.source, a.bytes, a.pe))      \
  KERNEL(get##S, rocshmem_getmem##S(a.dest, a.source, a.bytes, a.pe))                              \
  KERNEL(put_signal##S,                                                                            \
         rocshmem_putmem_signal##S(a.dest, a.source, a.bytes, a.flag, a.value, a.operation, a.pe)) \
  KERNEL(signal_fetch##S, *a.flag = rocshmem_signal_fetch##S(a.flag + 1); READ)                    \
  KERNEL(barrier##S, WRITE; rocshmem_barrier_all##S(); READ)

AT_SCOPE()
AT_SCOPE(_wave)
AT_SCOPE(_wg)

// It has all the LDS that a block can, so it compiles only if these calls take none.
extern "C" __attribute__((global)) void all_lds(const Args a) {
  __attribute__((shared)) int tile[16384];
  tile[MINE * a.pe] = a.pe;
  rocshmem_putmem_signal_wg(a.dest, tile, a.bytes, a.flag, a.value, a.operation, a.pe);
  rocshmem_barrier_all_wg();
  rocshmem_getmem_wg(tile, a.source, a.bytes, a.pe);
  rocshmem_putmem_wg(a.dest, tile, a.bytes, a.pe);
}

KERNEL(fence_then_p, WRITE; rocshmem_fence(); rocshmem_uint64_p(a.flag, a.value, a.pe))
KERNEL(quiet_then_p, WRITE; rocshmem_quiet(); rocshmem_uint64_p(a.flag, a.value, a.pe))
KERNEL(g, *a.flag = rocshmem_uint64_g(a.flag, a.pe))
KERNEL(wait_until, rocshmem_uint64_wait_until(a.flag, a.operation, a.value); READ)

KERNEL(atomic_set, WRITE; rocshmem_uint64_atomic_set(a.flag, a.value, a.pe))
KERNEL(atomic_add, WRITE; rocshmem_uint64_atomic_add(a.flag, a.value, a.pe))
KERNEL(atomic_fetch, *a.flag = rocshmem_uint64_atomic_fetch(a.flag, a.pe); READ)

#define FETCHING(name, ...)                                                                        \
  KERNEL(atomic_##name, WRITE;                                                                     \
         const uint64_t old = rocshmem_uint64_atomic_##name(a.flag, __VA_ARGS__, a.pe);            \
         READ + old)

FETCHING(fetch_add, a.value)
FETCHING(swap, a.value)
FETCHING(compare_swap, a.bytes, a.value)
FETCHING(fetch_and, a.value)
FETCHING(fetch_or, a.value)
FETCHING(fetch_xor, a.value)

KERNEL(atomic_or32, WRITE; rocshmem_uint32_atomic_or((uint32_t *)a.flag, a.operation, a.pe))

#define RING detail::Ring(a.value)
#define RING_PUT(name, Scope)                                                                      \
  KERNEL(name, RING.move<detail::Scope>({true, true, {1, a.value}, (char *)a.dest, a.bytes}))

KERNEL(ring_request, WRITE; RING.request(detail::RequestKind::Fetch, {1, a.bytes}, a.value, 8))
KERNEL(ring_complete, RING.complete(); READ)
RING_PUT(ring_put, Thread)
RING_PUT(ring_put_wave, Wave)
RING_PUT(ring_put_wg, Block)
