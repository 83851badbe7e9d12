// Point-to-point calls on streams.
#include "catching.hpp"
#include "names.hpp"

namespace {

struct Transfer {
  size_t size, dest_misalignment, source_misalignment;
};

enum Form { Put, PutSignal, Get };

// Enqueues every transfer, each in a slot of its own, then compares whole buffers, gaps included.
void check_transfers(const std::vector<Transfer> &transfers, Buffer::Place local_place,
                     gpu_stream_t stream) {
  const auto slot_size = [](Transfer transfer) { return (transfer.size + 63) / 32 * 32; };
  size_t total = 0;
  for (Transfer transfer : transfers)
    total += slot_size(transfer);

  for (Form form : {Put, PutSignal, Get}) {
    note("form %d, local place %d, %zu transfers", form, local_place, transfers.size());
    const Buffer dest(total, form == Get ? local_place : Buffer::Heap);
    const Buffer source(total, form == Get ? Buffer::Heap : local_place);
    const Signals arrived(1);
    upload(source.at(), pattern(total, me, form));
    rocshmem_barrier_all();

    const Bytes theirs = pattern(total, form == Get ? right() : left(), form);
    Bytes expected = blank(total);
    size_t slot = 0;
    for (Transfer each : transfers) {
      const size_t to = slot + each.dest_misalignment, from = slot + each.source_misalignment;
      if (form == Put)
        rocshmem_putmem_on_stream(dest.at(to), source.at(from), each.size, right(), stream);
      else if (form == Get)
        rocshmem_getmem_on_stream(dest.at(to), source.at(from), each.size, right(), stream);
      else
        rocshmem_putmem_signal_on_stream(dest.at(to), source.at(from), each.size, arrived[0], 1,
                                         ROCSHMEM_SIGNAL_ADD, right(), stream);
      paste(expected, to, slice(theirs, from, each.size));
      slot += slot_size(each);
    }
    if (form == PutSignal)
      rocshmem_signal_wait_until_on_stream(arrived[0], ROCSHMEM_CMP_GE, transfers.size(), stream);
    if (form == Put)
      rocshmem_quiet_on_stream(stream);
    gpu_stream_sync(stream);
    if (form == Put)
      rocshmem_sync_all();
    CHECK_MEMORY(dest.at(), expected);
    rocshmem_sync_all();
    CHECK_EQ(load(arrived[0]), form == PutSignal ? transfers.size() : 0);
  }
}

std::vector<Transfer> sizes_up_to(size_t limit) {
  std::vector<Transfer> transfers;
  for (size_t power = 1; power <= limit; power *= power < 4096 ? 2 : 4)
    for (size_t size : {power - 1, power, power + 1})
      transfers.push_back({size, 0, 0});
  return transfers;
}

} // namespace

CASE(stream, sizes) { check_transfers(sizes_up_to(1 << 20), Buffer::Heap, Stream()); }

CASE(stream, local_side_off_the_heap) {
  check_transfers(sizes_up_to(1 << 16), Buffer::Device, Stream());
}

CASE(stream, null_stream) { check_transfers(sizes_up_to(16), Buffer::Heap, nullptr); }

CASE(stream, every_misalignment) {
  std::vector<Transfer> transfers;
  for (size_t to = 0; to < 16; to++)
    for (size_t from = 0; from < 16; from++) {
      transfers.push_back({1 + (to * 5 + from * 3) % 40, to, from});
      transfers.push_back({2000 + (to * 7 + from) % 16, to, from});
    }
  // Long enough for several blocks and for unrolled loops.
  for (size_t shift = 0; shift < 16; shift++)
    transfers.push_back({150001 + shift, shift * 3 % 16, shift * 4 % 16});
  for (size_t shift : {0, 1, 4, 8})
    transfers.push_back({(1 << 20) + 77, 3, (3 + shift) % 16});
  check_transfers(transfers, Buffer::Heap, Stream());
}

