// The kernels behind the stream calls and the host's atomics.
//
// Only one block of a kernel waits long for another PE. A waiting kernel therefore never keeps the
// work that it waits for off a GPU that PEs or streams share. For the same reason a kernel admits
// its successor only when it has no more waiting to do.
#define ROCSHMEM_LIBRARY_KERNELS

#include "atomic.hpp"
#include "collective/alltoallv.hpp"
#include "collective/delegate.hpp"
#include "collective/fast/bulk.hpp"
#include "collective/fast/few_packets.hpp"
#include "collective/fast/packets.hpp"
#include "copies.hpp"
#include "pages.hpp"

using namespace rocshmem::detail;

static ROCSHMEM_DEVICE void start_waiting_kernel() {
  await_predecessor();
  kernel_acquire();
}

// Programs use a collective as their barrier, so its first round completes the stream's earlier
// puts.
static ROCSHMEM_DEVICE void start_collective() {
  start_waiting_kernel();
  release_earlier_kernels();
  kernel_release();
}

static ROCSHMEM_DEVICE void start_kernel() {
  start_waiting_kernel();
  admit_successor();
}

static ROCSHMEM_DEVICE void copy_on_grid(const CopyArgs &args) {
  copy(this_grid(), at<char>(args.dest), at<const char>(args.source), args.bytes);
}

// Once the counter is zero again. The store crosses the bus, so no other work should follow it.
static ROCSHMEM_DEVICE void return_counter(uint64_t lent) {
  fence_release_to_gpu();
  store_relaxed(at<uint32_t>(lent), 0u);
}

ROCSHMEM_KERNEL(rocshmem_copy, CopyArgs) {
  start_kernel();
  copy_on_grid(args);
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_copies, CopiesArgs) {
  start_kernel();
  copy_own_share(args);
  kernel_release();
}

// The block that finishes last updates the signal.
template <typename Args> static ROCSHMEM_DEVICE void signal_after_grid(const Args &args) {
  if (args.counter == 0)
    block_release();
  else if (!is_last_block(at<uint32_t>(args.counter)))
    return;
  if (args.counter != 0 && thread_index() == block_size() - 1)
    return_counter(args.counter_lent);
  if (thread_index() != 0)
    return;
  release_earlier_kernels();
  fence_release();
  if (args.op == AtomicOp::Add)
    fetch_add(at<uint64_t>(args.signal), args.value);
  else
    store_relaxed(at<uint64_t>(args.signal), args.value);
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_put_signal, PutSignalArgs) {
  start_kernel();
  copy_on_grid(args.copy);
  signal_after_grid(args);
}

// With no pages it is the signal of the launch before it, which may have found a bad index.
ROCSHMEM_KERNEL(rocshmem_put_pages, PutPagesArgs) {
  start_kernel();
  uint64_t fault = copy_pages(args);
  raise_bad_index(args.list, fault);
  if (args.signal == 0)
    return kernel_release();
  if (args.list.count == 0 && thread_index() == 0)
    fault = load_relaxed(&at<const Health>(args.list.health)->fault);
  if (Block::all(fault == 0))
    signal_after_grid(args);
}

// Like `rocshmem_far`, it ends when all has arrived.
ROCSHMEM_KERNEL(rocshmem_far_pages, FarPagesArgs) {
  start_collective();
  const uint64_t fault = post_pages(args);
  raise_bad_index(args.list, fault);
  kernel_release();
  const bool is_whole = Block::all(fault == 0);
  if (thread_index() != 0)
    return;
  const Ring ring(args.proxy);
  if (is_whole && args.op != AtomicOp::Load)
    ring.request(RequestKind::Atomic, {args.pe, args.signal}, args.value, sizeof(uint64_t),
                 args.op);
  fence_release();
  ring.complete(Requests::to(args.pe));
}

