// The C side of call_overhead.py: each function makes one stream call `calls` times.
#include <rocshmem/rocshmem.h>
#include <rocshmem/rocshmemx.h>

#define REPEAT(name, call)                                                                         \
  void name(long calls, void *dest, void *source, uint64_t *word, rocshmem_stream_t stream) {      \
    while (calls--)                                                                                \
      call;                                                                                        \
  }

REPEAT(put, rocshmem_putmem_on_stream(dest, source, 8, 0, stream))
REPEAT(put_signal,
       rocshmem_putmem_signal_on_stream(dest, source, 8, word, 1, ROCSHMEM_SIGNAL_SET, 0, stream))
REPEAT(signal_wait, rocshmem_signal_wait_until_on_stream(word, ROCSHMEM_CMP_GE, 0, stream))
REPEAT(barrier, rocshmem_barrier_all_on_stream(stream))
REPEAT(sum, rocshmemx_reduce_on_stream(ROCSHMEM_TEAM_WORLD, dest, source, 2, ROCSHMEMX_TYPE_F32,
                                       ROCSHMEMX_OP_SUM, stream))
