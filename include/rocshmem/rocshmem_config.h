/* What this build is. Build scripts read this file as text, so each value is a literal on one line.
 * `cargo xtask install` fills in those that depend on the build. */
#pragma once

/* The rocSHMEM release whose interface the library implements. */
#define ROCSHMEM_VENDOR_MAJOR_VERSION 3
#define ROCSHMEM_VENDOR_MINOR_VERSION 9
#define ROCSHMEM_VENDOR_PATCH_VERSION 0
#define ROCSHMEM_VERSION "3.9.0"
#define ROCSHMEM_VENDOR_STRING "rocSHMEM_v3.9.0_IPC"

#define ROCSHMEM_GIT_HASH "unknown"
#define ROCSHMEM_INSTALL_PREFIX "unknown"
#define ROCSHMEM_BUILD_TYPE "Release"

/* The AMD targets for which the library has kernels. With none, it cannot start on an AMD GPU. */
#define ROCSHMEMX_KERNEL_TARGETS ""
/* The targets for a client to compile for: the same. It is never empty, which would stop clients'
 * builds. Without kernels it lists common targets, for which the device headers still compile. */
#define ROCSHMEM_OFFLOAD_TARGETS "gfx90a gfx942 gfx1100 gfx1201"

/* PEs reach each other through mapped memory. */
#define USE_IPC

/* Every HIP that the library runs on has hipDeviceMallocUncached. */
#define HAVE_DEVICE_MALLOC_UNCACHED

/* The stream calls are announced to rocprofiler, if the process has it. */
#define ROCSHMEM_ROCPROFILER_REGISTER 1
