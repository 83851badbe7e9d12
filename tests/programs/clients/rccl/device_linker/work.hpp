// Uses the library as RCCL does under its own device linker. A kernel puts its work in shared
// memory and calls a function of another file, which must have the same shared variables.
#pragma once

#include <rocshmem/rocshmem.hpp>

constexpr unsigned THREADS = 256;

struct Work {
  // Has no use but to be found unchanged after the call.
  uint64_t first_word;
  rocshmem::rocshmem_team_t team;
  char *dest, *source;
  // For each PE: the bytes received, the bytes sent, and the offset of both. Null for equal shares.
  const size_t *sizes;
  int share;
  // Gets the first word, and the number of PEs.
  uint64_t *seen;
};

__shared__ Work shared_work;

extern "C" __device__ void all_to_all();

void launch_dispatcher(const Work &work);
