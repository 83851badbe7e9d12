// Local and symmetric buffer registration.
#include "harness.hpp"
#include "names.hpp"

namespace {

// Only the table is consulted, so any address will do.
void *address(uintptr_t value) { return reinterpret_cast<void *>(value); }

uint8_t *register_symmetric(void *memory, size_t size) {
  return static_cast<uint8_t *>(rocshmem_buffer_register_symmetric(memory, size));
}

uint8_t *vmm_alloc(size_t size) { return static_cast<uint8_t *>(gpu_vmm_alloc(size)); }

} // namespace

CASE(registration, bad_ranges_are_refused) {
  CHECK_EQ(rocshmem_buffer_register(nullptr, 8), 1);
  CHECK_EQ(rocshmem_buffer_register(address(0x1000), 0), 1);
  CHECK_EQ(rocshmem_buffer_register(address(UINTPTR_MAX - 7), 16), 1);
  CHECK_EQ(rocshmem_buffer_unregister(nullptr), 1);
  CHECK_EQ(rocshmem_buffer_unregister(address(0x1000)), 1);
}

// Only one PE registers, since the calls are not collective.
CASE(registration, ranges_may_touch_but_not_overlap) {
  if (!last())
    return;
  CHECK_EQ(rocshmem_buffer_register(address(1000), 100), 0);
  const size_t overlaps[][2] = {{1000, 100}, {1010, 10}, {900, 300}, {901, 100}, {1099, 100}};
  for (const auto &range : overlaps)
    CHECK_EQ(rocshmem_buffer_register(address(range[0]), range[1]), 1);
  CHECK_EQ(rocshmem_buffer_unregister(address(1100)), 1);
  CHECK_EQ(rocshmem_buffer_register(address(900), 100), 0);
  CHECK_EQ(rocshmem_buffer_register(address(1100), 100), 0);

  CHECK_EQ(rocshmem_buffer_unregister(address(1099)), 0);
  CHECK_EQ(rocshmem_buffer_unregister(address(1000)), 1);
  CHECK_EQ(rocshmem_buffer_unregister(address(1100)), 0);
  CHECK_EQ(rocshmem_buffer_register(address(999), 1), 1);
  for (int twice = 0; twice < 2; twice++)
    rocshmem_buffer_unregister_all();
  CHECK_EQ(rocshmem_buffer_unregister(address(900)), 1);
}

CASE(registration, any_kind_of_memory_registers) {
  for (Buffer::Place place : {Buffer::Heap, Buffer::Device, Buffer::Host}) {
    const Buffer buffer(64, place);
    CHECK_EQ(rocshmem_buffer_register(buffer.at(), 64), 0);
    CHECK_EQ(rocshmem_buffer_unregister(buffer.at()), 0);
  }
}

CASE(registration, the_default_heap_refuses_symmetric_buffers) {
  const Buffer plain(4096, Buffer::Device);
  const size_t size = gpu_is_host() ? 4096 : gpu_vmm_granularity();
  void *memory = gpu_is_host() ? plain.at() : vmm_alloc(size);
  CHECK_EQ(register_symmetric(memory, size), 0);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(memory), 1);
}