CASE(stream, one_address_as_source_and_dest) {
  const Stream stream;
  for (size_t size : {9, 300007}) {
    const Buffer buffer(size);
    upload(buffer.at(), pattern(size, me, 0));
    rocshmem_putmem_on_stream(buffer.at(), buffer.at(), size, me, stream);
    rocshmem_getmem_on_stream(buffer.at(), buffer.at(), size, me, stream);
    stream.sync();
    CHECK_MEMORY(buffer.at(), pattern(size, me, 0));
    rocshmem_barrier_all();
    if (!last())
      rocshmem_getmem_on_stream(buffer.at(), buffer.at(), size, npes - 1, stream);
    stream.sync();
    CHECK_MEMORY(buffer.at(), pattern(size, npes - 1, 0));
  }
}

CASE(stream, a_transfer_onto_its_own_source_is_right_or_refused) {
  constexpr size_t size = 70001;
  const Stream stream;
  const Buffer buffer(size + 3);
  Bytes expected = pattern(size + 3, me, 0);
  upload(buffer.at(), expected);
  const Catching catching;
  for (const bool on_stream : {false, true}) {
    const size_t to = on_stream ? 3 : 0, from = 3 - to;
    if (on_stream)
      rocshmem_putmem_on_stream(buffer.at(to), buffer.at(from), size, me, stream);
    else
      rocshmem_getmem(buffer.at(to), buffer.at(from), size, me);
    stream.sync();
    if (gpu_is_host())
      paste(expected, to, slice(expected, from, size));
    else
      catching.expect(ROCSHMEMX_ERROR_ARGUMENT, "overlaps");
    CHECK_MEMORY(buffer.at(), expected);
  }
}

CASE(stream, signal_operations) {
  constexpr size_t size = 100;
  const Stream stream;
  const Buffer dest(size), source(size);
  const Signals signals(5);
  const auto value = [](int pe, int index) { return noise(pe, 0, index); };
  upload(source.at(), pattern(size, me, 0));
  for (int i = 0; i < 5; i++)
    store(signals[i], value(me, i));
  rocshmem_barrier_all();

  rocshmem_signal_set_on_stream(signals[0], value(me, 5), right(), stream);
  rocshmem_signal_add_on_stream(signals[1], value(me, 6), right(), stream);
  rocshmem_putmem_signal_on_stream(nullptr, nullptr, 0, signals[2], value(me, 7),
                                   ROCSHMEM_SIGNAL_SET, right(), stream);
  rocshmem_putmem_signal_on_stream(dest.at(), source.at(), 0, signals[3], value(me, 8),
                                   ROCSHMEM_SIGNAL_ADD, right(), stream);
  const int unknown_op = 2;
  rocshmem_putmem_signal_on_stream(dest.at(), source.at(), size, signals[4], 1, unknown_op, right(),
                                   stream);
  stream.sync();
  rocshmem_barrier_all();
  CHECK_EQ(load(signals[0]), value(left(), 5));
  CHECK_EQ(load(signals[1]), value(me, 1) + value(left(), 6));
  CHECK_EQ(load(signals[2]), value(left(), 7));
  CHECK_EQ(load(signals[3]), value(me, 3) + value(left(), 8));
  CHECK_EQ(load(signals[4]), value(me, 4));
  CHECK_MEMORY(dest.at(), pattern(size, left(), 0));
}

// Upstream's test of the stream's wait sends its data to the signal's own address.
CASE(stream, a_signal_acts_on_data_at_its_own_address) {
  const Stream stream;
  const Signals words(3);
  store(words[2], noise(me, 0, 0));
  rocshmem_barrier_all();
  for (const int op : {ROCSHMEM_SIGNAL_SET, ROCSHMEM_SIGNAL_ADD}) {
    uint64_t *word = words[op == ROCSHMEM_SIGNAL_ADD];
    rocshmem_putmem_signal_on_stream(word, words[2], sizeof *word, word, me + 1, op, right(),
                                     stream);
  }
  stream.sync();
  rocshmem_barrier_all();
  CHECK_EQ(load(words[0]), uint64_t(left() + 1));
  CHECK_EQ(load(words[1]), noise(left(), 0, 0) + left() + 1);
}