// Relaxed. Returns the old value, or 0 for a store.
static ROCSHMEM_DEVICE uint64_t apply_at(uint64_t address, uint32_t width, AtomicOp op,
                                         uint64_t value, uint64_t expected) {
  if (width == 8)
    return apply_atomic(op, at<uint64_t>(address), value, expected);
  if (width == 4)
    return apply_atomic(op, at<uint32_t>(address), static_cast<uint32_t>(value),
                        static_cast<uint32_t>(expected));
  if (width == 2)
    store_relaxed(at<uint16_t>(address), static_cast<uint16_t>(value));
  else
    store_relaxed(at<uint8_t>(address), static_cast<uint8_t>(value));
  return 0;
}

// An atomic is a release and an acquire, as upstream's are, so that programs can build locks and
// flags from them.
ROCSHMEM_KERNEL(rocshmem_atomic, AtomicArgs) {
  start_kernel();
  release_earlier_kernels();
  fence_release();
  const uint64_t old = apply_at(args.address, args.width, args.op, args.value, args.expected);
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
  spin_until<Block>(
      health,
      [&] {
        return holds(load_relaxed(at<const uint64_t>(args.signal)), args.compare, args.value);
      },
      [&] { return death(health, 0); },
      [&](Overdue &overdue) {
        return explain_wait(overdue, at<const uint64_t>(args.signal), 1, Scalar::U64, args.compare,
                            args.value, 0);
      });
  acquire_through(at<const uint64_t>(args.signal));
}

// Counts the blocks that start together on compute units that are not skipped. They hold their
// places only while more come, or other work would have time to make room for the rest.
ROCSHMEM_KERNEL(rocshmem_census, CensusArgs) {
  start_waiting_kernel();
  if (thread_index() == 0) {
    constexpr uint32_t polls = 64, one_left = 1 << 16;
    uint32_t *counter = at<uint32_t>(args.counter);
    if (load_relaxed(&unit_marks(at<Health>(args.health))->is_skipped) == 0)
      fetch_add(counter, 1u);
#pragma unroll 1
    for (uint32_t poll = 0, seen = 0; poll < polls && seen < one_left; ++poll) {
      pause();
      const uint32_t now = load_relaxed(counter);
      poll = now == seen ? poll : 0;
      seen = now;
    }
    const uint32_t before = fetch_add(counter, one_left);
    if (before < one_left) {
      Mailbox *mailbox = at<Mailbox>(args.mailbox);
      store_relaxed(&mailbox->value, uint64_t{before});
      fence_release();
      store_relaxed(&mailbox->full, uint64_t{1});
    }
    if (before / one_left == grid_size() - 1) {
      store_relaxed(counter, 0u);
      return_counter(args.counter_lent);
    }
  }
}

ROCSHMEM_KERNEL(rocshmem_fence, FenceArgs) {
  start_kernel();
  static_cast<void>(args);
  release_earlier_kernels();
  fence_release();
}

// A slice of a reduction that the host synchronises. Stream calls use the kernels below.
ROCSHMEM_WIDE_KERNEL(rocshmem_reduce, ReduceArgs) {
  start_kernel();
  const auto on = [&](uint32_t rank, uint64_t offset) {
    return offset + (is_in_segment(offset)
                         ? segment_base(args.world, args.device_team, rank, offset)
                         : member_word(args.device_team, rank, MEMBER_HEAP));
  };
  reduce(
      this_grid(), args.reduction, args.bytes, (args.source_offset | args.dest_offset) % 16 == 0,
      args.size, [&](uint32_t rank) { return on(rank, args.source_offset); },
      args.end_target - args.first_target,
      [&](uint32_t i) { return on(args.first_target + i, args.dest_offset); });
  kernel_release();
}

ROCSHMEM_KERNEL(rocshmem_barrier, CollectiveArgs) {
  start_waiting_kernel();
  release_earlier_kernels();
  // Only the first thread waits, and `release` holds the others back.
  if (args.proxy != 0 && thread_index() == 0)
    Ring(args.proxy).complete();
  Session<Block> session(args);
  session.release();
  if (!session.begin() || !session.exchange_released())
    return;
  admit_successor();
  session.end();
}

// Goes ahead of a grid whose turn may be far off, so that only one thread waits for it.
ROCSHMEM_KERNEL(rocshmem_turn, CollectiveArgs) {
  start_waiting_kernel();
  Turn<Thread>(args).await_ticket();
}

