// The C++ interface of rocSHMEM. C programs include rocshmem.h instead.
#pragma once

#include "rocshmem_common.hpp"

#ifdef HAVE_EXTERNAL_MPI
#include <mpi.h>
#endif

// `MPI_Comm` is a pointer to this in Open MPI, and an `int` in MPICH. With an overload for each,
// it does not matter whether or when the program includes mpi.h.
struct ompi_communicator_t;

#include "generated/lds.hpp"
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
