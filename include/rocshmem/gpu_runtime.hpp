// The HIP names that the C++ interface uses. They come from the GPU runtime's headers when the
// program is built for one, and are declared here too, so that a host program needs no SDK.
#pragma once

#include "gpu_handles.h"

#ifdef ROCSHMEM_DETAIL_NVIDIA

#if defined(__HIP_PLATFORM_NVIDIA__) && __has_include(<hip/nvidia_detail/nvidia_hip_runtime.h>)
#include <hip/hip_runtime.h>
#elif __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#endif

struct __nv_bfloat16;
typedef __nv_bfloat16 __hip_bfloat16;

// The library exports the mangled names of the AMD platform. A function whose name would mangle
// otherwise here binds to its C name, which takes the same arguments in the same registers.
#define ROCSHMEM_DETAIL_NVIDIA_SYMBOL(c_name) __asm__(c_name)

#else

// Under a plain C++ compiler, HIP's header refuses to compile until a platform is chosen.
#if (defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)) && __has_include(<hip/hip_runtime.h>)
#include <hip/hip_runtime.h>
#endif

struct __hip_bfloat16;

#define ROCSHMEM_DETAIL_NVIDIA_SYMBOL(c_name)

#endif

struct __half;
typedef rocshmem_stream_t hipStream_t;
typedef rocshmem_module_t hipModule_t;

#if defined(__HIP__) || defined(__CUDACC__)
#define ROCSHMEM_DETAIL_HOST_DEVICE __attribute__((host)) __attribute__((device))
#else
#define ROCSHMEM_DETAIL_HOST_DEVICE
#endif
