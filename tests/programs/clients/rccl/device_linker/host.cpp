// A file without kernels, which is given no device code.
#include "client.hpp"
#include "work.hpp"

constexpr size_t SHARE = 501;
constexpr uint64_t FIRST_WORD = 0x0123456789abcdef;

static void exchange(bool varied, int round) {
  const auto share = [&](int from, int to) { return varied ? SHARE - 31 * from - 5 * to : SHARE; };
  const size_t size = npes * SHARE;
  std::vector<size_t> sizes(3 * npes);
  Bytes expected = blank(size);
  for (int pe = 0; pe < npes; pe++) {
    sizes[pe] = share(pe, me), sizes[npes + pe] = share(me, pe), sizes[2 * npes + pe] = pe * SHARE;
    paste(expected, pe * SHARE, slice(pattern(size, pe, round), me * SHARE, share(pe, me)));
  }
  const auto allocate = [](size_t bytes) { return static_cast<char *>(rocshmem_malloc(bytes)); };
  Work work{FIRST_WORD, nullptr, allocate(size), allocate(size), nullptr, SHARE, nullptr};
  work.seen = reinterpret_cast<uint64_t *>(allocate(2 * sizeof(uint64_t)));
  if (varied) {
    char *const table = allocate(sizes.size() * sizeof(size_t));
    rocshmem_putmem(table, sizes.data(), sizes.size() * sizeof(size_t), me);
    work.sizes = reinterpret_cast<size_t *>(table);
  }
  CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes, nullptr, 0, &work.team), 0);
  upload(work.source, pattern(size, me, round));
  upload(work.dest, blank(size));
  launch_dispatcher(work);
  CHECK_EQ(hipDeviceSynchronize(), hipSuccess);
  CHECK_MEMORY(work.dest, expected);
  CHECK_EQ(rocshmem_uint64_g(work.seen, me), FIRST_WORD);
  CHECK_EQ(rocshmem_uint64_g(work.seen + 1, me), npes);
}

SCENARIO(rccl_device_linker_a_function_of_another_file_makes_the_all_to_all) {
  int round = 0;
  for (const char *job : {"first", "second"}) {
    join(job);
    // The linker would give the kernel the function's stack.
    CHECK_EQ(hipDeviceSetLimit(hipLimitStackSize, 4096), hipSuccess);
    for (bool varied : {false, true})
      exchange(varied, round++);
    rocshmem_finalize();
  }
}
