// How each compiler defines the device functions of generated/device:
//
//   ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, (parameters), body)
//   ROCSHMEM_DETAIL_TWIN(result, name, (parameters), (arguments), body)    the host has it too
#pragma once

#include "../device/api.hpp"
#include "half_types.hpp"

// The bitcode libraries override this, to have each function emitted under its mangled name.
#ifndef ROCSHMEM_DETAIL_WRAPPER
#define ROCSHMEM_DETAIL_WRAPPER ROCSHMEM_DEVICE
#endif

// It precedes one of the two. On the CPU a twin starts with a namespace, which cannot take it.
#ifdef ROCSHMEM_DEVICE_ON_CPU
#define ROCSHMEM_DETAIL_DEPRECATED(advice)
#else
#define ROCSHMEM_DETAIL_DEPRECATED(advice) [[deprecated(advice)]]
#endif

// The context of the calls that take none.
#define ROCSHMEM_DETAIL_CTX ::rocshmem::detail::Context(ROCSHMEM_CTX_DEFAULT, true)

#define ROCSHMEM_DETAIL_RETURN(result, ...)                                                        \
  using namespace ::rocshmem::detail;                                                              \
  return static_cast<result>(__VA_ARGS__)

// A host pass would only throw the bodies away.
#if defined(__CUDACC__) && !defined(ROCSHMEM_DETAIL_DEVICE_PASS)
// From a definition, nvcc makes the stub that a reference to the function points to on the host.
#define ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, params, ...)                                     \
  ROCSHMEM_DETAIL_WRAPPER result name params { __builtin_unreachable(); }
#elif defined(__HIP__) && !defined(ROCSHMEM_DETAIL_DEVICE_PASS)
#define ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, params, ...)                                     \
  __attribute__((device)) result name params;
#else
#define ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, params, ...)                                     \
  ROCSHMEM_DETAIL_WRAPPER result name params { ROCSHMEM_DETAIL_RETURN(result, __VA_ARGS__); }
#endif

#if defined(__HIP__)

// Clang overloads on side. Both twins have one mangled name, so a reference that binds to the
// host's still reaches the device's from a kernel.
#define ROCSHMEM_DETAIL_TWIN(result, name, params, args, ...)                                      \
  ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, params, __VA_ARGS__)

#elif defined(__CUDACC__)

// nvcc cannot, so one function serves both sides, and the host declarations are left out. On the
// host it is the library's C function.
#define ROCSHMEM_DETAIL_MERGED_TWINS
#ifdef ROCSHMEM_DETAIL_DEVICE_PASS
#define ROCSHMEM_DETAIL_TWIN(result, name, params, args, ...)                                      \
  __attribute__((host)) ROCSHMEM_DETAIL_DEVICE_ONLY(result, name, params, __VA_ARGS__)
#else
#define ROCSHMEM_DETAIL_TWIN(result, name, params, args, ...)                                      \
  ROCSHMEM_DETAIL_HOST_DEVICE result name params __asm__(#name);
#endif

#else

// On the CPU, for tests, the side is known only at run time. The inline namespace keeps the
// function from standing in for the library's mangled one, which plain C++ files call.
#define ROCSHMEM_DETAIL_MERGED_TWINS
#define ROCSHMEM_DETAIL_TWIN(result, name, params, args, ...)                                      \
  namespace detail::c_names {                                                                      \
  result name params __asm__(#name);                                                               \
  }                                                                                                \
  inline namespace both_sides {                                                                    \
  inline result name params {                                                                      \
    if (!cpu::in_kernel())                                                                         \
      return detail::c_names::name args;                                                           \
    ROCSHMEM_DETAIL_RETURN(result, __VA_ARGS__);                                                   \
  }                                                                                                \
  }

#endif
