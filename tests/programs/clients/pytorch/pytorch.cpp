// Uses the library as PyTorch's symmetric memory does, which never finalizes.
#include "client.hpp"

namespace extension {

// The same name as a C++ function that is in scope, and as a C function of the library.
extern "C" void rocshmem_init() __attribute__((weak));

// Only the members call, and each passes its own group.
rocshmem_team_t team_of(Members group) {
  rocshmem_team_t team = ROCSHMEM_TEAM_INVALID;
  CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, group.start, group.stride, group.size,
                                       nullptr, 0, &team),
           0);
  CHECK_EQ(rocshmem_team_n_pes(team), group.size);
  return team;
}

Members same_parity() { return {me % 2, 2, (npes + 1 - me % 2) / 2}; }

// What the PE `from` sends to the PE `to` starts at `to * ROOM` in its buffer.
constexpr int64_t ROOM = 700;
HOST_DEVICE int64_t split(int from, int to) { return 500 + 30 * from + 7 * to; }

KERNEL void exchange_splits(int64_t *splits, rocshmem_team_t team) {
  if (static_cast<int>(thread_id()) < rocshmem_team_n_pes(team)) {
    const int pe = rocshmem_team_translate_pe(team, thread_id(), ROCSHMEM_TEAM_WORLD);
    rocshmem_int64_p(splits + rocshmem_team_my_pe(team), split(rocshmem_my_pe(), pe), pe);
  }
  rocshmem_barrier_wg();
}

KERNEL void pull(char *dest, const char *source, const int64_t *splits, rocshmem_team_t team) {
  const int pe = rocshmem_team_translate_pe(team, block_id(), ROCSHMEM_TEAM_WORLD);
  rocshmem_getmem_nbi_wg(dest + block_id() * ROOM, source + rocshmem_my_pe() * ROOM,
                         splits[block_id()], pe);
  rocshmem_quiet();
}

} // namespace extension

using namespace extension;

SCENARIO(pytorch_stream_calls_work_in_place_on_a_lazy_team) {
  unsigned major, minor, patch;
  CHECK_EQ(std::sscanf(rocshmem::VERSION, "%u.%u.%u", &major, &minor, &patch), 3);
  CHECK(major == 3 && minor >= 3);
  join();
  rocshmem_free(rocshmem_malloc(0));

  constexpr size_t size = 1001;
  const Buffer tensor(size), plain(size, Buffer::Device);
  const Signals pad(1);
  upload(tensor.at(), pattern(size, me, 0));
  rocshmem_barrier_all();
  rocshmem_getmem_on_stream(plain.at(), tensor.at(), size, right(), nullptr);
  gpu_stream_sync(nullptr);
  CHECK_MEMORY(plain.at(), pattern(size, right(), 0));
  rocshmem_barrier_all();

  if (me == 0)
    rocshmem_putmem_signal_on_stream(tensor.at(), tensor.at(), size, pad[0], 7, ROCSHMEM_SIGNAL_SET,
                                     npes - 1, nullptr);
  if (last())
    rocshmem_signal_wait_until_on_stream(pad[0], ROCSHMEM_CMP_EQ, 7, nullptr);
  if (me != 0) {
    const rocshmem_team_t rest = team_of({1, 1, npes - 1});
    rocshmem_broadcastmem_on_stream(rest, tensor.at(), tensor.at(), size, npes - 2, nullptr);
  }
  gpu_stream_sync(nullptr);
  CHECK_MEMORY(tensor.at(), pattern(size, 0, 0));
}

SCENARIO(pytorch_kernels_take_teams_from_the_host) {
  join();
  const Members group = same_parity();
  const rocshmem_team_t team = team_of(group);
  const size_t size = npes * ROOM;
  const Buffer source(size), dest(size), splits(npes * sizeof(int64_t));
  upload(source.at(), pattern(size, me, 0));
  run(exchange_splits, 1, {512}, splits.at<int64_t>(), team);
  rocshmem_barrier_all();
  run(pull, group.size, {512}, dest.at<char>(), source.at<char>(), splits.at<int64_t>(), team);

  Bytes expected = blank(size);
  for (int rank = 0; rank < group.size; rank++) {
    const int pe = group.pe(rank);
    paste(expected, rank * ROOM, slice(pattern(size, pe, 0), me * ROOM, split(pe, me)));
  }
  CHECK_MEMORY(dest.at(), expected);
}

SCENARIO(pytorch_initialises_a_module_of_bitcode) {
  join();
  void *module = gpu_module_load(setting("MODULE"));
  const auto word = [&](const char *name) {
    return static_cast<void **>(gpu_module_global(module, name));
  };
  const std::pair<const char *, void *> variables[] = {
      {"ROCSHMEM_CTX_DEFAULT", rocshmem_get_device_ctx()},
      {"ROCSHMEM_TEAM_WORLD", ROCSHMEM_TEAM_WORLD},
      {"ROCSHMEM_TEAM_SHARED", ROCSHMEM_TEAM_SHARED}};
  for (const auto &variable : variables)
    gpu_fill(word(variable.first), BLANK, sizeof(void *));
  CHECK_EQ(rocshmem_hipmodule_init(static_cast<hipModule_t>(module)), 0);
  gpu_stream_sync(gpu_per_thread_stream());
  for (const auto &[name, value] : variables)
    CHECK_EQ(load(word(name)), value);
}

SCENARIO(pytorch_beside_another_library) { share_the_process("pytorch", "deep_ep"); }
