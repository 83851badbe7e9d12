// The rocSHMEM header under test, and its type lists. A file compiled with -DC_NAMES calls the C
// names; otherwise it calls the mangled ones. The lists are written out here, apart from the
// library's API table, so that a type missing from that table fails to compile.
#pragma once

#include "model.hpp"

#include <type_traits>

#ifdef C_NAMES
#include <rocshmem/rocshmem.h>
using half_t = rocshmem_half_t;
using bfloat16_t = rocshmem_bfloat16_t;
#define DEFAULT_CTX ROCSHMEM_CTX_DEFAULT
#define ACTIVE_SET_BROADCAST(N) rocshmemx_ctx_##N##_broadcast_active_set
#define TEAM_TO_ALL(N, OP) rocshmemx_ctx_##N##_##OP##to_all_team
#else
#include <rocshmem/rocshmem.hpp>
using namespace rocshmem;
#ifdef __HIP_PLATFORM_NVIDIA__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#elif defined(__HIP__)
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#elif !defined(ROCSHMEM_DEVICE_ON_CPU)
// gcc cannot compile HIP's own definitions; vendor_types.cpp tests with those.
struct __half {
  uint16_t bits;
};
struct __hip_bfloat16 {
  uint16_t bits;
};
#endif
using half_t = __half;
using bfloat16_t = __hip_bfloat16;
#define DEFAULT_CTX ROCSHMEM_HOST_CTX_DEFAULT
#define ACTIVE_SET_BROADCAST(N) rocshmem_ctx_##N##_broadcast
#define TEAM_TO_ALL(N, OP) rocshmem_ctx_##N##_##OP##to_all
#endif

// Internal linkage, because the two headers give these different meanings.
namespace {

template <class T>
constexpr Kind kind_of = std::is_same_v<T, float>        ? Kind::Float
                         : std::is_same_v<T, double>     ? Kind::Double
                         : std::is_same_v<T, half_t>     ? Kind::Half
                         : std::is_same_v<T, bfloat16_t> ? Kind::BFloat16
                         : std::is_signed_v<T>           ? Kind::Signed
                                                         : Kind::Unsigned;

// A function and its twin that takes a context. A null `ctx` calls the plain one.
template <class Result, class... Arguments> struct Twins {
  Result (*plain)(Arguments...);
  Result (*with_ctx)(rocshmem_ctx_t, Arguments...);

  Result operator()(const rocshmem_ctx_t *ctx, Arguments... arguments) const {
    return ctx ? with_ctx(*ctx, arguments...) : plain(arguments...);
  }
};

} // namespace

#define TYPE(N, T) (Type{#N, sizeof(T), kind_of<T>})
#define TWINS(name) {rocshmem_##name, rocshmem_ctx_##name}

// clang-format off
#define BITWISE_ATOMIC_TYPES(X) \
  X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) \
  X(int32, int32_t) X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)
#define STANDARD_ATOMIC_TYPES(X) BITWISE_ATOMIC_TYPES(X) \
  X(int, int) X(long, long) X(longlong, long long) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define EXTENDED_ATOMIC_TYPES(X) STANDARD_ATOMIC_TYPES(X) X(float, float) X(double, double)
#define INTEGER_TYPES(X) STANDARD_ATOMIC_TYPES(X) \
  X(char, char) X(schar, signed char) X(uchar, unsigned char) \
  X(short, short) X(ushort, unsigned short) \
  X(int8, int8_t) X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t)
#define REAL_TYPES(X) X(float, float) X(double, double) X(half, half_t) X(bfloat16, bfloat16_t)
#define ALL_TYPES(X) INTEGER_TYPES(X) REAL_TYPES(X)
// clang-format on
