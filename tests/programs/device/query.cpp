// What a kernel can ask about its job, its teams and its peers' memory.
#include "deprecated.hpp"
#include "route.hpp"

#include <rocshmem/rocshmemx.h>

namespace {

KERNEL void ask_about_the_job(int me, int npes, rocshmem_team_t world, rocshmem_team_t shared,
                              int shared_rank, int shared_size, void *ctx) {
  DEVICE_CHECK_EQ(rocshmem_my_pe(), me);
  DEVICE_CHECK_EQ(rocshmem_n_pes(), npes);
  DEVICE_CHECK_EQ(rocshmem_ctx_my_pe(ROCSHMEM_CTX_DEFAULT), me);
  DEVICE_CHECK_EQ(rocshmem_ctx_n_pes(ROCSHMEM_CTX_DEFAULT), npes);
  DEVICE_CHECK_EQ(ROCSHMEM_CTX_DEFAULT.ctx_opaque, ctx);
  DEVICE_CHECK_EQ(ROCSHMEM_TEAM_WORLD, world);
  DEVICE_CHECK_EQ(ROCSHMEM_TEAM_SHARED, shared);
  DEVICE_CHECK_EQ(rocshmem_team_my_pe(shared), shared_rank);
  DEVICE_CHECK_EQ(rocshmem_team_n_pes(shared), shared_size);
  int provided = -1;
  rocshmem_query_thread(&provided);
  DEVICE_CHECK_EQ(provided, ROCSHMEM_THREAD_WG_FUNNELED);
}

// Thread `i` asks about PE `i - 1`, so the first and the last are out of range.
KERNEL void ask_about_a_team(Route route, const int *rank_of, const int *pe_of) {
  const bool member = route.rank >= 0;
  const int i = thread_id();
  DEVICE_CHECK_EQ(rocshmem_team_my_pe(route.team), route.rank);
  DEVICE_CHECK_EQ(rocshmem_team_n_pes(route.team), member ? route.members.size : -1);
  DEVICE_CHECK_EQ(rocshmem_team_translate_pe(ROCSHMEM_TEAM_WORLD, i - 1, route.team),
                  member ? rank_of[i] : -1);
  DEVICE_CHECK_EQ(rocshmem_team_translate_pe(route.team, i - 1, ROCSHMEM_TEAM_WORLD),
                  member ? pe_of[i] : -1);
  if (!member)
    return;
  const Path path(route);
  DEVICE_CHECK_EQ(rocshmem_ctx_my_pe(path.ctx), route.rank);
  DEVICE_CHECK_EQ(rocshmem_ctx_n_pes(path.ctx), route.members.size);
}

void check_team(const Route &route) {
  std::vector<int> rank_of, pe_of;
  for (int i = -1; i <= npes; i++) {
    rank_of.push_back(route.members.rank_of(i));
    pe_of.push_back(i >= 0 && i < route.members.size ? route.members.pe(i) : -1);
  }
  run(ask_about_a_team, 1, {unsigned(npes + 2)}, route, OnDevice(rank_of), OnDevice(pe_of));
}

// Thread `pe` stores to that PE through its pointer, or puts if there is none.
KERNEL void store_through_pointers(uint64_t *slots, void *const *on_the_host, void *plain) {
  const int pe = thread_id(), me = rocshmem_my_pe();
  void *pointer = rocshmem_ptr(slots, pe);
  DEVICE_CHECK_EQ(pointer, on_the_host[pe]);
  if (pointer != nullptr)
    *static_cast<uint64_t *>(rocshmem_ptr(slots + me, pe)) = token(me, 0, pe);
  else
    rocshmem_uint64_p(slots + me, token(me, 0, pe), pe);
  rocshmem_threadfence_system();
  DEVICE_CHECK_EQ(rocshmem_ptr(slots, me), slots);
  DEVICE_CHECK_EQ(rocshmem_ptr(slots, rocshmem_n_pes()), 0);
  DEVICE_CHECK_EQ(rocshmem_ptr(slots, -1), 0);
  DEVICE_CHECK(pe == me || rocshmem_ptr(plain, pe) == nullptr);
  DEVICE_CHECK_EQ(rocshmem_ptr(nullptr, pe), 0);
}

void check_pointers(uint64_t *slots, void *not_symmetric) {
  std::vector<void *> pointers;
  for (int pe = 0; pe < npes; pe++) {
    pointers.push_back(rocshmem_ptr(slots, pe));
    CHECK_EQ(pointers.back() != nullptr, share_a_node(me, pe));
  }
  run(store_through_pointers, 1, {unsigned(npes)}, slots, OnDevice(pointers), not_symmetric);
  rocshmem_barrier_all();
  for (int pe = 0; pe < npes; pe++)
    CHECK_EQ(load(slots + pe), token(pe, 0, me));
}

KERNEL void put_to_rank_0(Route route, uint32_t *slots) {
  const Path path(route);
  rocshmem_ctx_uint32_p(path.ctx, slots + route.rank, token(rocshmem_my_pe(), 0, 0), 0);
  rocshmem_ctx_quiet(path.ctx);
}

KERNEL void use_alias(Route route, uint64_t *words) {
  const uint64_t value = token(route.rank, 1, 0);
  rocshmem_putmem_signal(words + 1, &value, sizeof value, words, 3, ROCSHMEM_SIGNAL_ADD,
                         route.next());
  DEVICE_CHECK_EQ(rocshmem_signal_wait_until(words, ROCSHMEM_CMP_NE, 0), 3);
  DEVICE_CHECK_EQ(words[1], token(route.previous(), 1, 0));
  DEVICE_CHECK_EQ(rocshmem_uint64_g(words + 1, route.next()), value);
}

KERNEL void expect_no_pointer(void *address, int pe) {
  DEVICE_CHECK_EQ(rocshmem_ptr(address, pe), 0);
}

// Transfers leave alone the LDS that they were offered.
KERNEL void put_beside_offered_lds(uint64_t *dest, const uint64_t *source, int pe) {
  SHARED uint64_t stage[64];
  stage[thread_id()] = token(pe, 0, thread_id());
  DEVICE_CHECK_EQ(rocshmem_query_lds_stage_bytes(), 0);
  DEVICE_CHECK_EQ(rocshmem_query_tdm_lds_bytes(), 0);
  rocshmem_set_tdm_lds(nullptr, 0);
  rocshmem_set_lds_stage(stage, sizeof stage);
  rocshmem_uint64_put_wg(dest, source, 4096, pe);
  sync_block();
  DEVICE_CHECK_EQ(stage[63 - thread_id()], token(pe, 0, 63 - thread_id()));
}

#ifdef __CUDACC__
#define REFERENCE constexpr auto &
#else
#define REFERENCE const auto &
#endif

// As in DeepEP, these bind to the host's functions, and a kernel calls them.
REFERENCE put_signal = rocshmem_putmem_signal;
REFERENCE wait_for_signal = rocshmem_signal_wait_until;
REFERENCE fetch_signal = rocshmem_signal_fetch;

KERNEL void signal_by_reference(uint64_t *words, uint64_t value, int pe) {
  put_signal(words + 1, &value, sizeof value, words, 7, ROCSHMEM_SIGNAL_ADD, pe);
  DEVICE_CHECK_EQ(wait_for_signal(words, ROCSHMEM_CMP_NE, 0), 7);
  DEVICE_CHECK_EQ(fetch_signal(words), 7);
}

} // namespace