CASE(stream, each_comparison_holds_the_stream_until_it_is_true) {
  // A signed or 32-bit comparison would order these differently.
  constexpr uint64_t low = 0x1'0000'0009, middle = 0x2'0000'0005, high = 0xF000'0000'0000'0001;
  const struct {
    int cmp;
    uint64_t before, after;
  } waits[] = {{ROCSHMEM_CMP_EQ, high, middle}, {ROCSHMEM_CMP_NE, middle, low},
               {ROCSHMEM_CMP_GT, middle, high}, {ROCSHMEM_CMP_GE, low, middle},
               {ROCSHMEM_CMP_LT, middle, low},  {ROCSHMEM_CMP_LE, high, middle}};
  const Stream stream;
  const Signals words(2);
  for (const auto &wait : waits) {
    note("cmp %d", wait.cmp);
    store(words[0], wait.before);
    rocshmem_barrier_all();
    const Background release([&] {
      dawdle(10);
      rocshmem_uint64_atomic_swap(words[0], wait.after, right());
    });
    rocshmem_signal_wait_until_on_stream(words[0], wait.cmp, middle, stream);
    gpu_copy_on_stream(words[1], words[0], sizeof(uint64_t), stream);
    stream.sync();
    CHECK_EQ(load(words[1]), wait.after);
  }
}

// One landing slot is reused, and the host never steps in, so only the signals order the data.
CASE(stream, data_lands_before_its_signal) {
  constexpr size_t rounds = 40, most = 140009;
  const auto size_in = [](size_t round) { return round % 2 ? most : 8 + round; };
  const Stream stream;
  const Buffer landing(most), source(most + rounds, Buffer::Device);
  const Buffer log(rounds * most, Buffer::Device);
  const Signals signals(2);
  uint64_t *filled = signals[0], *emptied = signals[1];
  upload(source.at(), pattern(most + rounds, me, 0));
  for (size_t round = 0; round < rounds; round++) {
    rocshmem_signal_wait_until_on_stream(emptied, ROCSHMEM_CMP_EQ, round, stream);
    rocshmem_putmem_signal_on_stream(landing.at(), source.at(round), size_in(round), filled,
                                     round + 1, ROCSHMEM_SIGNAL_SET, right(), stream);
    rocshmem_signal_wait_until_on_stream(filled, ROCSHMEM_CMP_EQ, round + 1, stream);
    gpu_copy_on_stream(log.at(round * most), landing.at(), size_in(round), stream);
    rocshmem_signal_add_on_stream(emptied, 1, left(), stream);
  }
  stream.sync();
  const Bytes theirs = pattern(most + rounds, left(), 0);
  for (size_t round = 0; round < rounds; round++) {
    note("round %zu", round);
    CHECK_MEMORY(log.at(round * most), slice(theirs, round, size_in(round)));
  }
}

// Multi-block puts must not share the counter that picks the block which signals.
CASE(stream, signalled_puts_on_several_streams_at_once) {
  constexpr size_t lanes = 3, rounds = 8, size = 130003, total = lanes * rounds * size;
  const Stream streams[lanes];
  const Buffer dest(total), source(total, Buffer::Device), log(total, Buffer::Device);
  const Signals signals(lanes);
  upload(source.at(), pattern(total, me, 0));
  for (size_t i = 0; i < lanes * rounds; i++)
    rocshmem_putmem_signal_on_stream(dest.at(i * size), source.at(i * size), size,
                                     signals[i % lanes], 1, ROCSHMEM_SIGNAL_ADD, right(),
                                     streams[i % lanes]);
  for (size_t i = 0; i < lanes * rounds; i++) {
    rocshmem_signal_wait_until_on_stream(signals[i % lanes], ROCSHMEM_CMP_GT, i / lanes,
                                         streams[i % lanes]);
    gpu_copy_on_stream(log.at(i * size), dest.at(i * size), size, streams[i % lanes]);
  }
  for (size_t lane = 0; lane < lanes; lane++) {
    streams[lane].sync();
    CHECK_EQ(load(signals[lane]), rounds);
  }
  CHECK_MEMORY(log.at(), pattern(total, left(), 0));
}
