// NVIDIA GPUs from sm_70. platform.hpp describes each name.
// Atomics are inline PTX because clang lowers its scoped builtins to an `atom` with no scope.
#pragma once

#include <stdint.h>

#define ROCSHMEM_DEVICE __attribute__((device, always_inline)) inline
#define ROCSHMEM_KERNEL(name, Args) extern "C" __attribute__((global)) void name(const Args args)
#define ROCSHMEM_BLOCK_SHARED __attribute__((shared))

namespace rocshmem::detail {

#define ROCSHMEM_SPECIAL_REGISTER(name, reg)                                                       \
  ROCSHMEM_DEVICE uint32_t name() {                                                                \
    uint32_t value;                                                                                \
    asm("mov.u32 %0, %%" reg ";" : "=r"(value));                                                   \
    return value;                                                                                  \
  }
ROCSHMEM_SPECIAL_REGISTER(thread_index, "tid.x")
ROCSHMEM_SPECIAL_REGISTER(block_size, "ntid.x")
ROCSHMEM_SPECIAL_REGISTER(block_index, "ctaid.x")
ROCSHMEM_SPECIAL_REGISTER(grid_size, "nctaid.x")
#undef ROCSHMEM_SPECIAL_REGISTER

template <typename T> ROCSHMEM_DEVICE T *at(uint64_t address) {
  return (T *)(__attribute__((address_space(1))) T *)address;
}

// PTX has no 8-bit register, so `Register` may be wider than `T`.
#define ROCSHMEM_LOAD_STORE(T, Register, bits, constraint)                                         \
  ROCSHMEM_DEVICE T load_relaxed(const T *address) {                                               \
    Register value;                                                                                \
    asm volatile("ld.relaxed.sys.global.u" bits " %0, [%1];"                                       \
                 : "=" constraint(value)                                                           \
                 : "l"(address)                                                                    \
                 : "memory");                                                                      \
    return static_cast<T>(value);                                                                  \
  }                                                                                                \
  ROCSHMEM_DEVICE void store_relaxed(T *address, T value) {                                        \
    asm volatile("st.relaxed.sys.global.u" bits " [%0], %1;" ::"l"(address),                       \
                 constraint(static_cast<Register>(value))                                          \
                 : "memory");                                                                      \
  }
ROCSHMEM_LOAD_STORE(uint8_t, uint16_t, "8", "h")
ROCSHMEM_LOAD_STORE(uint16_t, uint16_t, "16", "h")
ROCSHMEM_LOAD_STORE(uint32_t, uint32_t, "32", "r")
ROCSHMEM_LOAD_STORE(uint64_t, uint64_t, "64", "l")
#undef ROCSHMEM_LOAD_STORE

#define ROCSHMEM_ATOMIC(name, T, instruction, constraint)                                          \
  ROCSHMEM_DEVICE T name(T *address, T value) {                                                    \
    T old;                                                                                         \
    asm volatile("atom.relaxed.sys.global." instruction " %0, [%1], %2;"                           \
                 : "=" constraint(old)                                                             \
                 : "l"(address), constraint(value)                                                 \
                 : "memory");                                                                      \
    return old;                                                                                    \
  }
ROCSHMEM_ATOMIC(fetch_add, uint32_t, "add.u32", "r")
ROCSHMEM_ATOMIC(fetch_add, uint64_t, "add.u64", "l")
ROCSHMEM_ATOMIC(exchange, uint32_t, "exch.b32", "r")
ROCSHMEM_ATOMIC(exchange, uint64_t, "exch.b64", "l")
#undef ROCSHMEM_ATOMIC

#define ROCSHMEM_COMPARE_EXCHANGE(T, bits, constraint)                                             \
  ROCSHMEM_DEVICE T compare_exchange(T *address, T expected, T value) {                            \
    T old;                                                                                         \
    asm volatile("atom.relaxed.sys.global.cas.b" bits " %0, [%1], %2, %3;"                         \
                 : "=" constraint(old)                                                             \
                 : "l"(address), constraint(expected), constraint(value)                           \
                 : "memory");                                                                      \
    return old;                                                                                    \
  }
ROCSHMEM_COMPARE_EXCHANGE(uint32_t, "32", "r")
ROCSHMEM_COMPARE_EXCHANGE(uint64_t, "64", "l")
#undef ROCSHMEM_COMPARE_EXCHANGE

ROCSHMEM_DEVICE void fence_release() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
ROCSHMEM_DEVICE void fence_acquire() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
ROCSHMEM_DEVICE void fence_release_to_gpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// A fence also waits for every earlier store, and costs several times as much as this load.
ROCSHMEM_DEVICE void acquire_through(const uint64_t *flag) {
  uint64_t ignored;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(ignored) : "l"(flag) : "memory");
  static_cast<void>(ignored);
}

// PTX's causality order is transitive across scopes, so a barrier joins the block to one
// thread's fence.
ROCSHMEM_DEVICE void block_barrier() { __syncthreads(); }
ROCSHMEM_DEVICE void block_release() { block_barrier(); }
ROCSHMEM_DEVICE void block_acquire() { block_barrier(); }

ROCSHMEM_DEVICE uint32_t count_arrival(uint32_t *counter) {
  uint32_t before;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
               : "=r"(before)
               : "l"(counter)
               : "memory");
  return before;
}

// A kernel happens before the next of its stream, so a later release fence covers its writes.
ROCSHMEM_DEVICE void kernel_acquire() {}
ROCSHMEM_DEVICE void kernel_release() {}

// Programmatic dependent launch, which hides most of the gap between two short kernels.
#if __CUDA_ARCH__ >= 900
ROCSHMEM_DEVICE void await_predecessor() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
ROCSHMEM_DEVICE void admit_successor() {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}
#else
ROCSHMEM_DEVICE void await_predecessor() {}
ROCSHMEM_DEVICE void admit_successor() {}
#endif

ROCSHMEM_DEVICE void pause() {}

ROCSHMEM_DEVICE float half_to_float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

ROCSHMEM_DEVICE uint16_t float_to_half(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

} // namespace rocshmem::detail
