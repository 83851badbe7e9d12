// Uses the library as ROCm's DeepEP does: through references, and with fewer fences than OpenSHMEM
// asks for.
#include <rocshmem/rocshmem.hpp>
#include <rocshmem/rocshmem_RMA_X.hpp>

#include "client.hpp"

#include <dlfcn.h>
#include <set>

#ifdef __CUDACC__
#define REFERENCE constexpr auto &
#else
#define REFERENCE static inline const auto &
#endif

namespace {

// Copied before `main`.
const rocshmem_team_t early_world = rocshmem::ROCSHMEM_TEAM_WORLD;

// Where the host has the function too, the reference binds to the host's.
REFERENCE split = rocshmem::rocshmem_team_split_strided;
REFERENCE my_pe = rocshmem::rocshmem_my_pe;
REFERENCE barrier_all = rocshmem::rocshmem_barrier_all;
REFERENCE put_ints = rocshmem::rocshmem_int_put_nbi;
REFERENCE put_by_wave = rocshmem::rocshmem_ctx_schar_put_nbi_wave;
REFERENCE add = rocshmem::rocshmem_ctx_ulong_atomic_add;
REFERENCE quiet = rocshmem::rocshmem_ctx_quiet;
REFERENCE destroy = rocshmem::rocshmem_wg_ctx_destroy;
#ifdef __HIP__
// The device has two overloads, which only HIP leaves out of the choice.
REFERENCE fence = rocshmem::rocshmem_fence;
#else
DEVICE void fence() { rocshmem_fence(); }
#endif

constexpr unsigned EXPERTS = 3, ROUNDS = 4;
// A token in FP8 with its scales.
constexpr size_t TOKEN = 7408;

// Each expert has a block, and each round a token of its own.
DEVICE size_t token_at(unsigned round) { return (round * EXPERTS + block_id()) * TOKEN; }

DEVICE void check_token(const signed char *inbox, const signed char *expected, unsigned round) {
  for (size_t i = thread_id(); i < TOKEN; i += thread_count())
    DEVICE_CHECK_EQ(inbox[token_at(round) + i], expected[token_at(round) + i]);
}

KERNEL void low_latency(signed char *inbox, const signed char *tokens, const signed char *expected,
                        long *flags) {
  const int next = (my_pe() + 1) % rocshmem_n_pes();
  // The last contexts of a pool of 144.
  const rocshmem_ctx_t ctx = rocshmem_ctx_array[143 - block_id()];
  for (unsigned round = 0; round < ROUNDS; round++) {
    if (wave_id() == 0)
      put_by_wave(ctx, inbox + token_at(round), tokens + token_at(round), TOKEN, next);
    sync_block();
    if (wave_id() == 1 && lane_id() == 0) {
      rocshmem_ctx_long_p(ctx, flags + block_id(), round + 1, next);
      rocshmem_long_wait_until(flags + block_id(), ROCSHMEM_CMP_GT, round);
    }
    sync_block();
    check_token(inbox, expected, round);
  }
}

KERNEL void normal(signed char *inbox, const signed char *tokens, const signed char *expected,
                   long *flags) {
  const int next = (my_pe() + 1) % rocshmem_n_pes();
  auto *tail = reinterpret_cast<unsigned long *>(flags) + block_id();
  SHARED rocshmem_ctx_t ctx;
  rocshmem_wg_ctx_create(0, &ctx);
  for (unsigned round = 0; round < ROUNDS; round++) {
    if (wave_id() == 1) {
      put_by_wave(ctx, inbox + token_at(round), tokens + token_at(round), TOKEN, next);
      if (lane_id() == 0) {
        add(ctx, tail, 1, next);
        rocshmem_ulong_wait_until(tail, ROCSHMEM_CMP_GT, round);
      }
    }
    sync_block();
    check_token(inbox, expected, round);
  }
  destroy(&ctx);
}

constexpr unsigned WORDS = TOKEN / sizeof(int);

DEVICE int word_of(unsigned from, unsigned to, unsigned round, unsigned index) {
  return from << 24 | to << 20 | round << 16 | index;
}

// A load that only misses the L1, which is enough for uncached memory.
DEVICE int load_once(const int *word) {
#ifdef __GFX9__
  return __builtin_nontemporal_load(word);
#else
  return *static_cast<const volatile int *>(word);
#endif
}

// The block waits without the library, and so with no acquire.
DEVICE void poll(const volatile long *flag, long least) {
  while (thread_id() == 0 && *flag < least)
    relax();
  sync_block();
}

// A block for each PE, with one slot that every round uses again. The whole block fills the
// token, one wave sends it and another raises the flag, and there is no fence on either side.
KERNEL void exchange(int *outbox, int *inbox, long *tails, long *heads, uint64_t near) {
  const int self = my_pe(), peer = block_id();
  SHARED rocshmem_ctx_t ctx;
  rocshmem_wg_ctx_create(0, &ctx);
  for (unsigned round = 0; round < ROUNDS; round++) {
    // The waves of a combine do not end together.
    if (round == ROUNDS - 1)
      destroy(&ctx);
    poll(heads + peer, round);
    for (unsigned i = thread_id(); i < WORDS; i += thread_count())
      outbox[peer * WORDS + i] = word_of(self, peer, round, i);
    sync_block();
    if (wave_id() == 1)
      put_by_wave(ctx, reinterpret_cast<signed char *>(inbox + self * WORDS),
                  reinterpret_cast<signed char *>(outbox + peer * WORDS), TOKEN, peer);
    sync_block();
    if (thread_id() == 0 && (near >> peer & 1) != 0)
      rocshmem_ctx_long_p(ctx, tails + self, round + 1, peer);
    else if (thread_id() == 0)
      rocshmem_ctx_long_atomic_add(ctx, tails + self, 1, peer);

    poll(tails + peer, round + 1);
    for (unsigned i = thread_id(); i < WORDS; i += thread_count())
      DEVICE_CHECK_EQ(load_once(inbox + peer * WORDS + i), word_of(peer, self, round, i));
    sync_block();
    if (thread_id() == 0)
      rocshmem_ctx_long_atomic_add(ctx, heads + self, 1, peer);
  }
  poll(heads + peer, ROUNDS);
}

// Some of DeepEP's launches are cooperative, which on AMD takes another queue than the stream's.
template <class... Parameters, class... Arguments>
void run_together(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                  Arguments... arguments) {
#ifdef __HIP__
  [&](Parameters... values) {
    void *pointers[] = {&values...};
    CHECK_EQ(hipLaunchCooperativeKernel(kernel, blocks, threads, pointers, 0, nullptr), hipSuccess);
  }(arguments...);
  gpu_stream_sync(nullptr);
#else
  run(kernel, blocks, {threads}, arguments...);
#endif
}

template <class Kernel> void pass_tokens(Kernel kernel) {
  join();
  {
    constexpr size_t size = ROUNDS * EXPERTS * TOKEN;
    const Buffer inbox(size), tokens(size), expected(size, Buffer::Device);
    const Signals flags(EXPERTS);
    upload(tokens.at(), pattern(size, me, 0));
    upload(expected.at(), pattern(size, left(), 0));
    run_together(kernel, EXPERTS, 128, inbox.at<signed char>(), tokens.at<signed char>(),
                 expected.at<signed char>(), reinterpret_cast<long *>(flags[0]));
    CHECK_MEMORY(inbox.at(), pattern(size, left(), 0));
  }
  rocshmem_finalize();
}

// The pool has one context.
KERNEL void exhaust_the_pool(int *refusals) {
  SHARED rocshmem_ctx_t first, second;
  for (unsigned round = 0; round < ROUNDS; round++) {
    DEVICE_CHECK_EQ(rocshmem_wg_ctx_create(0, &first), 0);
    DEVICE_CHECK(rocshmem_wg_ctx_create(0, &second) == 0 || second == ROCSHMEM_CTX_INVALID);
    if (thread_id() == 0)
      *refusals += second == ROCSHMEM_CTX_INVALID;
    quiet(second);
    destroy(&second);
    destroy(&first);
    sync_block();
  }
}

KERNEL void notify(int *counts, const int *own, rocshmem_team_t rail) {
  barrier_all();
  for (int rank = 0; rank < rocshmem_team_n_pes(rail); rank++)
    put_ints(counts + rocshmem_team_my_pe(rail), own, 1,
             rocshmem_team_translate_pe(rail, rank, ROCSHMEM_TEAM_WORLD));
  fence();
  rocshmem_ctx_barrier(ROCSHMEM_CTX_DEFAULT, rail);
}

// The PEs that have the same place in their nodes, were those of two PEs each.
rocshmem_team_t split_by_rail() {
  rocshmem_team_t rail = ROCSHMEM_TEAM_INVALID;
  static rocshmem_team_config_t config;
  CHECK_EQ(split(early_world, me % 2, 2, (npes + 1 - me % 2) / 2, &config, 0, &rail), 0);
  CHECK_EQ(rocshmem_team_my_pe(rail), me / 2);
  return rail;
}

} // namespace

