// The kernels' side of the ring in which they post requests for PEs on other nodes.
// src/transport/network/slots.rs has the protocol, and ring.rs the memory order.
//
// The proxy takes requests in the order of their tickets, and each PE applies its own in that
// order, but for those whose calls overlapped.
#pragma once

#include "copy.hpp"
#include "scope.hpp"
#include "spin.hpp"

namespace rocshmem::detail::ROCSHMEM_LAYOUT {

// Symmetric memory on a far PE.
struct Target {
  // As in `Request::pe`.
  uint32_t pe_and_context;
  uint64_t place;

  ROCSHMEM_DEVICE uint32_t pe() const { return pe_and_context % (1u << REQUEST_CONTEXT_SHIFT); }
};

// The requests that a wait is for, as the index of their word of progress.
struct Requests {
  uint32_t word;

  static ROCSHMEM_DEVICE Requests all() { return {0}; }
  static ROCSHMEM_DEVICE Requests to(uint32_t pe) { return {PEER_WORDS + 2 * pe}; }
  static ROCSHMEM_DEVICE Requests of(uint32_t context) {
    return {context == DEFAULT_CONTEXT ? 0 : CONTEXT_WORDS + context};
  }
};

ROCSHMEM_DEVICE RequestKind in_place(bool is_put, bool has_signal) {
  if (!is_put)
    return RequestKind::GetBuffer;
  return has_signal ? RequestKind::PutBeforeSignal : RequestKind::PutBuffer;
}

// What is left of a put or a get.
struct FarTransfer {
  bool is_put;
  // The data passes through the ring's chunks, so `local` may be any memory. Otherwise the proxy
  // moves it in place, and `local` is in use until the request is complete.
  bool staged;
  Target target;
  char *local;
  uint64_t bytes;
  // It is a put whose signal follows.
  bool has_signal = false;
  // As `Request::expected` of a `Resume`, or 0.
  uint64_t deferred = 0;

  ROCSHMEM_DEVICE RequestKind kind() const {
    if (deferred != 0)
      return RequestKind::Resume;
    if (staged)
      return is_put ? RequestKind::PutChunks : RequestKind::GetChunks;
    return in_place(is_put, has_signal);
  }

  ROCSHMEM_DEVICE void skip(uint64_t length) {
    target.place += length;
    local += length;
    bytes -= length;
  }
};

class Ring {
public:
  ROCSHMEM_DEVICE explicit Ring(uint64_t proxy) : proxy(at<Proxy>(proxy)) {}

  ROCSHMEM_DEVICE uint64_t in_place_from() const { return fixed(proxy->in_place_from); }

  ROCSHMEM_DEVICE HostCollective *host_collective(uint32_t slot) const {
    return at<HostCollective>(fixed(proxy->host_collectives) +
                              slot * fixed(proxy->host_collective_stride));
  }

  // One thread posts a request of one slot. For a `Fetch` it returns the old value.
  ROCSHMEM_DEVICE uint64_t request(RequestKind kind, Target target, uint64_t word, uint64_t bytes,
                                   AtomicOp op = AtomicOp::Load, uint64_t expected = 0) const {
    uint64_t old = 0;
    bool is_pending = true;
    const auto attempt = [&] {
      is_pending = false;
      const uint64_t ticket = uniform(fetch_add(&proxy->drawn, uint64_t{1}));
      const Found slot = await_free<Thread>(ticket, 1);
      if (slot == Found::Nothing)
        return;
      Request *request = describe(ticket, kind, target, bytes, word, expected);
      store_data(&request->op, op);
      post(ticket, 1);
      if (uniform(kind != RequestKind::Fetch && kind != RequestKind::Resume))
        return await_room(slot, target);
      const Found answer = await<Thread>(ticket, Phase::Answered);
      if (answer == Found::Nothing)
        return;
      old = load_relaxed(&request->word);
      free<Thread>(ticket, 1);
      is_pending = answer == Found::Marked;
      kind = RequestKind::Resume;
      expected = ticket + 1;
    };
    // In lockstep, a lane could wait for a slot that its neighbour has yet to fill.
    one_lane_at_a_time([&] { return is_pending; }, attempt);
    return old;
  }

