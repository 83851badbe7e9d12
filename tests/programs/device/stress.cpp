// Message passing: data, then a flag, for SUITE_ROUNDS rounds.
//
// Every round reuses one inbox, which its reader has just read with plain loads and so holds in its
// cache, and the reader is already polling when the writer starts. A reader that sees the flag
// ahead of the data, or that keeps its cached lines, finds the previous round's words. Readers and
// writers are different blocks, so one PE is enough to run it.
#include "route.hpp"

#include <cstdlib>

namespace {

enum class Method { Fence, Quiet, Signal, Pointer };
constexpr unsigned METHODS = 4;

struct Channel {
  uint32_t *inbox, *outbox;
  uint64_t *flag, *taken, *arrivals;
  unsigned words;

  // Each word has a cache line to itself.
  static constexpr unsigned SPACING = 16, CONTROL_WORDS = 3 * SPACING;

  DEVICE Channel(uint32_t *boxes, uint64_t *control, unsigned words, unsigned number)
      : inbox(boxes + 2 * number * words), outbox(inbox + words),
        flag(control + number * CONTROL_WORDS), taken(flag + SPACING), arrivals(taken + SPACING),
        words(words) {}
};

// Waits until the reader has finished with the round before.
DEVICE void await_reader(const Callers &callers, const Channel &channel, unsigned round) {
  if (callers.index == 0)
    rocshmem_uint64_wait_until(channel.taken, ROCSHMEM_CMP_GE, round - 1);
  callers.sync();
}

DEVICE void fill(const Callers &callers, uint32_t *box, unsigned from, unsigned to, int rank,
                 unsigned round) {
  for (unsigned i = from + callers.mirror(); i < to; i += callers.size)
    box[i] = token(rank, round, i);
}

// The last thread raises the flag, by a plain put wherever a fence is under test, since an atomic
// would bring a fence of its own.
DEVICE void write(const Path &path, const Callers &callers, Method method, const Channel &channel,
                  const Route &route, unsigned round) {
  const size_t size = channel.words * sizeof(uint32_t);
  const int pe = route.next();
  auto *mapped = static_cast<uint32_t *>(rocshmem_ptr(channel.inbox, pe));
  // Another node has no pointer, so it gets a second channel with fences.
  if (method == Method::Pointer && mapped == nullptr)
    method = Method::Fence;
  if (method == Method::Pointer) {
    fill(callers, mapped, 0, channel.words, route.rank, round);
    CALL(path, threadfence_system);
    callers.sync();
  } else {
    fill(callers, channel.outbox, 0, channel.words, route.rank, round);
    if (method == Method::Signal)
      return CALL_AT(callers.scope, path, putmem_signal, channel.inbox, channel.outbox, size,
                     channel.flag, round % 2 ? round : 1,
                     round % 2 ? ROCSHMEM_SIGNAL_SET : ROCSHMEM_SIGNAL_ADD, pe);
    CALL_AT(callers.scope, path, putmem_nbi, channel.inbox, channel.outbox, size, pe);
  }
  if (callers.mirror() != 0)
    return;
  if (method == Method::Fence)
    round % 2 ? CALL(path, fence) : CALL(path, fence, pe);
  if (method == Method::Quiet)
    round % 2 ? CALL(path, quiet) : CALL(path, pe_quiet, &pe, 1);
  CALL(path, uint64_p, channel.flag, round, pe);
}

// In odd rounds every thread waits, and in even rounds one waits for all.
DEVICE void read(const Callers &callers, const Channel &channel, const Route &route,
                 unsigned round) {
  if (round % 2 || callers.index == 0)
    rocshmem_uint64_wait_until(channel.flag, ROCSHMEM_CMP_EQ, round);
  if (round % 2 == 0)
    callers.sync();
  // From the end, which is written last.
  for (unsigned back = callers.index; back < channel.words; back += callers.size) {
    const unsigned i = channel.words - 1 - back;
    DEVICE_CHECK_EQ(channel.inbox[i], token(route.previous(), round, i));
  }
  callers.sync();
  if (callers.index == 0)
    rocshmem_signal_set(channel.taken, round, route.previous());
}

// Each method has a writing block and a reading block.
KERNEL void pass_messages(Route route, Scope scope, uint32_t *boxes, uint64_t *control,
                          unsigned words, unsigned rounds) {
  const Path path(route);
  const Callers callers(scope);
  const Channel channel(boxes, control, words, block_id() / 2);
  for (unsigned round = 1; callers.set == 0 && round <= rounds; round++) {
    if (block_id() % 2) {
      read(callers, channel, route, round);
    } else {
      await_reader(callers, channel, round);
      write(path, callers, Method(block_id() / 2), channel, route, round);
    }
  }
}

// Every wave of several blocks sends a part, and whichever finishes last raises the flag.
KERNEL void gather_from_blocks(Route route, uint32_t *boxes, uint64_t *control, unsigned words,
                               unsigned rounds) {
  const Channel channel(boxes, control, words, 0);
  const Callers wave(Scope::Wave);
  const unsigned parts = (block_count() - 1) * wave.sets, part = block_id() * wave.sets + wave.set;
  const unsigned from = words * part / parts, to = words * (part + 1) / parts;
  for (unsigned round = 1; round <= rounds; round++) {
    if (part >= parts) {
      read(Callers(Scope::Block), channel, route, round);
      continue;
    }
    await_reader(wave, channel, round);
    fill(wave, channel.outbox, from, to, route.rank, round);
    rocshmem_uint32_put_nbi_wave(channel.inbox + from, channel.outbox + from, to - from,
                                 route.next());
    if (wave.index == 0 &&
        rocshmem_uint64_atomic_fetch_inc(channel.arrivals, route.rank) % parts == parts - 1)
      rocshmem_uint64_atomic_add(channel.flag, 1, route.next());
  }
}

unsigned rounds() { return std::atoi(setting("ROUNDS")); }

void stress(Scope scope, unsigned threads, unsigned words) {
  const Buffer boxes(METHODS * 2 * words * sizeof(uint32_t));
  const Signals control(METHODS * Channel::CONTROL_WORDS);
  // Half of the PEs use a context, so that one run covers both kinds of name.
  Route route;
  route.with_ctx = me % 2 != 0;
  run(pass_messages, 2 * METHODS, {threads}, route, scope, boxes.at<uint32_t>(), control[0], words,
      rounds());
  for (unsigned method = 0; method < METHODS; method++)
    CHECK_EQ(load(control[method * Channel::CONTROL_WORDS]), rounds());
}

} // namespace

CASE(stress_thread, data_then_flag) { stress(Scope::Thread, 1, 40); }
CASE(stress_wave, data_then_flag) { stress(Scope::Wave, 64, 500); }
CASE(stress_wg, data_then_flag) { stress(Scope::Block, 256, 3000); }

CASE(stress_blocks, data_then_flag) {
  constexpr unsigned words = 3000;
  const Buffer boxes(2 * words * sizeof(uint32_t));
  const Signals control(Channel::CONTROL_WORDS);
  run(gather_from_blocks, 4, {128}, Route(), boxes.at<uint32_t>(), control[0], words, rounds());
  CHECK_EQ(load(control[0]), rounds());
}
