// Atomics: each operation's result, and that none is lost to another thread, PE or host.
#include "route.hpp"

namespace {

// Each thread owns one word on the next PE, so it knows what every call must return.
constexpr unsigned THREADS = 3;

template <class T> HOST_DEVICE T sample(int rank, unsigned step, unsigned thread) {
  const uint64_t bits = uint64_t{token(rank, step, thread)} << 32 | token(rank, thread, ~step);
  return std::is_integral_v<T> ? T(bits) : T(int32_t(bits)) / 8;
}

template <class T> DEVICE T wrapping_sum(T a, T b) { return T(uint64_t(a) + uint64_t(b)); }

#define ATOMIC(N, op, ...) CALL(path, N##_atomic_##op, word, ##__VA_ARGS__, route.next())
#define OPEN(T)                                                                                    \
  const Path path(route);                                                                          \
  T *word = static_cast<T *>(words) + thread_id();                                                 \
  const T a = sample<T>(route.rank, 1, thread_id()), b = sample<T>(route.rank, 2, thread_id());    \
  const T end = sample<T>(route.rank, 0, thread_id());

#define EXTENDED(N, T)                                                                             \
  KERNEL void extended_##N(Route route, void *words) {                                             \
    OPEN(T)                                                                                        \
    ATOMIC(N, set, a);                                                                             \
    DEVICE_CHECK(ATOMIC(N, fetch) == a);                                                           \
    DEVICE_CHECK(ATOMIC(N, swap, b) == a);                                                         \
    DEVICE_CHECK(ATOMIC(N, swap, end) == b);                                                       \
  }
EXTENDED_ATOMIC_TYPES(EXTENDED)

#define STANDARD(N, T)                                                                             \
  KERNEL void standard_##N(Route route, void *words) {                                             \
    OPEN(T)                                                                                        \
    T now = (T)0xEEEEEEEEEEEEEEEE;                                                                 \
    DEVICE_CHECK_EQ(ATOMIC(N, fetch_add, a), now);                                                 \
    ATOMIC(N, add, b);                                                                             \
    now = wrapping_sum(now, wrapping_sum(a, b));                                                   \
    DEVICE_CHECK_EQ(ATOMIC(N, fetch_inc), now);                                                    \
    ATOMIC(N, inc);                                                                                \
    now = wrapping_sum(now, (T)2);                                                                 \
    /* Only the top bit keeps the first from matching. */                                          \
    DEVICE_CHECK_EQ(ATOMIC(N, compare_swap, now ^ (T)(1ull << (8 * sizeof(T) - 1)), a), now);      \
    DEVICE_CHECK_EQ(ATOMIC(N, compare_swap, now, end), now);                                       \
  }
STANDARD_ATOMIC_TYPES(STANDARD)

#define BITWISE(N, T)                                                                              \
  KERNEL void bitwise_##N(Route route, void *words) {                                              \
    OPEN(T)                                                                                        \
    T now = (T)0xEEEEEEEEEEEEEEEE;                                                                 \
    DEVICE_CHECK_EQ(ATOMIC(N, fetch_and, a), now);                                                 \
    ATOMIC(N, or, b);                                                                              \
    now = (now & a) | b;                                                                           \
    DEVICE_CHECK_EQ(ATOMIC(N, fetch_xor, a), now);                                                 \
    ATOMIC(N, and, end);                                                                           \
    now = (now ^ a) & end;                                                                         \
    DEVICE_CHECK_EQ(ATOMIC(N, fetch_or, b), now);                                                  \
    ATOMIC(N, xor, (now | b) ^ end);                                                               \
  }
BITWISE_ATOMIC_TYPES(BITWISE)

template <class T>
void check_kernel(const char *name, void (*kernel)(Route, void *), const Route &route) {
  note("%s, context %d", name, route.with_ctx);
  const Buffer words(THREADS * sizeof(T));
  if (route.has_me())
    run(kernel, 1, {THREADS}, route, words.at());
  rocshmem_barrier_all();
  Bytes expected = blank(THREADS * sizeof(T));
  for (unsigned i = 0; route.has_me() && i < THREADS; i++)
    reinterpret_cast<T *>(expected.data())[i] = sample<T>(route.previous(), 0, i);
  CHECK_MEMORY(words.at(), expected);
}

constexpr unsigned BLOCKS = 3, CROWD = 70, DRAWS = 4;

// Each ticket is drawn once, so each mark is made once.
KERNEL void draw_tickets(uint64_t *counter, uint64_t *swapped, uint64_t *mixed, unsigned *marks) {
  for (unsigned draw = 0; draw < DRAWS; draw++) {
    const uint64_t ticket = rocshmem_uint64_atomic_fetch_inc(counter, 0);
    rocshmem_uint_atomic_inc(marks + ticket, 0);
    rocshmem_uint64_atomic_xor(mixed, token(0, 0, ticket), 0);
  }
  for (uint64_t guess = 0, seen; thread_id() < DRAWS; guess = seen)
    if ((seen = rocshmem_uint64_atomic_compare_swap(swapped, guess, guess + 1, 0)) == guess)
      break;
}

