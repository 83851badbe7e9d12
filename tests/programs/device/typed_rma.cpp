// Puts and gets under their typed names.
#include "transfers.hpp"

namespace {

#define DEFINE(N, T) TRANSFER_CALLS(Calls_##N, T, N##_put, N##_get)
SAMPLED_TYPES(DEFINE)
#undef DEFINE

void check_forms(const char *name, size_t width, Transfers::Kernel kernel, const Route &route) {
  note("%s, context %d", name, route.with_ctx);
  Transfers transfers(width);
  for (Verb verb : VERBS)
    for (Scope scope : SCOPES)
      transfers.add(verb, scope, 37, width, 0);
  transfers.check(kernel, route, {70});
}

constexpr unsigned THREADS = 35;
// Each type has a row, with room for the widest.
constexpr size_t ROW = (THREADS + 1) * 8;

#define WIDTH(N, T) sizeof(T),
constexpr size_t WIDTHS[] = {ALL_TYPES(WIDTH)};

KERNEL void move_values(Route route, const uint8_t *source, uint8_t *put, uint8_t *got) {
  const Path path(route);
  const unsigned i = thread_id();
#define MOVE(N, T)                                                                                 \
  CALL(path, N##_p, (T *)put + i, ((const T *)source)[i], route.next());                           \
  ((T *)got)[i] = CALL(path, N##_g, (const T *)source + i, route.next());                          \
  source += ROW, put += ROW, got += ROW;
  ALL_TYPES(MOVE)
  CALL(path, quiet);
}

Bytes rows_from(int pe, int round, size_t size) {
  const Bytes all = pattern(size, pe, round);
  Bytes rows = blank(size);
  for (size_t row = 0; row < size / ROW; row++)
    paste(rows, row * ROW, slice(all, row * ROW, THREADS * WIDTHS[row]));
  return rows;
}

} // namespace

CASE(rma, typed_names) {
  for_each_route([](const Route &route) {
#define CHECK_TYPE(N, T) check_forms(#N, sizeof(T), make_transfers<Calls_##N>, route);
    SAMPLED_TYPES(CHECK_TYPE)
  });
}

CASE(rma, single_values) {
  for_each_route([](const Route &route) {
    const size_t size = sizeof WIDTHS / sizeof *WIDTHS * ROW;
    const int round = next_round();
    const Buffer source(size), put(size), got(size, Buffer::Device);
    upload(source.at(), pattern(size, me, round));
    rocshmem_barrier_all();
    if (route.has_me())
      run(move_values, 1, {THREADS}, route, source.at(), put.at(), got.at());
    rocshmem_barrier_all();
    CHECK_MEMORY(put.at(),
                 route.has_me() ? rows_from(route.previous_pe(), round, size) : blank(size));
    if (route.has_me())
      CHECK_MEMORY(got.at(), rows_from(route.next_pe(), round, size));
  });
}
