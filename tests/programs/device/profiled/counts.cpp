// The counts of calls in kernels. It is a program of its own, since the macro changes inline
// functions. The runner wants each dump to hold exactly the `expect` lines before it.
#define ROCSHMEM_PROFILE
#include "deprecated.hpp"
#include "device.hpp"

#include <rocshmem/rocshmem_TILE_impl.hpp>

using namespace rocshmem;

namespace {

constexpr unsigned BLOCKS = 5, THREADS = 70;

struct Data {
  long *heap, *local;
  uint64_t *word, *zero;
  size_t *sizes;
  int pe;
};

struct Tensor {
  using element_type = long;
  static constexpr int ndim = 1;
  long *data;
  DEVICE long *data_handle() const { return data; }
  DEVICE size_t stride(int) const { return 1; }
};

struct Coordinate {
  size_t value;
  DEVICE size_t get(int) const { return value; }
};

#define CTX ROCSHMEM_CTX_DEFAULT
#define TEAM ROCSHMEM_TEAM_WORLD
#define COPY x.heap, x.local, 1
#define FETCH x.local, x.heap, 1, x.pe
#define SIGNAL x.word, 1, ROCSHMEM_SIGNAL_ADD, x.pe
#define SET x.zero, 1, nullptr, ROCSHMEM_CMP_EQ
#define SOME x.zero, 1, &index, nullptr, ROCSHMEM_CMP_EQ
#define TILE Tensor{x.heap + 64}, Tensor{x.heap}, Coordinate{0}, Coordinate{1}

// X(row, who, call). Every thread makes the first kind of call, and one block the second.
// clang-format off
#define LOCAL_CALLS(X) \
  X(Put, threads, rocshmem_long_put(COPY, x.pe)) \
  X(Put_NBI, threads, rocshmem_ctx_putmem_nbi(CTX, COPY, x.pe)) \
  X(P, threads, rocshmem_long_p(x.heap, 1, x.pe)) \
  X(WG_Put, blocks, rocshmem_putmem_wg(COPY, x.pe)) \
  X(WG_Put_NBI, blocks, rocshmem_ctx_long_put_nbi_wg(CTX, COPY, x.pe)) \
  X(WAVE_Put, waves, rocshmem_long_put_wave(COPY, x.pe)) \
  X(WAVE_Put_NBI, waves, rocshmem_putmem_nbi_wave(COPY, x.pe)) \
  X(Get, threads, rocshmem_getmem(FETCH)) \
  X(Get_NBI, threads, rocshmem_long_get_nbi(FETCH)) \
  X(G, threads, rocshmem_long_g(x.heap, x.pe)) \
  X(WG_Get, blocks, rocshmem_long_get_wg(FETCH)) \
  X(WG_Get_NBI, blocks, rocshmem_getmem_nbi_wg(FETCH)) \
  X(WAVE_Get, waves, rocshmem_getmem_wave(FETCH)) \
  X(WAVE_Get_NBI, waves, rocshmem_long_get_nbi_wave(FETCH)) \
  X(Fence, threads, rocshmem_fence(x.pe)) \
  X(Quiet, threads, rocshmem_ctx_quiet(CTX)) \
  X(PE_Quiet, threads, rocshmem_pe_quiet(&x.pe, 1)) \
  X(Wait_Until, threads, rocshmem_uint64_wait_until(x.zero, ROCSHMEM_CMP_EQ, 0)) \
  X(Wait_Until_Any, threads, rocshmem_uint64_wait_until_any(SET, 0)) \
  X(Wait_Until_All, threads, rocshmem_uint64_wait_until_all(SET, 0)) \
  X(Wait_Until_Some, threads, rocshmem_uint64_wait_until_some(SOME, 0)) \
  X(Wait_Until_Any_Vector, threads, rocshmem_uint64_wait_until_any_vector(SET, x.zero)) \
  X(Wait_Until_All_Vector, threads, rocshmem_uint64_wait_until_all_vector(SET, x.zero)) \
  X(Wait_Until_Some_Vector, threads, rocshmem_uint64_wait_until_some_vector(SOME, x.zero)) \
  X(Test, threads, rocshmem_uint64_test(x.zero, ROCSHMEM_CMP_EQ, 1)) \
  X(SHMEM_PTR, threads, rocshmem_ptr(x.heap, x.pe)) \
  X(Atomic_FAdd, threads, rocshmem_uint64_atomic_fetch_add(x.word, 1, x.pe)) \
  X(Atomic_FCswap, threads, rocshmem_uint64_atomic_compare_swap(x.word, 0, 1, x.pe)) \
  X(Atomic_FInc, threads, rocshmem_uint64_atomic_fetch_inc(x.word, x.pe)) \
  X(Atomic_Fetch, threads, rocshmem_uint64_atomic_fetch(x.word, x.pe)) \
  X(Atomic_Add, threads, rocshmem_uint64_atomic_add(x.word, 1, x.pe)) \
  X(Atomic_Set, threads, rocshmem_uint64_atomic_set(x.word, 1, x.pe)) \
  X(Atomic_Swap, threads, rocshmem_uint64_atomic_swap(x.word, 1, x.pe)) \
  X(Atomic_Inc, threads, rocshmem_uint64_atomic_inc(x.word, x.pe)) \
  X(Atomic_FetchAnd, threads, rocshmem_uint64_atomic_fetch_and(x.word, 1, x.pe)) \
  X(Atomic_And, threads, rocshmem_uint64_atomic_and(x.word, 1, x.pe)) \
  X(Atomic_FetchOr, threads, rocshmem_uint64_atomic_fetch_or(x.word, 1, x.pe)) \
  X(Atomic_Or, threads, rocshmem_uint64_atomic_or(x.word, 1, x.pe)) \
  X(Atomic_FetchXor, threads, rocshmem_uint64_atomic_fetch_xor(x.word, 1, x.pe)) \
  X(Atomic_Xor, threads, rocshmem_uint64_atomic_xor(x.word, 1, x.pe)) \
  X(Put_Signal, threads, rocshmem_putmem_signal(COPY, SIGNAL)) \
  X(WG_Put_Signal, blocks, rocshmem_long_put_signal_wg(COPY, SIGNAL)) \
  X(WAVE_Put_Signal, waves, rocshmem_putmem_signal_wave(COPY, SIGNAL)) \
  X(Put_Signal_NBI, threads, rocshmem_long_put_signal_nbi(COPY, SIGNAL)) \
  X(WG_Put_Signal_NBI, blocks, rocshmem_putmem_signal_nbi_wg(COPY, SIGNAL)) \
  X(WAVE_Put_Signal_NBI, waves, rocshmem_long_put_signal_nbi_wave(COPY, SIGNAL)) \
  X(Signal_Set, threads, rocshmem_signal_set(x.word, 1, x.pe)) \
  X(Signal_Add, threads, rocshmem_signal_add(x.word, 1, x.pe)) \
  X(Signal_Fetch, waves, rocshmem_signal_fetch_wave(x.word)) \
  X(Signal_Wait_Until, threads, rocshmem_signal_wait_until(x.zero, ROCSHMEM_CMP_EQ, 0)) \
  X(Tile_Put, blocks, rocshmem_tile_put_wg(TILE, x.pe, 0)) \
  X(Tile_Get, waves, rocshmem_tile_get_wave(TILE, x.pe, 0))

#define COLLECTIVES(X) \
  X(BarrierAll, thread_id() == 0, rocshmem_barrier_all()) \
  X(WAVE_BarrierAll, wave_id() == 0, rocshmem_barrier_all_wave()) \
  X(WG_BarrierAll, true, rocshmem_wg_barrier_all()) \
  X(Barrier, thread_id() == 0, rocshmem_ctx_barrier(CTX, TEAM)) \
  X(WAVE_Barrier, wave_id() == 0, rocshmem_ctx_barrier_wave(CTX, TEAM)) \
  X(WG_Barrier, true, rocshmem_ctx_barrier_wg(CTX, TEAM)) \
  X(SyncAll, thread_id() == 0, rocshmem_sync_all()) \
  X(WAVE_SyncAll, wave_id() == 0, rocshmem_sync_all_wave()) \
  X(WG_SyncAll, true, rocshmem_sync_all_wg()) \
  X(Sync, thread_id() == 0, rocshmem_ctx_sync(CTX, TEAM)) \
  X(WAVE_Sync, wave_id() == 0, rocshmem_ctx_sync_wave(CTX, TEAM)) \
  X(WG_Sync, true, rocshmem_wg_team_sync(TEAM)) \
  X(Broadcast, true, rocshmem_broadcastmem_wg(TEAM, x.heap + 64, x.heap, 1, 0)) \
  X(Alltoall, wave_id() == 0, rocshmem_long_alltoall_wave(TEAM, x.heap + 64, x.heap, 1)) \
  X(Alltoallv, true, rocshmem_long_alltoallv_wg(TEAM, x.heap + 64, x.sizes, x.sizes, x.heap, x.sizes, x.sizes)) \
  X(Fcollect, true, rocshmem_ctx_long_fcollect_wg(CTX, TEAM, x.heap + 64, x.heap, 1)) \
  X(Reduce, true, rocshmem_ctx_long_sum_reduce_wg(CTX, TEAM, x.heap + 64, x.heap, 1)) \
  X(ReduceScatter, true, rocshmem_ctx_long_or_reduce_scatter_wg(CTX, TEAM, x.heap + 64, x.heap, 1)) \
  X(Tile_Allgather, true, rocshmem_tile_allgather_wg(TEAM, TILE, 0)) \
  X(Tile_Broadcast, true, rocshmem_tile_broadcast_wg(TEAM, TILE, 0, 0)) \
  X(Tile_Reduce, true, rocshmem_tile_sum_reduce_wg(TEAM, TILE, 0, 0))
// clang-format on

// Each call is made once more than the one before, so that no two rows can be swapped unseen.
KERNEL void local_calls(Data x, int times, unsigned *waves) {
  size_t index;
#define CALL(row, who, call)                                                                       \
  for (int left = ++times; left > 0; left--)                                                       \
    call;
  LOCAL_CALLS(CALL)
#undef CALL
  *waves = wave_count();
}

KERNEL void collectives(Data x) {
  int times = 0;
#define CALL(row, who, call)                                                                       \
  for (int left = ++times; left > 0; left--)                                                       \
    if (who)                                                                                       \
      call;                                                                                        \
  sync_block();
  COLLECTIVES(CALL)
#undef CALL
}

KERNEL void on_own_context(Data x) {
  static SHARED rocshmem_ctx_t ctx;
  DEVICE_CHECK_EQ(rocshmem_wg_ctx_create(0, &ctx), 0);
  rocshmem_ctx_long_p(ctx, x.heap, 1, x.pe);
  rocshmem_wg_ctx_destroy(&ctx);
}

void expect(const char *row, unsigned count) { std::printf("expect %s %u\n", row, count); }

void dump_and_reset() {
  rocshmem_dump_stats();
  rocshmem_reset_stats();
}

} // namespace

