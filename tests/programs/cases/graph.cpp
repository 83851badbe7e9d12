// What only asynchronous streams can show: graphs, and host calls beside blocked streams.
#include "harness.hpp"
#include "names.hpp"

#include <atomic>

namespace {

const Type INT = TYPE(int, int);

void sum_on_stream(const Buffer &dest, const Buffer &source, int count, gpu_stream_t stream) {
  CHECK_EQ(rocshmem_ctx_int_sum_reduce_on_stream(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, dest.at<int>(),
                                                 source.at<int>(), count, stream),
           0);
}

} // namespace

CASE(graph, a_replayed_reduction_reduces_its_own_input) {
  constexpr int count = 515;
  constexpr size_t size = count * sizeof(int);
  const Stream stream;
  const Buffer source(size), dest(size), eager(size);
  gpu_capture_begin(stream, true);
  sum_on_stream(dest, source, count, stream);
  void *graph = gpu_capture_end(stream);
  stream.sync();
  CHECK_MEMORY(dest.at(), blank(size));

  for (int round = 0; round < 100; round++) {
    note("replay %d", round);
    upload(source.at(), operand(INT, Op::sum_, count, me, round));
    gpu_graph_launch(graph, stream);
    if (round % 3 == 0)
      sum_on_stream(eager, source, 1 + round, stream);
    if (round % 7 == 0)
      rocshmem_barrier_all_on_stream(stream);
    stream.sync();
    CHECK_MEMORY(dest.at(), reduced(INT, Op::sum_, count, everyone(), round));
    if (round % 3 == 0)
      CHECK_MEMORY(eager.at(), reduced(INT, Op::sum_, 1 + round, everyone(), round));
  }
  gpu_graph_destroy(graph);
}

CASE(graph, every_stream_call_replays) {
  for (size_t block : {size_t(24), size_t(1 << 20) / npes / 4 * 4}) {
    const size_t size = block * npes;
    const int count = size / sizeof(int);
    const Stream capturing, replaying;
    const Team team(everyone());
    const Buffer source(size), put(size), got(size), signalled(size), spread(size), copied(size),
        sum(size);
    const Signals signals(3);

    gpu_capture_begin(capturing, true);
    rocshmem_sync_all_on_stream(capturing);
    rocshmem_putmem_on_stream(put.at(), source.at(), size, right(), capturing);
    rocshmem_getmem_on_stream(got.at(), source.at(), size, right(), capturing);
    rocshmem_putmem_signal_on_stream(signalled.at(), source.at(), size, signals[0], 1,
                                     ROCSHMEM_SIGNAL_SET, left(), capturing);
    rocshmem_signal_wait_until_on_stream(signals[0], ROCSHMEM_CMP_EQ, 1, capturing);
    rocshmem_signal_set_on_stream(signals[0], 0, me, capturing);
    rocshmem_signal_add_on_stream(signals[1], 3, right(), capturing);
    rocshmem_quiet_on_stream(capturing);
    rocshmem_team_sync_on_stream(team, capturing);
    rocshmem_alltoallmem_on_stream(team, spread.at(), source.at(), block, capturing);
    rocshmem_broadcastmem_on_stream(team, copied.at(), source.at(), size, npes - 1, capturing);
    sum_on_stream(sum, source, count, capturing);
    rocshmem_barrier_on_stream(team, capturing);
    rocshmem_barrier_all_on_stream(capturing);
    void *graph = gpu_capture_end(capturing);

    for (int round = 1; round <= 4; round++) {
      note("replay %d of %zu bytes", round, size);
      const auto input = [&](int pe) { return operand(INT, Op::sum_, count, pe, round); };
      upload(source.at(), input(me));
      gpu_graph_launch(graph, replaying);
      replaying.sync();
      CHECK_MEMORY(put.at(), input(left()));
      CHECK_MEMORY(got.at(), input(right()));
      CHECK_MEMORY(signalled.at(), input(right()));
      CHECK_EQ(load(signals[1]), 3 * round);
      for (int pe = 0; pe < npes; pe++)
        CHECK_MEMORY(spread.at(pe * block), slice(input(pe), me * block, block));
      CHECK_MEMORY(copied.at(), input(npes - 1));
      CHECK_MEMORY(sum.at(), reduced(INT, Op::sum_, count, everyone(), round));
    }
    gpu_graph_destroy(graph);
  }
}

CASE(graph, a_capture_survives_other_threads) {
  constexpr size_t size = 4099;
  const Stream stream;
  const Buffer source(size), dest(size), scratch(size);
  const Signals counter(1);
  upload(source.at(), pattern(size, me, 0));
  std::atomic<int> laps{0};
  std::atomic<bool> captured{false};
  void *graph;
  {
    const Background other([&] {
      for (; !captured; laps++) {
        gpu_fill(scratch.at(), laps, size); // On the legacy stream.
        rocshmem_putmem_on_stream(scratch.at(), source.at(), size, me, nullptr);
        rocshmem_uint64_atomic_fetch_inc(counter[0], me);
      }
      gpu_stream_sync(nullptr);
    });
    const auto let_it_run = [&] {
      for (const int until = laps + 2; laps < until;)
        dawdle(1);
    };
    gpu_capture_begin(stream, false);
    let_it_run();
    rocshmem_putmem_on_stream(dest.at(), source.at(), size, right(), stream);
    let_it_run();
    rocshmem_barrier_all_on_stream(stream);
    graph = gpu_capture_end(stream);
    captured = true;
  }
  CHECK_EQ(load(counter[0]), laps.load());
  gpu_graph_launch(graph, stream);
  stream.sync();
  CHECK_MEMORY(dest.at(), pattern(size, left(), 0));
  gpu_graph_destroy(graph);
}

// Enough streams to block all four hardware queues that HIP shares among a process's streams.
CASE(graph, host_calls_never_queue_behind_the_programs_streams) {
  constexpr size_t size = 70001;
  const Stream streams[5];
  const Buffer data(size);
  const Signals words(2);
  uint64_t *gate = words[0], *marks = words[1];
  for (const Stream &stream : streams)
    rocshmem_signal_wait_until_on_stream(gate, ROCSHMEM_CMP_EQ, 1, stream);
  for (const Stream &stream : streams)
    rocshmem_signal_add_on_stream(marks, 1, me, stream);

  Bytes received = blank(size);
  rocshmem_putmem(data.at(), pattern(size, me, 0).data(), size, right());
  rocshmem_barrier_all();
  rocshmem_getmem(received.data(), data.at(), size, me);
  CHECK_BYTES(received, pattern(size, left(), 0));
  long *zeroed = static_cast<long *>(rocshmem_calloc(100, sizeof(long)));
  CHECK_EQ(rocshmem_long_atomic_fetch_add(zeroed + 99, me + 1, me), 0);
  {
    const Team team(everyone());
    CHECK_EQ(rocshmem_ctx_long_max_reduce(DEFAULT_CTX, team, zeroed, zeroed + 99, 1), 0);
  }
  rocshmem_long_wait_until(zeroed, ROCSHMEM_CMP_EQ, npes);
  rocshmem_free(zeroed);
  CHECK_EQ(rocshmem_uint64_g(marks, me), 0);

  rocshmem_uint64_atomic_swap(gate, 1, me);
  for (const Stream &stream : streams)
    stream.sync();
  CHECK_EQ(load(marks), 5);
}