// Only the first block flags the members, and so only it has to release for them.
static ROCSHMEM_DEVICE void start_grid() {
  block_index() == 0 ? start_collective() : start_waiting_kernel();
}

// Tries the `fast` path. `go_on(call, turn, progress)` does whatever is left.
template <typename Fast, typename General>
static ROCSHMEM_DEVICE void run_grid(const GridArgs &args, Fast fast, General go_on) {
  Session<Block> session(args.call, false);
  session.glance();
  start_grid();
  if (!session.expect())
    return;
  Progress progress{Progress::Outside, 0};
  if (__builtin_expect(args.is_fast != 0 && !session.sweeps_next(), 1))
    progress = fast(session);
  if (__builtin_expect(progress.step == FINISHED.step, 1)) {
    if (__builtin_expect(!finish(session, args.call, arrive(args.call, false, 0)), 1))
      return;
    progress = {Progress::Alone, 0};
  }
  CollectiveArgs call;
  // For NVIDIA, LLVM would copy a structure this large byte by byte.
  typedef uint64_t Word __attribute__((may_alias));
#pragma unroll
  for (uint32_t i = 0; i < sizeof call / sizeof(Word); ++i)
    reinterpret_cast<Word *>(&call)[i] = reinterpret_cast<const Word *>(&args.call)[i];
  // Or the general code's terms would be worked out, and kept, ahead of the fast path.
  call.rank = again(call.rank), call.size = again(call.size);
  call.is_tangled = is_tangled(call);
  go_on(call, session.state(), progress);
}

// Adopts the fast path's `turn`, or takes one. False if the job has ended.
static ROCSHMEM_DEVICE bool take_over(Session<Block> &session, uint64_t turn, Progress progress) {
  session.adopt(turn);
  if (progress.stage != Progress::Outside)
    return true;
  session.glance();
  return session.begin_together([] {});
}

ROCSHMEM_DEVICE_FAR void go_on_with_packets(const CollectiveArgs &args, uint64_t turn,
                                            Progress progress, uint32_t share) {
  CollectiveArgs call = args;
  Session<Block> session(call);
  if (!take_over(session, turn, progress))
    return;
  Packets<Block> packets(session, call, share);
  if (progress.stage == Progress::Outside)
    packets.open(block_index());
  else
    packets.keep_own(block_index());
  // What has been received cannot be left to another block.
  call.patience = progress.step == 0 ? call.patience : 0;
  packets.skip(progress.step);
  run_parts(session, call, packets, {progress.stage, 0});
}

ROCSHMEM_DEVICE_FAR void go_on_in_bulk(const CollectiveArgs &call, uint64_t turn,
                                       Progress progress) {
  Session<Block> session(call);
  if (!take_over(session, turn, progress))
    return;
  Bulk<Block> bulk(session, call, grid_size());
  if (progress.stage == Progress::Outside)
    bulk.open(block_index());
  run_parts(session, call, bulk, progress);
}

ROCSHMEM_WIDE_KERNEL(rocshmem_packets, GridArgs) {
  run_grid(
      args,
      [&](Session<Block> &session) __attribute__((always_inline)) {
        return has_few_packets(args) ? few_packets(session, args) : fast_packets(session, args);
      },
      [&](const CollectiveArgs &call, uint64_t turn, Progress progress)
          __attribute__((always_inline)) { go_on_with_packets(call, turn, progress, args.share); });
}

// The kernel's `args`, where the launch has put them. For AMD, LLVM copies a parameter to scratch
// memory once it counts 300 addresses in it, which this kernel has.
static ROCSHMEM_DEVICE const GridArgs &as_launched([[maybe_unused]] const GridArgs &args) {
#ifdef __AMDGCN__
  return *(const GridArgs *)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return args;
#endif
}

ROCSHMEM_WIDE_KERNEL(rocshmem_bulk, GridArgs) {
  const GridArgs &all = as_launched(args);
  run_grid(
      all,
      [&](Session<Block> &session)
          __attribute__((always_inline)) { return FastBulk(session, all).run(); },
      [](const CollectiveArgs &call, uint64_t turn, Progress progress)
          __attribute__((always_inline)) { go_on_in_bulk(call, turn, progress); });
}

