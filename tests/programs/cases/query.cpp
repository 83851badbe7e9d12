// Versions, constants, statistics and the profiler's table.
#include "harness.hpp"
#include "names.hpp"

#include <rocshmem/api_trace.h>
#include <rocshmem/qp_introspect.hpp>

#include <cstdio>

// Programs built against upstream's headers have these baked in.
static_assert(sizeof(rocshmem_ctx_t) == 16 && offsetof(rocshmem_ctx_t, team_opaque) == 8);
static_assert(sizeof(rocshmem_init_attr_t) == 144 && offsetof(rocshmem_init_attr_t, uid) == 8);
static_assert(offsetof(rocshmem_init_attr_t, mpi_comm) == 136);
static_assert(sizeof(QpInfo) == 96 && offsetof(QpInfo, vendor) == 52);
static_assert(ROCSHMEM_SUCCESS == 0 && ROCSHMEM_ERROR == 1 && ROCSHMEM_THREAD_MULTIPLE == 4);
static_assert(ROCSHMEM_CMP_EQ == 0 && ROCSHMEM_CMP_NE == 1 && ROCSHMEM_CMP_GT == 2);
static_assert(ROCSHMEM_CMP_GE == 3 && ROCSHMEM_CMP_LT == 4 && ROCSHMEM_CMP_LE == 5);
static_assert(ROCSHMEM_SIGNAL_SET == 0 && ROCSHMEM_SIGNAL_ADD == 1);
static_assert(ROCSHMEM_INIT_WITH_MPI_COMM == 0 && ROCSHMEM_INIT_WITH_UNIQUEID == 1);
static_assert(int(BackendType::RO_BACKEND) == 1 && int(BackendType::IPC_BACKEND) == 2);

namespace {

void check_versions() {
  int major = 0, minor = 0, patch = -1, level = -1;
  rocshmem_info_get_version(&major, &minor);
  CHECK(major == 1 && minor == 4);
  rocshmem_vendor_get_version_info(&major, &minor, &patch);
  CHECK(major == 3 && minor == 9 && patch == 0);
  char name[ROCSHMEM_MAX_NAME_LEN];
  std::memset(name, 'x', sizeof name);
  rocshmem_info_get_name(name);
  CHECK_EQ(std::strncmp(name, "rocSHMEM_v3.9.0_IPC", sizeof name), 0);
  CHECK_EQ(std::strcmp(name, ROCSHMEM_VENDOR_STRING), 0);
  rocshmem_query_thread(&level);
  CHECK_EQ(level, ROCSHMEM_THREAD_MULTIPLE);
}

void check_no_job() {
  check_versions();
  CHECK_EQ(rocshmem_my_pe(), -1);
  CHECK_EQ(rocshmem_n_pes(), -1);
  CHECK_EQ(rocshmem_get_device_ctx(), 0);
  CHECK(ROCSHMEM_TEAM_WORLD != ROCSHMEM_TEAM_INVALID);
  for (rocshmem_team_t team : {ROCSHMEM_TEAM_INVALID, ROCSHMEM_TEAM_WORLD}) {
    CHECK_EQ(rocshmem_team_my_pe(team), -1);
    CHECK_EQ(rocshmem_team_n_pes(team), -1);
    CHECK_EQ(rocshmem_team_translate_pe(team, 0, team), -1);
  }
}

// Stands in for one entry of the table, as a profiler does: it counts, then forwards.
template <auto entry, class = decltype(entry)> struct Spy;
template <auto entry, class... Arguments>
struct Spy<entry, void (*rocshmemApiFuncTable::*)(Arguments...)> {
  static inline void (*original)(Arguments...);
  static inline int calls;

  static void check(void (*function)(Arguments...), std::common_type_t<Arguments>... arguments) {
    auto &table = *const_cast<rocshmemApiFuncTable *>(RocshmemGetFunctionTable());
    original = table.*entry;
    table.*entry = [](Arguments... passed) {
      calls++;
      original(passed...);
    };
    function(arguments...);
    table.*entry = original;
    CHECK_EQ(calls, 1);
  }
};

} // namespace

CASE(query, versions_and_backend) {
  check_versions();
  CHECK_EQ(rocshmem_query_backend_type(), expected_backend());
  CHECK_EQ(get_backend_type(), expected_backend());
  QpInfo info;
  CHECK(!rocshmem_qp_introspect_available());
  CHECK_EQ(rocshmem_qp_introspect_provider(), QpInfoVendor::UNKNOWN);
  CHECK(!rocshmem_query_qp_info(right(), 0, &info));
}

CASE(query, a_profiler_sees_each_stream_call) {
  CHECK_EQ(RocshmemGetFunctionTable()->size, 96);
  const Stream stream;
  const Signals words(5), spread(npes), mine(npes);
  const rocshmem_team_t world = ROCSHMEM_TEAM_WORLD;
  for (int pe = 0; pe < npes; pe++)
    store(mine[pe], noise(me, 0, pe));
#define SPY_ON(name, ...)                                                                          \
  note(#name);                                                                                     \
  Spy<&rocshmemApiFuncTable::name##_on_stream_fn>::check(rocshmem_##name##_on_stream, __VA_ARGS__)
  SPY_ON(sync_all, stream);
  SPY_ON(alltoallmem, world, spread[0], mine[0], 8, stream);
  SPY_ON(broadcastmem, world, words[0], mine[0], 8, npes - 1, stream);
  SPY_ON(getmem, words[1], mine[0], 8, right(), stream);
  SPY_ON(putmem, words[2], mine[0], 8, right(), stream);
  SPY_ON(quiet, stream);
  SPY_ON(signal_set, words[4], 10, right(), stream);
  SPY_ON(signal_add, words[4], 5, right(), stream);
  SPY_ON(putmem_signal, words[3], mine[0], 8, words[4], 1, ROCSHMEM_SIGNAL_ADD, right(), stream);
  SPY_ON(signal_wait_until, words[4], ROCSHMEM_CMP_EQ, 16, stream);
  SPY_ON(barrier_all, stream);
#undef SPY_ON
  stream.sync();
  CHECK_EQ(load(spread[left()]), noise(left(), 0, me));
  const int senders[] = {npes - 1, right(), left(), left()};
  for (int i = 0; i < 4; i++)
    CHECK_EQ(load(words[i]), noise(senders[i], 0, 0));
}

SCENARIO(queries_outside_a_job) {
  check_no_job();
  const rocshmem_team_t world_at_load = ROCSHMEM_TEAM_WORLD;
  rocshmem_init();
  CHECK_EQ(rocshmem_team_n_pes(world_at_load), npes);
  rocshmem_finalize();
  check_no_job();
}

// The runner reads the counts of the two dumps.
SCENARIO(statistics) {
  rocshmem_init();
  long *word = static_cast<long *>(rocshmem_calloc(1, sizeof(long))), local = 0;
  rocshmem_reset_stats();
  for (int i = 0; i < 5 + me; i++)
    rocshmem_long_put(word, &local, 1, right());
  for (int i = 0; i < 3; i++)
    rocshmem_getmem(&local, word, sizeof local, right());
  for (int i = 0; i < 2; i++)
    rocshmem_long_atomic_fetch_inc(word, right());
  for (int i = 0; i < 4; i++)
    rocshmem_barrier_all();
  rocshmem_dump_stats();
  rocshmem_reset_stats();
  rocshmem_dump_stats();
  rocshmem_finalize();
}
