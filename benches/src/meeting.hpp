// Lets the PEs of one machine keep step through a shared file. The harness must not use the
// library under test for that: a PE idling in NVSHMEM's barrier spins on the GPU being measured.
#pragma once

#include "require.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

// The driver has put every PE on a node of its own.
inline const bool kOverNetwork = std::getenv("BENCH_NETWORK") != nullptr;

class Meeting {
public:
  const int me = from_launcher("RANK", "OMPI_COMM_WORLD_RANK");
  const int pes = from_launcher("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE");
  // What a PE does while it waits here.
  void (*idle)() = [] { sched_yield(); };

  // The file must be new to this job.
  explicit Meeting(const char *path) {
    require(pes <= kMaxPes, "too many PEs");
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, sizeof(Board)) == 0, "cannot create the meeting file");
    void *memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(memory != MAP_FAILED, "cannot map the meeting file");
    close(file);
    board_ = static_cast<Board *>(memory);
  }

  // The two halves of a barrier, for checking someone else's.
  void arrive() {
    expected_ += pes;
    ++board_->arrivals;
  }
  bool all_arrived() const { return board_->arrivals >= expected_; }

  void barrier() {
    arrive();
    while (!all_arrived())
      idle();
  }

  double max(double value) {
    board_->values[me] = value;
    barrier();
    const double largest = *std::max_element(board_->values, board_->values + pes);
    barrier();
    return largest;
  }

  // Gives every PE the value of PE 0.
  template <class T> void broadcast(T &value) {
    static_assert(sizeof(T) <= sizeof(Board::values));
    if (me == 0)
      std::memcpy(board_->values, &value, sizeof(T));
    barrier();
    std::memcpy(&value, board_->values, sizeof(T));
    barrier();
  }

private:
  static constexpr int kMaxPes = 256;

  struct Board {
    std::atomic<uint64_t> arrivals;
    double values[kMaxPes];
  };

  static int from_launcher(const char *ours, const char *open_mpi) {
    const char *value = std::getenv(std::getenv("TORCHELASTIC_RUN_ID") ? ours : open_mpi);
    require(value != nullptr, "start this program with rocshmem-run or mpirun");
    return std::atoi(value);
  }

  Board *board_;
  uint64_t expected_ = 0;
};
