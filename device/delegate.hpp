// Hands a collective to the host, because its team spans nodes. src/ops/delegate.rs is the other
// side. The callers keep the team's gate meanwhile, and copy whatever only they can address.
#pragma once

#include "proxy.hpp"
#include "turn.hpp"

namespace rocshmem::detail::layout3 {

// Within a turn on the team in `slot`. It completes this PE's earlier requests too. False if the
// job has ended.
template <typename Scope>
ROCSHMEM_DEVICE bool delegate(Ring ring, const CollectiveArgs &args, uint32_t slot,
                              bool addressable) {
  const bool leads = Scope::group().index == 0;
  Chore *chore = ring.chore(slot);
  Scope::release();
  if (leads) {
    chore->dest = args.dest;
    chore->source = args.source;
    chore->bytes = args.bytes;
    chore->pattern = args.pattern;
    chore->reduction.scalar = args.reduction.scalar;
    chore->reduction.op = args.reduction.op;
    chore->root = args.root;
    chore->addressable = addressable;
    chore->captured = (args.signature & CAPTURED) != 0;
    chore->asked = chore->done = 0;
    ring.request(RequestKind::Collective, {}, slot, 0);
  }
#pragma unroll 1
  for (uint64_t favours = 1;; ++favours) {
    bool alive = true;
    if (leads) {
      alive = ring.spin([&] { return load_relaxed(&chore->asked) == favours; });
      acquire_through(&chore->asked);
    }
    Scope::acquire();
    if (!Scope::all(alive))
      return false;
    const auto read = [&](const uint64_t &word) {
      return Scope::broadcast(leads ? load_relaxed(&word) : 0);
    };
    const auto favour = static_cast<Favour>(read(chore->favour));
    // Where the compiler can see that there will be no favours, it drops the copy and its
    // registers.
    if (addressable || args.pattern == Pattern::Barrier || favour == Favour::Leave)
      return true;
    char *own = reinterpret_cast<char *>(read(chore->address));
    char *stage = reinterpret_cast<char *>(chore + 1);
    const bool stages = favour == Favour::Stage;
    copy<2, is_same<Scope, Thread> ? 1 : 32>(Scope::group(), stages ? stage : own,
                                             stages ? own : stage, read(chore->length));
    Scope::release();
    if (leads) {
      fence_release();
      store_relaxed(&chore->done, favours);
    }
  }
}

// A whole turn.
template <typename Scope>
ROCSHMEM_DEVICE void run_delegated(Ring ring, const CollectiveArgs &args, uint32_t slot,
                                   bool addressable) {
  Turn<Scope> turn(args);
  if (!turn.begin() || !delegate<Scope>(ring, args, slot, addressable))
    return;
  if (Scope::group().index == 0)
    fence_release_to_gpu();
  turn.end();
}

} // namespace rocshmem::detail::layout3
