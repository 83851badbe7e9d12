// Uses the library as TransformerEngine does, from a single thread of each kernel.
#include "client.hpp"

namespace {

using Word = unsigned long long;

KERNEL void send(void *dest, const void *source, size_t size, Word *signal, Word value, int pe) {
  rocshmem_putmem(dest, source, size, pe);
  rocshmem_fence();
  rocshmem_ulonglong_p(signal, value, pe);
}

KERNEL void wait_for(Word *signal, Word value) {
  rocshmem_ulonglong_wait_until(signal, ROCSHMEM_CMP_EQ, value);
}

} // namespace

SCENARIO(transformer_engine_starts_with_no_communicator) {
  int provided = -1;
  CHECK_EQ(rocshmem_init_thread(ROCSHMEM_THREAD_MULTIPLE, &provided), 0);
  CHECK(provided >= ROCSHMEM_THREAD_SINGLE);
  check_module();
  exercise();
  rocshmem_finalize();
}

SCENARIO(transformer_engine_one_thread_puts_and_signals) {
  rocshmem_init();
  for (int round = 0; round < 3; round++) {
    constexpr size_t size = 2003;
    const Buffer dest(size), source(size, Buffer::Device);
    const Signals signals(1);
    auto *signal = reinterpret_cast<Word *>(signals[0]);
    upload(source.at(), pattern(size, me, round));
    run(send, 1, {1}, dest.at(), source.at(), size, signal, round + 1, right());
    run(wait_for, 1, {1}, signal, round + 1);
    CHECK_MEMORY(dest.at(), pattern(size, left(), round));
  }
  rocshmem_finalize();
}