ROCSHMEM_WIDE_KERNEL(rocshmem_alltoallv, AlltoallvArgs) {
  Session<Block> session(args.call);
  Alltoallv alltoallv(session, args, grid_size());
  session.glance();
  start_grid();
  Counts::Head head;
  if (!session.begin_together([&] { head = alltoallv.head(block_index()); }))
    return;
  alltoallv.open(block_index(), head);
  run_parts(session, args.call, alltoallv);
}

// It ends when the transfer and the signal have arrived, and with them the earlier requests to
// their PE.
ROCSHMEM_KERNEL(rocshmem_far, FarArgs) {
  start_collective();
  const Ring ring(args.proxy);
  const Target target{args.pe, args.place};
  const bool is_put = args.is_put != 0;
  if (args.staged != 0)
    ring.move<Block>({is_put, true, target, at<char>(args.local), args.bytes});
  kernel_release();
  if (thread_index() != 0)
    return;
  if (args.staged == 0 && args.bytes != 0)
    ring.request(in_place(is_put, args.op != AtomicOp::Load), target, args.local, args.bytes,
                 AtomicOp::Load, args.on_host);
  if (args.op != AtomicOp::Load)
    ring.request(RequestKind::Atomic, {args.pe, args.signal}, args.value, sizeof(uint64_t),
                 args.op);
  fence_release();
  const bool is_quiet = args.bytes == 0 && args.op == AtomicOp::Load;
  ring.complete(is_quiet ? Requests::all() : Requests::to(args.pe));
}

ROCSHMEM_KERNEL(rocshmem_delegate, DelegateArgs) {
  start_collective();
  run_delegated<Block>(Ring(args.call.proxy), args.call, args.slot, &args.counts);
}

// What has come from other nodes, or goes to them, one group of steps after another.
ROCSHMEM_KERNEL(rocshmem_batch, BatchArgs) {
  start_kernel();
  const bool leads = thread_index() == 0;
  const uint64_t last = args.number - 1;
  if (!Block::broadcast(leads &&
                        compare_exchange(at<uint64_t>(args.claim), last, args.number) == last))
    return;
  release_earlier_kernels();
  // The steps are across the bus, so the block fetches many at once, in whole lines.
  static_assert(sizeof(Step) == 2 * sizeof(Vector));
  ROCSHMEM_BLOCK_SHARED Vector halves[2 * STEP_THREADS];
  const Step *const steps = reinterpret_cast<const Step *>(halves);
  uint64_t old = 0;
#pragma unroll 1
  for (uint64_t first = 0; first < args.count; first += block_size()) {
    const uint32_t count = least(block_size(), args.count - first);
    if (thread_index() < count) {
      const Vector *from = at<const Vector>(args.steps) + 2 * first + thread_index();
      const Vector early = load(from), late = load(from + count);
      store(halves + thread_index(), early);
      store(halves + thread_index() + count, late);
    }
    block_barrier();
#pragma unroll 1
    for (const Step *group = steps; group != steps + count; group += group->together) {
      const uint32_t together = group->together;
      if (group->width == 0) {
        if (leads)
          fence_release_and_acquire();
        block_acquire();
        share_among(this_block(), together, 0, [&](uint32_t i, Group part) {
          copy(part, at<char>(group[i].address), at<const char>(group[i].value), group[i].operand);
        });
        block_release();
        continue;
      }
      // Each thread's fence must cover what the others have done.
      if (together > 1)
        block_release();
      if (thread_index() < together) {
        const Step &step = group[thread_index()];
        // A plain store is only ever to this GPU's own memory, where every observer meets.
        if (step.op == AtomicOp::Store)
          fence_release_to_gpu();
        else
          fence_release();
        old = apply_at(step.address, step.width, step.op, step.value, step.operand);
      }
      if (together > 1)
        block_release();
    }
    block_barrier();
  }
  if (leads) {
    Mailbox *mailbox = at<Mailbox>(args.mailbox);
    store_relaxed(&mailbox->value, old);
    fence_release();
    store_relaxed(&mailbox->full, args.number);
  }
}
