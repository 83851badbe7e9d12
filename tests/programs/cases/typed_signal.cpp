// The host's signal calls and its question about LDS, under both names.
#include "deprecated.hpp"
#include "harness.hpp"
#include "names.hpp"

namespace {

const Twins<void, void *, const void *, size_t, uint64_t *, uint64_t, int, int> put_signal =
    TWINS(putmem_signal);

// Nothing but the signals orders a round, and the source is spoilt as soon as the call returns.
void pass_around(const rocshmem_ctx_t *ctx, Buffer::Place place) {
  constexpr size_t SIZES[] = {1, 0, 8, 4099, 300001, 3};
  const Buffer dest(300002), source(300001, place);
  const Signals arrived(1), read(1);
  int round = 0;
  for (const size_t size : SIZES) {
    note("%zu bytes from place %d, %s a context", size, place, ctx ? "with" : "without");
    const bool adds = ++round % 2 == 0;
    const uint64_t total = uint64_t(round) << 33;
    upload(source.at(), pattern(size, me, round));
    put_signal(ctx, dest.at(1), source.at(), size, arrived[0], adds ? uint64_t{1} << 33 : total,
               adds ? ROCSHMEM_SIGNAL_ADD : ROCSHMEM_SIGNAL_SET, right());
    upload(source.at(), blank(size));
    CHECK_EQ(rocshmem_signal_wait_until(arrived[0], ROCSHMEM_CMP_GT, total - (uint64_t{1} << 33)),
             total);
    CHECK_MEMORY(dest.at(1), pattern(size, left(), round));
    put_signal(ctx, nullptr, nullptr, 0, read[0], 1, ROCSHMEM_SIGNAL_ADD, left());
    while (rocshmem_signal_fetch(read[0]) != uint64_t(round))
      dawdle(1);
  }
}

} // namespace

CASE(wait, a_signal_follows_its_put) {
  rocshmem_ctx_t made;
  CHECK_EQ(rocshmem_ctx_create(0, &made), 0);
  pass_around(nullptr, Buffer::Host);
  pass_around(&made, Buffer::Heap);
  rocshmem_ctx_destroy(made);
}

CASE(wait, signals_of_all_pes_add_up) {
  const Buffer slots(npes * sizeof(uint64_t));
  const Signals sum(1);
  const uint64_t value = 1000 + me;
  rocshmem_putmem_signal(slots.at<uint64_t>() + me, &value, sizeof value, sum[0], me + 1,
                         ROCSHMEM_SIGNAL_ADD, npes - 1);
  if (!last())
    return;
  rocshmem_signal_wait_until(sum[0], ROCSHMEM_CMP_EQ, npes * (npes + 1) / 2);
  for (int pe = 0; pe < npes; pe++)
    CHECK_EQ(load(slots.at<uint64_t>() + pe), 1000 + pe);
}

CASE(query, no_lds_is_wanted) {
  CHECK_EQ(rocshmem_query_lds_stage_bytes(), 0);
  CHECK_EQ(rocshmem_query_tdm_lds_bytes(), 0);
}
