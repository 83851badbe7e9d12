// Start-up, allocation, and what a PE takes of the machine. These also run on one PE.
#pragma once

#include "../case.hpp"

#include <ctime>
#include <random>

namespace resource_cases {

inline void init(Harness &h, size_t) { h.record("-", "ms", {h.start_cost.microseconds / 1000}); }
inline void host_memory(Harness &h, size_t) {
  h.record("-", "MiB", {h.start_cost.host_bytes / MiB});
}

inline void device_memory(Harness &h, size_t) {
  h.record("-", "MiB", {h.start_cost.device_bytes / MiB});
}

// The share of one CPU that all of a PE's threads use while the program sleeps.
inline void idle_cpu(Harness &h, size_t) {
  const std::clock_t before = std::clock();
  const double elapsed = microseconds([] { usleep(100'000); });
  const double used = (std::clock() - before) * 1e6 / CLOCKS_PER_SEC;
  h.record("-", "%", {h.meeting.max(100 * used / elapsed)});
}

inline void *allocate(size_t bytes) {
  void *memory = shmem::allocate(bytes);
  require(memory != nullptr, "an allocation failed");
  return memory;
}

inline void malloc_free(Harness &h, size_t bytes) {
  h.measure("blocking", [&](uint64_t) { shmem::release(allocate(bytes)); });
}

// The memory behind a large block that nobody has touched, whether or not this PE has it mapped.
inline void untouched_heap(Harness &h, size_t) {
  const size_t bytes = 256 * MiB, page = sysconf(_SC_PAGESIZE);
  void *block = allocate(bytes + page);
  const uintptr_t start = (reinterpret_cast<uintptr_t>(block) + page - 1) / page * page;
  std::vector<unsigned char> pages(bytes / page);
  require(mincore(reinterpret_cast<void *>(start), bytes, pages.data()) == 0, "mincore failed");
  const double resident = std::count_if(pages.begin(), pages.end(), [](int p) { return p & 1; });
  h.record("-", "MiB", {h.meeting.max(resident * page / MiB)});
  shmem::release(block);
}

// One call frees a block chosen at random among `Live`, and allocates one of a random size.
template <size_t Live> void churn(Harness &h, size_t) {
  struct Block {
    char *start;
    size_t bytes;
  };
  std::minstd_rand random;
  const auto fresh = [&] {
    const size_t bytes = 1 + random() % 512;
    return Block{static_cast<char *>(allocate(bytes)), bytes};
  };
  // A fifth of the blocks become holes, as in a program that has run for a while.
  std::vector<Block> blocks(Live + Live / 4);
  std::generate(blocks.begin(), blocks.end(), fresh);
  std::shuffle(blocks.begin(), blocks.end(), random);
  for (; blocks.size() > Live; blocks.pop_back())
    shmem::release(blocks.back().start);
  // Blocks are chosen some calls ahead, so that this list's cache misses are not timed.
  Block *chosen[8];
  std::generate(std::begin(chosen), std::end(chosen), [&] { return &blocks[random() % Live]; });
  h.measure("blocking", [&](uint64_t n) {
    Block *&block = chosen[n % std::size(chosen)];
    shmem::release(block->start);
    *block = fresh();
    block = &blocks[random() % Live];
    __builtin_prefetch(block);
  });

  std::sort(blocks.begin(), blocks.end(), [](Block a, Block b) { return a.start < b.start; });
  const auto overlap = [](Block a, Block b) { return a.start + a.bytes > b.start; };
  h.verify(std::adjacent_find(blocks.begin(), blocks.end(), overlap) == blocks.end(),
           "blocks overlap");
  for (const Block &block : blocks)
    shmem::release(block.start);
}

inline std::vector<Case> all() {
  return {
      {"init", init},
      {"host_memory", host_memory},
      {"idle_cpu", idle_cpu},
#if defined(BENCH_OURS) && defined(BENCH_GPU)
      // NVSHMEM commits its heap in large steps, which cannot be told from the rest.
      {"device_memory", device_memory},
#elif defined(BENCH_OURS)
      {"untouched_heap", untouched_heap},
      {"churn_1k", churn<1000>},
      {"churn_1m", churn<1'000'000>},
#endif
#ifndef BENCH_MPI
      {"malloc_free", malloc_free, {4 * KiB}},
#endif
  };
}

} // namespace resource_cases
