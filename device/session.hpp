// One caller's turn on a team: a run of rounds, in each of which every member flags every other.
//
// Flags and staging areas come in two sets, used in turn. A member writes to a set again only
// after it has seen its peer's flag of the round between, which the peer raised when it had
// finished reading. So nothing is ever reset, and a replayed graph needs no host-side count.
#pragma once

#include "scope.hpp"
#include "spin.hpp"

namespace rocshmem::detail {

ROCSHMEM_DEVICE const Member *members_of(uint64_t lane) {
  return at<const Member>(lane + sizeof(Lane));
}

// Every thread of `Scope` makes every call.
template <typename Scope> class Session {
public:
  ROCSHMEM_DEVICE explicit Session(const CollectiveArgs &args)
      : args(args), group(Scope::group()), signature(args.signature ^ digest(args) << 16),
        first_inbox(first_step() < args.size ? inbox(peer(first_step())) : 0) {}

  // Waits until earlier calls on the team, from any stream, have ended. False if the job has.
  ROCSHMEM_DEVICE bool begin() {
    return enter([&](uint64_t &gate, bool first_try) {
      // A caller that has to wait leaves the gate alone until its turn has come.
      if (!first_try && !is_open(load_relaxed(&lane()->gate)))
        return false;
      gate = try_lock(&lane()->gate);
      if ((gate & locked) == 0 && !(is_open(gate) && is_live()))
        store_relaxed(&lane()->gate, gate);
      return is_open(gate) && is_live();
    });
  }

  // Lets the other blocks of an eager call `join` the turn.
  ROCSHMEM_DEVICE void invite() const {
    if (group.index == 0)
      store_relaxed(&lane()->invitation, gate_word(served_before, locked));
  }

  // They need only the epoch: the stream orders their buffers, and packets order themselves.
  ROCSHMEM_DEVICE bool join() {
    return enter([&](uint64_t &gate, bool) {
      return is_open(gate = load_relaxed(&lane()->invitation) ^ locked);
    });
  }

  // Continues the turn that an earlier kernel on this stream began and paused.
  ROCSHMEM_DEVICE void resume() { adopt(load_relaxed(&lane()->gate)); }

  ROCSHMEM_DEVICE void suspend() const { publish(served_before, locked); }

  ROCSHMEM_DEVICE void end() const {
    const uint32_t used = args.ticket == NO_TICKET ? 0 : 1;
    publish((served_before + used) & TICKET_MASK, 0);
  }

  // Where this round's data for `rank` goes.
  ROCSHMEM_DEVICE char *outgoing(uint32_t rank) const {
    return at<char>(inbox(rank) + (epoch + 1) % 2 * STAGE_BYTES);
  }

  // Where the data of the round just exchanged lies.
  ROCSHMEM_DEVICE const char *incoming() const {
    return at<const char>(args.inbox + epoch % 2 * STAGE_BYTES);
  }

  // Publishes the callers' writes and waits for every member's. False if the job has ended.
  ROCSHMEM_DEVICE bool exchange() {
    release();
    return exchange_released();
  }

  // The first half of `exchange`. Before `begin`, its fence runs beside the wait for the gate.
  ROCSHMEM_DEVICE void release() const {
    Scope::release();
    // A block's fence falls to the threads that flag, and even a team of one has it.
    if (!is_same<Scope, Block> || first_step() < args.size || first_step() == 1)
      fence_release();
  }

  ROCSHMEM_DEVICE bool exchange_released() {
    next_round();
    const bool alive = meet();
    Scope::acquire();
    return Scope::all(alive);
  }

  ROCSHMEM_DEVICE void next_round() { ++epoch; }

  // The part of a round that a few of the callers do: flag the members, and acquire their flags.
  // False, in those threads, if the job has ended.
  ROCSHMEM_DEVICE bool meet() const {
    if constexpr (is_same<Scope, Thread>) {
      if (meet_in_batches())
        return true;
    } else {
#pragma unroll 1
      for (uint32_t step = first_step(); step < args.size; step += group.size)
        store_relaxed(flag(step == first_step() ? first_inbox : inbox(peer(step)), args.rank),
                      own_flag());
    }
    bool alive = true;
#pragma unroll 1
    for (uint32_t step = first_step(); step < args.size; step += group.size) {
      alive &= await(peer(step));
      acquire_through(flag(args.inbox, peer(step)));
    }
    return alive;
  }

  // The member `step` places after this one.
  ROCSHMEM_DEVICE uint32_t peer(uint32_t step) const {
    return args.rank + step - (args.rank + step >= args.size ? args.size : 0);
  }

  // This round's packet area at `rank`, and the mark that its words carry. No area starts with it.
  ROCSHMEM_DEVICE uint64_t *packets(uint32_t rank) const {
    const uint64_t theirs = rank == args.rank ? args.inbox : inbox(rank);
    return at<uint64_t>(theirs - (1 + epoch % 2) * PACKET_BYTES);
  }
  ROCSHMEM_DEVICE uint32_t mark() const { return epoch | 1; }

  // Spins until `ready()`, which depends on the member `rank`. False if the job has ended.
  template <typename Ready> ROCSHMEM_DEVICE bool await_from(uint32_t rank, Ready ready) const {
    const uint32_t *gone = at<const uint32_t>(args.health + sizeof(Health)) + world_rank(rank);
    return spin_until(health(), ready,
                      [&] { return load_relaxed(gone) != 0 ? fault(Fault::MemberGone, rank) : 0; });
  }

  // Finishes the callers' use of the staging area after the last exchange, before another
  // caller's turn lets the peers write to it again.
  ROCSHMEM_DEVICE void settle() const {
    Scope::release();
    if (group.index == 0)
      fence_release_to_gpu();
  }

  ROCSHMEM_DEVICE Lane *lane() const { return at<Lane>(args.lane); }

private:
  static constexpr uint64_t locked = 1;

  static ROCSHMEM_DEVICE uint32_t served(uint64_t gate) { return gate >> 1 & TICKET_MASK; }

  // Whether the gate would admit this call.
  ROCSHMEM_DEVICE bool is_open(uint64_t gate) const {
    return (gate & locked) == 0 && (args.ticket == NO_TICKET || served(gate) == args.ticket);
  }

  ROCSHMEM_DEVICE bool is_live() const { return generation == args.generation; }

  // One thread repeats `attempt(gate, first_try)` until it has found the gate that the turn began
  // at.
  template <typename Attempt> ROCSHMEM_DEVICE bool enter(Attempt attempt) {
    uint64_t gate = 0;
    if (group.index == 0) {
      generation = load_relaxed(&lane()->generation);
      if (!attempt(gate, true)) {
        if (!spin_until(
                health(), [&] { return is_live() && attempt(gate, false); },
                [&] { return is_live() ? 0 : fault(Fault::StaleTeam, args.rank); }))
          gate = locked;
        acquire_through(&lane()->gate);
      }
    }
    gate = Scope::broadcast(gate);
    adopt(gate);
    return gate != locked;
  }

  ROCSHMEM_DEVICE uint64_t own_flag() const { return uint64_t{signature} << 32 | epoch; }

  // A lone thread keeps several members' accesses in flight. False if the flags are slow to come or
  // are not all like its own, which leaves them to be awaited one by one.
  ROCSHMEM_DEVICE bool meet_in_batches() const {
    constexpr uint32_t batch = 4, patience = 64;
    const auto each = [&](uint32_t first, auto work) {
#pragma unroll
      for (uint32_t k = 0; k < batch; ++k)
        work(k, first + k < args.size ? first + k : args.rank);
    };
#pragma unroll 1
    for (uint32_t first = 0; first < args.size; first += batch) {
      uint64_t inboxes[batch];
      each(first, [&](uint32_t k, uint32_t rank) { inboxes[k] = inbox(rank); });
      each(first,
           [&](uint32_t k, uint32_t) { store_relaxed(flag(inboxes[k], args.rank), own_flag()); });
    }
    uint32_t polls = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < args.size;) {
      uint64_t seen[batch], wrong = 0;
      each(first,
           [&](uint32_t k, uint32_t rank) { seen[k] = load_relaxed(flag(args.inbox, rank)); });
      each(first, [&](uint32_t k, uint32_t) { wrong |= seen[k] ^ own_flag(); });
      if (wrong == 0)
        first += batch;
      else if (++polls == patience)
        break;
    }
    fence_acquire();
    return polls != patience;
  }

