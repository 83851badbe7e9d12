// The one way in which device code waits.
#pragma once

#include "generated/abi.h"
#include "platform/platform.hpp"

namespace rocshmem::detail::layout3 {

template <typename T> ROCSHMEM_DEVICE bool holds(T seen, Compare compare, T value) {
  switch (compare) {
  case Compare::Eq:
    return seen == value;
  case Compare::Ne:
    return seen != value;
  case Compare::Gt:
    return seen > value;
  case Compare::Ge:
    return seen >= value;
  case Compare::Lt:
    return seen < value;
  default:
    return seen <= value;
  }
}

ROCSHMEM_DEVICE uint64_t fault_word(Fault fault, Pattern pattern, uint32_t pe) {
  return uint64_t{pe} << 32 | static_cast<uint32_t>(pattern) << 8 | static_cast<uint32_t>(fault);
}

// The fault word of a wait that any PE might end, or 0 while no PE has died.
ROCSHMEM_DEVICE uint64_t death(const Health *health, uint64_t flags) {
  const uint32_t died = load_relaxed(&health->died);
  return died != 0 ? fault_word(Fault::PeerDied, Pattern::Barrier, died - 1) | flags : 0;
}

// Spins until `ready()`; false if the job ends first. Now and then it asks `hopeless()` for a
// fault word to report. A fault does not end the wait: the stream stays held until the host has
// stopped the program, which therefore never reads the results of a failed call.
template <typename Ready, typename Hopeless>
ROCSHMEM_DEVICE bool spin_until(Health *health, Ready ready, Hopeless hopeless) {
  // `health` is across the bus, and much slower to read than the flag.
  constexpr uint32_t polls_between_checks = 1024;
  for (uint32_t polls = 1; !ready(); ++polls) {
    if (polls % polls_between_checks == 0) {
      if (load_relaxed(&health->abort) != 0)
        return false;
      if (const uint64_t fault = hopeless()) {
        // The peer may have done its part just before it left.
        fence_acquire();
        if (ready())
          break;
        store_relaxed(&health->fault, fault);
      }
    }
    pause();
  }
  return true;
}

// Reports `fault` and holds the stream until the job ends.
ROCSHMEM_DEVICE void raise(Health *health, uint64_t fault) {
  spin_until(health, [] { return false; }, [=] { return fault; });
}

} // namespace rocshmem::detail::layout3
