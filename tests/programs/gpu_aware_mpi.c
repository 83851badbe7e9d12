/* Preloaded over an MPI on the stand-in. It says that the MPI is GPU-aware if SUITE_GPU_AWARE is 1,
 * and reports whether device memory was sent from and received into. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int MPIX_Query_rocm_support(void) { return atoi(getenv("SUITE_GPU_AWARE")); }

static void report(const char *call, const void *buffer, int *reported) {
  hipPointerAttribute_t attributes;
  if (*reported)
    return;
  if (hipPointerGetAttributes(&attributes, buffer) != hipSuccess)
    (void)hipGetLastError();
  else if ((*reported = attributes.type == hipMemoryTypeDevice))
    printf("%s got device memory\n", call);
}

#define FORWARD(call, buffer, ...)                                                                 \
  static int reported;                                                                             \
  report(#call, buffer, &reported);                                                                \
  return ((__typeof__(&call))dlsym(RTLD_DEFAULT, "P" #call))(buffer, __VA_ARGS__)

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request *request) {
  FORWARD(MPI_Isend, buffer, count, type, rank, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request *request) {
  FORWARD(MPI_Irecv, buffer, count, type, rank, tag, comm, request);
}