  // Flags fall to the last threads, since a small call's data falls to the first.
  ROCSHMEM_DEVICE uint32_t first_step() const { return group.size - group.index; }

  // Sixteen bits of what the members must agree on.
  static ROCSHMEM_DEVICE uint32_t digest(const CollectiveArgs &args) {
    constexpr uint64_t odd = 0x9e3779b97f4a7c15;
    const uint64_t kind = uint64_t{args.packed} << 56 | uint64_t{args.root} << 24 |
                          static_cast<uint32_t>(args.pattern) << 16 |
                          static_cast<uint32_t>(args.reduction.scalar) << 8 |
                          static_cast<uint32_t>(args.reduction.op);
    const uint64_t mixed = (args.bytes * odd + kind) * odd;
    return static_cast<uint32_t>((mixed ^ mixed >> 32) * odd >> 48);
  }

  ROCSHMEM_DEVICE Health *health() const { return at<Health>(args.health); }

  ROCSHMEM_DEVICE uint32_t world_rank(uint32_t rank) const {
    return args.start + rank * args.stride;
  }

  ROCSHMEM_DEVICE uint64_t fault(Fault kind, uint32_t rank) const {
    const bool in_kernel = args.ticket == NO_TICKET && (args.signature & CAPTURED) == 0;
    return fault_word(kind, args.pattern, world_rank(rank)) | (in_kernel ? FAULT_IN_KERNEL : 0);
  }

