// Uses the library as Triton-distributed does, which sets its modules' context by itself.
#include "client.hpp"

namespace {

// Undoes what init did to a device variable.
template <class T> void forget(T &variable) {
  const T zero = {};
#if defined(__HIP__)
  CHECK_EQ(hipMemcpyToSymbol(static_cast<const void *>(&variable), &zero, sizeof zero), 0);
#elif defined(__CUDACC__)
  CHECK_EQ(cudaMemcpyToSymbol(variable, &zero, sizeof zero), 0);
#else
  variable = zero;
#endif
}

KERNEL void signal_the_next(void *context, char *inbox, const char *data, size_t size,
                            uint64_t *signal) {
  if (thread_id() == 0)
    ROCSHMEM_CTX_DEFAULT.ctx_opaque = context;
  sync_block();
  const int next = (rocshmem_my_pe() + 1) % rocshmem_n_pes();
  // Its constants are fixed numbers: set, and equal.
  rocshmem_putmem_signal_wg(inbox, data, size - 1, signal, 5, 0, next);
  if (thread_id() == 0) {
    rocshmem_ulong_wait_until(signal, 0, 5);
    static_cast<char *>(rocshmem_ptr(inbox, next))[size - 1] = data[size - 1];
  }
  rocshmem_barrier_all_wg();
}

} // namespace

SCENARIO(triton_distributed_copies_through_peer_pointers) {
  join();
  {
    constexpr size_t share = 1003;
    const Buffer gathered(npes * share), own(share, Buffer::Device);
    const Stream stream;
    upload(own.at(), pattern(share, me, 0));
    CHECK_EQ(rocshmem_ptr(gathered.at(me * share), me), gathered.at(me * share));
    for (int pe = 0; pe < npes; pe++)
      gpu_copy_on_stream(rocshmem_ptr(gathered.at(me * share), pe), own.at(), share, stream);
    rocshmem_barrier_all_on_stream(stream);
    stream.sync();
    for (int pe = 0; pe < npes; pe++)
      CHECK_MEMORY(gathered.at(pe * share), pattern(share, pe, 0));
  }
  rocshmem_finalize();
}

SCENARIO(triton_distributed_sets_only_the_first_word_of_the_context) {
  join();
  {
    constexpr size_t size = 999;
    const Buffer inbox(size), data(size);
    const Signals signals(1);
    upload(data.at(), pattern(size, me, 0));
    forget(ROCSHMEM_CTX_DEFAULT);
    forget(rocshmem_ctx_array);
    forget(rocshmemx_heap_map);
    run(signal_the_next, 1, {128}, rocshmem_get_device_ctx(), inbox.at<char>(), data.at<char>(),
        size, signals[0]);
    CHECK_MEMORY(inbox.at(), pattern(size, left(), 0));
  }
  rocshmem_finalize();
}