  // When it returns, a staged put's source is free and a staged get's destination filled.
  template <typename Scope> ROCSHMEM_DEVICE void move(FarTransfer transfer) const {
    if constexpr (is_same<Scope, Thread>) {
      one_lane_at_a_time([&] { return transfer.bytes != 0; }, [&] { advance<Thread>(transfer); });
    } else if constexpr (is_same<Scope, Wave>) {
      Wave::sync();
#pragma unroll 1
      while (uniform(transfer.bytes != 0))
        advance<Wave>(transfer);
      Wave::sync();
    } else {
      // Each wave posts a share of its own, since to share tickets would take shared memory.
      const uint32_t waves = (block_size() + wave_width() - 1) / wave_width();
      const uint64_t chunks = transfer.bytes / CHUNK_BYTES >> (31 - leading_zeros(waves));
      const uint64_t share = transfer.staged ? (chunks + 1) * CHUNK_BYTES : transfer.bytes;
      transfer.skip(least(thread_index() / wave_width() * share, transfer.bytes));
      transfer.bytes = least(transfer.bytes, share);
      Block::release();
      move<Wave>(transfer);
      Block::sync();
    }
  }

  // One thread waits until those of the requests so far are complete, and acquires what they
  // fetched.
  ROCSHMEM_DEVICE void complete(Requests requests = Requests::all()) const {
    const uint64_t drawn = load_relaxed(&proxy->drawn);
    uint64_t seen = load_relaxed(&proxy->seen_complete);
    if (seen < drawn) {
      const uint64_t *words = progress();
      // The word of some requests means nothing until the host has taken them all.
      bool are_taken = false;
      spin<Thread>([&] {
        const uint64_t other = load_relaxed(words + (are_taken ? requests.word : TAKEN_WORD));
        if ((seen = load_relaxed(words)) >= drawn)
          return true;
        if (are_taken)
          return other - 1 >= drawn;
        if (requests.word != 0 && other >= drawn) {
          acquire_through(words + TAKEN_WORD);
          are_taken = true;
        }
        return false;
      });
      fence_release_and_acquire();
      store_relaxed(&proxy->seen_complete, seen);
    }
    acquire_through(&proxy->seen_complete);
  }

  // Keeps the data of later puts with signals behind earlier atomics. The rest is in order anyway.
  ROCSHMEM_DEVICE void fence() const { fetch_add(&proxy->fences, 1u); }

  // The host says why, if a request can never end. False if the job has ended.
  template <typename Scope, typename Ready> ROCSHMEM_DEVICE bool spin(Ready ready) const {
    return spin_until<Scope>(health(), ready, [] { return uint64_t{0}; });
  }

private:
  // How a wait for a turn ends. `Nothing` is when the job has ended.
  enum class Found : uint32_t { Plain, Marked, Nothing };

  ROCSHMEM_DEVICE const uint64_t *progress() const {
    return at<const uint64_t>(fixed(proxy->progress));
  }

  ROCSHMEM_DEVICE Health *health() const { return at<Health>(fixed(proxy->health)); }

  ROCSHMEM_DEVICE Request *slot(uint64_t ticket) const {
    return at<Request>(fixed(proxy->requests)) + ticket % RING_SLOTS;
  }

  static ROCSHMEM_DEVICE uint64_t turn(uint64_t ticket, Phase phase) {
    return ticket / RING_SLOTS * TURNS_IN_LAP + static_cast<uint32_t>(phase);
  }

  // Posts one request for the start of `transfer`, and skips that. `Lanes` is a thread or a wave.
  template <typename Lanes> ROCSHMEM_DEVICE void advance(FarTransfer &transfer) const {
    constexpr bool alone = is_same<Lanes, Thread>;
    const Group group = Lanes::group();
    const bool staged = uniform(transfer.staged);
    // Each lane of a wave looks after one slot at most, and a lone thread after all in turn.
    const uint32_t most = alone ? MOST_CHUNKS : least(group.size, MOST_CHUNKS);
    const uint32_t length = uniform<uint32_t>(least(transfer.bytes, most * CHUNK_BYTES));
    const uint32_t slots = staged ? (length + CHUNK_BYTES - 1) / CHUNK_BYTES : 1;
    const uint64_t ticket =
        uniform(Lanes::broadcast(group.index == 0 ? fetch_add(&proxy->drawn, uint64_t{slots}) : 0));
    const Found slot = await_free<Lanes>(ticket, slots);
    if (slot == Found::Nothing)
      return transfer.skip(transfer.bytes);
    char *chunks = at<char>(fixed(proxy->chunks) + ticket % RING_SLOTS * CHUNK_BYTES);
    char *local = uniform(transfer.local);
    if (staged && transfer.is_put)
      copy_compactly<2, alone ? 1 : 32>(group, chunks, local, length);
    Lanes::release();
    const uint64_t bytes = staged ? length : transfer.bytes;
    const bool is_answered = staged && !transfer.is_put;
    if (group.index == 0) {
      describe(ticket, transfer.kind(), transfer.target, bytes, reinterpret_cast<uint64_t>(local),
               transfer.deferred);
      post(ticket, slots);
    }
    if (!is_answered) {
      await_room(slot, transfer.target);
      return transfer.skip(bytes);
    }
    const Found answer = await<Lanes>(ticket, Phase::Answered);
    transfer.deferred = answer == Found::Marked ? ticket + 1 : 0;
    transfer.skip(answer == Found::Marked ? 0 : bytes);
    if (answer == Found::Nothing)
      return;
    copy_compactly<4, alone ? 1 : 32>(group, local, chunks, answer == Found::Plain ? length : 0);
    free<Lanes>(ticket, slots);
  }

