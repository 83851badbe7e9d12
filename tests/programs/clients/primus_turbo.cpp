// Uses the library as Primus-Turbo does. Its expert-parallel kernels are much like DeepEP's.
#include "client.hpp"

#include <set>

namespace {

constexpr int CONTEXTS = 256;
constexpr size_t SHARD = 301;

KERNEL void gather(char *dest, const char *source, const rocshmem_ctx_t *contexts, int pe) {
  for (unsigned i = block_id(); i < CONTEXTS; i += block_count()) {
    DEVICE_CHECK_EQ(rocshmem_ctx_my_pe(contexts[i]), rocshmem_my_pe());
    rocshmem_ctx_getmem_wg(contexts[i], dest + i * SHARD, source + i * SHARD, SHARD - 1, pe);
    rocshmem_char_get_nbi_wg(dest + (i + 1) * SHARD - 1, source + (i + 1) * SHARD - 1, 1, pe);
    rocshmem_ctx_quiet(contexts[i]);
  }
}

} // namespace

SCENARIO(primus_turbo_ranks_make_unused_ids_and_come_late) {
  std::set<rocshmem_uniqueid_t> ids;
  const auto make_ids = [&] {
    // More than a process has descriptors, and a different number on each rank.
    for (int i = 0; i < 2000 + me; i++) {
      rocshmem_uniqueid_t id;
      CHECK_EQ(rocshmem_get_uniqueid(&id), 0);
      CHECK(ids.insert(id).second);
    }
  };
  make_ids();
  dawdle(me % 2 * 300);
  join();
  make_ids();
  exercise();
  rocshmem_finalize();
}

SCENARIO(primus_turbo_reads_the_context_and_finds_its_node) {
  join();
  CHECK(download(rocshmem_get_device_ctx(), sizeof(rocshmem_ctx_t)) != Bytes(16));
  static_assert(sizeof(rocshmem_ctx_t) == 16 && offsetof(rocshmem_ctx_t, ctx_opaque) == 0 &&
                offsetof(rocshmem_ctx_t, team_opaque) == 8);
  void *block = rocshmem_malloc(64);
  for (int pe = 0; pe <= npes; pe++)
    CHECK_EQ(rocshmem_ptr(block, pe) != nullptr, pe < npes);
  rocshmem_finalize();
}

SCENARIO(primus_turbo_kernels_use_contexts_from_the_host) {
  join();
  {
    rocshmem_ctx_t made[CONTEXTS];
    for (rocshmem_ctx_t &ctx : made)
      CHECK_EQ(rocshmem_ctx_create(0, &ctx), 0);
    constexpr size_t size = CONTEXTS * SHARD;
    const Buffer contexts(sizeof made, Buffer::Device), dest(size, Buffer::Device), source(size);
    gpu_copy(contexts.at(), made, sizeof made);
    upload(source.at(), pattern(size, me, 0));
    rocshmem_barrier_all();
    run(gather, 4, {70}, dest.at<char>(), source.at<char>(), contexts.at<rocshmem_ctx_t>(),
        right());
    CHECK_MEMORY(dest.at(), pattern(size, right(), 0));
    for (rocshmem_ctx_t ctx : made)
      rocshmem_ctx_destroy(ctx);
  }
  rocshmem_finalize();
}
