// The C++ interface of rocSHMEM. C programs include rocshmem.h instead.
#pragma once

#include "rocshmem_common.hpp"

#ifdef HAVE_EXTERNAL_MPI
#include <mpi.h>
#elif defined(ROCSHMEM_DETAIL_DEVICE_API) && __has_include(<mpi.h>)
// GPU programs count on this, since upstream does it when built with MPI. MPI-2's C++ bindings
// stay out: they would need a library of their own.
#pragma push_macro("OMPI_SKIP_MPICXX")
#pragma push_macro("MPICH_SKIP_MPICXX")
#undef OMPI_SKIP_MPICXX
#undef MPICH_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>
#pragma pop_macro("MPICH_SKIP_MPICXX")
#pragma pop_macro("OMPI_SKIP_MPICXX")
#endif

// `MPI_Comm` is a pointer to this in Open MPI, and an `int` in MPICH. With an overload for each,
// it does not matter whether or when the program includes mpi.h.
struct ompi_communicator_t;

#include "generated/memory.hpp"
#include "generated/ordering.hpp"
#include "generated/setup.hpp"
#include "generated/stream.hpp"
#include "generated/team.hpp"

#include "rocshmem_AMO.hpp"
#include "rocshmem_COLL.hpp"
#include "rocshmem_P2P_SYNC.hpp"
#include "rocshmem_RMA.hpp"
#include "rocshmem_RMA_X.hpp"
#include "rocshmem_SIG_OP.hpp"
#include "rocshmem_TILE.hpp"

#include "kernels.hpp"
#include "relaxed.hpp"

#ifdef ROCSHMEM_DETAIL_DEVICE_API
#include "generated/device/completion.hpp"
#include "generated/device/context.hpp"
#endif
