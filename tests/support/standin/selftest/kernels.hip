// Kernels for the self-test, built both as a code object and for the CPU, like the library's.
#include "kernels.hpp"

#include "platform/platform.hpp"

using namespace rocshmem::detail;

#if defined(__HIP__)
extern "C" {
__attribute__((device)) uint32_t selftest_table[3] = {7, 8, 9};
}
#endif

// Appends each thread's index to the list at data[1], whose length is data[0].
ROCSHMEM_KERNEL(selftest_append, Probe) {
  args.data[1 + fetch_add(args.data, 1u)] = block_index() * block_size() + thread_index();
}

// Each thread stores what its mirror image in the block worked out.
ROCSHMEM_KERNEL(selftest_mirror, Probe) {
  ROCSHMEM_BLOCK_SHARED uint32_t shared[1024];
  shared[thread_index()] = args.value + block_index() + thread_index();
  block_barrier();
  args.data[block_index() * block_size() + thread_index()] =
      shared[block_size() - 1 - thread_index()];
}

// Threads take turns from `value` on, so each has to wait for the one before.
ROCSHMEM_KERNEL(selftest_relay, Probe) {
  while (load_relaxed(args.data) != args.value + thread_index())
    pause();
  fetch_add(args.data, 1u);
}

// No thread leaves before `value` have come.
ROCSHMEM_KERNEL(selftest_meet, Probe) {
  fetch_add(args.data, 1u);
  while (load_relaxed(args.data) != args.value)
    pause();
}
