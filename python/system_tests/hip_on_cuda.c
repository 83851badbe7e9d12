// A libamdhip64.so for NVIDIA GPUs, with only the calls that the acceptance tests make themselves.
// The library does not use it: there its platform is cuda.
#include <stddef.h>

int cuInit(unsigned), cuCtxGetCurrent(void **), cuCtxSetCurrent(void *), cuCtxSynchronize(void);
int cuDevicePrimaryCtxRetain(void **, int), cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);
int cuMemcpy(void *, const void *, size_t), cuStreamCreate(void **, unsigned);
int cuStreamDestroy_v2(void *), cuStreamSynchronize(void *);

// As in HIP, a thread that has chosen no device uses the first. Nonzero is a failure.
static int enter(void) {
  void *context = NULL;
  if (cuInit(0) || cuCtxGetCurrent(&context))
    return 1;
  return !context && (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
}

int hipMalloc(void **address, size_t bytes) { return enter() || cuMemAlloc_v2(address, bytes); }
int hipFree(void *address) { return enter() || cuMemFree_v2(address); }
int hipMemcpy(void *to, const void *from, size_t bytes, int kind) {
  (void)kind;
  return enter() || cuMemcpy(to, from, bytes);
}
int hipDeviceSynchronize(void) { return enter() || cuCtxSynchronize(); }
int hipStreamCreate(void **stream) { return enter() || cuStreamCreate(stream, 0); }
int hipStreamDestroy(void *stream) { return enter() || cuStreamDestroy_v2(stream); }
int hipStreamSynchronize(void *stream) { return enter() || cuStreamSynchronize(stream); }
