// librocshmem_device_<target>.bc: every device function under its mangled name, and the C names.

// Not `inline`, so that each is emitted, and not `used`, so that a client links only what it calls.
#define ROCSHMEM_DETAIL_WRAPPER __attribute__((device, always_inline, visibility("default")))
#define ENTRY extern "C" ROCSHMEM_DETAIL_WRAPPER

#include "block_size.hpp"

#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

// The build writes this from the API table.
#include "entries.hpp"
#include "tile.hpp"
