// What a file without device code has in place of module.hpp. Part of rocshmem_common.hpp.
#pragma once

namespace rocshmem {

/// The context of the host calls that take none, by the library's C symbol.
extern "C" rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT __asm__("rocshmemx_ctx_default");

} // namespace rocshmem
