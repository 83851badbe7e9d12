// What every way to tell the library of a module needs. Part of rocshmem_common.hpp.
#pragma once

#include "../device/generated/abi.h"

#ifndef ROCSHMEM_DETAIL_RTC
#include <stdlib.h>
#endif

namespace rocshmem::detail {
#ifdef ROCSHMEM_ONE_NODE
constexpr uint32_t MODULE_LAYOUT = DEVICE_LAYOUT | ONE_NODE_CODE;
#else
constexpr uint32_t MODULE_LAYOUT = DEVICE_LAYOUT;
#endif

// Gives the GPU's addresses of a module's context, context array, heap map and shared team.
using Resolver = int (*)(void **addresses);
} // namespace rocshmem::detail

// A static constructor would run before the compiler's own, which registers the file with the GPU
// runtime. A later subsection puts `function` after it.
#define ROCSHMEM_DETAIL_ON_LOAD(function)                                                          \
  __attribute__((used)) static void schedule_##function() {                                        \
    __asm__(".pushsection .init_array, \"aw\"\n"                                                   \
            ".subsection 1\n"                                                                      \
            ".balign 8\n"                                                                          \
            ".quad %c0\n"                                                                          \
            ".popsection" ::"i"(function));                                                        \
  }
