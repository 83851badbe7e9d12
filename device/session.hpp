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
        first_inbox(group.index < args.size ? inbox(group.index) : 0) {}

  // Waits until earlier calls on the team, from any stream, have ended. False if the job has.
  ROCSHMEM_DEVICE bool begin() {
    uint64_t gate = 0;
    if (group.index == 0) {
      const uint32_t generation = load_relaxed(&lane()->generation);
      const bool entered = spin_until(
          health(),
          [&] {
            gate = load_relaxed(&lane()->gate);
            const bool my_turn = args.ticket == NO_TICKET || served(gate) == args.ticket;
            return generation == args.generation && my_turn && (gate & locked) == 0 &&
                   compare_exchange(&lane()->gate, gate, gate | locked) == gate;
          },
          [&] { return generation == args.generation ? 0 : fault(Fault::StaleTeam, args.rank); });
      gate = entered ? gate : locked;
      // The previous turn may have run on another stream.
      acquire_through(&lane()->gate);
    }
    gate = Scope::broadcast(gate);
    adopt(gate);
    return gate != locked;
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
    ++epoch;
    Scope::release();
    if (group.index < args.size)
      fence_release();
#pragma unroll 1
    for (uint32_t rank = group.index; rank < args.size; rank += group.size)
      store_relaxed(flag(rank == group.index ? first_inbox : inbox(rank), args.rank),
                    uint64_t{signature} << 32 | epoch);
    bool alive = true;
#pragma unroll 1
    for (uint32_t rank = group.index; rank < args.size; rank += group.size) {
      alive &= await(rank);
      acquire_through(flag(args.inbox, rank));
    }
    Scope::acquire();
    return Scope::all(alive);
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

  // Sixteen bits of what the members must agree on.
  static ROCSHMEM_DEVICE uint32_t digest(const CollectiveArgs &args) {
    constexpr uint64_t odd = 0x9e3779b97f4a7c15;
    const uint64_t kind = uint64_t{args.root} << 24 | static_cast<uint32_t>(args.pattern) << 16 |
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

  ROCSHMEM_DEVICE uint64_t inbox(uint32_t rank) const { return members_of(args.lane)[rank].inbox; }

  ROCSHMEM_DEVICE uint64_t *flag(uint64_t inbox, uint32_t sender) const {
    return at<uint64_t>(inbox + 2 * STAGE_BYTES) + epoch % 2 * args.size + sender;
  }

  ROCSHMEM_DEVICE void adopt(uint64_t gate) {
    epoch = static_cast<uint32_t>(gate >> 32);
    served_before = served(gate);
  }

  ROCSHMEM_DEVICE void publish(uint32_t tickets, uint64_t lock) const {
    if (group.index == 0)
      store_relaxed(&lane()->gate, uint64_t{epoch} << 32 | uint64_t{tickets} << 1 | lock);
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
  uint32_t epoch = 0;
  uint32_t served_before = 0;
};

} // namespace rocshmem::detail
