// Symmetric allocation and rocshmem_ptr.
#include "harness.hpp"
#include "names.hpp"

#include <cstdlib>

namespace {

bool aligned(const void *memory, size_t alignment) {
  return memory != nullptr && reinterpret_cast<uintptr_t>(memory) % alignment == 0;
}

// The first and last byte must be the same bytes of the same block on the next PE.
void check_symmetric(void *block, size_t size) {
  uint8_t *ends[] = {static_cast<uint8_t *>(block), static_cast<uint8_t *>(block) + size - 1};
  for (uint8_t *end : ends)
    rocshmem_uchar_p(end, noise(me, 0, size), right());
  rocshmem_barrier_all();
  for (uint8_t *end : ends)
    CHECK_EQ(load(end), uint8_t(noise(left(), 0, size)));
}

// The calls that allocate and free nothing, each of which must still be a barrier.
void (*const FRUITLESS_CALLS[])() = {
    [] { CHECK_EQ(rocshmem_malloc(0), 0); },
    [] { CHECK_EQ(rocshmem_malloc(SIZE_MAX), 0); },
    [] { CHECK_EQ(rocshmem_malloc(SIZE_MAX - 127), 0); },
    [] { CHECK_EQ(rocshmem_calloc(0, 8), 0); },
    [] { CHECK_EQ(rocshmem_calloc(8, 0), 0); },
    [] { CHECK_EQ(rocshmem_calloc((size_t(1) << 62) + 1, 4), 0); },
    [] { CHECK_EQ(rocshmem_align(24, 8), 0); },
    [] { CHECK_EQ(rocshmem_align(256, 0), 0); },
    [] { CHECK_EQ(rocshmem_align(size_t(1) << 63, 8), 0); },
    [] { rocshmem_free(nullptr); },
};

template <class Call> void check_is_a_barrier(Call call) {
  const Signals arrived(1);
  if (last()) {
    dawdle(5);
    rocshmem_uint64_atomic_fetch_inc(arrived[0], 0);
  }
  call();
  CHECK_EQ(rocshmem_uint64_atomic_fetch(arrived[0], 0), 1);
}

} // namespace

CASE(heap, blocks_are_aligned_and_symmetric) {
  for (size_t size : {1, 127, 128, 129, 4097, 3 << 20}) {
    note("%zu bytes", size);
    void *block = rocshmem_malloc(size);
    CHECK(aligned(block, 128));
    check_symmetric(block, size);
    rocshmem_free(block);
  }
}

// The largest exceed what a heap's base is likely to be aligned to, so offsets could diverge.
CASE(heap, align_gives_absolute_alignment) {
  void *spacer = rocshmem_malloc(1);
  for (size_t alignment : {8, 64, 128, 256, 4096, 65536, 2 << 20}) {
    note("alignment %zu", alignment);
    void *block = rocshmem_align(alignment, 1001);
    CHECK(aligned(block, alignment) && aligned(block, 128));
    check_symmetric(block, 1001);
    rocshmem_free(block);
  }
  // Refusing is allowed here, if every PE refuses.
  constexpr size_t extreme = 32 << 20;
  void *block = rocshmem_align(extreme, 1001);
  int granted = block != nullptr, total = 0;
  CHECK_EQ(rocshmem_ctx_int_sum_reduce(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, &total, &granted, 1), 0);
  CHECK_EQ(total, granted * npes);
  if (granted) {
    CHECK(aligned(block, extreme));
    check_symmetric(block, 1001);
  }
  rocshmem_free(block);
  for (size_t alignment : {0, 1, 2, 3, 4, 24, 129})
    CHECK_EQ(rocshmem_align(alignment, 64), 0);
  rocshmem_free(spacer);
}

CASE(heap, calloc_zeroes_used_memory_before_its_barrier) {
  constexpr size_t count = 300001, size = count * 7;
  for (int round = 0; round < 3; round++) {
    auto *block = static_cast<uint8_t *>(rocshmem_calloc(count, 7));
    CHECK(aligned(block, 128));
    // If the neighbour were still zeroing, it would wipe this out.
    rocshmem_uchar_p(block + size - 1, me + 1, right());
    rocshmem_barrier_all();
    Bytes expected(size, 0);
    expected.back() = left() + 1;
    CHECK_MEMORY(block, expected);
    gpu_fill(block, BLANK, size);
    rocshmem_free(block);
  }
}

