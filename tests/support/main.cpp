// Runs the groups of cases, or the scenario, named on the command line.
#include "harness.hpp"
#include "names.hpp"

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <unistd.h>

int me = 0, npes = 1;

namespace {

struct Case {
  const char *group, *name;
  bool wants_init;
  void (*body)();
};

std::vector<Case> &registry() {
  static std::vector<Case> cases;
  return cases;
}

// Under a real launcher the runner cannot set SUITE_RANK, so it names the launcher's variable.
void read_place_in_job() {
  const char *rank = std::getenv(setting("RANK_VARIABLE"));
  CHECK(rank != nullptr);
  me = std::atoi(rank);
  npes = std::atoi(setting("PES"));
}

// SUITE_LEAVE_OUT has pieces of the names of cases, joined by commas.
bool is_left_out(const Case &each) {
  const char *pieces = std::getenv("SUITE_LEAVE_OUT");
  std::istringstream list(pieces ? pieces : "");
  for (std::string piece; std::getline(list, piece, ',');)
    if (std::strstr(each.name, piece.c_str()))
      return true;
  return false;
}

std::vector<Case> select(char **groups) {
  std::vector<Case> selected;
  for (; *groups != nullptr; groups++) {
    const size_t before = selected.size();
    for (const Case &each : registry())
      if (std::strcmp(each.group, *groups) == 0 && !is_left_out(each))
        selected.push_back(each);
    if (selected.size() == before)
      fail(__FILE__, __LINE__, "no group or scenario is called %s", *groups);
  }
  return selected;
}

} // namespace

Registration::Registration(const char *group, const char *name, bool wants_init, void (*body)()) {
  registry().push_back({group, name, wants_init, body});
}

int main(int argc, char **argv) {
  if (argc == 1) {
    for (const Case &each : registry())
      std::printf("%s %s\n", each.group, each.name);
    return 0;
  }
  alarm(900); // Outlive no runner, even a killed one.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  read_place_in_job();
  const std::vector<Case> cases = select(argv + 1);
  const bool wants_init = cases.front().wants_init;

  gpu_select(me);
  if (wants_init) {
    rocshmem_init();
    CHECK_EQ(rocshmem_my_pe(), me);
    CHECK_EQ(rocshmem_n_pes(), npes);
    // A silent fall-back to the host platform must not pass for a GPU run.
    CHECK_EQ(rocshmem_get_device_ctx() == nullptr, gpu_is_host());
  }
  for (const Case &each : cases) {
    CHECK_EQ(each.wants_init, wants_init);
    std::printf("running %s: %s\n", each.group, each.name);
    note("%s", each.name);
    each.body();
    if (wants_init)
      rocshmem_barrier_all();
  }
  if (wants_init)
    rocshmem_finalize();
  std::printf("PE %d passed\n", me);
}