SCENARIO(deep_ep_starts_with_a_large_heap_and_pool) {
  join();
  rocshmem_team_destroy(split_by_rail());
  for (size_t size : {size_t{1}, size_t{130}, TOKEN, size_t{3} << 29}) {
    const auto block = reinterpret_cast<uintptr_t>(rocshmem_malloc(size));
    CHECK(block != 0 && block % 128 == 0);
  }
#if defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__)
  std::set<void *> contexts = {device_value(ROCSHMEM_CTX_INVALID).ctx_opaque};
  for (int i = 0; i < 144; i++)
    CHECK(contexts.insert(load(device_value(rocshmem_ctx_array) + i).ctx_opaque).second);
#endif
  barrier_all();
  rocshmem_finalize();
}

SCENARIO(deep_ep_eight_jobs_share_a_machine) {
  const std::string job = std::to_string(me % 8);
  me /= 8, npes /= 8;
  join(job);
  if (me == 0)
    post(("up " + job).c_str());
  for (int other = 0; other < 8; other++)
    await_post(("up " + std::to_string(other)).c_str());
  auto *word = static_cast<int *>(rocshmem_malloc(sizeof(int)));
  rocshmem_int_p(word, std::stoi(job) * npes + me, right());
  barrier_all();
  CHECK_EQ(load(word), std::stoi(job) * npes + left());
  rocshmem_finalize();
}

