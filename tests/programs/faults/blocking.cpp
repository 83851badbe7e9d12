#include "blocking.hpp"

#include "names.hpp"

uint64_t *make_words() {
  auto *words = static_cast<uint64_t *>(rocshmem_calloc(WAITED + 1, sizeof(uint64_t)));
  CHECK(words != nullptr);
  for (size_t i = 0; i < WAITED; i++)
    store(words + i, SEEN);
  rocshmem_barrier_all();
  return words;
}

std::string_view own_place() {
  std::string_view places = setting("PLACES");
  for (int pe = 0; pe < me; pe++)
    places.remove_prefix(places.find(' ') + 1);
  return places.substr(0, places.find(' '));
}

void queue_wait(std::string_view where, uint64_t *words, gpu_stream_t stream) {
  if (where == "stream_wait")
    rocshmem_signal_wait_until_on_stream(words, ROCSHMEM_CMP_GE, WANTED, stream);
  else if (where == "stream_barrier")
    rocshmem_barrier_all_on_stream(stream);
  else
    launch_blocker(where, words, stream);
}

void block_in(std::string_view where, uint64_t *words) {
  uint64_t *scratch = words + WAITED;
  if (where == "barrier") {
    rocshmem_barrier_all();
  } else if (where == "malloc") {
    rocshmem_malloc(8);
  } else if (where == "reduce") {
    rocshmem_ctx_uint64_sum_reduce(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, scratch, words, 1);
  } else if (where == "wait") {
    rocshmem_uint64_wait_until(words, ROCSHMEM_CMP_GE, WANTED);
  } else if (where == "wait_set") {
    rocshmem_uint64_wait_until_any(words, WAITED, nullptr, ROCSHMEM_CMP_GE, WANTED);
  } else if (where == "get") {
    while (rocshmem_uint64_g(words, npes - 1) == SEEN)
      continue;
  } else if (where == "split") {
    rocshmem_team_t team;
    rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes, nullptr, 0, &team);
  } else if (where == "finalize") {
    rocshmem_finalize();
  } else if (where == "sleep") {
    for (;;)
      dawdle();
  } else {
    const Stream stream;
    queue_wait(where, words, stream);
    stream.sync();
  }
}
