// Hardware queues: each is a thread that does its work strictly in order.
#pragma once

#include "api.hpp"

#include <condition_variable>
#include <deque>
#include <functional>
#include <vector>

namespace standin {

struct Work {
  std::function<void()> run;
  bool on_device = true; // whether it may touch device memory
};

class Queue;

// A point in a queue, reached when all that was submitted up to it is done.
struct Marker {
  const Queue *queue = nullptr;
  uint64_t position = 0;

  bool reached() const;
};

class Queue {
public:
  // While the work waits for `after`, so does everything behind it, whatever its stream.
  Marker submit(Work work, std::vector<Marker> after);
  Marker end() const { return {this, submitted_}; }

  unsigned streams = 0;

private:
  friend struct Marker;
  struct Packet {
    Work work;
    std::vector<Marker> after;
  };

  [[noreturn]] void serve();

  std::deque<Packet> packets_;
  std::condition_variable arrived_;
  uint64_t submitted_ = 0, done_ = 0;
};

// Streams of one priority share four queues; a stream with a CU mask has a queue to itself.
enum class Pool { high, normal, low, dedicated };
Queue &least_used_queue(Pool pool);

bool all_reached(const std::vector<Marker> &markers);
void wait_for(Lock &lock, const std::vector<Marker> &markers);
void wait_for_device(Lock &lock);

} // namespace standin
