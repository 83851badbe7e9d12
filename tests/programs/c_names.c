/* A C99 program that calls each untyped function by its C name. With an argument, it instead
 * makes the call of that name which ends the job. */
#include "check.h"
#include "placement.h"

#include <rocshmem/api_trace.h>
#include <rocshmem/rocshmem.h>

#include <string.h>

static int me, npes, left, right;

static uint64_t load(const uint64_t *word) {
  uint64_t value;
  gpu_copy(&value, word, sizeof value);
  return value;
}

static int resolve_nothing(void **addresses) { return addresses != NULL; }

/* Init would refuse this module, for its layout, if it had not withdrawn. */
static void withdrawn_module(void) {
  rocshmemx_module_enrol(UINT32_MAX, resolve_nothing);
  rocshmemx_module_withdraw(resolve_nothing);
}

static void before_init(void) {
  int major, minor, patch, level;
  char name[ROCSHMEM_MAX_NAME_LEN];
  rocshmem_uniqueid_t id;
  rocshmem_init_attr_t attr;

  CHECK(rocshmem_my_pe() == -1 && ROCSHMEM_TEAM_WORLD != ROCSHMEM_TEAM_INVALID);
  rocshmem_info_get_version(&major, &minor);
  CHECK(major == 1 && minor == 4);
  rocshmem_vendor_get_version_info(&major, &minor, &patch);
  CHECK(major == 3 && minor == 9 && patch == 0);
  rocshmem_info_get_name(name);
  CHECK(strcmp(name, ROCSHMEM_VENDOR_STRING) == 0);
  rocshmem_query_thread(&level);
  CHECK(level == ROCSHMEM_THREAD_MULTIPLE);
  CHECK(RocshmemGetFunctionTable()->size == sizeof(rocshmemApiFuncTable));
  CHECK(rocprofiler_register_import_rocshmem() == (uint32_t)(major * 10000 + minor * 100 + patch));
  CHECK(rocshmem_init_thread(level, &level, &level) == ROCSHMEM_ERROR);
  CHECK(rocshmemx_init_thread_mpich(level, &level, 1) == ROCSHMEM_ERROR);

  CHECK(sizeof attr == 144 && rocshmem_get_uniqueid(&id) == ROCSHMEM_SUCCESS);
  CHECK(rocshmem_set_attr_uniqueid_args(0, 1, &id, &attr) == ROCSHMEM_SUCCESS);
  CHECK(rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attr) == ROCSHMEM_SUCCESS);
  CHECK(rocshmem_n_pes() == 1);
  rocshmem_finalize();
}

static void queries(void) {
  uint64_t info[12];
  CHECK((int)rocshmem_query_backend_type() == expected_backend());
  CHECK((int)rocshmem_get_backend_type() == expected_backend());
  CHECK(!rocshmem_qp_introspect_available() && rocshmem_qp_introspect_provider() == 0);
  CHECK(!rocshmem_query_qp_info(right, 0, info));
  CHECK((rocshmem_get_device_ctx() == NULL) == gpu_is_host());
  CHECK(rocshmem_hipmodule_init(NULL, NULL) == ROCSHMEM_ERROR);
  CHECK(rocshmemx_module_attach(NULL) == ROCSHMEM_ERROR);
  rocshmemx_module_detach(NULL);
  rocshmem_reset_stats();
  rocshmem_dump_stats();
}

static void memory(void) {
  static char local[64];
  void *plain = rocshmem_malloc(100), *aligned = rocshmem_align(4096, 100);
  CHECK(plain != NULL && aligned != NULL && (uintptr_t)aligned % 4096 == 0);
  CHECK(rocshmem_ptr(plain, me) == plain);
  rocshmem_free(plain);
  rocshmem_free(aligned);
  CHECK(rocshmem_buffer_register(local, sizeof local) == 0);
  rocshmem_buffer_unregister_all();
  CHECK(rocshmem_buffer_unregister(local) == 1);
  CHECK(rocshmem_buffer_register_symmetric(local, sizeof local) == NULL);
  CHECK(rocshmem_buffer_unregister_symmetric(local) == 1);
}

