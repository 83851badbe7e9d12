// Misuse that must end every PE with status 1 and one line that names the call and the argument.
// The runner makes a test of each line here that starts with a FATAL macro.
#include "harness.hpp"
#include "names.hpp"

#include <rocshmem/rocshmemx.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

// What the bodies below misuse.
constexpr size_t HEAP_BYTES = 8 << 20;
int *heap;
uint64_t *word;
int local[4];
uint64_t local_word;
uint64_t *const GARBAGE = reinterpret_cast<uint64_t *>(0x5A5A5A5A5A5A5A58);
rocshmem_team_t stale_team, team;
rocshmem_ctx_t stale_ctx;
gpu_stream_t stream;
#define WORLD ROCSHMEM_TEAM_WORLD
#define CTX DEFAULT_CTX

template <class T> T *misaligned(T *pointer) {
  return reinterpret_cast<T *>(reinterpret_cast<char *>(pointer) + sizeof(T) / 2);
}

bool on_a_gpu() { return std::string(std::getenv("ROCSHMEM_PLATFORM")) != "host"; }

void start() {
  setenv("ROCSHMEM_HEAP_SIZE", std::to_string(HEAP_BYTES).c_str(), 1);
  rocshmem_init();
  heap = static_cast<int *>(rocshmem_calloc(1024, sizeof(int)));
  word = reinterpret_cast<uint64_t *>(heap + 512);
  stream = gpu_stream_create();
  // The slots are taken again, so only a generation can tell the old handles from the new.
  CHECK_EQ(rocshmem_team_split_strided(WORLD, 0, 1, npes, nullptr, 0, &stale_team), 0);
  rocshmem_team_destroy(stale_team);
  CHECK_EQ(rocshmem_team_split_strided(WORLD, 0, 1, npes, nullptr, 0, &team), 0);
  rocshmem_ctx_t successor;
  CHECK_EQ(rocshmem_ctx_create(0, &stale_ctx), 0);
  rocshmem_ctx_destroy(stale_ctx);
  CHECK_EQ(rocshmem_ctx_create(0, &successor), 0);
}

// Some PE's error line must contain every piece of some PE's "expect" line.
void expect(const char *call, const char *detail) {
  std::printf("expect E%04d|%s on PE %d|%s\n", me, call, me, detail);
}

void run_in_job(const char *call, const char *detail, bool all_call, void (*body)()) {
  start();
  const bool calls = all_call || last();
  if (calls)
    expect(call, detail);
  rocshmem_barrier_all();
  if (calls)
    body();
  gpu_stream_sync(stream);
  // When PEs disagree, one of them may get through its own call.
  if (all_call || !calls)
    rocshmem_barrier_all();
  fail(__FILE__, __LINE__, "the job carried on");
}

void run_outside_job(const char *call, const char *detail, void (*body)()) {
  std::printf("expect %s|%s\n", call, detail);
  body();
  fail(__FILE__, __LINE__, "the process carried on");
}

void live_once() {
  start();
  rocshmem_barrier_all();
  rocshmem_finalize();
}

} // namespace