CASE(query, offered_lds) {
  constexpr size_t size = 4096 * sizeof(uint64_t);
  const Buffer dest(size), source(size);
  CHECK_EQ(rocshmem_query_lds_stage_bytes(), 0);
  upload(source.at(), pattern(size, me, 1));
  run(put_beside_offered_lds, 1, {64}, dest.at<uint64_t>(), source.at<uint64_t>(), right());
  rocshmem_barrier_all();
  CHECK_MEMORY(dest.at(), pattern(size, left(), 1));
}

CASE(query, both_sides_signal_by_one_name) {
  const Signals words(2);
  run(signal_by_reference, 1, {1}, words[0], token(me, 0, 0), right());
  CHECK_EQ(load(words[1]), token(left(), 0, 0));
  rocshmem_barrier_all();
  const uint64_t value = token(me, 1, 0);
  put_signal(words[1], &value, sizeof value, words[0], 2, ROCSHMEM_SIGNAL_ADD, right());
  CHECK_EQ(wait_for_signal(words[0], ROCSHMEM_CMP_GT, 7), 9);
  CHECK_EQ(fetch_signal(words[1]), token(left(), 1, 0));
}

CASE(query, the_job) {
  const Members shared = shared_members();
  run(ask_about_the_job, 2, {5, 3, 2}, me, npes, ROCSHMEM_TEAM_WORLD, ROCSHMEM_TEAM_SHARED,
      shared.rank_of(me), shared.size ? shared.size : -1, rocshmem_get_device_ctx());
}