// The `symmetric` group needs ROCSHMEM_HEAP_ALLOCATOR_TYPE=vmm_posix.
CASE(symmetric, the_alias_is_a_remote_target) {
  const size_t size = 2 * gpu_vmm_granularity();
  constexpr size_t part = 1000;
  uint8_t *original = vmm_alloc(size);
  gpu_fill(original, 0, size);
  uint8_t *alias = register_symmetric(original, size);
  CHECK(alias != nullptr && alias != original);
  rocshmem_buffer_unregister_all(); // Empties only the local table.
  CHECK_EQ(rocshmem_buffer_register(original, size), 0);
  CHECK_EQ(rocshmem_buffer_unregister(original), 0);

  const Stream stream;
  const size_t end = size - part;
  uint64_t *signal = reinterpret_cast<uint64_t *>(alias);
  rocshmem_putmem(alias + end, pattern(part, me, 0).data(), part, right());
  rocshmem_uint64_atomic_add(signal, 5, right());
  rocshmem_barrier_all();
  CHECK_MEMORY(original + end, pattern(part, left(), 0));
  CHECK_EQ(rocshmem_ptr(alias + end, me), alias + end);
  if (share_a_node(me, right()))
    CHECK_MEMORY(rocshmem_ptr(alias + end, right()), pattern(part, me, 0));
  else
    CHECK_EQ(rocshmem_ptr(alias + end, right()), 0);
  CHECK_EQ(rocshmem_ptr(original, right()), 0);

  rocshmem_putmem_signal_on_stream(alias + 8, alias + end, part, signal, 1, ROCSHMEM_SIGNAL_ADD,
                                   left(), stream);
  rocshmem_signal_wait_until_on_stream(signal, ROCSHMEM_CMP_EQ, 6, stream);
  rocshmem_broadcastmem_on_stream(ROCSHMEM_TEAM_WORLD, alias + 8 + part, alias + 8, part, 1,
                                  stream);
  stream.sync();
  CHECK_MEMORY(original + 8, pattern(part, me, 0));
  CHECK_MEMORY(original + 8 + part, pattern(part, 1, 0));
  rocshmem_barrier_all();

  int unknown;
  for (void *wrong : {(void *)nullptr, (void *)(alias + 8), (void *)original, (void *)&unknown})
    CHECK_EQ(rocshmem_buffer_unregister_symmetric(wrong), 1);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(alias), 0);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(alias), 1);
  CHECK_EQ(rocshmem_ptr(alias, right()), 0);
  CHECK_MEMORY(original + end, pattern(part, left(), 0));
}

CASE(symmetric, one_pe_that_fails_fails_all) {
  const size_t page = gpu_vmm_granularity();
  uint8_t *good = vmm_alloc(page), *longer = vmm_alloc(2 * page);
  void *plain = gpu_malloc(page);
  CHECK_EQ(register_symmetric(last() ? nullptr : good, page), 0);
  CHECK_EQ(register_symmetric(last() ? plain : good, page), 0);
  CHECK_EQ(last() ? register_symmetric(longer, 2 * page) : register_symmetric(good, page), 0);
  CHECK_EQ(register_symmetric(good, 0), 0);
  CHECK_EQ(register_symmetric(good, page / 2), 0);
  gpu_free(plain);

  uint8_t *alias = register_symmetric(good, page);
  CHECK(alias != nullptr);
  CHECK_EQ(register_symmetric(last() ? good : vmm_alloc(page), page), 0);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(alias), 0);
}

// Unregistering is local, so the PEs' tables may have different gaps when they next register.
CASE(symmetric, pes_unregister_at_different_times) {
  const size_t page = gpu_vmm_granularity();
  uint8_t *older = vmm_alloc(page), *newer = vmm_alloc(page);
  gpu_fill(older, 0, page);
  uint8_t *first = register_symmetric(older, page);
  if (last())
    CHECK_EQ(rocshmem_buffer_unregister_symmetric(first), 0);
  uint8_t *second = register_symmetric(newer, page);
  rocshmem_putmem(second, pattern(64, me, 0).data(), 64, right());
  rocshmem_barrier_all();
  CHECK_MEMORY(newer, pattern(64, left(), 0));
  CHECK_MEMORY(older, Bytes(64));
  if (!last())
    CHECK_EQ(rocshmem_buffer_unregister_symmetric(first), 0);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(second), 0);
}

// Three stay registered, for finalize to release.
CASE(symmetric, four_can_be_live) {
  const size_t page = gpu_vmm_granularity();
  uint8_t *aliases[4], *fifth = vmm_alloc(page);
  for (uint8_t *&alias : aliases)
    CHECK((alias = register_symmetric(vmm_alloc(page), page)) != nullptr);
  CHECK_EQ(register_symmetric(fifth, page), 0);
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(aliases[1]), 0);
  CHECK((aliases[1] = register_symmetric(fifth, page)) != nullptr);
  for (int i = 0; i < 4; i++)
    rocshmem_putmem(aliases[i], pattern(64, me, i).data(), 64, right());
  rocshmem_barrier_all();
  for (int i = 0; i < 4; i++)
    CHECK_MEMORY(aliases[i], pattern(64, left(), i));
  CHECK_MEMORY(fifth, pattern(64, left(), 1));
  CHECK_EQ(rocshmem_buffer_unregister_symmetric(aliases[3]), 0);
}
