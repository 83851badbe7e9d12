// In place of module.hpp under ROCSHMEM_HOST_ONLY. A file that defines a device variable registers
// its device code as it loads, and one compiled with --offload-host-only has none. So here the
// variables are only declared. Part of rocshmem_common.hpp.
#pragma once

#include "../device/generated/abi.h"

#ifdef ROCSHMEM_DETAIL_DEVICE_PASS
#error "ROCSHMEM_HOST_ONLY is for files that are compiled with --offload-host-only"
#endif

namespace rocshmem {

extern "C" __attribute__((device)) rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
extern "C" __attribute__((constant)) detail::HeapMap rocshmemx_heap_map;
extern __attribute__((constant)) rocshmem_ctx_t ROCSHMEM_CTX_INVALID;
extern __attribute__((constant)) rocshmem_ctx_t *rocshmem_ctx_array;

namespace device {
extern "C" __attribute__((constant)) rocshmem_team_t ROCSHMEM_TEAM_WORLD;
extern "C" __attribute__((constant)) rocshmem_team_t ROCSHMEM_TEAM_SHARED;
} // namespace device

} // namespace rocshmem