// Later teams take the places of earlier ones, whose sizes must not linger.
CASE(query, teams) {
  for (Members members : team_shapes()) {
    const Team team(members);
    check_team(Route(team));
  }
}

CASE(query, a_team_split_from_a_team) {
  const Team parent(odd_team());
  if (!parent.has_me())
    return;
  const int top = parent.members.size - 1;
  Route route(parent);
  CHECK_EQ(rocshmem_team_split_strided(parent, top, 1, 1, nullptr, 0, &route.team), 0);
  route.members = {parent.members.pe(top), 1, 1};
  route.rank = route.members.rank_of(me);
  check_team(route);
  rocshmem_team_destroy(route.team);
}

CASE(odd_pes_of_four, are_ranks_0_and_1) {
  CHECK_EQ(npes, 4);
  const Buffer slots(2 * sizeof(uint32_t));
  const Team odd({1, 2, 2});
  check_team(Route(odd));
  if (odd.has_me())
    run(put_to_rank_0, 1, {1}, Route(odd), slots.at<uint32_t>());
  rocshmem_barrier_all();
  for (int rank = 0; rank < 2; rank++)
    CHECK_EQ(load(slots.at<uint32_t>() + rank), me == 1 ? token(1 + 2 * rank, 0, 0) : 0xEEEEEEEE);

  // A second split of the world, and one of the team.
  const Team even({0, 2, 2});
  check_team(Route(even));
  if (!odd.has_me())
    return;
  Route top(odd);
  CHECK_EQ(rocshmem_team_split_strided(odd, 1, 1, 1, nullptr, 0, &top.team), 0);
  top.members = {3, 1, 1};
  top.rank = top.members.rank_of(me);
  check_team(top);
  rocshmem_team_destroy(top.team);
}

CASE(query, pointers_into_the_heap) {
  const Buffer slots(npes * sizeof(uint64_t)), plain(8, Buffer::Device);
  check_pointers(slots.at<uint64_t>(), plain.at());
}

// Needs ROCSHMEM_HEAP_ALLOCATOR_TYPE=vmm_posix.
CASE(alias, kernels_reach_registered_memory) {
  const size_t size = gpu_vmm_granularity();
  void *originals[2];
  uint64_t *aliases[2];
  for (int i = 0; i < 2; i++) {
    originals[i] = gpu_vmm_alloc(size);
    gpu_fill(originals[i], 0, size);
    aliases[i] = static_cast<uint64_t *>(rocshmem_buffer_register_symmetric(originals[i], size));
    CHECK(aliases[i] != nullptr);
  }
  // The second goes on working when the first has gone.
  for (int i = 0; i < 2; i++) {
    check_pointers(aliases[i] + size / sizeof(uint64_t) - npes, originals[i]);
    run(use_alias, 1, {1}, Route(), aliases[i]);
    rocshmem_barrier_all();
    CHECK_EQ(rocshmem_buffer_unregister_symmetric(aliases[i]), 0);
    if (npes > 1)
      run(expect_no_pointer, 1, {1}, aliases[i], right());
  }
}

// Needs ROCSHMEM_HEAP_SIZE unset. The windows take the table beyond its first places.
CASE(beyond_the_heap, kernels_reach_windows_and_segments) {
  const Buffer plain(8, Buffer::Device);
  uint64_t *memory = static_cast<uint64_t *>(gpu_malloc(1 << 20)) + me;
  for (int i = 0; i < 6; i++)
    CHECK_EQ(rocshmemx_register(memory + 100 * i, (npes + me) * sizeof(uint64_t)), 0);
  check_pointers(memory + 500, plain.at());

  constexpr size_t size = 1 << 30;
  uint64_t *block = static_cast<uint64_t *>(rocshmemx_malloc(size, 8, 0));
  gpu_fill(block, 0, 16);
  check_pointers(block + size / sizeof(uint64_t) - npes, plain.at());
  run(use_alias, 1, {1}, Route(), block);
  rocshmem_free(block);
  rocshmemx_trim();
  run(expect_no_pointer, 1, {1}, block, right());
}
