// The few GPU runtime calls that the benchmark needs, for CUDA, HIP, or no GPU at all.
#pragma once

#include "require.hpp"

#include <cstddef>
#include <cstring>

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define GPU_WAVE_SIZE cudaDevAttrWarpSize
#elif defined(__HIPCC__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_WAVE_SIZE hipDeviceAttributeWarpSize
#endif

namespace runtime {

#ifdef GPU
#define BENCH_GPU

using Stream = GPU(Stream_t);

inline void check(GPU(Error_t) status) {
  if (status != GPU(Success))
    fail(GPU(GetErrorString)(status));
}

// Chooses the PE's device, and makes a stream on it.
inline Stream open(int pe) {
  int devices = 0;
  check(GPU(GetDeviceCount)(&devices));
  check(GPU(SetDevice)(pe % devices));
  Stream stream;
  check(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
  return stream;
}

inline void copy(void *dest, const void *source, size_t bytes, Stream stream) {
  check(GPU(MemcpyAsync)(dest, source, bytes, GPU(MemcpyDefault), stream));
}

inline void zero(void *dest, size_t bytes, Stream stream) {
  check(GPU(MemsetAsync)(dest, 0, bytes, stream));
}

inline void wait(Stream stream) { check(GPU(StreamSynchronize)(stream)); }

inline void check_launch() { check(GPU(GetLastError)()); }

inline int wave_size() {
  int device = 0, lanes = 0;
  check(GPU(GetDevice)(&device));
  check(GPU(DeviceGetAttribute)(&lanes, GPU_WAVE_SIZE, device));
  return lanes;
}

#undef GPU_WAVE_SIZE
#undef GPU
#else

// The host platform runs stream calls at once.
using Stream = std::nullptr_t;

inline Stream open(int) { return nullptr; }

inline void copy(void *dest, const void *source, size_t bytes, Stream) {
  std::memcpy(dest, source, bytes);
}

inline void zero(void *dest, size_t bytes, Stream) { std::memset(dest, 0, bytes); }

inline void wait(Stream) {}

#endif

} // namespace runtime
