// Puts and gets of bytes.
#include "deprecated.hpp"
#include "transfers.hpp"

namespace {

TRANSFER_CALLS(Untyped, void, putmem, getmem)

constexpr unsigned WORDS = 300, OWN_WORDS = 5;

// No barrier here: a call must wait for its source to be written and its result to have landed.
KERNEL void through_shared_memory(Route route, Scope scope, uint32_t *slots) {
  SHARED uint32_t words[WORDS];
  const Path path(route);
  const Callers callers(scope);
  for (unsigned round = 0; callers.have_turn(0) && round < 4; round++) {
    for (unsigned i = callers.mirror(); i < WORDS; i += callers.size)
      words[i] = token(route.rank, round, i);
    CALL_AT(scope, path, putmem, slots + round * WORDS, words, sizeof words, route.next());
    for (unsigned i = callers.mirror(); i < WORDS; i += callers.size)
      words[i] = 0;
    CALL(path, quiet);
    CALL_AT(scope, path, getmem, words, slots + round * WORDS, sizeof words, route.next());
    for (unsigned i = callers.mirror(); i < WORDS; i += callers.size)
      DEVICE_CHECK_EQ(words[i], token(route.rank, round, i));
  }
}

KERNEL void through_the_stack(Route route, uint32_t *slots) {
  const Path path(route);
  const unsigned first = thread_id() * OWN_WORDS;
  uint32_t out[OWN_WORDS], in[OWN_WORDS] = {};
  for (unsigned i = 0; i < OWN_WORDS; i++)
    out[i] = token(route.rank, 0, first + i);
  CALL(path, putmem, slots + first, out, sizeof out, route.next());
  CALL(path, quiet);
  CALL(path, getmem, in, slots + first, sizeof in, route.next());
  for (unsigned i = 0; i < OWN_WORDS; i++)
    DEVICE_CHECK_EQ(in[i], out[i]);
}

KERNEL void move_nothing(Route route) {
  const Path path(route);
  for (int scope = 0; scope < 3; scope++) {
    CALL_AT(Scope(scope), path, putmem, nullptr, nullptr, 0, route.next());
    CALL_AT(Scope(scope), path, getmem, nullptr, nullptr, 0, route.next());
  }
}

void check_tokens(const Route &route, const uint32_t *slots, unsigned round, unsigned count) {
  Bytes expected = blank(count * sizeof(uint32_t));
  for (unsigned i = 0; route.has_me() && i < count; i++)
    reinterpret_cast<uint32_t *>(expected.data())[i] = token(route.previous(), round, i);
  CHECK_MEMORY(slots, expected);
}

} // namespace

CASE(rma, every_form_in_every_block) {
  Transfers transfers(1);
  size_t skew = 0;
  for (Verb verb : VERBS)
    for (Scope scope : SCOPES)
      for (size_t size : {0, 1, 24, 1031})
        skew++, transfers.add(verb, scope, size, skew % 3 * 4, skew % 5 * 3);
  for_each_route([&](const Route &route) {
    for (Shape shape : SHAPES) {
      note("block %ux%ux%u, context %d", shape.x, shape.y, shape.z, route.with_ctx);
      transfers.check(make_transfers<Untyped>, route, shape);
    }
  });
}

#if defined(__HIP__)
CASE(rma, by_some_lanes) {
  Transfers transfers(1);
  size_t skew = 0;
  for (Verb verb : VERBS)
    for (size_t size : {0, 8, 24, 1024, 20011})
      skew++, transfers.add(verb, Scope::Wave, size, skew % 2 * 8, skew % 4 == 3);
  for_some_lanes(
      [&](const Route &route) { transfers.check(make_transfers<Untyped>, route, {128}); });
}

KERNEL void fetch_by_some_lanes(uint64_t mask, const uint64_t *signal, uint64_t value) {
  if (Lanes(mask).has_me)
    DEVICE_CHECK_EQ(rocshmem_signal_fetch_wave(signal), value);
}

CASE(rma, signal_fetch_by_some_lanes) {
  const Signals words(1);
  for_some_lanes([&](const Route &route) {
    store(words[0], ~route.lanes);
    run(fetch_by_some_lanes, 1, {128}, route.lanes, words[0], ~route.lanes);
  });
}
#endif

CASE(rma, every_misalignment) {
  for (Scope scope : SCOPES) {
    note("scope %d", int(scope));
    Transfers transfers(1);
    for (Verb verb : {Verb::Put, Verb::Get})
      for (size_t skews = 0; skews < 256; skews++)
        for (size_t size : {1 + noise(0, 0, skews) % 40, 200 + noise(0, 1, skews) % 400})
          transfers.add(verb, scope, size, skews / 16, skews % 16);
    transfers.check(make_transfers<Untyped>, Route(), {70});
  }
}

// Long enough for every stage of an unrolled copy, in the largest block.
CASE(rma, large) {
  Transfers transfers(1);
  for (Verb verb : {Verb::Put, Verb::Get, Verb::Signal})
    for (Scope scope : SCOPES)
      for (size_t skew : {0, 1, 8})
        transfers.add(verb, scope, scope == Scope::Block ? 300007 : 20011, 0, skew);
  transfers.check(make_transfers<Untyped>, Route(), {1024});
}

CASE(rma, local_side_in_shared_memory) {
  for_each_route([](const Route &route) {
    for (Scope scope : SCOPES) {
      note("scope %d, context %d", int(scope), route.with_ctx);
      const Buffer slots(4 * WORDS * sizeof(uint32_t));
      if (route.has_me())
        run(through_shared_memory, 1, {50, 3}, route, scope, slots.at<uint32_t>());
      rocshmem_barrier_all();
      for (unsigned round = 0; round < 4; round++)
        check_tokens(route, slots.at<uint32_t>() + round * WORDS, round, WORDS);
    }
  });
}

CASE(rma, local_side_on_the_stack) {
  for_each_route([](const Route &route) {
    const Buffer slots(70 * OWN_WORDS * sizeof(uint32_t));
    if (route.has_me())
      run(through_the_stack, 1, {70}, route, slots.at<uint32_t>());
    rocshmem_barrier_all();
    check_tokens(route, slots.at<uint32_t>(), 0, 70 * OWN_WORDS);
  });
}

CASE(rma, no_bytes_need_no_buffers) { run(move_nothing, 1, {70}, Route()); }