  // Only the slots of the predefined teams are never given to another team.
  ROCSHMEM_DEVICE uint64_t inbox(uint32_t rank) const {
    const Member &member = members_of(args.lane)[rank];
    return args.generation == 0 ? fixed(member.inbox) : member.inbox;
  }

  ROCSHMEM_DEVICE uint64_t *flag(uint64_t inbox, uint32_t sender) const {
    return at<uint64_t>(inbox + 2 * STAGE_BYTES) + epoch % 2 * args.size + sender;
  }

  ROCSHMEM_DEVICE void adopt(uint64_t gate) {
    epoch = static_cast<uint32_t>(gate >> 32);
    served_before = served(gate);
  }

  ROCSHMEM_DEVICE void publish(uint32_t tickets, uint64_t lock) const {
    if (group.index == 0)
      store_relaxed(&lane()->gate, gate_word(tickets, lock));
  }

  ROCSHMEM_DEVICE uint64_t gate_word(uint32_t tickets, uint64_t lock) const {
    return uint64_t{epoch} << 32 | uint64_t{tickets} << 1 | lock;
  }

  ROCSHMEM_DEVICE bool await(uint32_t rank) const {
    uint64_t seen = 0;
    if (!await_from(rank, [&] {
          seen = load_relaxed(flag(args.inbox, rank));
          return static_cast<uint32_t>(seen) == epoch;
        }))
      return false;
    if (agree(static_cast<uint32_t>(seen >> 32), signature))
      return true;
    raise(health(), fault(Fault::Mismatch, rank));
    return false;
  }

  // Graphs have no tickets, so PEs may run two calls in different orders. If the calls have one
  // shape, only their buffers show it.
  static ROCSHMEM_DEVICE bool agree(uint32_t theirs, uint32_t ours) {
    const uint32_t their_buffers = theirs & BUFFERS_MASK, our_buffers = ours & BUFFERS_MASK;
    const bool telling =
        ((theirs | ours) & CAPTURED) != 0 && their_buffers != 0 && our_buffers != 0;
    return theirs >> 16 == ours >> 16 && (!telling || their_buffers == our_buffers);
  }

  const CollectiveArgs &args;
  const Group group;
  const uint32_t signature;
  // The first inbox that this thread flags, loaded while the gate is.
  const uint64_t first_inbox;
  uint32_t generation = 0;
  uint32_t epoch = 0;
  uint32_t served_before = 0;
};

} // namespace rocshmem::detail
