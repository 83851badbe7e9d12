// The kernels behind the stream calls and the host's atomics.
//
// At most one block of a kernel ever waits for another PE. A waiting kernel therefore never keeps
// the work that it waits for off a GPU that PEs or streams share. For the same reason a kernel
// admits its successor only when it has no more waiting to do.
#include "atomic.hpp"
#include "collective.hpp"

using namespace rocshmem::detail;

static ROCSHMEM_DEVICE void start_waiting_kernel() {
  await_predecessor();
  kernel_acquire();
}

static ROCSHMEM_DEVICE void start_kernel() {
  start_waiting_kernel();
  admit_successor();
}

static ROCSHMEM_DEVICE void copy_on_grid(const CopyArgs &args) {
  copy(this_grid(), at<char>(args.dest), at<const char>(args.source), args.bytes);
}

ROCSHMEM_KERNEL(rocshmem_copy, CopyArgs) {
  start_kernel();
  copy_on_grid(args);
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_put_signal, PutSignalArgs) {
  start_kernel();
  copy_on_grid(args.copy);
  if (args.counter == 0)
    block_release();
  else if (!is_last_block(at<uint32_t>(args.counter)))
    return;
  if (thread_index() != 0)
    return;
  fence_release();
  if (args.op == AtomicOp::Add)
    fetch_add(at<uint64_t>(args.signal), args.value);
  else
    store_relaxed(at<uint64_t>(args.signal), args.value);
  if (args.counter != 0)
    store_relaxed(at<uint32_t>(args.counter_lent), 0u);
  kernel_release();
}

// An atomic is a release and an acquire, as upstream's are, so that programs can build locks and
// flags from them.
ROCSHMEM_KERNEL(rocshmem_atomic, AtomicArgs) {
  start_kernel();
  fence_release();
  uint64_t old = 0;
  if (args.width == 8)
    old = apply_atomic(args.op, at<uint64_t>(args.address), args.value, args.expected);
  else if (args.width == 4)
    old = apply_atomic(args.op, at<uint32_t>(args.address), static_cast<uint32_t>(args.value),
                       static_cast<uint32_t>(args.expected));
  else if (args.width == 2)
    store_relaxed(at<uint16_t>(args.address), static_cast<uint16_t>(args.value));
  else
    store_relaxed(at<uint8_t>(args.address), static_cast<uint8_t>(args.value));
  kernel_acquire();
  if (Mailbox *mailbox = at<Mailbox>(args.mailbox)) {
    store_relaxed(&mailbox->value, old);
    fence_release();
    store_relaxed(&mailbox->full, uint64_t{1});
  }
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_signal_wait, WaitArgs) {
  start_waiting_kernel();
  Health *health = at<Health>(args.health);
  spin_until(
      health,
      [&] {
        return holds(load_relaxed(at<const uint64_t>(args.signal)), args.compare, args.value);
      },
      [&] { return death(health, 0); });
  acquire_through(at<const uint64_t>(args.signal));
}

ROCSHMEM_KERNEL(rocshmem_fence, FenceArgs) {
  start_kernel();
  static_cast<void>(args);
  fence_release();
}

ROCSHMEM_KERNEL(rocshmem_reduce, ReduceArgs) {
  start_kernel();
  reduce_heaps(this_grid(), args);
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_barrier, CollectiveArgs) {
  start_waiting_kernel();
  Session<Block> session(args);
  if (session.begin() && session.exchange())
    session.end();
}

ROCSHMEM_KERNEL(rocshmem_staged, CollectiveArgs) {
  start_waiting_kernel();
  Session<Block> session(args);
  if (session.begin() && run_staged(session, args, [] { admit_successor(); }))
    session.end();
}

// The first half of a large collective. It does all the work if a buffer is not symmetric.
ROCSHMEM_KERNEL(rocshmem_direct_enter, CollectiveArgs) {
  start_waiting_kernel();
  Session<Block> session(args);
  bool direct = false;
  if (!session.begin() || !compare_buffers(session, args, direct))
    return;
  if (!direct && !run_staged(session, args, [] {}))
    return;
  if (thread_index() == 0)
    store_relaxed(&session.lane()->handover,
                  static_cast<uint32_t>(direct ? Handover::MoveAndLeave : Handover::Leave));
  session.suspend();
}

ROCSHMEM_KERNEL(rocshmem_direct_work, CollectiveArgs) {
  start_waiting_kernel();
  Session<Block> session(args);
  const auto handover = static_cast<Handover>(load_relaxed(&session.lane()->handover));
  if (handover == Handover::Nothing || load_relaxed(&session.lane()->generation) != args.generation)
    return;
  if (handover == Handover::MoveAndLeave)
    run_direct(this_grid(), args);
  if (!is_last_block(&session.lane()->arrivals))
    return;
  if (thread_index() == 0)
    store_relaxed(&session.lane()->handover, static_cast<uint32_t>(Handover::Nothing));
  session.resume();
  if (session.exchange())
    session.end();
}