// The extension exports the archive that it embeds, so the preloaded library gets its calls.
SCENARIO(deep_ep_shares_the_job_of_a_preloaded_library) {
  join();
  auto *preloaded = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "rocshmem_n_pes"));
  CHECK_EQ(preloaded(), npes);
  exercise();
  rocshmem_finalize();
}

SCENARIO(deep_ep_beside_another_library) { share_the_process("deep_ep", "pytorch"); }

SCENARIO(deep_ep_another_wave_raises_the_flag) { pass_tokens(low_latency); }

SCENARIO(deep_ep_an_atomic_follows_a_put) { pass_tokens(normal); }

SCENARIO(deep_ep_no_side_makes_a_fence) {
  join();
  {
    const Buffer outbox(npes * TOKEN), inbox(npes * TOKEN);
    const Signals tails(npes), heads(npes);
    const char *nodes = std::getenv("SUITE_NODES");
    uint64_t near = 0;
    for (int pe = 0; pe < npes; pe++) {
      const bool is_near = rocshmem_ptr(inbox.at(), pe) != nullptr;
      CHECK_EQ(is_near, nodes == nullptr || nodes[pe] == nodes[me]);
      near |= uint64_t{is_near} << pe;
    }
    run(exchange, npes, {128}, outbox.at<int>(), inbox.at<int>(),
        reinterpret_cast<long *>(tails[0]), reinterpret_cast<long *>(heads[0]), near);
    for (int pe = 0; pe < npes; pe++)
      CHECK_EQ(load(tails[pe]), ROUNDS);
  }
  rocshmem_finalize();
}

SCENARIO(deep_ep_goes_on_with_the_invalid_context) {
  expect_line("raise ROCSHMEM_MAX_NUM_CONTEXTS");
  join();
  {
    const Buffer refusals(sizeof(int), Buffer::Device);
    store(refusals.at<int>(), 0);
    run(exhaust_the_pool, 1, {70}, refusals.at<int>());
    CHECK_EQ(load(refusals.at<int>()), ROUNDS);
  }
  rocshmem_finalize();
}

SCENARIO(deep_ep_references_reach_device_functions) {
  join();
  const rocshmem_team_t rail = split_by_rail();
  {
    const Buffer counts(npes * sizeof(int)), own(sizeof(int));
    store(own.at<int>(), 100 + me);
    run(notify, 1, {1}, counts.at<int>(), own.at<int>(), rail);
    for (int pe = me % 2; pe < npes; pe += 2)
      CHECK_EQ(load(counts.at<int>() + pe / 2), 100 + pe);
  }
  rocshmem_team_destroy(rail);
  rocshmem_finalize();
}
