// The host's calls under test, on one MPI window that stays locked, and is shared unless they cross
// the network. MPI ends the job if a call fails.
#pragma once

#include "../meeting.hpp"
#include "../runtime.hpp"

#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace shmem {

inline MPI_Win window;
inline char *base;
inline size_t capacity, used;
// A flush of one rank is cheaper than one of all.
inline int last_target;

inline MPI_Aint offset(const void *address) { return static_cast<const char *>(address) - base; }

// A target serves its window only while it is in MPI.
inline void progress() {
  int found;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

inline void init(Meeting &meeting, size_t heap) {
  MPI_Init(nullptr, nullptr);
  if (kOverNetwork)
    meeting.idle = progress;
  // Starts each rank's part on a page of its own.
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "alloc_shared_noncontig", "true");
  const auto allocate = kOverNetwork ? MPI_Win_allocate : MPI_Win_allocate_shared;
  allocate(capacity = heap, 1, info, MPI_COMM_WORLD, &base, &window);
  MPI_Info_free(&info);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  used = -reinterpret_cast<uintptr_t>(base) % 256;
}

inline void finalize() {
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  MPI_Finalize();
}

// A window has no allocator, so no case times these.
inline void *allocate(size_t bytes) {
  char *start = base + used;
  used += (bytes + 255) / 256 * 256;
  return used <= capacity ? start : nullptr;
}
inline void release(void *) {}

inline void host_barrier() { MPI_Barrier(MPI_COMM_WORLD); }
inline void host_quiet() { MPI_Win_flush(last_target, window); }

inline void host_put(void *dest, const void *source, size_t bytes, int pe) {
  MPI_Put(source, bytes, MPI_BYTE, last_target = pe, offset(dest), bytes, MPI_BYTE, window);
}

inline void host_put_nbi(void *dest, const void *source, size_t bytes, int pe) {
  host_put(dest, source, bytes, pe);
}

inline void host_get(void *dest, const void *source, size_t bytes, int pe) {
  MPI_Get(dest, bytes, MPI_BYTE, pe, offset(source), bytes, MPI_BYTE, window);
  MPI_Win_flush_local(pe, window);
}

inline uint64_t host_fetch_add(uint64_t *dest, uint64_t value, int pe) {
  uint64_t old;
  MPI_Fetch_and_op(&value, &old, MPI_UINT64_T, pe, offset(dest), MPI_SUM, window);
  MPI_Win_flush_local(pe, window);
  return old;
}

inline void host_set(uint64_t *dest, uint64_t value, int pe) {
  host_put(dest, &value, sizeof value, pe);
  host_quiet();
}

// A shared window may be polled with plain loads.
inline void host_wait_at_least(uint64_t *word, uint64_t value) {
  while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < value)
    __builtin_ia32_pause();
}

inline void host_sum(float *dest, const float *source, size_t count) {
  MPI_Allreduce(source, dest, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

} // namespace shmem