static void teams(void) {
  rocshmem_team_t tail, row, column;
  int start, stride, near = shared_team_of(me, npes, &start, &stride);
  CHECK(rocshmem_team_n_pes(ROCSHMEM_TEAM_SHARED) == (near ? near : -1));
  CHECK((ROCSHMEM_TEAM_SHARED == ROCSHMEM_TEAM_INVALID) == (near == 0));
  CHECK(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, npes - 1, 1, 1, NULL, 0, &tail) == 0);
  CHECK(rocshmem_team_translate_pe(tail, 0, ROCSHMEM_TEAM_WORLD) == (me == npes - 1 ? me : -1));
  CHECK(rocshmem_team_split_2d(ROCSHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
  CHECK(rocshmem_team_my_pe(row) == me % 2 && rocshmem_team_my_pe(column) == me / 2);
  rocshmem_barrier(row);
  rocshmem_team_sync(column);
  rocshmem_team_destroy(tail);
}

static void transfers(void) {
  uint64_t *remote = rocshmem_calloc(4, 8), sent[4], back[4] = {0};
  rocshmem_ctx_t ctx;
  CHECK(rocshmem_ctx_create(ROCSHMEM_CTX_ZERO, &ctx) == 0);
  for (int i = 0; i < 4; i++)
    sent[i] = 100 * me + i + 1;
  rocshmem_putmem(remote, sent, 8, right);
  rocshmem_putmem_nbi(remote + 1, sent + 1, 8, right);
  rocshmem_fence();
  rocshmem_ctx_putmem(ctx, remote + 2, sent + 2, 8, right);
  rocshmem_ctx_putmem_nbi(ctx, remote + 3, sent + 3, 8, right);
  rocshmem_ctx_fence(ctx);
  rocshmem_ctx_quiet(ctx);
  rocshmem_barrier_all();
  for (int i = 0; i < 4; i++)
    CHECK(load(remote + i) == 100u * left + i + 1);

  rocshmem_getmem(back, remote, 8, right);
  rocshmem_getmem_nbi(back + 1, remote + 1, 8, right);
  rocshmem_ctx_getmem(ctx, back + 2, remote + 2, 8, right);
  rocshmem_ctx_getmem_nbi(ROCSHMEM_CTX_DEFAULT, back + 3, remote + 3, 8, right);
  rocshmem_quiet();
  CHECK(memcmp(back, sent, sizeof sent) == 0);
  rocshmem_ctx_destroy(ctx);
  rocshmem_free(remote);
}

static void streams(void) {
  uint64_t *words = rocshmem_calloc(5 + 2 * npes, 8), *mine = words + 5, *spread = mine + npes;
  gpu_stream_t stream = gpu_stream_create();
  for (int pe = 0; pe < npes; pe++)
    rocshmem_uint64_p(mine + pe, 100 * me + pe + 1, me);
  rocshmem_barrier_all();

  rocshmem_putmem_on_stream(words, mine, 8, right, stream);
  rocshmem_getmem_on_stream(words + 1, mine, 8, right, stream);
  rocshmem_signal_set_on_stream(words + 4, 10, right, stream);
  rocshmem_signal_add_on_stream(words + 4, 5, right, stream);
  rocshmem_putmem_signal_on_stream(words + 2, mine, 8, words + 4, 1, ROCSHMEM_SIGNAL_ADD, right,
                                   stream);
  rocshmem_signal_wait_until_on_stream(words + 4, ROCSHMEM_CMP_EQ, 16, stream);
  rocshmem_quiet_on_stream(stream);
  rocshmem_sync_all_on_stream(stream);
  rocshmem_broadcastmem_on_stream(ROCSHMEM_TEAM_WORLD, words + 3, mine, 8, npes - 1, stream);
  rocshmem_team_sync_on_stream(ROCSHMEM_TEAM_SHARED, stream);
  rocshmem_alltoallmem_on_stream(ROCSHMEM_TEAM_WORLD, spread, mine, 8, stream);
  rocshmem_barrier_on_stream(ROCSHMEM_TEAM_WORLD, stream);
  rocshmem_barrier_all_on_stream(stream);
  gpu_stream_sync(stream);
  CHECK(load(words) == 100u * left + 1 && load(words + 1) == 100u * right + 1);
  CHECK(load(words + 2) == 100u * left + 1 && load(words + 3) == 100u * (npes - 1) + 1);
  CHECK(load(spread + left) == 100u * left + me + 1);
  gpu_stream_destroy(stream);
  rocshmem_free(words);
}

/* They change only what modules receive, never the host's own handles. */
static void device_values(void) {
  rocshmem_ctx_t none = {NULL, NULL};
  rocshmem_set_internal_ctx(&none);
  rocshmem_set_team_world_device(ROCSHMEM_TEAM_INVALID);
  rocshmem_set_team_shared_device(ROCSHMEM_TEAM_INVALID);
  CHECK(rocshmem_get_device_ctx() == NULL && rocshmem_team_n_pes(ROCSHMEM_TEAM_WORLD) == npes);
}

static volatile int unlocked;

static void unlock(void) { unlocked = 1; }

static void flush(void) { printf("%s, then flushed\n", unlocked ? "unlocked" : "locked"); }

static void end_job(const char *call) {
  if (strcmp(call, "rocshmemx_init_openmpi") == 0)
    rocshmemx_init_openmpi(NULL);
  if (strcmp(call, "rocshmemx_init_mpich") == 0)
    rocshmemx_init_mpich(0);
  rocshmemx_set_flush_hooks(unlock, flush);
  rocshmem_init();
  if (strcmp(call, "rocshmem_global_exit") == 0 && rocshmem_my_pe() == 0)
    rocshmem_global_exit(42);
  rocshmem_barrier_all();
  CHECK(!"the job carried on");
}

int main(int argc, char **argv) {
  const char *rank = getenv(getenv("SUITE_RANK_VARIABLE"));
  CHECK(rank != NULL);
  gpu_select(atoi(rank));
  if (argc > 1)
    end_job(argv[1]);
  before_init();
  withdrawn_module();
  rocshmem_init();
  me = rocshmem_my_pe();
  npes = rocshmem_n_pes();
  left = (me + npes - 1) % npes;
  right = (me + 1) % npes;
  CHECK(me == atoi(rank));
  queries();
  memory();
  teams();
  transfers();
  streams();
  device_values();
  rocshmem_sync_all();
  rocshmem_finalize();
  printf("PE %d passed\n", me);
  return 0;
}
