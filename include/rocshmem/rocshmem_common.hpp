// The types, constants and globals of the C++ interface.
#ifndef ROCSHMEM_COMMON_HPP
#define ROCSHMEM_COMMON_HPP

#ifdef ROCSHMEM_H
#error "Include either rocshmem.h (C) or rocshmem.hpp (C++): they give the same names two meanings"
#endif

#include "gpu_runtime.hpp"
#include "rocshmem_config.h"

#ifndef ROCSHMEM_DETAIL_RTC
#include <array>
#include <stddef.h>
#endif

#include "generated/constants.hpp"

/// Empty: the library leaves inlining to the compiler.
#define ATTR_NO_INLINE

namespace rocshmem {

/// The text of `ROCSHMEM_VERSION`.
constexpr char VERSION[] = ROCSHMEM_VERSION;

/// How PEs reach each other.
enum class BackendType {
  GDA_BACKEND = 0, ///< Verbs. Here the CPU drives the NIC, and not the GPU.
  RO_BACKEND = 1,  ///< A host thread acts for the GPU.
  IPC_BACKEND = 2, ///< PEs map each other's memory.
};

/// A communication context. It has no constructor, so that it can live in `__shared__` memory.
struct rocshmem_ctx {
  void *ctx_opaque;
  void *team_opaque;

  ROCSHMEM_DETAIL_HOST_DEVICE bool operator==(const rocshmem_ctx &other) const {
    return ctx_opaque == other.ctx_opaque && team_opaque == other.team_opaque;
  }
  ROCSHMEM_DETAIL_HOST_DEVICE bool operator!=(const rocshmem_ctx &other) const {
    return !(*this == other);
  }
};
using rocshmem_ctx_t = rocshmem_ctx;

/// A handle for a team of PEs. Compare and copy it, but never dereference it.
using rocshmem_team_t = uint64_t *;

/// Options for a new team. A field counts only when the call's mask has its bit.
struct rocshmem_team_config_t {
  int num_contexts; ///< Selected by `ROCSHMEM_TEAM_NUM_CONTEXTS`.
};

/// What a split gives to the PEs that it leaves out.
constexpr rocshmem_team_t ROCSHMEM_TEAM_INVALID = nullptr;

#ifndef ROCSHMEM_DETAIL_RTC
/// Names one job. Make it on one PE with `rocshmem_get_uniqueid` and copy it to the others.
using rocshmem_uniqueid_t = std::array<uint8_t, ROCSHMEM_UNIQUE_ID_BYTES>;

/// Tells `rocshmem_init_attr` which job to join.
struct rocshmem_init_attr_t {
  int32_t rank;
  int32_t nranks;
  rocshmem_uniqueid_t uid;
  void *mpi_comm; ///< The address of an `MPI_Comm` variable (not the handle itself), or null.
};

namespace host {
/// The team of every PE.
extern rocshmem_team_t ROCSHMEM_TEAM_WORLD;
/// The team of the PEs whose memory the caller can map.
extern rocshmem_team_t ROCSHMEM_TEAM_SHARED;
} // namespace host

/// The context of the host calls that take none.
extern rocshmem_ctx_t ROCSHMEM_HOST_CTX_DEFAULT;
#endif

} // namespace rocshmem

#ifdef ROCSHMEM_DETAIL_DEVICE_API
#if defined(ROCSHMEM_HOST_ONLY) && defined(__HIP__)
#include "detail/host_only.hpp"
#elif defined(RCCL_DEVICE_LINKER) && defined(__HIP__) && !defined(__CLANG_RDC__) &&                \
    !defined(ROCSHMEM_DETAIL_DEVICE_PASS)
#include "detail/device_linker.hpp"
#else
#include "detail/module.hpp"
#endif
#include "detail/wrapper.hpp"
#else
#include "detail/no_module.hpp"
#endif

namespace rocshmem {
#if defined(ROCSHMEM_DETAIL_DEVICE_PASS) || defined(__CUDACC__)
using device::ROCSHMEM_TEAM_SHARED;
using device::ROCSHMEM_TEAM_WORLD;
#else
using host::ROCSHMEM_TEAM_SHARED;
using host::ROCSHMEM_TEAM_WORLD;
#endif
} // namespace rocshmem

#endif
