// The threads that make one call together. Each scope has the same members:
//
//   group       the caller's place among them
//   sync        a barrier
//   release     a barrier after which one thread's release fence covers the writes of all
//   acquire     a barrier that extends one thread's acquire to all
//   broadcast   the first thread's value
//   all         whether every thread passed true
#pragma once

#include "group.hpp"

namespace rocshmem::detail::ROCSHMEM_LAYOUT {

template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;

struct Thread {
  static ROCSHMEM_DEVICE Group group() { return {0, 1}; }
  static ROCSHMEM_DEVICE void sync() {}
  static ROCSHMEM_DEVICE void release() {}
  static ROCSHMEM_DEVICE void acquire() {}
  static ROCSHMEM_DEVICE uint64_t broadcast(uint64_t value) { return value; }
  static ROCSHMEM_DEVICE bool all(bool value) { return value; }
};

struct Wave {
  // Ask only where all the callers are: on AMD it describes the lanes that are active.
  static ROCSHMEM_DEVICE Group group() { return {lane_index(), lane_count()}; }
  static ROCSHMEM_DEVICE void sync() { wave_barrier(lane_count()); }
  static ROCSHMEM_DEVICE void release() { sync(); }
  static ROCSHMEM_DEVICE void acquire() { sync(); }
  static ROCSHMEM_DEVICE uint64_t broadcast(uint64_t value) {
    return wave_broadcast(lane_count(), value);
  }
  static ROCSHMEM_DEVICE bool all(bool value) { return wave_all(lane_count(), value); }
};

// The wave that makes a call for its block, whose other waves stand at a barrier.
struct LeadingWave : Wave {};

struct Block {
  static ROCSHMEM_DEVICE Group group() { return this_block(); }
  static ROCSHMEM_DEVICE void sync() { block_barrier(); }
  static ROCSHMEM_DEVICE void release() { block_release(); }
  static ROCSHMEM_DEVICE void acquire() { block_acquire(); }

  static ROCSHMEM_DEVICE uint64_t broadcast(uint64_t value) {
    const uint64_t kept = borrow_word();
    if (thread_index() == 0)
      word() = value;
    return collect(kept);
  }

  static ROCSHMEM_DEVICE bool all(bool value) {
#ifdef ROCSHMEM_BARRIER_VOTES
    return block_all(value);
#else
    const uint64_t kept = borrow_word();
    if (thread_index() == 0)
      word() = 1;
    sync();
    if (!value)
      word() = 0;
    return collect(kept) != 0;
#endif
  }

private:
#if defined(RCCL_DEVICE_LINKER) && defined(__HIP__)
  // That linker calls a function from a kernel of another file, and relies on both having the same
  // shared variables. So a call, which has all of the block's threads, borrows the kernel's first.
  using Word = __attribute__((address_space(3))) volatile uint64_t;
  static ROCSHMEM_DEVICE Word &word() { return *(Word *)uint64_t{afresh(0u)}; }

  static ROCSHMEM_DEVICE uint64_t borrow_word() {
    sync();
    if (thread_index() != 0)
      return 0;
    const uint64_t kept = word();
    // A kernel without shared memory loses the store.
    word() = 1;
    if (word() != 1)
      trap();
    return kept;
  }

  static ROCSHMEM_DEVICE void return_word(uint64_t kept) {
    if (thread_index() == 0)
      word() = kept;
    sync();
  }
#else
  static ROCSHMEM_DEVICE uint64_t &word() {
    ROCSHMEM_BLOCK_SHARED uint64_t shared;
    return shared;
  }
  static ROCSHMEM_DEVICE uint64_t borrow_word() { return 0; }
  static ROCSHMEM_DEVICE void return_word(uint64_t) {}
#endif

  // The second barrier keeps the next call from writing the word while it is still being read.
  static ROCSHMEM_DEVICE uint64_t collect(uint64_t kept) {
    sync();
    const uint64_t value = word();
    sync();
    return_word(kept);
    return value;
  }
};

} // namespace rocshmem::detail::ROCSHMEM_LAYOUT
