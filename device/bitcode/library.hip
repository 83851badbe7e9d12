// librocshmem_device_<target>.bc: every device function under its mangled name, and the C names.

// Not `inline`, so that each is emitted, and not `used`, so that a client links only what it calls.
#define ROCSHMEM_DETAIL_WRAPPER __attribute__((device, always_inline, visibility("default")))
#define ENTRY extern "C" ROCSHMEM_DETAIL_WRAPPER

// With no code object version, these builtins would ask ROCm's device libraries for one. From
// version 5, the sizes are at this place among a kernel's implicit arguments.
#define BLOCK_SIZE(axis)                                                                           \
  (((const __attribute__((                                                                         \
      address_space(4))) unsigned short *)__builtin_amdgcn_implicitarg_ptr())[6 + axis])
#define __builtin_amdgcn_workgroup_size_x() BLOCK_SIZE(0)
#define __builtin_amdgcn_workgroup_size_y() BLOCK_SIZE(1)
#define __builtin_amdgcn_workgroup_size_z() BLOCK_SIZE(2)

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

// The build writes this from the API table.
#include "entries.hpp"
#include "tile.hpp"
