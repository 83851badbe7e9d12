// A library with a kernel, which registers itself with HIP when it loads.
#include <hip/hip_runtime.h>

__global__ void idle() {}
