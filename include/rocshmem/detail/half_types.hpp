// The 16-bit floating-point types, complete, since device functions take them by value.
#pragma once

#include <stdint.h>

#include "../gpu_runtime.hpp"

#if defined(__CUDACC__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#elif defined(__HIP__) && defined(ROCSHMEM_DETAIL_HIP_HEADERS)
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#else
// Without a vendor's headers, the bits are enough: the device library does its own arithmetic.
struct __half {
  uint16_t bits;
};
struct __hip_bfloat16 {
  uint16_t bits;
};
#endif
