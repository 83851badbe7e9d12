// The counts of host and stream calls. The runner wants each dump to hold exactly the `expect`
// lines before it.
#include "harness.hpp"

#include <cstdio>
#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

namespace {

int times;

// Each call is made once more than the one before, so that no two rows can be swapped unseen.
template <class Call> void count(const char *row, int threads, Call call) {
  const auto repeat = [call, rounds = ++times] {
    for (int round = 0; round < rounds; round++)
      call();
  };
  std::printf("expect %s %d\n", row, times * threads);
  if (threads == 1)
    return repeat();
  const Background second(repeat), third(repeat), fourth(repeat);
  repeat();
}

#define BY_THREADS(row, ...) count(#row, 4, [&] { __VA_ARGS__; })
#define BY_ONE(row, ...) count(#row, 1, [&] { __VA_ARGS__; })

} // namespace

CASE(counts, host_and_stream) {
  const Signals heap(128), zeros(1);
  const Stream stream;
  uint64_t *const word = heap[0], *const zero = zeros[0], *const dest = heap[64], none = 0;
  long *const source = reinterpret_cast<long *>(word), *const sum = reinterpret_cast<long *>(dest);
  const rocshmem_ctx_t ctx = ROCSHMEM_HOST_CTX_DEFAULT;
  const rocshmem_team_t team = ROCSHMEM_TEAM_WORLD;
  const int pe = right(), EQ = ROCSHMEM_CMP_EQ;
  rocshmem_reset_stats();

  BY_THREADS(Put, rocshmem_putmem(word, zero, 8, pe));
  BY_THREADS(Put_NBI, rocshmem_ctx_uint64_put_nbi(ctx, word, zero, 1, pe));
  BY_THREADS(P, rocshmem_uint64_p(word, 1, pe));
  BY_THREADS(Get, rocshmem_uint64_get(dest, word, 1, pe));
  BY_THREADS(Get_NBI, rocshmem_getmem_nbi(dest, word, 8, pe));
  BY_THREADS(G, rocshmem_uint64_g(word, pe));
  BY_THREADS(Fence, rocshmem_ctx_fence(ctx));
  BY_THREADS(Quiet, rocshmem_quiet());
  BY_THREADS(Wait_Until, rocshmem_uint64_wait_until(zero, EQ, 0));
  BY_THREADS(Wait_Until_Any, rocshmem_uint64_wait_until_any(zero, 1, nullptr, EQ, 0));
  BY_THREADS(Wait_Until_All_Vector,
             rocshmem_uint64_wait_until_all_vector(zero, 1, nullptr, EQ, &none));
  BY_THREADS(Test, rocshmem_uint64_test(zero, EQ, 1));
  BY_THREADS(SHMEM_PTR, rocshmem_ptr(word, pe));
  BY_THREADS(Atomic_FInc, rocshmem_uint64_atomic_fetch_inc(word, pe));
  BY_THREADS(Atomic_FCswap, rocshmem_uint64_atomic_compare_swap(word, 0, 1, pe));
  BY_THREADS(Atomic_Xor, rocshmem_uint64_atomic_xor(word, 1, pe));
  BY_ONE(Create, rocshmem_ctx_t own; rocshmem_ctx_create(0, &own); rocshmem_ctx_destroy(own));
  BY_ONE(BarrierAll, rocshmem_barrier_all());
  BY_ONE(Barrier, rocshmem_barrier(team));
  BY_ONE(SyncAll, rocshmem_sync_all());
  BY_ONE(Sync, rocshmem_team_sync(team));
  BY_ONE(Broadcast, rocshmem_ctx_long_broadcast(ctx, team, sum, source, 1, 0));
  BY_ONE(Reduce, rocshmem_ctx_long_max_reduce(ctx, team, sum, source, 1));
  BY_ONE(ToAll, rocshmem_ctx_long_or_to_all(ctx, sum, source, 1, 0, 0, npes, sum + 1, sum + 2));
  rocshmem_dump_stats();
  rocshmem_reset_stats();

  times = 0;
  BY_THREADS(Stream_Put, rocshmem_putmem_on_stream(word, zero, 8, pe, stream));
  BY_THREADS(Stream_Get, rocshmem_getmem_on_stream(dest, word, 8, pe, stream));
  BY_THREADS(Stream_Put_Signal, rocshmem_putmem_signal_on_stream(dest, zero, 8, word, 1,
                                                                 ROCSHMEM_SIGNAL_ADD, pe, stream));
  BY_THREADS(Stream_Signal_Set, rocshmem_signal_set_on_stream(word, 1, pe, stream));
  BY_THREADS(Stream_Signal_Add, rocshmem_signal_add_on_stream(word, 1, pe, stream));
  BY_THREADS(Stream_Signal_Wait_Until, rocshmem_signal_wait_until_on_stream(zero, EQ, 0, stream));
  BY_THREADS(Stream_Quiet, rocshmem_quiet_on_stream(stream));
  BY_ONE(Stream_BarrierAll, rocshmem_barrier_all_on_stream(stream));
  BY_ONE(Stream_Barrier, rocshmem_barrier_on_stream(team, stream));
  BY_ONE(Stream_SyncAll, rocshmem_sync_all_on_stream(stream));
  BY_ONE(Stream_Sync, rocshmem_team_sync_on_stream(team, stream));
  BY_ONE(Stream_Broadcast, rocshmem_broadcastmem_on_stream(team, dest, word, 8, 0, stream));
  BY_ONE(Stream_Alltoall, rocshmem_alltoallmem_on_stream(team, dest, word, 8, stream));
  BY_ONE(Stream_Reduce, rocshmem_ctx_long_max_reduce_on_stream(ctx, team, sum, source, 1, stream));
  stream.sync();
  rocshmem_dump_stats();
  rocshmem_reset_stats();
  rocshmem_dump_stats();
}
