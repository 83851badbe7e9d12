// Untyped host transfers: sizes, kinds of local memory, completion and ordering.
#include "harness.hpp"
#include "names.hpp"

CASE(rma, sizes_and_local_memory) {
  int round = 0;
  for (Buffer::Place place : {Buffer::Heap, Buffer::Device, Buffer::Host})
    for (size_t size : {1, 2, 3, 8, 9, 64, 255, 4097, 65539, (1 << 20) + 5, (5 << 20) + 1}) {
      const size_t here = ++round % 5, there = round % 7;
      note("%zu bytes, place %d", size, place);
      const Buffer remote(there + size), source(here + size, place), dest(here + size, place);
      upload(source.at(here), pattern(size, me, round));
      rocshmem_putmem(remote.at(there), source.at(here), size, right());
      rocshmem_getmem(dest.at(here), remote.at(there), size, right());
      CHECK_MEMORY(dest.at(), download(source.at(), here + size));
      rocshmem_sync_all();
      CHECK_MEMORY(remote.at(), blank(there));
      CHECK_MEMORY(remote.at(there), pattern(size, left(), round));
    }
}

CASE(rma, all_pairs_with_each_untyped_form) {
  constexpr size_t size = 1021;
  rocshmem_ctx_t ctx;
  CHECK_EQ(rocshmem_ctx_create(0, &ctx), 0);
  using Copy = Twins<void, void *, const void *, size_t, int>;
  const Copy puts[] = {TWINS(putmem), TWINS(putmem_nbi)};
  const Copy gets[] = {TWINS(getmem), TWINS(getmem_nbi)};
  for (int form = 0; form < 4; form++) {
    note("form %d", form);
    const rocshmem_ctx_t *with = form & 2 ? &ctx : nullptr;
    const Buffer remote(npes * size);
    const Bytes sent = pattern(npes * size, me, form);
    for (int pe = 0; pe < npes; pe++)
      puts[form & 1](with, remote.at(me * size), &sent[pe * size], size, pe);
    with ? rocshmem_ctx_quiet(ctx) : rocshmem_quiet();
    rocshmem_sync_all();
    Bytes back = blank(npes * size);
    for (int pe = 0; pe < npes; pe++) {
      CHECK_MEMORY(remote.at(pe * size), slice(pattern(npes * size, pe, form), me * size, size));
      gets[form & 1](with, &back[pe * size], remote.at(me * size), size, pe);
    }
    with ? rocshmem_ctx_quiet(ctx) : rocshmem_quiet();
    CHECK_BYTES(back, sent);
  }
  rocshmem_ctx_destroy(ctx);
}

CASE(rma, length_zero_ignores_the_pointers) {
  int local = 5;
  rocshmem_putmem(nullptr, nullptr, 0, right());
  rocshmem_getmem(nullptr, nullptr, 0, right());
  rocshmem_int_put_nbi(&local, nullptr, 0, right());
  rocshmem_int_get_nbi(&local, &local, 0, right());
  rocshmem_quiet();
  CHECK_EQ(local, 5);
}

CASE(rma, one_address_as_source_and_dest) {
  constexpr size_t size = 5003;
  const Buffer buffer(size);
  upload(buffer.at(), pattern(size, me, 0));
  rocshmem_putmem(buffer.at(), buffer.at(), size, me);
  rocshmem_getmem(buffer.at(), buffer.at(), size, me);
  CHECK_MEMORY(buffer.at(), pattern(size, me, 0));
  rocshmem_barrier_all();
  if (last())
    for (int pe = 0; pe < npes; pe++)
      rocshmem_putmem(buffer.at(), buffer.at(), size, pe);
  rocshmem_barrier_all();
  CHECK_MEMORY(buffer.at(), pattern(size, npes - 1, 0));
}

// More calls than any staging ring is likely to hold, with no quiet between them.
CASE(rma, barriers_complete_a_flood_of_small_puts) {
  constexpr int count = 1500;
  for (int with_team = 0; with_team < 2; with_team++) {
    const Buffer remote(count * sizeof(int));
    const Bytes sent = pattern(count * sizeof(int), me, with_team);
    const int *values = reinterpret_cast<const int *>(sent.data());
    for (int i = 0; i < count; i++)
      if (i % 3 == 0)
        rocshmem_int_put_nbi(remote.at<int>() + i, values + i, 1, right());
      else
        rocshmem_int_p(remote.at<int>() + i, values[i], right());
    with_team ? rocshmem_barrier(ROCSHMEM_TEAM_WORLD) : rocshmem_barrier_all();
    CHECK_MEMORY(remote.at(), pattern(count * sizeof(int), left(), with_team));
  }
}

CASE(rma, fence_orders_data_before_its_flag) {
  constexpr size_t size = 200003;
  rocshmem_ctx_t ctx;
  CHECK_EQ(rocshmem_ctx_create(0, &ctx), 0);
  const Buffer data(size), source(size, Buffer::Device);
  const Signals flag(1);
  for (int round = 1; round <= 20; round++) {
    note("round %d", round);
    upload(source.at(), pattern(size, me, round));
    if (round % 2) {
      rocshmem_putmem_nbi(data.at(), source.at(), size, right());
      rocshmem_fence();
      rocshmem_uint64_p(flag[0], round, right());
    } else {
      rocshmem_ctx_putmem_nbi(ctx, data.at(), source.at(), size, right());
      rocshmem_ctx_fence(ctx);
      rocshmem_ctx_uint64_atomic_inc(ctx, flag[0], right());
    }
    // No quiet first: a posted operation must make progress while its sender waits.
    rocshmem_uint64_wait_until(flag[0], ROCSHMEM_CMP_EQ, round);
    CHECK_MEMORY(data.at(), pattern(size, left(), round));
    rocshmem_ctx_quiet(ctx);
    rocshmem_barrier_all();
  }
  rocshmem_ctx_destroy(ctx);
}
