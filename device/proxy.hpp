// The kernels' side of the ring in which they post requests for PEs on other nodes.
// src/transport/network/slots.rs has the protocol.
//
// The proxy starts requests in the order of their tickets, and each PE applies them in that order.
#pragma once

#include "copy.hpp"
#include "scope.hpp"
#include "spin.hpp"

namespace rocshmem::detail::layout4 {

// Symmetric memory on a far PE.
struct Target {
  uint32_t pe;
  uint64_t place;
};

class Ring {
public:
  ROCSHMEM_DEVICE explicit Ring(uint64_t proxy) : proxy(at<Proxy>(proxy)) {}

  ROCSHMEM_DEVICE uint64_t in_place_from() const { return fixed(proxy->in_place_from); }

  ROCSHMEM_DEVICE Chore *chore(uint32_t slot) const {
    return at<Chore>(fixed(proxy->chores) + slot * fixed(proxy->chore_stride));
  }

  // One thread posts a request of one slot. For a `Fetch` it returns the old value.
  ROCSHMEM_DEVICE uint64_t request(RequestKind kind, Target target, uint64_t word, uint64_t bytes,
                                   AtomicOp op = AtomicOp::Load, uint64_t expected = 0) const {
    uint64_t old = 0;
    // In lockstep, a lane could wait for a slot that its neighbour has yet to fill.
    one_lane_at_a_time([&] {
      uint64_t ticket = 0;
      if (!claim<Thread>(1, ticket))
        return;
      Request *request = describe(ticket, kind, target, bytes);
      request->word = word;
      request->expected = expected;
      request->op = op;
      post(ticket, 1);
      if (kind == RequestKind::Fetch && await(ticket, Phase::Answered)) {
        old = load_relaxed(&request->word);
        free<Thread>(ticket, 1);
      }
    });
    return old;
  }

  // Moves data through the ring's chunks, so `local` may be any memory. When it returns, a put's
  // source is free and a get's destination filled.
  template <typename Scope>
  ROCSHMEM_DEVICE void stage(bool is_put, Target target, char *local, uint64_t bytes) const {
    constexpr uint64_t most = MOST_CHUNKS * CHUNK_BYTES;
    const auto piece = [&](uint32_t length) {
      const uint32_t slots = (length + CHUNK_BYTES - 1) / CHUNK_BYTES;
      const bool leads = Scope::group().index == 0;
      uint64_t ticket = 0;
      if (!claim<Scope>(slots, ticket))
        return;
      char *chunks = at<char>(fixed(proxy->chunks) + ticket % RING_SLOTS * CHUNK_BYTES);
      if (is_put)
        copy<2, is_same<Scope, Thread> ? 1 : 32>(Scope::group(), chunks, local, length);
      Scope::release();
      bool alive = true;
      if (leads) {
        describe(ticket, is_put ? RequestKind::PutChunks : RequestKind::GetChunks, target, length);
        post(ticket, slots);
        alive = is_put || await(ticket, Phase::Answered);
      }
      if (is_put || !Scope::all(alive))
        return;
      Scope::acquire();
      copy<4, is_same<Scope, Thread> ? 1 : 32>(Scope::group(), local, chunks, length);
      free<Scope>(ticket, slots);
    };
#pragma unroll 1
    for (; bytes != 0; bytes -= least(bytes, most), local += most, target.place += most) {
      if constexpr (is_same<Scope, Thread>)
        one_lane_at_a_time([&] { piece(least(bytes, most)); });
      else
        piece(least(bytes, most));
    }
  }

  // One thread waits until every request so far is complete, and acquires what they fetched.
  ROCSHMEM_DEVICE void complete() const {
    const uint64_t drawn = load_relaxed(&proxy->drawn);
    uint64_t seen = load_relaxed(&proxy->seen_complete);
    if (seen < drawn) {
      const uint64_t *complete = at<const uint64_t>(fixed(proxy->complete));
      spin([&] { return (seen = load_relaxed(complete)) >= drawn; });
      fence_release_and_acquire();
      store_relaxed(&proxy->seen_complete, seen);
    }
    acquire_through(&proxy->seen_complete);
  }

  // The host says why, if a request can never end. False if the job has ended.
  template <typename Ready> ROCSHMEM_DEVICE bool spin(Ready ready) const {
    return spin_until(at<Health>(fixed(proxy->health)), ready, [] { return uint64_t{0}; });
  }

private:
  ROCSHMEM_DEVICE Request *slot(uint64_t ticket) const {
    return at<Request>(fixed(proxy->requests)) + ticket % RING_SLOTS;
  }

  static ROCSHMEM_DEVICE uint64_t turn(uint64_t ticket, Phase phase) {
    return ticket / RING_SLOTS * TURNS_IN_LAP + static_cast<uint32_t>(phase);
  }

  ROCSHMEM_DEVICE bool await(uint64_t ticket, Phase phase) const {
    const uint64_t *word = &slot(ticket)->turn;
    const bool alive = spin([&] { return load_relaxed(word) == turn(ticket, phase); });
    acquire_through(word);
    return alive;
  }

  // Draws tickets, and waits until their slots are free. False if the job has ended.
  template <typename Scope> ROCSHMEM_DEVICE bool claim(uint32_t slots, uint64_t &ticket) const {
    const Group group = Scope::group();
    if (group.index == 0) {
      ticket = fetch_add(&proxy->drawn, uint64_t{slots});
      // A crowd waits here, where it does not jam the bus that the requests ahead of it need.
      spin([&] { return load_relaxed(&proxy->posted) + RING_SLOTS >= ticket + slots; });
    }
    ticket = Scope::broadcast(ticket);
    bool alive = true;
#pragma unroll 1
    for (uint32_t i = group.index; i < slots; i += group.size)
      alive &= await(ticket + i, Phase::Free);
    return Scope::all(alive);
  }

  ROCSHMEM_DEVICE Request *describe(uint64_t ticket, RequestKind kind, Target target,
                                    uint64_t bytes) const {
    Request *request = slot(ticket);
    request->kind = kind;
    request->pe = target.pe;
    request->place = target.place;
    request->bytes = bytes;
    return request;
  }

  ROCSHMEM_DEVICE void post(uint64_t ticket, uint32_t slots) const {
    fence_release();
    store_relaxed(&slot(ticket)->turn, turn(ticket, Phase::Posted));
    fetch_add(&proxy->posted, uint64_t{slots});
  }

  // After the callers have read the answer.
  template <typename Scope> ROCSHMEM_DEVICE void free(uint64_t ticket, uint32_t slots) const {
    Scope::release();
    if (Scope::group().index != 0)
      return;
    fence_release();
#pragma unroll 1
    for (uint64_t next = ticket + RING_SLOTS; slots != 0; --slots, ++next)
      store_relaxed(&slot(next)->turn, turn(next, Phase::Free));
  }

  Proxy *const proxy;
};

} // namespace rocshmem::detail::layout4
