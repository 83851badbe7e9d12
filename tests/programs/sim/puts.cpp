// Non-blocking puts in kernels that do nothing else, so that the simulator's counts are theirs.
#include "device.hpp"

namespace {

// Odd, and at an odd place, so that every width of store is used.
constexpr size_t SIZE = 5003, SKEW = 3;

KERNEL void put_nbi_by_a_thread(uint8_t *dest, const uint8_t *source, int pe) {
  rocshmem_putmem_nbi(dest, source, SIZE, pe);
}

KERNEL void put_nbi_by_a_wave(uint8_t *dest, const uint8_t *source, int pe) {
  rocshmem_putmem_nbi_wave(dest, source, SIZE, pe);
}

KERNEL void put_nbi_by_a_block(uint8_t *dest, const uint8_t *source, int pe) {
  rocshmem_putmem_nbi_wg(dest, source, SIZE, pe);
}

} // namespace

CASE(puts, in_each_scope) {
  for (const auto &[kernel, threads] : {std::pair{&put_nbi_by_a_thread, 1u},
                                        {&put_nbi_by_a_wave, 64u},
                                        {&put_nbi_by_a_block, 200u}}) {
    const Buffer dest(SKEW + SIZE), source(SIZE, Buffer::Device);
    upload(source.at(), pattern(SIZE, me, threads));
    run(kernel, 1, {threads}, dest.at(SKEW), source.at(), right());
    rocshmem_barrier_all();
    CHECK_MEMORY(dest.at(SKEW), pattern(SIZE, left(), threads));
  }
}