CASE(counts, every_row) {
  const Signals heap(256), words(1), zeros(64);
  const Buffer local(8, Buffer::Device), wave_total(4, Buffer::Device);
  const Data x{
      reinterpret_cast<long *>(heap[0]), local.at<long>(), words[0], zeros[0], zeros[0], right()};

  int times = me;
  run(local_calls, BLOCKS, {THREADS}, x, times, wave_total.at<unsigned>());
  const unsigned blocks = BLOCKS, threads = BLOCKS * THREADS;
  const unsigned waves = BLOCKS * load(wave_total.at<unsigned>());
#define EXPECT(row, who, call) expect(#row, ++times *who);
  LOCAL_CALLS(EXPECT)
#undef EXPECT
  dump_and_reset();
  rocshmem_barrier_all();

  times = 0;
  run(collectives, 1, {THREADS}, x);
#define EXPECT(row, who, call) expect(#row, ++times);
  COLLECTIVES(EXPECT)
#undef EXPECT
  dump_and_reset();

  run(on_own_context, BLOCKS, {THREADS}, x);
  run(rocshmem_putmem_kernel<>, 1, {THREADS}, x.heap, x.local, 8, x.pe);
  // Twice, since a dump must not change the counts.
  for (int dumps = 0; dumps < 2; dumps++) {
    expect("Create", blocks);
    expect("P", threads);
    expect("WG_Put", 1);
    rocshmem_dump_stats();
  }
  rocshmem_reset_stats();
  rocshmem_dump_stats();
}