// It goes on until its host has finished, so that the two always overlap.
KERNEL void add_until_stopped(uint64_t *sum, uint64_t *bits, uint64_t *tally, uint64_t *stop) {
  const int pe = rocshmem_my_pe();
  do {
    rocshmem_uint64_atomic_add(sum, 1, 0);
    rocshmem_uint64_atomic_xor(bits, uint64_t{1} << 63, 0);
    rocshmem_uint64_atomic_inc(tally, pe);
    relax();
  } while (!rocshmem_uint64_test(stop, ROCSHMEM_CMP_EQ, 1));
}

} // namespace

CASE(atomic, every_operation_and_type) {
  for_each_route([](const Route &route) {
#define CHECK_EXTENDED(N, T) check_kernel<T>("extended " #N, extended_##N, route);
#define CHECK_STANDARD(N, T) check_kernel<T>("standard " #N, standard_##N, route);
#define CHECK_BITWISE(N, T) check_kernel<T>("bitwise " #N, bitwise_##N, route);
    EXTENDED_ATOMIC_TYPES(CHECK_EXTENDED)
    STANDARD_ATOMIC_TYPES(CHECK_STANDARD)
    BITWISE_ATOMIC_TYPES(CHECK_BITWISE)
  });
}

CASE(atomic, all_threads_on_one_word) {
  const size_t tickets = BLOCKS * CROWD * DRAWS * npes;
  const Buffer marks(tickets * sizeof(unsigned));
  const Signals words(3);
  run(draw_tickets, BLOCKS, {CROWD}, words[0], words[1], words[2], marks.at<unsigned>());
  rocshmem_barrier_all();
  if (me != 0)
    return;
  Bytes once = blank(tickets * sizeof(unsigned));
  uint64_t mixed = 0;
  for (size_t i = 0; i < tickets; i++) {
    reinterpret_cast<unsigned *>(once.data())[i]++;
    mixed ^= token(0, 0, i);
  }
  CHECK_MEMORY(marks.at(), once);
  CHECK_EQ(load(words[0]), tickets);
  CHECK_EQ(load(words[1]), BLOCKS * DRAWS * npes);
  CHECK_EQ(load(words[2]), mixed);
}

// Every thread of every PE draws a ticket at PE 0, and trades a word of its own at the next PE.
KERNEL void relax_and_trade(uint64_t *counter, uint64_t *sum, int *words, int next) {
  rocshmemx_relaxed_fetch_add(sum, rocshmemx_relaxed_fetch_add(counter, 3, 0), 0);
  int *word = words + thread_id();
  const int mine = int(token(next, 0, thread_id()));
  DEVICE_CHECK_EQ(rocshmemx_relaxed_swap(word, -5, next), int(0xEEEEEEEE));
  DEVICE_CHECK_EQ(rocshmemx_relaxed_compare_swap(word, -4, 1, next), -5);
  DEVICE_CHECK_EQ(rocshmemx_relaxed_compare_swap(word, -5, mine, next), -5);
}

CASE(atomic, relaxed) {
  constexpr unsigned threads = 70;
  const Signals counts(2);
  const Buffer words(threads * sizeof(int));
  run(relax_and_trade, 1, {threads}, counts[0], counts[1], words.at<int>(), right());
  rocshmem_barrier_all();
  for (unsigned thread = 0; thread < threads; thread++)
    CHECK_EQ(load(words.at<int>() + thread), int(token(me, 0, thread)));
  const uint64_t tickets = me == 0 ? threads * npes : 0;
  CHECK_EQ(load(counts[0]), 3 * tickets);
  CHECK_EQ(load(counts[1]), 3 * tickets * (tickets - 1) / 2);
}

CASE(atomic, kernels_against_hosts) {
  constexpr int HOST_ROUNDS = 7;
  const Signals words(4);
  uint64_t *sum = words[0], *bits = words[1], *tally = words[2], *stop = words[3];
  const Stream stream;
  launch(add_until_stopped, 1, {5}, stream, sum, bits, tally, stop);
  rocshmem_uint64_wait_until(tally, ROCSHMEM_CMP_GT, 0);
  for (int round = 0; round < HOST_ROUNDS; round++) {
    rocshmem_uint64_atomic_add(sum, 1000, 0);
    rocshmem_uint64_atomic_fetch_xor(bits, uint64_t{1} << (me * HOST_ROUNDS + round) % 63, 0);
  }
  rocshmem_uint64_atomic_set(stop, 1, me);
  stream.sync();
  rocshmem_barrier_all();

  uint64_t by_kernels = 0, by_hosts = 0;
  for (int pe = 0; pe < npes; pe++)
    by_kernels += rocshmem_uint64_g(tally, pe);
  for (int i = 0; i < npes * HOST_ROUNDS; i++)
    by_hosts ^= uint64_t{1} << i % 63;
  CHECK_EQ(rocshmem_uint64_g(sum, 0), by_kernels + 1000 * HOST_ROUNDS * npes);
  CHECK_EQ(rocshmem_uint64_g(bits, 0), by_kernels << 63 | by_hosts);
}