#define FATAL_SCENARIO(name, run)                                                                  \
  REGISTER("fatal_" #name, #name, false, fatal_##name) { run; }
// The last PE calls `function` while the others wait in a barrier.
#define FATAL(name, detail, function, ...)                                                         \
  FATAL_SCENARIO(name, run_in_job(#function, detail, false, [] { function(__VA_ARGS__); }))
// Every PE calls it.
#define FATAL_TOGETHER(name, detail, function, ...)                                                \
  FATAL_SCENARIO(name, run_in_job(#function, detail, true, [] { function(__VA_ARGS__); }))
// Every PE calls it with no job running, after `before`.
#define FATAL_OUTSIDE(name, detail, before, function, ...)                                         \
  FATAL_SCENARIO(name, run_outside_job(#function, detail, [] {                                     \
                   before;                                                                         \
                   function(__VA_ARGS__);                                                          \
                 }))

FATAL(put_pe_too_large, "pe = 7", rocshmem_int_put, heap, local, 1, 7)
FATAL(get_pe_is_the_count, "pe = ", rocshmem_getmem_nbi, local, heap, 4, npes)
FATAL(p_pe_negative, "pe = -1", rocshmem_int_p, heap, 1, -1)
FATAL(atomic_pe, "pe = ", rocshmem_ctx_int_atomic_add, CTX, heap, 1, npes)
FATAL(stream_put_pe, "pe = ", rocshmem_putmem_on_stream, heap, heap, 4, npes, stream)
FATAL(stream_signal_pe, "pe = -2", rocshmem_signal_add_on_stream, word, 1, -2, stream)
FATAL(broadcast_root, "pe_root = ", rocshmem_ctx_int_broadcast, CTX, WORLD, heap, heap, 1, npes)
FATAL(stream_broadcast_root, "pe_root = -1", rocshmem_broadcastmem_on_stream, WORLD, heap, heap, 4,
      -1, stream)

FATAL(put_to_a_global, "dest = ", rocshmem_int_put, local, heap, 1, 0)
FATAL(put_to_own_global, "dest = ", rocshmem_putmem, local, heap, 4, me)
FATAL(put_to_null, "dest = ", rocshmem_putmem_nbi, nullptr, local, 4, 0)
FATAL(g_from_a_global, "source = ", rocshmem_int_g, local, 0)
FATAL(atomic_on_a_global, "dest = ", rocshmem_int_atomic_fetch_inc, local, 0)
FATAL(stream_put_to_a_global, "dest = ", rocshmem_putmem_on_stream, local, heap, 4, 0, stream)
FATAL(stream_get_from_a_global, "source = ", rocshmem_getmem_on_stream, heap, local, 4, 0, stream)
FATAL(signal_on_a_global, "sig_addr = ", rocshmem_putmem_signal, heap, local, 4, &local_word, 1,
      ROCSHMEM_SIGNAL_SET, 0)
FATAL(signal_unknown_op, "sig_op = 2", rocshmem_putmem_signal, heap, local, 4, word, 1, 2, 0)
FATAL(signal_misaligned_fetch, "sig_addr = ", rocshmem_signal_fetch, misaligned(word))
FATAL(signal_wait_unknown_cmp, "cmp = 9", rocshmem_signal_wait_until, word, 9, 0)
FATAL(stream_signal_on_a_global, "sig_addr = ", rocshmem_putmem_signal_on_stream, heap, heap, 4,
      &local_word, 1, ROCSHMEM_SIGNAL_SET, 0, stream)
FATAL(put_past_the_heap, "dest = ", rocshmem_putmem, heap, Bytes(HEAP_BYTES + 1).data(),
      HEAP_BYTES + 1, 0)
FATAL(stream_get_past_the_heap, "source = ", rocshmem_getmem_on_stream, gpu_malloc(HEAP_BYTES + 1),
      heap, HEAP_BYTES + 1, 0, stream)
FATAL(put_count_wraps_to_4_bytes, " = ", rocshmem_int_put, heap, local, (size_t(1) << 62) + 1, 0)
FATAL(stream_alltoall_past_the_heap, " = ", rocshmem_alltoallmem_on_stream, WORLD, heap, word,
      HEAP_BYTES / npes + 1, stream)

FATAL(put_from_null, "source = ", rocshmem_int_put, heap, nullptr, 1, 0)
FATAL(get_into_null, "dest = ", rocshmem_getmem, nullptr, heap, 4, 0)
FATAL(stream_put_from_null, "source = ", rocshmem_putmem_on_stream, heap, nullptr, 4, 0, stream)
FATAL(reduce_into_null, "dest = ", rocshmem_ctx_int_sum_reduce, CTX, WORLD, nullptr, heap, 1)
FATAL(wait_on_null, "ivars = ", rocshmem_int_wait_until, nullptr, ROCSHMEM_CMP_EQ, 0)
FATAL(wait_some_into_null, "indices = ", rocshmem_int_wait_until_some, heap, 1, nullptr, nullptr,
      ROCSHMEM_CMP_EQ, 0)
FATAL(wait_vector_from_null, "vals = ", rocshmem_int_wait_until_all_vector, heap, 1, nullptr,
      ROCSHMEM_CMP_EQ, nullptr)
FATAL(split_into_null, "new_team = ", rocshmem_team_split_strided, WORLD, me, 1, 1, nullptr, 0,
      nullptr)
FATAL(context_into_null, "ctx = ", rocshmem_ctx_create, 0, nullptr)
FATAL(name_into_null, "name = ", rocshmem_info_get_name, nullptr)
FATAL(version_into_null, "minor = ", rocshmem_info_get_version, local, nullptr)

FATAL(misaligned_atomic, "dest = ", rocshmem_uint64_atomic_add, misaligned(word), 1, 0)
FATAL(misaligned_fetch, "source = ", rocshmem_int_atomic_fetch, misaligned(heap), 0)
FATAL(stream_misaligned_signal, "sig_addr = ", rocshmem_signal_set_on_stream, misaligned(word), 1,
      0, stream)
FATAL(stream_misaligned_wait, "sig_addr = ", rocshmem_signal_wait_until_on_stream, misaligned(word),
      ROCSHMEM_CMP_EQ, 0, stream)

FATAL(reduce_negative, "nreduce = -1", rocshmem_ctx_int_sum_reduce, CTX, WORLD, heap, heap, -1)
FATAL(broadcast_negative, "nelems = -3", rocshmem_ctx_int_broadcast, CTX, WORLD, heap, heap, -3, 0)
FATAL(stream_reduce_negative, "nreduce = -1", rocshmem_ctx_int_sum_reduce_on_stream, CTX, WORLD,
      heap, heap, -1, stream)
FATAL(wait_on_more_than_there_is, "ivars = ", rocshmem_int_wait_until_any, local, size_t(1) << 40,
      nullptr, ROCSHMEM_CMP_EQ, 0)
FATAL(reduce_more_than_there_is, "dest = ", rocshmem_ctx_int_sum_reduce, CTX, WORLD, local, local,
      INT32_MAX)
FATAL(wait_unknown_cmp, "cmp = 6", rocshmem_int_wait_until, heap, 6, 0)
FATAL(wait_any_unknown_cmp, "cmp = -1", rocshmem_int_wait_until_any, heap, 2, nullptr, -1, 0)
FATAL(stream_wait_unknown_cmp, "cmp = 9", rocshmem_signal_wait_until_on_stream, word, 9, 0, stream)

FATAL_TOGETHER(free_foreign, "ptr = ", rocshmem_free, local)
FATAL_TOGETHER(free_interior, "ptr = ", rocshmem_free, heap + 32)
FATAL_TOGETHER(free_twice, "ptr = ", rocshmem_free, (rocshmem_free(heap), heap))

FATAL(barrier_on_a_stale_team, "team = ", rocshmem_barrier, stale_team)
FATAL(destroy_a_stale_team, "team = ", rocshmem_team_destroy, stale_team)
FATAL(query_a_garbage_team, "team = ", rocshmem_team_n_pes, GARBAGE)
FATAL(split_a_stale_team, "parent_team = ", rocshmem_team_split_strided, stale_team, 0, 1, 1,
      nullptr, 0, &team)
FATAL(stream_barrier_on_a_stale_team, "team = ", rocshmem_barrier_on_stream, stale_team, stream)
FATAL(reduce_on_no_team, "team = ", rocshmem_ctx_int_sum_reduce, CTX, nullptr, heap, heap, 1)
FATAL(broadcast_on_no_team, "team = ", rocshmem_ctx_int_broadcast, CTX, nullptr, heap, heap, 1, 0)
FATAL(stream_alltoall_on_no_team, "team = ", rocshmem_alltoallmem_on_stream, nullptr, heap, word, 4,
      stream)
FATAL(put_on_a_stale_context, "ctx = ", rocshmem_ctx_int_p, stale_ctx, heap, 1, 0)
FATAL(quiet_a_garbage_context, "ctx = ", rocshmem_ctx_quiet, {GARBAGE, nullptr})
FATAL(destroy_a_stale_context, "ctx = ", rocshmem_ctx_destroy, stale_ctx)
FATAL(destroy_the_default_context, "ctx = ", rocshmem_ctx_destroy, CTX)
FATAL(stream_reduce_on_a_stale_context, "ctx = ", rocshmem_ctx_int_sum_reduce_on_stream, stale_ctx,
      WORLD, heap, heap, 1, stream)

FATAL_TOGETHER(malloc_sizes_differ, "size", rocshmem_malloc, last() ? 512 : 256)
FATAL_TOGETHER(calloc_sizes_differ, "", rocshmem_calloc, last() ? 65 : 64, 8)
FATAL_TOGETHER(reduce_counts_differ, "", rocshmem_ctx_int_sum_reduce, CTX, team, heap, heap,
               1 + last())
FATAL_TOGETHER(broadcast_counts_differ, "", rocshmem_ctx_int_broadcast, CTX, team, heap, heap,
               1 + last(), 0)

// A kernel finds these, after the call has returned, so the line need not name it.
#define FATAL_ON_DEVICE(name, detail, ...)                                                         \
  FATAL_SCENARIO(name, run_in_job("", detail, true, [] { __VA_ARGS__; }))

FATAL_ON_DEVICE(stream_sizes_differ,
                on_a_gpu() ? "broadcast of 8 bytes from rank 0|broadcast of 9 bytes" : "",
                rocshmem_broadcastmem_on_stream(team, heap, word, 8 + last(), 0, stream))
FATAL_ON_DEVICE(stream_one_size_is_zero, "",
                rocshmem_alltoallmem_on_stream(team, heap, word, last() ? 0 : 8, stream);
                rocshmem_alltoallmem_on_stream(team, heap, word, last() ? 8 : 0, stream))
FATAL_ON_DEVICE(stream_calls_differ, "broadcast|alltoall",
                last() ? rocshmem_broadcastmem_on_stream(team, heap, word, 8, 0, stream)
                       : rocshmem_alltoallmem_on_stream(team, heap, word, 8, stream))

FATAL_ON_DEVICE(stream_allgather_sizes_differ,
                on_a_gpu() ? "rocshmemx_allgather_on_stream|all-gather of 8|all-gather of 9" : "",
                rocshmemx_allgather_on_stream(team, heap, word, 8 + last(), stream))
FATAL_ON_DEVICE(stream_average_meets_a_sum, on_a_gpu() ? "(float sum)|(float avg)" : "operation",
                rocshmemx_reduce_on_stream(team, heap, heap, 3, ROCSHMEMX_TYPE_F32,
                                           last() ? ROCSHMEMX_OP_AVG : ROCSHMEMX_OP_SUM, stream))

FATAL_ON_DEVICE(stream_reductions_differ,
                on_a_gpu()
                    ? "a reduction on a stream|(int32 sum) of 12 bytes|(int32 max) of 20 bytes"
                    : "",
                last() ? rocshmem_ctx_int_max_reduce_on_stream(CTX, team, heap, heap, 5, stream)
                       : rocshmem_ctx_int_sum_reduce_on_stream(CTX, team, heap, heap, 3, stream))

FATAL_TOGETHER(barrier_on_a_team_that_a_member_destroyed, "has destroyed the team",
               rocshmem_barrier, last() ? (rocshmem_team_destroy(team), WORLD) : team)

FATAL_OUTSIDE(early_malloc, "rocshmem_init", , rocshmem_malloc, 8)
FATAL_OUTSIDE(early_free, "rocshmem_init", , rocshmem_free, nullptr)
FATAL_OUTSIDE(early_put, "rocshmem_init", , rocshmem_int_put, local, local, 1, 0)
FATAL_OUTSIDE(early_ptr, "rocshmem_init", , rocshmem_ptr, local, 0)
FATAL_OUTSIDE(early_barrier, "rocshmem_init", , rocshmem_barrier_all, )
FATAL_OUTSIDE(early_stream_call, "rocshmem_init", , rocshmem_quiet_on_stream, nullptr)
FATAL_OUTSIDE(early_register, "rocshmem_init", , rocshmem_buffer_register, local, 4)
FATAL_OUTSIDE(early_context, "rocshmem_init", , rocshmem_ctx_create, 0, &stale_ctx)
FATAL_OUTSIDE(early_split, "rocshmem_init", , rocshmem_team_split_strided, WORLD, 0, 1, 1, nullptr,
              0, &team)
FATAL_OUTSIDE(early_statistics, "rocshmem_init", , rocshmem_dump_stats, )
FATAL_OUTSIDE(early_finalize, "rocshmem_init", , rocshmem_finalize, )
FATAL_OUTSIDE(late_atomic, "", live_once(), rocshmem_int_atomic_inc, heap, 0)
FATAL_OUTSIDE(late_free_of_a_global, "", live_once(), rocshmem_free, local)
FATAL_OUTSIDE(late_finalize, "", live_once(), rocshmem_finalize, )
FATAL_OUTSIDE(team_of_an_earlier_life, "team = ", (live_once(), rocshmem_init()), rocshmem_barrier,
              team)
FATAL_OUTSIDE(mpich_communicator, "MPI", , rocshmem_init, 0x44000001)
FATAL_OUTSIDE(open_mpi_communicator, "MPI", , rocshmem_init,
              static_cast<ompi_communicator_t *>(nullptr))
