/* The GPU runtime's stream and module handles, named without its headers. */
#pragma once

#if defined(__HIP_PLATFORM_NVIDIA__) || defined(__CUDACC__)
#define ROCSHMEM_DETAIL_NVIDIA
/** The type of `cudaStream_t`. */
typedef struct CUstream_st *rocshmem_stream_t;
/** The type of `CUmodule`. */
typedef struct CUmod_st *rocshmem_module_t;
#else
/** The type of `hipStream_t`. */
typedef struct ihipStream_t *rocshmem_stream_t;
/** The type of `hipModule_t`. */
typedef struct ihipModule_t *rocshmem_module_t;
#endif
