// MPI's handle types, for code that must name them whether or not it is built with MPI.
#pragma once

#include "rocshmem_config.h"

#if defined(HAVE_EXTERNAL_MPI)
#include <mpi.h>
#elif !defined(MPI_VERSION)
typedef void *MPI_Comm;
typedef void *MPI_Datatype;
typedef void *MPI_Group;
typedef void *MPI_Info;
typedef void *MPI_Op;
typedef void *MPI_Request;
typedef void *MPI_Win;
#endif
