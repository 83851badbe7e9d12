// What a process holds after many jobs.
#include "catching.hpp"
#include "names.hpp"

#include <cstdio>
#include <cstdlib>
#include <dirent.h>
#include <malloc.h>

namespace {

long entries(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder != nullptr);
  long count = 0;
  while (readdir(folder) != nullptr)
    count++;
  closedir(folder);
  return count;
}

struct Holdings {
  long descriptors = entries("/proc/self/fd"), threads = entries("/proc/self/task");
  long mappings = 0, mapped_bytes = 0, allocated_bytes;

  Holdings() {
    std::FILE *maps = std::fopen("/proc/self/maps", "r");
    CHECK(maps != nullptr);
    unsigned long start, end;
    // Neighbouring mappings merge, so their sizes count too. malloc has its own account.
    for (char rest[4096]; std::fscanf(maps, "%lx-%lx%4095[^\n]", &start, &end, rest) == 3;) {
      mappings++;
      mapped_bytes += std::strstr(rest, "[heap]") || std::strstr(rest, "[stack]") ? 0 : end - start;
    }
    std::fclose(maps);
    const struct mallinfo2 heap = mallinfo2();
    allocated_bytes = heap.uordblks + heap.hblkhd;
  }
};

// It leaves a block, a team, a context and a registration for finalize to clear.
void live_once() {
  static char registered[8];
  rocshmem_init();
  CHECK(rocshmem_malloc(1000) != nullptr);
  rocshmem_team_t team;
  rocshmem_ctx_t ctx;
  CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes, nullptr, 0, &team), 0);
  CHECK_EQ(rocshmem_ctx_create(0, &ctx), 0);
  CHECK_EQ(rocshmem_buffer_register(registered, sizeof registered), 0);
  rocshmem_barrier(team);
  exercise();
  rocshmem_finalize();
}

// The least of each over some cycles, since a thread that has been joined may be listed a while
// longer, and MPI's buffers come and go.
Holdings least_over(int cycles) {
  live_once();
  Holdings least;
  while (--cycles > 0) {
    live_once();
    const Holdings now;
    for (long Holdings::*kind : {&Holdings::descriptors, &Holdings::threads, &Holdings::mappings,
                                 &Holdings::mapped_bytes, &Holdings::allocated_bytes})
      least.*kind = std::min(least.*kind, now.*kind);
  }
  return least;
}

} // namespace

SCENARIO(cycles) {
  const int tenth = std::atoi(setting("CYCLES")) / 10;
  least_over(tenth); // Runtimes make some things on first use.
  const Holdings early = least_over(tenth);
  least_over(7 * tenth);
  const Holdings late = least_over(tenth);
  live_once(); // A PE that exits takes its connections to the others with it.
  // Half of what each kind would grow by if every cycle leaked the least that it can.
  const long slack = 8 * tenth / 2;
  const auto check = [](const char *what, long growth, long most) {
    std::printf("%s grew by %ld\n", what, growth);
    if (growth > most)
      fail(__FILE__, __LINE__, "%s grew by %ld", what, growth);
  };
  check("descriptors", late.descriptors - early.descriptors, 0);
  check("threads", late.threads - early.threads, 0);
  check("mappings", late.mappings - early.mappings, slack);
  check("mapped bytes", late.mapped_bytes - early.mapped_bytes, slack * 4096);
  check("allocated bytes", late.allocated_bytes - early.allocated_bytes, slack * 32);
}

// For Valgrind to find: the library writes past a block, and one of its own is lost.
SCENARIO(careless) {
  rocshmem_init();
  void *source = rocshmem_calloc(1, 16), *dest = std::malloc(15);
  rocshmem_getmem(dest, source, 16, me);
  std::free(dest);
  for (int copy = 0; copy < 2; copy++) // A register may still point to the last.
    rocshmemx_heap_hold();
  rocshmem_finalize();
}
