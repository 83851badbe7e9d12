// A plain C++ program whose device code is copies of unit.hip: in itself, in the shared objects it
// links, and in one that it loads after init. Its arguments: SCENARIO UNITS [LATE_OBJECT].
#include "check.h"
#include "unit.hpp"

#include <rocshmem/device/generated/abi.h>
#include <rocshmem/rocshmem.hpp>

#include <dlfcn.h>
#include <string>
#include <vector>

using namespace rocshmem;

extern "C" void rocshmemx_module_enrol(uint32_t layout, int (*resolve)(void **));

namespace {

// A stand-in has the variables, but cannot run the kernels.
const bool kernels_run = getenv("SUITE_KERNELS_RUN") != nullptr;

std::vector<const Unit *> &units() {
  static std::vector<const Unit *> all;
  return all;
}

void *first_word(const void *variable) {
  void *word;
  gpu_copy(&word, variable, sizeof word);
  return word;
}

const void *object_of(const Unit *unit) {
  Dl_info info;
  CHECK(dladdr(unit, &info) != 0);
  return info.dli_fbase;
}

void check_units(size_t count) {
  CHECK(units().size() == count && rocshmem_get_device_ctx() != nullptr);
  for (const Unit *unit : units()) {
    for (const Unit *other : units())
      if (object_of(unit) != object_of(other))
        CHECK(unit->default_context() != other->default_context());
    CHECK(first_word(unit->default_context()) == rocshmem_get_device_ctx());
    CHECK(first_word(unit->context_array()) != nullptr);
  }
  if (!kernels_run)
    return;
  auto *total = static_cast<long *>(rocshmem_calloc(1, sizeof(long)));
  for (size_t index = 0; index < count; ++index)
    units()[index]->add_to_next(total, 2L << index);
  rocshmem_barrier_all();
  CHECK(rocshmem_long_g(total, rocshmem_my_pe()) == (2L << count) - 2);
  rocshmem_free(total);
}

void load_late(const char *path, size_t linked) {
  void *object = dlopen(path, RTLD_NOW);
  CHECK(object != nullptr);
  check_units(linked + 2);
  units().resize(linked);
  CHECK(dlclose(object) == 0);
  // Were it still mapped, a module that failed to withdraw would do no harm.
  CHECK(kernels_run || dlopen(path, RTLD_NOW | RTLD_NOLOAD) == nullptr);
}

} // namespace

void announce(const Unit *unit) { units().push_back(unit); }

int main(int argc, char **argv) {
  CHECK(argc >= 3);
  const std::string scenario = argv[1];
  const size_t linked = atoi(argv[2]);
  if (scenario != "start")
    gpu_select(atoi(getenv("RANK")));
  rocshmem_init();
  const int me = rocshmem_my_pe();
  if (scenario == "other_layout") {
    printf("layout version %u\n", detail::DEVICE_LAYOUT);
    rocshmemx_module_enrol(9876, [](void **) -> int { _Exit(GPU_TEST_FAILED); });
  } else if (scenario == "modules") {
    check_units(linked);
    if (argc > 3)
      load_late(argv[3], linked);
    rocshmem_finalize();
    for (const Unit *unit : units())
      CHECK(first_word(unit->default_context()) == nullptr);
    rocshmem_init();
    check_units(linked);
  }
  rocshmem_finalize();
  printf("PE %d passed\n", me);
}
