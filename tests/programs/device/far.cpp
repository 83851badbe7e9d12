// What holds for kernels only if every other PE is far. There are three PEs.
#include "route.hpp"
#include "stopped.hpp"

namespace {

constexpr unsigned PAGE_WORDS = 2048;

// Its puts take more memory than a peer's queue may have, so it has to wait for that peer.
KERNEL void fill(uint32_t *pages, const uint32_t *source, uint64_t *begun, unsigned count, int pe) {
  rocshmem_ctx_t ctx;
  DEVICE_CHECK_EQ(rocshmem_wg_ctx_create(0, &ctx), 0);
  for (unsigned i = 0; i < count; i++) {
    rocshmem_ctx_uint32_put_nbi(ctx, pages + i % 2 * PAGE_WORDS, source, PAGE_WORDS, pe);
    rocshmem_uint64_atomic_set(begun, i + 1, 0);
  }
  rocshmem_ctx_quiet(ctx);
  rocshmem_wg_ctx_destroy(&ctx);
}

// Each block holds a slot of the ring while it waits.
KERNEL void ask(uint64_t *sum, const uint32_t *page, uint64_t *begun, int pe) {
  rocshmem_uint64_atomic_inc(begun, 0);
  if (block_id() == 0)
    return (void)rocshmem_uint64_atomic_fetch_add(sum, 5, pe);
  uint32_t got[3];
  rocshmem_uint32_get(got, page, 3, pe);
  for (unsigned i = 0; i < 3; i++)
    DEVICE_CHECK_EQ(got[i], token(pe, 0, i));
}

// Goes round the ring more than twice.
KERNEL void work(uint64_t *sum, uint32_t *large, unsigned words, int pe) {
  rocshmem_ctx_t ctx;
  DEVICE_CHECK_EQ(rocshmem_wg_ctx_create(0, &ctx), 0);
  for (uint64_t round = 1; round <= 5; round++) {
    for (unsigned i = 0; i < 500; i++)
      rocshmem_ctx_uint64_atomic_add(ctx, sum, 1, pe);
    rocshmem_ctx_quiet(ctx);
    DEVICE_CHECK_EQ(rocshmem_uint64_atomic_fetch(sum, pe), 500 * round);
  }
  rocshmem_uint32_put_nbi(large, large, words, pe);
  rocshmem_pe_quiet(&pe, 1);
  // So a source that was still in use would show.
  for (unsigned i = 0; i < words; i++)
    large[i] = ~large[i];
  rocshmem_wg_ctx_destroy(&ctx);
}

// Every thread of block 0 sends a value and then its flag, with no fence. Block 1 takes the left
// neighbour's.
KERNEL void hand_over(Route route, uint64_t *values, uint64_t *flags, uint64_t rounds) {
  uint64_t *value = values + thread_id(), *flag = flags + thread_id();
  for (uint64_t round = 1, seen = 0; round <= rounds; round = 1 + (block_id() ? seen : round)) {
    if (block_id() == 0) {
      rocshmem_uint64_p(value, round, route.next());
      rocshmem_uint64_p(flag, round, route.next());
      continue;
    }
    rocshmem_uint64_wait_until(flag, ROCSHMEM_CMP_GE, round);
    seen = rocshmem_signal_fetch(flag);
    DEVICE_CHECK_EQ(rocshmem_signal_fetch(value) >= seen, true);
  }
}

// The receiver waits on the data of the second put, and then looks at the signal of the first. A
// put that has a signal of its own needs a fence for that.
KERNEL void signal_then_put(Route route, uint64_t *inbox, uint64_t *outbox, uint64_t *signals,
                            unsigned words, uint64_t round) {
  if (block_id() == 0) {
    const int pe = route.next();
    outbox[words - 1] = round;
    rocshmem_uint64_put_signal_nbi(inbox, outbox, words, signals, 1, ROCSHMEM_SIGNAL_ADD, pe);
    if (round % 2 == 0)
      return rocshmem_uint64_put_nbi(inbox + words, outbox, words, pe);
    rocshmem_fence();
    return rocshmem_uint64_put_signal_nbi(inbox + words, outbox, words, signals + 1, 1,
                                          ROCSHMEM_SIGNAL_ADD, pe);
  }
  rocshmem_uint64_wait_until(inbox + 2 * words - 1, ROCSHMEM_CMP_EQ, round);
  DEVICE_CHECK_EQ(rocshmem_signal_fetch(signals), round);
}

} // namespace

CASE(far, a_stopped_pe_delays_no_other_and_no_other_context) {
  constexpr unsigned PUTS = 3000, LARGE = 50000, PAGE = PAGE_WORDS * sizeof(uint32_t);
  const Buffer pages(2 * PAGE), offered(PAGE), own(PAGE, Buffer::Device);
  const Buffer large(LARGE * sizeof(uint32_t));
  const Signals words(3);
  const Stream filling, asking, working;
  upload(offered.at(), tokens(me, 0, PAGE_WORDS));
  upload(own.at(), tokens(me, 1, PAGE_WORDS));
  upload(large.at(), tokens(me, 2, LARGE));
  const auto launch_all = [&](unsigned puts, int pe, auto between) {
    launch(ask, 2, {1}, asking, words[0], offered.at<uint32_t>(), words[1], pe);
    launch(fill, 1, {1}, filling, pages.at<uint32_t>(), own.at<uint32_t>(), words[2], puts, pe);
    between();
    launch(work, 1, {1}, working, words[0], large.at<uint32_t>(), LARGE, 1);
    working.sync();
  };
  const auto sync_all = [&] { filling.sync(), asking.sync(); };
  // A kernel's first launch may wait for those that are running.
  if (me == 0) {
    launch_all(1, 0, [] {});
    sync_all();
    upload(large.at(), tokens(me, 2, LARGE));
    rocshmem_uint64_atomic_set(words[0], 0, 1);
    rocshmem_uint64_atomic_set(words[1], 0, 0);
  }
  while_the_last_pe_is_stopped(
      "kernels", [] {},
      [&] {
        launch_all(PUTS, npes - 1, [&] {
          rocshmem_uint64_wait_until(words[1], ROCSHMEM_CMP_EQ, 2);
          rocshmem_uint64_wait_until(words[2], ROCSHMEM_CMP_GE, 1100);
        });
        CHECK(rocshmem_uint64_atomic_fetch(words[2], 0) < PUTS);
      });
  sync_all();
  rocshmem_barrier_all();
  if (me == 1)
    CHECK_MEMORY(large.at(), tokens(0, 2, LARGE));
  if (!last())
    return;
  CHECK_EQ(load(words[0]), 5);
  for (unsigned page : {0, 1})
    CHECK_MEMORY(pages.at(page * PAGE), tokens(0, 1, PAGE_WORDS));
}

// The target applies the puts of different threads together.
CASE(far, each_threads_puts_keep_their_order_without_a_fence) {
  constexpr unsigned THREADS = 96;
  const Signals values(THREADS), flags(THREADS);
  run(hand_over, 2, {THREADS}, Route(), values[0], flags[0], 40);
}

CASE(far, a_put_stays_behind_an_earlier_signal) {
  constexpr unsigned WORDS = 20000;
  const Signals inbox(2 * WORDS), outbox(WORDS), signals(2);
  for (uint64_t round = 1; round <= 10; round++) {
    run(signal_then_put, 2, {1}, Route(), inbox[0], outbox[0], signals[0], WORDS, round);
    rocshmem_barrier_all();
  }
}
