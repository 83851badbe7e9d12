// One block's turn on a team: a run of rounds, in each of which every member flags every other.
//
// Flags and staging areas come in two sets, used in turn. A member writes to a set again only
// after it has seen its peer's flag of the round between, which the peer raised when it had
// finished reading. So nothing is ever reset, and a replayed graph needs no host-side count.
#pragma once

#include "group.hpp"
#include "spin.hpp"

namespace rocshmem::detail {

ROCSHMEM_DEVICE const Member *members_of(uint64_t lane) {
  return at<const Member>(lane + sizeof(Lane));
}

class Session {
public:
  ROCSHMEM_DEVICE explicit Session(const CollectiveArgs &args)
      : args(args), first_inbox(thread_index() < args.size ? inbox(thread_index()) : 0) {}

  // Waits until earlier calls on the team, from any stream, have ended. False if the job has.
  ROCSHMEM_DEVICE bool begin() {
    if (thread_index() == 0) {
      Shared &block = shared();
      const uint32_t generation = load_relaxed(&lane()->generation);
      uint64_t gate = 0;
      block.alive = 1;
      block.began = spin_until(
          health(),
          [&] {
            gate = load_relaxed(&lane()->gate);
            const bool my_turn = args.ticket == NO_TICKET || served(gate) == args.ticket;
            return generation == args.generation && my_turn && (gate & locked) == 0 &&
                   compare_exchange(&lane()->gate, gate, gate | locked) == gate;
          },
          [&] { return generation == args.generation ? 0 : fault(Fault::StaleTeam, args.rank); });
      block.gate = gate;
      // The previous turn may have run on another stream.
      acquire_through(&lane()->gate);
    }
    block_barrier();
    adopt(shared().gate);
    return shared().began != 0;
  }

  // Continues the turn that an earlier kernel on this stream began and paused.
  ROCSHMEM_DEVICE void resume() {
    if (thread_index() == 0)
      shared().alive = 1;
    adopt(load_relaxed(&lane()->gate));
  }

  ROCSHMEM_DEVICE void suspend() const { publish(served_before, locked); }

  ROCSHMEM_DEVICE void end() const {
    const uint32_t used = args.ticket == NO_TICKET ? 0 : 1;
    publish((served_before + used) & TICKET_MASK, 0);
  }

  // Where this round's data for `rank` goes.
  ROCSHMEM_DEVICE uint64_t outgoing(uint32_t rank) const {
    return inbox(rank) + (epoch + 1) % 2 * STAGE_BYTES;
  }

  // Where the data of the round just exchanged lies.
  ROCSHMEM_DEVICE uint64_t incoming() const { return args.inbox + epoch % 2 * STAGE_BYTES; }

  // Publishes the block's writes and waits for every member's. False if the job has ended.
  ROCSHMEM_DEVICE bool exchange() {
    block_release();
    if (thread_index() < args.size)
      fence_release();
    flag_and_wait();
    for (uint32_t rank = thread_index(); rank < args.size; rank += block_size())
      acquire_through(flag(args.inbox, rank));
    block_acquire();
    return shared().alive != 0;
  }

  // Finishes the block's use of the staging area after the last exchange, before another stream's
  // turn lets the peers write to it again.
  ROCSHMEM_DEVICE void settle() const {
    block_release();
    if (thread_index() == 0)
      fence_release_to_gpu();
  }

  ROCSHMEM_DEVICE Lane *lane() const { return at<Lane>(args.lane); }

private:
  struct Shared {
    uint64_t gate;
    uint32_t began;
    uint32_t alive;
  };
  static constexpr uint64_t locked = 1;

  static ROCSHMEM_DEVICE Shared &shared() {
    ROCSHMEM_BLOCK_SHARED Shared state;
    return state;
  }

  static ROCSHMEM_DEVICE uint32_t served(uint64_t gate) { return gate >> 1 & TICKET_MASK; }

  ROCSHMEM_DEVICE Health *health() const { return at<Health>(args.health); }

  ROCSHMEM_DEVICE uint32_t world_rank(uint32_t rank) const {
    return args.start + rank * args.stride;
  }

  ROCSHMEM_DEVICE uint64_t fault(Fault kind, uint32_t rank) const {
    return fault_word(kind, args.pattern, world_rank(rank));
  }

  ROCSHMEM_DEVICE uint64_t *flag(uint64_t inbox, uint32_t sender) const {
    return at<uint64_t>(inbox + 2 * STAGE_BYTES) + epoch % 2 * args.size + sender;
  }

  ROCSHMEM_DEVICE void adopt(uint64_t gate) {
    epoch = static_cast<uint32_t>(gate >> 32);
    served_before = served(gate);
  }

  ROCSHMEM_DEVICE void publish(uint32_t tickets, uint64_t lock) const {
    if (thread_index() == 0)
      store_relaxed(&lane()->gate, uint64_t{epoch} << 32 | uint64_t{tickets} << 1 | lock);
  }

  ROCSHMEM_DEVICE uint64_t inbox(uint32_t rank) const { return members_of(args.lane)[rank].inbox; }

  ROCSHMEM_DEVICE void flag_and_wait() {
    ++epoch;
    const uint64_t word = uint64_t{args.signature} << 32 | epoch;
    for (uint32_t rank = thread_index(); rank < args.size; rank += block_size())
      store_relaxed(flag(rank == thread_index() ? first_inbox : inbox(rank), args.rank), word);
    for (uint32_t rank = thread_index(); rank < args.size; rank += block_size())
      if (!await(rank))
        shared().alive = 0;
  }

  ROCSHMEM_DEVICE bool await(uint32_t rank) const {
    const uint32_t *gone = at<const uint32_t>(args.health + sizeof(Health)) + world_rank(rank);
    uint64_t seen = 0;
    if (!spin_until(
            health(),
            [&] {
              seen = load_relaxed(flag(args.inbox, rank));
              return static_cast<uint32_t>(seen) == epoch;
            },
            [&] { return load_relaxed(gone) != 0 ? fault(Fault::MemberGone, rank) : 0; }))
      return false;
    if (agree(static_cast<uint32_t>(seen >> 32), args.signature))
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
  // The first inbox that this thread flags, loaded while the gate is.
  const uint64_t first_inbox;
  uint32_t epoch = 0;
  uint32_t served_before = 0;
};

} // namespace rocshmem::detail
