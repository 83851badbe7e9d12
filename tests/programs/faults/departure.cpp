// Jobs that the last PE leaves while the others are blocked. The runner checks the statuses.
#include "blocking.hpp"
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

} // namespace

SCENARIO(departure) {
  rocshmem_init();
  uint64_t *words = make_words();
  if (last()) {
    dawdle(100);
    leave(setting("HOW"));
  } else {
    block_in(setting(me == 0 ? "PE_0_BLOCKS_IN" : "OTHERS_BLOCK_IN"), words);
  }
  fail(__FILE__, __LINE__, "carried on after the last PE left");
}
