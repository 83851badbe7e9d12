// Put, get, atomics and signals from inside a kernel.
//
// Within a node the caller's own threads move the data at once, so there a non-blocking call is a
// blocking one.
#pragma once

#include "../atomic.hpp"
#include "../copy.hpp"
#include "../scope.hpp"
#include "far.hpp"

namespace rocshmem::detail::ROCSHMEM_LAYOUT {

// The unsigned integer of an element's size.
template <int bytes> struct Unsigned;
template <> struct Unsigned<1> {
  using Type = uint8_t;
};
template <> struct Unsigned<2> {
  using Type = uint16_t;
};
template <> struct Unsigned<4> {
  using Type = uint32_t;
};
template <> struct Unsigned<8> {
  using Type = uint64_t;
};
template <typename T> using Bits = typename Unsigned<sizeof(T)>::Type;

// By memcpy, because the vendors' 16-bit floats are not all trivially copyable.
template <typename T> ROCSHMEM_DEVICE Bits<T> to_bits(const T &value) {
  Bits<T> bits;
  __builtin_memcpy(&bits, static_cast<const void *>(&value), sizeof(T));
  return bits;
}

template <typename T> ROCSHMEM_DEVICE T from_bits(Bits<T> bits) {
  T value;
  __builtin_memcpy(static_cast<void *>(&value), &bits, sizeof(T));
  return value;
}

// A copy reads and writes the program's objects as integers, and the compiler must not conclude
// from the types that it leaves them alone.
ROCSHMEM_DEVICE void forget_types() { asm volatile("" ::: "memory"); }

// Stores are issued as they are called.
ROCSHMEM_DEVICE void fence(Context ctx) {
  fence_complete();
  if (has_proxy(ctx)) {
    ring_of(world_of(ctx)).fence();
    // A thread that learns of this fence by a later store must see its count.
    fence_release();
  }
}

ROCSHMEM_DEVICE void quiet(Context ctx) {
  fence_complete();
  if (has_proxy(ctx))
    complete_far(world_of(ctx), Requests::of(ctx.implied ? DEFAULT_CONTEXT : place_of(ctx)));
}

// Waits for no far PE but those that are listed.
ROCSHMEM_DEVICE void pe_quiet(Call call, Context ctx, const int *pes, uint64_t count) {
  fence_complete();
  if (!has_proxy(ctx))
    return;
  const DeviceWorld &world = world_of(ctx);
#pragma unroll 1
  for (uint64_t i = 0; i < count; i++) {
    const uint32_t rank = world_rank(call, world, ctx.team, pes[i]);
    if (rank >= world.size)
      stop(call, world, "target_pes", int64_t{pes[i]}, "is not a PE of the job");
    complete_far(world, Requests::to(rank));
  }
}

ROCSHMEM_DEVICE void full_fence() { fence_release_and_acquire(); }

// The barrier first lets one thread fill the source and another copy it.
template <typename Scope, Stores how>
ROCSHMEM_DEVICE void transfer(char *dest, const char *source, uint64_t bytes) {
  forget_types();
  Scope::sync();
  const Group group = Scope::group();
  const uint64_t both = reinterpret_cast<uint64_t>(dest) | reinterpret_cast<uint64_t>(source);
  // One word is the commonest small message, and working out the general case would take as long.
  if (bytes == sizeof(uint64_t) && both % sizeof(uint64_t) == 0) {
    if (group.index == 0)
      store_unit<how>(dest, sizeof(uint64_t), load_unit(source, sizeof(uint64_t)));
  } else if constexpr (is_same<Scope, Thread>) {
    copy<4, 1, how>(group, dest, source, bytes);
  } else {
    copy<8, 32, how>(group, dest, source, bytes);
  }
  forget_types();
}

ROCSHMEM_DEVICE void check_local(Call call, Context ctx, const char *name, const void *pointer) {
  if (checked && pointer == nullptr)
    stop(call, world_of(call, ctx), name, pointer, "is not allowed");
}

// `mapped` is where this PE sees the other side of a transfer, or 0.
ROCSHMEM_DEVICE void check_apart(Call call, Context ctx, const char *name, const void *local,
                                 uint64_t mapped, uint64_t bytes) {
  const uint64_t shift = reinterpret_cast<uint64_t>(local) - mapped;
  if (checked && mapped != 0 && shift != 0 && least(shift, 0 - shift) < bytes)
    stop(call, world_of(call, ctx), name, local, "overlaps the other side of the transfer");
}

enum class Returns { WhenDone, AtOnce };

// Afterwards a fence by any one of the callers covers the data. On AMD the data is then visible
// even without one, which DeepEP counts on.
template <typename Scope, Returns returns = Returns::WhenDone>
ROCSHMEM_DEVICE void put(Call call, Context ctx, void *dest, const void *source, uint64_t bytes,
                         int pe) {
  if (bytes == 0)
    return;
  check_local(call, ctx, "source", source);
  const uint64_t to = remote(call, ctx, dest, bytes, pe);
  check_apart(call, ctx, "source", source, to, bytes);
  forget_types();
  if (__builtin_expect(to != 0, 1))
    transfer<Scope, Stores::Through>(at<char>(to), static_cast<const char *>(source), bytes);
  else if (const uint32_t in_use = transfer_far<Scope, true>(call, ctx, dest, source, bytes, pe);
           in_use != 0 && returns == Returns::WhenDone)
    complete_far_together<Scope>(ctx, {in_use});
  forget_types();
  finish_through();
  Scope::sync();
}

template <typename Scope, Returns returns = Returns::WhenDone>
ROCSHMEM_DEVICE void get(Call call, Context ctx, void *dest, const void *source, uint64_t bytes,
                         int pe) {
  if (bytes == 0)
    return;
  check_local(call, ctx, "dest", dest);
  const uint64_t from = remote(call, ctx, source, bytes, pe);
  check_apart(call, ctx, "dest", dest, from, bytes);
  // An earlier get may have left the same lines in this compute unit's cache, which any acquire
  // empties. One on local memory is the quickest.
  acquire_through(&world_of(call, ctx));
  forget_types();
  if (__builtin_expect(from != 0, 1))
    transfer<Scope, Stores::Cached>(static_cast<char *>(dest), at<const char>(from), bytes);
  else if (const uint32_t in_use = transfer_far<Scope, false>(call, ctx, source, dest, bytes, pe);
           in_use != 0 && returns == Returns::WhenDone)
    complete_far_together<Scope>(ctx, {in_use});
  forget_types();
  Scope::sync();
}

// An element of symmetric memory on some PE, which is the call's argument `name`.
template <typename T> struct Word {
  ROCSHMEM_DEVICE Word(Call call, Context ctx, const char *name, const T *pointer, int pe)
      : call(call), ctx(ctx), name(name), pointer(pointer), pe(pe) {
    if (checked && reinterpret_cast<uint64_t>(pointer) % sizeof(T) != 0)
      stop(call, world_of(call, ctx), name, static_cast<const void *>(pointer), "is not aligned");
    address = remote(call, ctx, pointer, sizeof(T), pe);
  }

  ROCSHMEM_DEVICE bool is_near() const { return __builtin_expect(address != 0, 1); }
  ROCSHMEM_DEVICE Bits<T> *near() const { return at<Bits<T>>(address); }

  ROCSHMEM_DEVICE Bits<T> far(AtomicOp op, RequestKind kind, Bits<T> value = 0,
                              Bits<T> expected = 0) const {
    return static_cast<Bits<T>>(
        atomic_far(call, ctx, name, pointer, sizeof(T), pe, op, value, expected, kind));
  }

private:
  const Call call;
  const Context ctx;
  const char *const name;
  const T *const pointer;
  const int pe;
  uint64_t address;
};

template <typename T>
ROCSHMEM_DEVICE void put_value(Call call, Context ctx, T *dest, typename Same<T>::Type value,
                               int pe) {
  forget_types();
  const Word<T> word(call, ctx, "dest", dest, pe);
  if (word.is_near())
    store_relaxed(word.near(), detail::to_bits(value));
  else
    word.far(AtomicOp::Store, RequestKind::Atomic, detail::to_bits(value));
  forget_types();
}

template <typename T> ROCSHMEM_DEVICE T get_value(Call call, Context ctx, const T *source, int pe) {
  forget_types();
  const Word<T> word(call, ctx, "source", source, pe);
  return from_bits<T>(word.is_near() ? load_relaxed(word.near())
                                     : word.far(AtomicOp::Load, RequestKind::Fetch));
}

// Atomics are sequentially consistent, as upstream's are. Programs use them as flags after a put,
// with no fence between.
template <typename T>
ROCSHMEM_DEVICE T fetch_atomic(Call call, Context ctx, AtomicOp op, T *dest,
                               typename Same<T>::Type value, int pe,
                               typename Same<T>::Type expected = T()) {
  const Word<T> word(call, ctx, op == AtomicOp::Load ? "source" : "dest", dest, pe);
  const Bits<T> operand = detail::to_bits(value), condition = detail::to_bits(expected);
  fence_complete();
  if (!word.is_near()) {
    const Bits<T> old = word.far(op, RequestKind::Fetch, operand, condition);
    fence_acquire();
    return from_bits<T>(old);
  }
  const Bits<T> old = apply_atomic(op, word.near(), operand, condition);
  acquire_through(word.near());
  return from_bits<T>(old);
}

// The same without any ordering, which is all that OpenSHMEM asks.
template <typename T>
ROCSHMEM_DEVICE T relaxed_atomic(Call call, Context ctx, AtomicOp op, T *dest, T value, int pe,
                                 T expected = T()) {
  const Bits<T> operand = detail::to_bits(value), condition = detail::to_bits(expected);
  // With no fence to hide it, the way round `Word`'s other cases would be 5% of the call.
  const HeapMap &map = rocshmemx_heap_map;
  const uint64_t offset = reinterpret_cast<uint64_t>(dest) - map.heap.base;
  const uint32_t rank = static_cast<uint32_t>(pe);
  const uint64_t base = rank < MAPPED_PES ? map.bases[rank] : 0;
  const uint64_t reach = base != 0 ? map.heap.bytes : 0;
  if (!checked && __builtin_expect((offset < reach) & is_mapped(ctx), 1))
    return from_bits<T>(apply_atomic(op, at<Bits<T>>(base + offset), operand, condition));
  const Word<T> word(call, ctx, "dest", dest, pe);
  return from_bits<T>(word.is_near() ? apply_atomic(op, word.near(), operand, condition)
                                     : word.far(op, RequestKind::Fetch, operand, condition));
}

template <typename T>
ROCSHMEM_DEVICE void post_atomic(Call call, Context ctx, AtomicOp op, T *dest,
                                 typename Same<T>::Type value, int pe) {
  const Word<T> word(call, ctx, "dest", dest, pe);
  fence_complete();
  if (word.is_near())
    apply_atomic(op, word.near(), detail::to_bits(value), Bits<T>{0});
  else
    word.far(op, RequestKind::Atomic, detail::to_bits(value));
  // On AMD, programs count on a later store not overtaking it.
  finish_through();
  forget_types();
}

template <typename T>
ROCSHMEM_DEVICE T compare_swap(Call call, Context ctx, T *dest, typename Same<T>::Type cond,
                               typename Same<T>::Type value, int pe) {
  return fetch_atomic(call, ctx, AtomicOp::CompareSwap, dest, value, pe, cond);
}

// Signals once, even for no bytes. An unknown `sig_op` leaves the signal alone.
template <typename Scope, Returns returns = Returns::WhenDone>
ROCSHMEM_DEVICE void put_signal(Call call, Context ctx, void *dest, const void *source,
                                uint64_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op,
                                int pe) {
  constexpr int set = 0, add = 1;
  const Word<uint64_t> word(call, ctx, "sig_addr", sig_addr, pe);
  if (bytes != 0)
    check_local(call, ctx, "source", source);
  const uint64_t to = bytes != 0 ? remote(call, ctx, dest, bytes, pe) : 0;
  forget_types();
  if (__builtin_expect(word.is_near() || to != 0, 1)) {
    if (!word.is_near())
      stop_not_symmetric(call, world_of(ctx), "sig_addr", sig_addr);
    if (bytes != 0 && to == 0)
      stop_not_symmetric(call, world_of(ctx), "dest", dest);
    if (bytes != 0)
      transfer<Scope, Stores::Through>(at<char>(to), static_cast<const char *>(source), bytes);
    Scope::release();
    if (Scope::group().index == 0) {
      fence_release();
      if (sig_op == set)
        store_relaxed(word.near(), signal);
      else if (sig_op == add)
        fetch_add(word.near(), signal);
    }
    return;
  }
  const uint32_t in_use =
      bytes == 0 ? 0 : transfer_far<Scope, true, true>(call, ctx, dest, source, bytes, pe);
  forget_types();
  Scope::release();
  if (Scope::group().index == 0)
    word.far(sig_op == set ? AtomicOp::Store : AtomicOp::Add, RequestKind::Atomic,
             sig_op == set || sig_op == add ? signal : 0);
  if (returns == Returns::WhenDone && in_use != 0)
    complete_far_together<Scope>(ctx, {in_use});
}

template <typename Scope> ROCSHMEM_DEVICE uint64_t signal_fetch(Call, const uint64_t *sig_addr) {
  uint64_t value = 0;
  if (Scope::group().index == 0) {
    value = load_relaxed(sig_addr);
    acquire_through(sig_addr);
  }
  Scope::acquire();
  return Scope::broadcast(value);
}

} // namespace rocshmem::detail::ROCSHMEM_LAYOUT
