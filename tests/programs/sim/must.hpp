// What the programs that test the simulator itself share. They use HIP, and not the library.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define MUST(call) must(call, #call)

inline void must(hipError_t status, const char *call) {
  if (status == hipSuccess)
    return;
  std::fprintf(stderr, "FAILED: %s gave %s\n", call, hipGetErrorName(status));
  std::_Exit(99);
}

// Zeroed memory of the GPU `device`, with the flags of hipExtMallocWithFlags.
template <class T> T *allocate(int device, size_t count, unsigned flags = hipDeviceMallocUncached) {
  void *memory = nullptr;
  MUST(hipSetDevice(device));
  MUST(hipExtMallocWithFlags(&memory, count * sizeof(T), flags));
  MUST(hipMemset(memory, 0, count * sizeof(T)));
  MUST(hipDeviceSynchronize());
  return static_cast<T *>(memory);
}

template <class T> T fetch(const T *memory) {
  T value;
  MUST(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
  return value;
}
