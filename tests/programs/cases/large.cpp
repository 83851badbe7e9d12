// Sizes that overflow an int, and collectives too large for any staging buffer.
#include "harness.hpp"
#include "names.hpp"

namespace {

constexpr size_t HUGE_SIZE = (size_t(2) << 30) + 4099;

// A huge buffer repeats one odd-sized tile, each copy stamped with its index, so that making
// and checking it run at the speed of memory.
template <class Visit> void for_each_tile(int round, Visit visit) {
  constexpr size_t tile_size = (4 << 20) + 13;
  Bytes tile = pattern(tile_size, 0, round);
  for (size_t offset = 0; offset < HUGE_SIZE; offset += tile_size) {
    if (HUGE_SIZE - offset < tile_size)
      tile.resize(HUGE_SIZE - offset);
    std::memcpy(tile.data(), &offset, sizeof offset);
    visit(offset, tile);
  }
}

// `move` must carry the buffer from PE 0 to PE 1.
template <class Move> void check_huge(const Buffer &buffer, const char *name, Move move) {
  static int round = 0;
  round++;
  note("%s", name);
  if (me == 0)
    for_each_tile(round,
                  [&](size_t offset, const Bytes &tile) { upload(buffer.at(offset), tile); });
  rocshmem_barrier_all();
  move();
  if (me == 1) {
    Bytes actual;
    for_each_tile(round, [&](size_t offset, const Bytes &tile) {
      note("%s, tile at %zu", name, offset);
      actual.resize(tile.size());
      gpu_copy(actual.data(), buffer.at(offset), tile.size());
      CHECK_BYTES(actual, tile);
    });
  }
  rocshmem_barrier_all();
}

} // namespace

CASE(beyond_2_gib, transfers) {
  CHECK_EQ(npes, 2);
  const Stream stream;
  const Buffer buffer(HUGE_SIZE);
  const Signals signal(1); // Also lies more than 2 GiB into the heap.
  void *data = buffer.at();
  check_huge(buffer, "putmem_on_stream", [&] {
    if (me == 0)
      rocshmem_putmem_on_stream(data, data, HUGE_SIZE, 1, stream);
    stream.sync();
    rocshmem_barrier_all();
  });
  check_huge(buffer, "getmem_on_stream", [&] {
    if (me == 1)
      rocshmem_getmem_on_stream(data, data, HUGE_SIZE, 0, stream);
    stream.sync();
  });
  check_huge(buffer, "putmem_signal_on_stream", [&] {
    if (me == 0)
      rocshmem_putmem_signal_on_stream(data, data, HUGE_SIZE, signal[0], 1, ROCSHMEM_SIGNAL_ADD, 1,
                                       stream);
    else
      rocshmem_uint64_wait_until(signal[0], ROCSHMEM_CMP_EQ, 1);
    stream.sync();
  });
  check_huge(buffer, "broadcastmem_on_stream", [&] {
    rocshmem_broadcastmem_on_stream(ROCSHMEM_TEAM_WORLD, data, data, HUGE_SIZE, 0, stream);
    stream.sync();
  });
  check_huge(buffer, "getmem", [&] {
    if (me == 1)
      rocshmem_getmem(data, data, HUGE_SIZE, 0);
  });
}

CASE(sweep, reductions_from_8_bytes_to_64_mib) {
  const Type type = TYPE(double, double);
  const Stream stream;
  for (int count : {1, 9, 67, 521, 4099, 32771, 262147, 1048583, 8388608}) {
    const Buffer source_buffer(count * sizeof(double)), dest_buffer(count * sizeof(double));
    double *source = source_buffer.at<double>(), *dest = dest_buffer.at<double>();
    const Bytes input = operand(type, Op::sum_, count, me, 0);
    const Bytes expected = reduced(type, Op::sum_, count, everyone(), 0);
    for (bool on_stream : {false, true})
      for (double *result : {dest, source}) {
        note("%d elements, on a stream %d, in place %d", count, on_stream, result == source);
        gpu_fill(dest, BLANK, input.size());
        upload(source, input);
        rocshmem_barrier_all();
        const rocshmem_team_t team = ROCSHMEM_TEAM_WORLD;
        CHECK_EQ(on_stream
                     ? rocshmem_ctx_double_sum_reduce_on_stream(DEFAULT_CTX, team, result, source,
                                                                count, stream)
                     : rocshmem_ctx_double_sum_reduce(DEFAULT_CTX, team, result, source, count),
                 0);
        stream.sync();
        CHECK_MEMORY(result, expected);
      }
  }
}

CASE(sweep, large_broadcast_alltoall_and_scatter) {
  constexpr int count = 1500007;
  constexpr size_t block = count * sizeof(int);
  const Type type = TYPE(int, int);
  const Stream stream;
  const Buffer source(block * npes), dest(block * npes);
  const auto input = [&](int pe) { return operand(type, Op::xor_, count * npes, pe, 0); };
  upload(source.at(), input(me));
  rocshmem_barrier_all();

  rocshmem_alltoallmem_on_stream(ROCSHMEM_TEAM_WORLD, dest.at(), source.at(), block, stream);
  stream.sync();
  for (int pe = 0; pe < npes; pe++)
    CHECK_MEMORY(dest.at(pe * block), slice(input(pe), me * block, block));

  CHECK_EQ(rocshmem_ctx_int_xor_reduce_scatter(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, dest.at<int>(),
                                               source.at<int>(), count),
           0);
  CHECK_MEMORY(dest.at(),
               slice(reduced(type, Op::xor_, count * npes, everyone(), 0), me * block, block));

  rocshmem_ctx_int_broadcast(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, source.at<int>(), source.at<int>(),
                             count * npes, npes - 1);
  CHECK_MEMORY(source.at(), input(npes - 1));
}