  // Each of the callers may ask for another ticket.
  template <typename Lanes> ROCSHMEM_DEVICE Found await(uint64_t ticket, Phase phase) const {
    const uint64_t *word = &slot(ticket)->turn;
    uint64_t mark = 0;
    const bool alive = spin_together<Lanes>(
        health(), [&] { return (mark = load_relaxed(word) - turn(ticket, phase)) <= TURN_MARK; });
    acquire_through(word);
    Lanes::acquire();
    const bool is_plain = Lanes::all(mark == 0);
    return uniform(!alive ? Found::Nothing : is_plain ? Found::Plain : Found::Marked);
  }

  template <typename Lanes>
  ROCSHMEM_DEVICE Found await_free(uint64_t ticket, uint32_t slots) const {
    // A crowd waits here, where it does not jam the bus that the requests ahead of it need.
    spin_together<Lanes>(
        health(), [&] { return load_relaxed(&proxy->posted) + RING_SLOTS >= ticket + slots; });
    uint32_t own = least(Lanes::group().index, slots - 1);
#pragma unroll 1
    for (;;) {
      const Found found = await<Lanes>(ticket + own, Phase::Free);
      if (found == Found::Nothing || !is_same<Lanes, Thread> || ++own == slots)
        return found;
    }
  }

  // Callers that have posted in a slot that they found so wait while their peer's queue is full.
  // They hold no ticket meanwhile, so others go on.
  ROCSHMEM_DEVICE void await_room(Found slot, Target target) const {
    if (slot != Found::Marked)
      return;
    const uint64_t *is_full = progress() + uniform(Requests::to(target.pe()).word) + 1;
    spin_together<Thread>(health(), [&] { return uniform(load_relaxed(is_full) == 0); });
  }

  // A call that a program has ordered after this one draws its ticket after these loads, so it is
  // not among the overlapping. Likewise a fence between the two changes the count that they see.
  ROCSHMEM_DEVICE Request *describe(uint64_t ticket, RequestKind kind, Target target,
                                    uint64_t bytes, uint64_t word, uint64_t expected) const {
    const uint32_t overlapping = static_cast<uint32_t>(load_relaxed(&proxy->drawn) - ticket);
    const uint32_t fences = load_relaxed(&proxy->fences);
    Request *request = slot(ticket);
    store_data(&request->kind, kind);
    store_data(&request->pe, target.pe_and_context);
    store_data(&request->place, target.place);
    store_data(&request->bytes, bytes);
    store_data(&request->word, word);
    store_data(&request->expected, expected);
    store_data(&request->overlapping, overlapping);
    store_data(&request->fences, fences);
    return request;
  }

  ROCSHMEM_DEVICE void post(uint64_t ticket, uint32_t slots) const {
    fence_release();
    store_relaxed(&slot(ticket)->turn, turn(ticket, Phase::Posted));
    fetch_add(&proxy->posted, uint64_t{slots});
  }

  // After the callers have read the answer.
  template <typename Lanes> ROCSHMEM_DEVICE void free(uint64_t ticket, uint32_t slots) const {
    uint32_t own = Lanes::group().index;
    Lanes::release();
    if (own >= slots)
      return;
    fence_release();
#pragma unroll 1
    do {
      const uint64_t next = ticket + own + RING_SLOTS;
      store_relaxed(&slot(next)->turn, turn(next, Phase::Free));
    } while (is_same<Lanes, Thread> && ++own < slots);
  }

  Proxy *const proxy;
};

} // namespace rocshmem::detail::ROCSHMEM_LAYOUT
