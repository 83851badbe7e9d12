// Put, get, atomics and signals from inside a kernel.
//
// The caller's own threads move the data at once, so a non-blocking call is a blocking one.
#pragma once

#include "../atomic.hpp"
#include "../copy.hpp"
#include "../scope.hpp"
#include "world.hpp"

namespace rocshmem::detail::layout2 {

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

// Keeps a parameter out of type deduction.
template <typename T> struct Same {
  using Type = T;
};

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

// Fence and quiet. Stores are issued as they are called, so ordering them is completing them.
ROCSHMEM_DEVICE void quiet() { fence_complete(); }

ROCSHMEM_DEVICE void full_fence() { fence_release_and_acquire(); }

// The barrier first lets one thread fill the source and another copy it.
template <typename Scope>
ROCSHMEM_DEVICE void transfer(char *dest, const char *source, uint64_t bytes) {
  forget_types();
  Scope::sync();
  const Group group = Scope::group();
  const uint64_t both = reinterpret_cast<uint64_t>(dest) | reinterpret_cast<uint64_t>(source);
  // One word is the commonest small message, and working out the general case would take as long.
  if (bytes == sizeof(uint64_t) && both % sizeof(uint64_t) == 0) {
    if (group.index == 0)
      store_unit(dest, sizeof(uint64_t), load_unit(source, sizeof(uint64_t)));
  } else if constexpr (is_same<Scope, Thread>) {
    copy<4, 1>(group, dest, source, bytes);
  } else {
    copy<8>(group, dest, source, bytes);
  }
  forget_types();
}

ROCSHMEM_DEVICE void check_local(Call call, Context ctx, const char *name, const void *pointer) {
  if (checked && pointer == nullptr)
    stop(call, world_of(call, ctx), name, pointer, "is not allowed");
}

template <typename Scope>
ROCSHMEM_DEVICE void send(Call call, Context ctx, void *dest, const void *source, uint64_t bytes,
                          int pe) {
  check_local(call, ctx, "source", source);
  transfer<Scope>(at<char>(remote(call, ctx, "dest", dest, bytes, pe)),
                  static_cast<const char *>(source), bytes);
}

// Afterwards a fence by any one of the callers covers the data. On AMD the data is then visible
// even without one, which DeepEP counts on.
template <typename Scope>
ROCSHMEM_DEVICE void put(Call call, Context ctx, void *dest, const void *source, uint64_t bytes,
                         int pe) {
  if (bytes == 0)
    return;
  send<Scope>(call, ctx, dest, source, bytes, pe);
  kernel_release();
  Scope::sync();
}

template <typename Scope>
ROCSHMEM_DEVICE void get(Call call, Context ctx, void *dest, const void *source, uint64_t bytes,
                         int pe) {
  if (bytes == 0)
    return;
  check_local(call, ctx, "dest", dest);
  const char *from = at<const char>(remote(call, ctx, "source", source, bytes, pe));
  // An earlier get may have left the same lines in this compute unit's cache, which any acquire
  // empties. One on local memory is the quickest.
  acquire_through(&world_of(call, ctx));
  transfer<Scope>(static_cast<char *>(dest), from, bytes);
  Scope::sync();
}

template <typename T>
ROCSHMEM_DEVICE Bits<T> *remote_word(Call call, Context ctx, const char *name, const T *pointer,
                                     int pe) {
  if (checked && reinterpret_cast<uint64_t>(pointer) % sizeof(T) != 0)
    stop(call, world_of(call, ctx), name, static_cast<const void *>(pointer), "is not aligned");
  return at<Bits<T>>(remote(call, ctx, name, pointer, sizeof(T), pe));
}

template <typename T>
ROCSHMEM_DEVICE void put_value(Call call, Context ctx, T *dest, typename Same<T>::Type value,
                               int pe) {
  forget_types();
  store_relaxed(remote_word(call, ctx, "dest", dest, pe), detail::to_bits(value));
  forget_types();
}

template <typename T> ROCSHMEM_DEVICE T get_value(Call call, Context ctx, const T *source, int pe) {
  forget_types();
  return from_bits<T>(load_relaxed(remote_word(call, ctx, "source", source, pe)));
}

// Atomics are sequentially consistent, as upstream's are. Programs use them as flags after a put,
// with no fence between.
template <typename T>
ROCSHMEM_DEVICE T fetch_atomic(Call call, Context ctx, AtomicOp op, T *dest,
                               typename Same<T>::Type value, int pe,
                               typename Same<T>::Type expected = T()) {
  Bits<T> *word = remote_word(call, ctx, op == AtomicOp::Load ? "source" : "dest", dest, pe);
  fence_complete();
  const Bits<T> old = apply_atomic(op, word, detail::to_bits(value), detail::to_bits(expected));
  acquire_through(word);
  return from_bits<T>(old);
}

// The same without any ordering, which is all that OpenSHMEM asks.
template <typename T>
ROCSHMEM_DEVICE T relaxed_atomic(Call call, Context ctx, AtomicOp op, T *dest, T value, int pe,
                                 T expected = T()) {
  return from_bits<T>(apply_atomic(op, remote_word(call, ctx, "dest", dest, pe),
                                   detail::to_bits(value), detail::to_bits(expected)));
}

template <typename T>
ROCSHMEM_DEVICE void post_atomic(Call call, Context ctx, AtomicOp op, T *dest,
                                 typename Same<T>::Type value, int pe) {
  Bits<T> *word = remote_word(call, ctx, "dest", dest, pe);
  fence_complete();
  apply_atomic(op, word, detail::to_bits(value), Bits<T>{0});
  // On AMD, programs count on a later store not overtaking it.
  kernel_release();
  forget_types();
}

template <typename T>
ROCSHMEM_DEVICE T compare_swap(Call call, Context ctx, T *dest, typename Same<T>::Type cond,
                               typename Same<T>::Type value, int pe) {
  return fetch_atomic(call, ctx, AtomicOp::CompareSwap, dest, value, pe, cond);
}

// Signals once, even for no bytes. An unknown `sig_op` leaves the signal alone.
template <typename Scope>
ROCSHMEM_DEVICE void put_signal(Call call, Context ctx, void *dest, const void *source,
                                uint64_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op,
                                int pe) {
  constexpr int set = 0, add = 1;
  uint64_t *word = remote_word(call, ctx, "sig_addr", sig_addr, pe);
  if (bytes != 0)
    send<Scope>(call, ctx, dest, source, bytes, pe);
  Scope::release();
  if (Scope::group().index != 0)
    return;
  fence_release();
  if (sig_op == set)
    store_relaxed(word, signal);
  else if (sig_op == add)
    fetch_add(word, signal);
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

} // namespace rocshmem::detail::layout2
