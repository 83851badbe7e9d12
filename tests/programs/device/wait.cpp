// Waits, tests and signals.
#include "deprecated.hpp"
#include "route.hpp"

namespace {

constexpr size_t NONE = SIZE_MAX;

// `values` holds three rising values.
#define COMPARE(N, T)                                                                              \
  KERNEL void compare_##N(void *raw) {                                                             \
    T *values = static_cast<T *>(raw);                                                             \
    const int cmps[] = {ROCSHMEM_CMP_EQ, ROCSHMEM_CMP_NE, ROCSHMEM_CMP_GT,                         \
                        ROCSHMEM_CMP_GE, ROCSHMEM_CMP_LT, ROCSHMEM_CMP_LE};                        \
    const int which = thread_id() / 9, a = thread_id() / 3 % 3, b = thread_id() % 3;               \
    const bool holds[] = {a == b, a != b, (a > b), a >= b, (a < b), a <= b};                       \
    DEVICE_CHECK_EQ(rocshmem_##N##_test(values + a, cmps[which], values[b]), holds[which]);        \
    if (holds[which])                                                                              \
      rocshmem_##N##_wait_until(values + a, cmps[which], values[b]);                               \
  }
ALL_TYPES(COMPARE)

// No wait here may block: each has its answer in memory, or is for an empty set.
#define SETS(N, T)                                                                                 \
  KERNEL void sets_##N(void *raw) {                                                                \
    T *v = static_cast<T *>(raw);                                                                  \
    T turned[] = {v[2], v[1], v[0]};                                                               \
    const int none[] = {0, 0, 0}, first[] = {7, 0, 0}, outer[] = {1, 0, -1}, all[] = {1, 1, 1};    \
    const int EQ = ROCSHMEM_CMP_EQ, GE = ROCSHMEM_CMP_GE;                                          \
    const struct {                                                                                 \
      size_t count;                                                                                \
      const int *status;                                                                           \
      int cmp;                                                                                     \
      size_t lowest, found;                                                                        \
    } rows[] = {{0, nullptr, EQ, NONE, 0}, {3, all, EQ, NONE, 0},                                  \
                {3, nullptr, EQ, 1, 1},    {3, none, GE, 1, 2},                                    \
                {3, first, GE, 1, 2},      {3, outer, GE, 1, 1},                                   \
                {2, nullptr, GE, 1, 1},    {3, first, ROCSHMEM_CMP_NE, 2, 1}};                     \
    const auto [count, status, cmp, lowest, found] = rows[thread_id()];                            \
    size_t one[] = {NONE, NONE, NONE}, each[] = {NONE, NONE, NONE};                                \
    const size_t choices = found > 1 ? found : 1;                                                  \
    DEVICE_CHECK(rocshmem_##N##_wait_until_any(v, count, status, cmp, v[1]) - lowest < choices);   \
    DEVICE_CHECK(rocshmem_##N##_wait_until_any_vector(v, count, status, cmp, turned) - lowest <    \
                 choices);                                                                         \
    DEVICE_CHECK_EQ(rocshmem_##N##_wait_until_some(v, count, one, status, cmp, v[1]), found);      \
    DEVICE_CHECK_EQ(rocshmem_##N##_wait_until_some_vector(v, count, each, status, cmp, turned),    \
                    found);                                                                        \
    for (size_t i = 0; i < 3; i++)                                                                 \
      DEVICE_CHECK(one[i] == (i < found ? lowest + i : NONE) && each[i] == one[i]);                \
    if (found == 0 || status == first || status == outer) {                                        \
      rocshmem_##N##_wait_until_all(v, count, status, found ? GE : EQ, v[1]);                      \
      rocshmem_##N##_wait_until_all_vector(v, count, status, found ? GE : EQ, turned);             \
    }                                                                                              \
  }
SAMPLED_TYPES(SETS)
constexpr unsigned SET_ROWS = 8;

void with_rising_values(Type type, void (*kernel)(void *), unsigned threads) {
  note("%s", type.name);
  const Buffer values(3 * type.size);
  for (int i = 0; i < 3; i++) {
    const uint64_t bits = rising_value(type, i);
    gpu_copy(values.at(i * type.size), &bits, type.size);
  }
  run(kernel, 1, {threads}, values.at());
}

// Every one of five variables is ready, and the middle one is masked.
KERNEL void ask_again_and_again(uint64_t *zeros) {
  const int status[] = {0, 0, 1, 0, 0};
  unsigned given = 0;
  for (int round = 0; round < 500 && given != 0b11011; round++)
    given |= 1u << rocshmem_uint64_wait_until_any(zeros, 5, status, ROCSHMEM_CMP_EQ, 0);
  DEVICE_CHECK_EQ(given, 0b11011);
}

constexpr int FORMS = 8;

// Block 1 sets the next PE's variables only once block 0 there is about to wait for them. The
// first of each three is masked, and is set early to tempt the wait.
KERNEL void wait_for_a_peer(Route route, uint64_t *variables, uint64_t *ready) {
  const int EQ = ROCSHMEM_CMP_EQ, status[] = {1, 0, 0};
  for (int form = 0; form < FORMS; form++) {
    uint64_t *v = variables + 3 * form;
    const uint64_t value = token(block_id() == 0 ? route.rank : route.next(), form, 0);
    const bool both = form < 2;
    if (block_id() == 1) {
      rocshmem_uint64_wait_until(ready, EQ, form + 1);
      if (both)
        rocshmem_uint64_p(v + 1, value, route.next());
      rocshmem_signal_set(v + 2, value, route.next());
      continue;
    }
    uint64_t values[] = {value, value, value};
    size_t indices[3] = {};
    if (!both)
      v[0] = value;
    rocshmem_signal_add(ready, 1, route.previous());
    if (form == 0)
      rocshmem_uint64_wait_until_all(v, 3, status, EQ, value);
    else if (form == 1)
      rocshmem_uint64_wait_until_all_vector(v, 3, status, EQ, values);
    else if (form == 2)
      DEVICE_CHECK_EQ(rocshmem_uint64_wait_until_any(v, 3, status, EQ, value), 2);
    else if (form == 3)
      DEVICE_CHECK_EQ(rocshmem_uint64_wait_until_any_vector(v, 3, status, EQ, values), 2);
    else if (form == 4)
      DEVICE_CHECK_EQ(rocshmem_uint64_wait_until_some(v, 3, indices, status, EQ, value), 1);
    else if (form == 5)
      DEVICE_CHECK_EQ(rocshmem_uint64_wait_until_some_vector(v, 3, indices, status, EQ, values), 1);
    else if (form == 6)
      rocshmem_uint64_wait_until(v + 2, EQ, value);
    else
      DEVICE_CHECK_EQ(rocshmem_signal_wait_until(v + 2, ROCSHMEM_CMP_NE, 0), value);
    DEVICE_CHECK_EQ(indices[0], form == 4 || form == 5 ? 2 : 0);
    DEVICE_CHECK_EQ(v[1], both ? value : 0);
    DEVICE_CHECK_EQ(v[2], value);
  }
}

KERNEL void send_signals(Route route, uint64_t *words) {
  const Path path(route);
  CALL(path, signal_add, words, token(route.rank, 0, thread_id()), route.next());
  if (thread_id() == 0) {
    CALL(path, signal_set, words + 1, 5, route.next());
    CALL(path, fence);
    CALL(path, signal_set, words + 1, token(route.rank, 1, 0), route.next());
  }
}

// Every thread changes the word between fetches, and yet all callers must get one value.
KERNEL void fetch_together(Scope scope, uint64_t *word) {
  SHARED uint64_t seen[1024];
  const Callers callers(scope);
  const uint64_t start = rocshmem_signal_fetch(word);
  for (unsigned round = 1; round <= 3; round++) {
    rocshmem_signal_add(word, 1, rocshmem_my_pe());
    const uint64_t value =
        scope == Scope::Wave ? rocshmem_signal_fetch_wave(word) : rocshmem_signal_fetch_wg(word);
    seen[thread_id()] = value;
    callers.sync();
    const uint64_t first = seen[thread_id() - callers.index];
    DEVICE_CHECK_EQ(value, first);
    DEVICE_CHECK(callers.index != 0 || value >= start + round);
    callers.sync();
  }
}

} // namespace

CASE(wait, every_comparison_and_type) {
#define CHECK_COMPARE(N, T) with_rising_values(TYPE(N, T), compare_##N, 6 * 3 * 3);
  ALL_TYPES(CHECK_COMPARE)
}

CASE(wait, sets_and_masks) {
#define CHECK_SETS(N, T) with_rising_values(TYPE(N, T), sets_##N, SET_ROWS);
  SAMPLED_TYPES(CHECK_SETS)
}

CASE(wait, no_ready_index_is_starved) {
  const Signals zeros(5);
  run(ask_again_and_again, 1, {1}, zeros[0]);
}

CASE(wait, every_form_waits) {
  const Signals variables(3 * FORMS), ready(1);
  run(wait_for_a_peer, 2, {1}, Route(), variables[0], ready[0]);
}

CASE(wait, signals_alone) {
  for_each_route([](const Route &route) {
    const Signals words(2);
    if (route.has_me())
      run(send_signals, 1, {70}, route, words[0]);
    rocshmem_barrier_all();
    uint64_t sum = 0;
    for (unsigned i = 0; route.has_me() && i < 70; i++)
      sum += token(route.previous(), 0, i);
    CHECK_EQ(load(words[0]), sum);
    CHECK_EQ(load(words[1]), route.has_me() ? token(route.previous(), 1, 0) : 0);
  });
}

CASE(wait, callers_fetch_one_value) {
  const Signals word(1);
  for (Shape shape : SHAPES)
    for (Scope scope : {Scope::Wave, Scope::Block}) {
      store(word[0], uint64_t{token(me, shape.x, 0)} << 20);
      run(fetch_together, 1, shape, scope, word[0]);
    }
}
