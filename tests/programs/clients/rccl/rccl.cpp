// Uses the library as RCCL's all-to-all does, which starts it again for each communicator.
#include "client.hpp"

namespace {

struct Communicator {
  explicit Communicator(const char *name) {
    join(name);
    // It assumes that the default heap is 1 GiB, and does not check.
    for (char *&buffer : buffers)
      buffer = static_cast<char *>(rocshmem_malloc(256 << 20));
    CHECK(buffers[0] != nullptr && buffers[1] != nullptr);
    CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes, nullptr, 0, &team), 0);
  }
  ~Communicator() {
    for (char *buffer : buffers)
      rocshmem_free(buffer);
    rocshmem_team_destroy(team);
    rocshmem_finalize();
  }

  char *buffers[2];
  rocshmem_team_t team = ROCSHMEM_TEAM_INVALID;
};

constexpr size_t SHARE = 501;
constexpr int MOST_PES = 8;
HOST_DEVICE size_t share(int from, int to) { return SHARE - 31 * from - 5 * to; }

KERNEL void all_to_all(rocshmem_team_t team, char *dest, char *source, bool varied) {
  if (block_id() != 0)
    return;
  if (!varied)
    return rocshmem_char_alltoall_wg(team, dest, source, SHARE);
  size_t received[MOST_PES], sent[MOST_PES], offsets[MOST_PES];
  for (int pe = 0; pe < rocshmem_n_pes(); pe++) {
    received[pe] = share(pe, rocshmem_my_pe());
    sent[pe] = share(rocshmem_my_pe(), pe);
    offsets[pe] = pe * SHARE;
  }
  rocshmem_char_alltoallv_wg(team, dest, received, offsets, source, sent, offsets);
}

} // namespace

SCENARIO(rccl_each_communicator_starts_the_library) {
  {
    const Communicator first("first");
    gpu_fill(first.buffers[1], me, 1);
    for (const char *name : {"second", "third"}) {
      // The heap has room for two communicators.
      const Communicator later(name);
      rocshmem_barrier(later.team);
    }
    CHECK_EQ(rocshmem_char_g(first.buffers[1], right()), right());
    check_module();
    exercise();
  }
  CHECK_EQ(rocshmem_n_pes(), -1);
}

SCENARIO(rccl_one_block_of_several_makes_the_all_to_all) {
  CHECK(npes <= MOST_PES);
  const Communicator communicator("job");
  const auto [dest, source] = communicator.buffers;
  const size_t size = npes * SHARE;
  for (int varied : {0, 1}) {
    upload(source, pattern(size, me, varied));
    upload(dest, blank(size));
    run(all_to_all, 2, {256}, communicator.team, dest, source, varied);
    Bytes expected = blank(size);
    for (int pe = 0; pe < npes; pe++)
      paste(expected, pe * SHARE,
            slice(pattern(size, pe, varied), me * SHARE, varied ? share(pe, me) : SHARE));
    CHECK_MEMORY(dest, expected);
  }
}
