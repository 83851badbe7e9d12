// Jobs that the last PE leaves while the others are blocked. The runner checks the statuses.
#include "harness.hpp"
#include "names.hpp"

#include <csignal>
#include <cstdlib>
#include <string_view>

namespace {

void leave(std::string_view how) {
  if (how == "kill")
    std::raise(SIGKILL);
  if (how == "finalize")
    rocshmem_finalize();
  if (how == "finalize" || how == "exit")
    std::exit(0);
  rocshmem_global_exit(std::atoi(how.data()));
}

void block(std::string_view where, uint64_t *never_set) {
  if (where == "barrier") {
    rocshmem_barrier_all();
  } else if (where == "malloc") {
    rocshmem_malloc(8);
  } else if (where == "reduce") {
    rocshmem_ctx_uint64_sum_reduce(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, never_set, never_set, 1);
  } else if (where == "wait") {
    rocshmem_uint64_wait_until(never_set, ROCSHMEM_CMP_NE, 0);
  } else if (where == "sleep") {
    for (;;)
      dawdle();
  } else {
    const Stream stream;
    if (where == "stream_wait")
      rocshmem_signal_wait_until_on_stream(never_set, ROCSHMEM_CMP_NE, 0, stream);
    else if (where == "stream_barrier")
      rocshmem_barrier_all_on_stream(stream);
    else
      fail(__FILE__, __LINE__, "unknown place to block");
    stream.sync();
  }
}

} // namespace

SCENARIO(departure) {
  rocshmem_init();
  const Signals never_set(1);
  if (last()) {
    dawdle(100);
    leave(setting("HOW"));
  } else {
    block(setting(me == 0 ? "PE_0_BLOCKS_IN" : "OTHERS_BLOCK_IN"), never_set[0]);
  }
  fail(__FILE__, __LINE__, "carried on after the last PE left");
}