CASE(heap, every_path_is_a_barrier) {
  int index = 0;
  for (auto call : FRUITLESS_CALLS) {
    note("fruitless call %d", index++);
    check_is_a_barrier(call);
  }
  note("calls that succeed");
  void *blocks[3];
  check_is_a_barrier([&] { blocks[0] = rocshmem_malloc(8); });
  check_is_a_barrier([&] { blocks[1] = rocshmem_calloc(1, 8); });
  check_is_a_barrier([&] { blocks[2] = rocshmem_align(512, 8); });
  for (void *block : blocks)
    check_is_a_barrier([&] { rocshmem_free(block); });
}

// Upstream's calls enter barrier_all exactly once, so a program may pair the two.
CASE(heap, a_fruitless_call_pairs_with_one_barrier_all) {
  for (auto call : FRUITLESS_CALLS)
    check_is_a_barrier([&] { last() ? call() : rocshmem_barrier_all(); });
}

CASE(heap, churn_keeps_live_blocks_intact) {
  struct {
    void *memory;
    size_t size;
    int round;
  } live[12] = {};
  for (int round = 0; round < 120; round++) {
    note("round %d", round);
    auto &block = live[noise(0, round, 0) % 12];
    if (block.memory != nullptr) {
      CHECK_MEMORY(block.memory, pattern(block.size, left(), block.round));
      rocshmem_free(block.memory);
    }
    const size_t size = 1 + noise(0, round, 1) % (size_t(16) << round % 13);
    block = {round % 4 ? rocshmem_malloc(size) : rocshmem_align(4096, size), size, round};
    CHECK(block.memory != nullptr);
    rocshmem_putmem(block.memory, pattern(size, me, round).data(), size, right());
    rocshmem_barrier_all();
  }
  for (auto &block : live) {
    CHECK_MEMORY(block.memory, pattern(block.size, left(), block.round));
    rocshmem_free(block.memory);
  }
}

CASE(heap, ptr_maps_the_pes_of_the_node) {
  constexpr size_t size = 777;
  const Buffer buffer(size);
  upload(buffer.at(), pattern(size, me, 0));
  rocshmem_barrier_all();
  CHECK_EQ(rocshmem_ptr(buffer.at(5), me), buffer.at(5));
  for (int pe = 0; pe < npes; pe++) {
    auto *mapped = static_cast<uint8_t *>(rocshmem_ptr(buffer.at(), pe));
    CHECK_EQ(mapped != nullptr, share_a_node(me, pe));
    if (mapped == nullptr)
      continue;
    CHECK_EQ(rocshmem_ptr(buffer.at(size - 1), pe), mapped + size - 1);
    CHECK_MEMORY(mapped, pattern(size, pe, 0));
  }

  static int global;
  const Buffer device(8, Buffer::Device);
  for (int pe : {-1, npes, INT32_MAX, INT32_MIN})
    CHECK_EQ(rocshmem_ptr(buffer.at(), pe), 0);
  for (void *foreign : {(void *)&global, device.at<void>(), (void *)nullptr}) {
    CHECK_EQ(rocshmem_ptr(foreign, me), foreign);
    if (npes > 1)
      CHECK_EQ(rocshmem_ptr(foreign, right()), 0);
  }
}

// The runner sets ROCSHMEM_HEAP_SIZE, and says in SUITE_HEAP_BYTES what it must mean.
SCENARIO(heap_size) {
  const size_t heap = std::strtoull(setting("HEAP_BYTES"), nullptr, 10);
  rocshmem_init();
  CHECK_EQ(rocshmem_malloc(heap), 0);
  std::vector<void *> blocks;
  while (void *block = rocshmem_malloc(heap / 4)) {
    check_symmetric(block, heap / 4);
    blocks.push_back(block);
    CHECK(blocks.size() < 4);
  }
  CHECK_EQ(blocks.size(), 3);
  for (int index : {0, 2, 1})
    rocshmem_free(blocks[index]);
  void *merged = rocshmem_malloc(heap / 4 * 3);
  CHECK(merged != nullptr);
  check_symmetric(merged, heap / 4 * 3);
  rocshmem_finalize();
}

// The one place where the CPU touches the heap on a GPU platform: this heap kind exists for that.
CASE(host_heap, the_cpu_and_the_gpu_share_it) {
  const Stream stream;
  const Signals words(2);
  *words[0] = noise(me, 0, 0);
  rocshmem_putmem_on_stream(words[1], words[0], sizeof(uint64_t), right(), stream);
  stream.sync();
  rocshmem_barrier_all();
  CHECK_EQ(*words[1], noise(left(), 0, 0));
  const auto *theirs = static_cast<uint64_t *>(rocshmem_ptr(words[0], right()));
  CHECK_EQ(theirs != nullptr, share_a_node(me, right()));
  CHECK_EQ(theirs ? *theirs : rocshmem_uint64_g(words[0], right()), noise(right(), 0, 0));
}

CASE(smoke, data_moves_in_each_way) { exercise(); }
