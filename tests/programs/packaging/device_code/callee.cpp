#include <rocshmem/rocshmem.hpp>

__device__ int next_pe() { return (rocshmem::rocshmem_my_pe() + 1) % rocshmem::rocshmem_n_pes(); }
