/* Defines the part that the macro PART names. It both calls the library and takes addresses. */
#include "part.h"
#include "ring.h"

const struct part PART = {rocshmem_init, rocshmem_my_pe, pass_round_the_ring, rocshmem_finalize};
