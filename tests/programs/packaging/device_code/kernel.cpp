#include <hip/hip_runtime.h>

__device__ int next_pe();

__global__ void store_next_pe(int *result) { *result = next_pe(); }
