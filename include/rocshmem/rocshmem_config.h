/* What this build is. Build scripts read this file as text, so each value is a literal on one line.
 * `cargo xtask install` fills in those that say "unknown". */
#pragma once

/* The rocSHMEM release whose interface the library implements. */
#define ROCSHMEM_VENDOR_MAJOR_VERSION 3
#define ROCSHMEM_VENDOR_MINOR_VERSION 7
#define ROCSHMEM_VENDOR_PATCH_VERSION 0
#define ROCSHMEM_VERSION "3.7.0"
#define ROCSHMEM_VENDOR_STRING "rocSHMEM_v3.7.0_IPC"

#define ROCSHMEM_GIT_HASH "unknown"
#define ROCSHMEM_INSTALL_PREFIX "unknown"
#define ROCSHMEM_OFFLOAD_TARGETS "unknown"
#define ROCSHMEM_BUILD_TYPE "Release"

/* PEs reach each other through mapped memory. */
#define USE_IPC
