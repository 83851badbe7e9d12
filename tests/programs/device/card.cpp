// What puts with signals ask of the modelled card, from PE 0 to PE 1.
#include "card/counts.hpp"
#include "route.hpp"

#include <string>

namespace {

enum class Flag { Signal, Atomic, HostsSignal, SignalAfterFence };

KERNEL void put_with_signals(uint8_t *inbox, const uint8_t *outbox, size_t bytes, unsigned puts,
                             uint64_t *signal, Flag flag) {
  for (unsigned i = thread_id(); i < puts; i += thread_count()) {
    if (flag != Flag::Atomic) {
      rocshmem_putmem_signal_nbi(inbox + i * bytes, outbox + i * bytes, bytes, signal, 1,
                                 ROCSHMEM_SIGNAL_ADD, 1);
    } else {
      rocshmem_putmem_nbi(inbox + i * bytes, outbox + i * bytes, bytes, 1);
      rocshmem_uint64_atomic_add(signal, 1, 1);
    }
  }
}

KERNEL void add_nothing(uint64_t *word) { rocshmem_uint64_atomic_add(word, 0, 1); }

// The PEs meet by files, so that the card counts nothing else. Gives the target's count of trips.
uint64_t send_and_check(size_t bytes, unsigned puts, Flag flag = Flag::Signal) {
  const Buffer inbox(bytes * puts), outbox(bytes * puts);
  const Signals signal(1);
  const auto named = [&](const char *step) {
    return step + std::to_string(bytes) + "-" + std::to_string(int(flag));
  };
  upload(outbox.at(), pattern(bytes * puts, me, 1));
  rocshmem_barrier_all();
  dawdle(4 * atoi(getenv("CARD_LATENCY_US")) / 1000);
  uint64_t trips = 0;
  if (me == 0) {
    await_post(named("waiting").c_str());
    card_restart_counts(true);
    if (flag == Flag::SignalAfterFence) {
      run(add_nothing, 1, {1}, signal[0]);
      rocshmem_fence();
    }
    if (flag == Flag::HostsSignal)
      rocshmem_putmem_signal(inbox.at(), outbox.at(), bytes, signal[0], 1, ROCSHMEM_SIGNAL_ADD, 1);
    else
      run(put_with_signals, 1, {32}, inbox.at(), outbox.at(), bytes, puts, signal[0], flag);
    await_post(named("seen").c_str());
    rocshmem_quiet();
    printf("put %zu bytes in %llu modelled us\n", bytes * puts,
           static_cast<unsigned long long>(card_count("modelled_us")));
  } else {
    card_restart_counts(false);
    post(named("waiting").c_str());
    rocshmem_uint64_wait_until(signal[0], ROCSHMEM_CMP_EQ, puts);
    trips = card_count("trips");
    post(named("seen").c_str());
    CHECK_MEMORY(inbox.at(), pattern(bytes * puts, 0, 1));
  }
  return trips;
}

} // namespace

// The runner counts the writes in flight, and benches/modelled_card.py reads the time.
CASE(card_signals, puts_of_8_kib_with_signals) { send_and_check(8192, atoi(setting("PUTS"))); }

CASE(card_atomics, puts_of_8_kib_with_plain_atomics) {
  send_and_check(8192, atoi(setting("PUTS")), Flag::Atomic);
}

CASE(card_trips, a_put_with_a_signal_is_one) {
  for (const size_t bytes : {8, 8192, 600 << 10}) {
    note("%zu bytes", bytes);
    CHECK_EQ(send_and_check(bytes, 1), me);
    CHECK_EQ(send_and_check(bytes, 1, Flag::HostsSignal), me);
  }
}

// The data waits until the target has confirmed the atomic.
CASE(card_trips, a_fence_of_the_host_orders_two_kernels) {
  const uint64_t trips = send_and_check(300 << 10, 1, Flag::SignalAfterFence);
  CHECK(me == 0 || trips >= 3);
}
