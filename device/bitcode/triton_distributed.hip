// librocshmem_device.bc: the library, and the names that Triton-distributed calls.
#include "library.hip"

// Its kernels pass pointers in the global address space. LLVM inlines a call only if the types
// match, and it converts no pointer between spaces to make them match.
#define GLOBAL __attribute__((address_space(1)))

// It never calls rocshmem_hipmodule_init, and the rest of the context stays null. Its releases
// differ in the name.
ENTRY void rocshmem_set_ctx(GLOBAL void *ctx) { ROCSHMEM_CTX_DEFAULT.ctx_opaque = (void *)ctx; }
ENTRY void rocshmem_set_rocshmem_ctx(GLOBAL void *ctx) { rocshmem_set_ctx(ctx); }

ENTRY int rocshmem_my_pe_wrapper() { return rocshmem::rocshmem_my_pe(); }
ENTRY int rocshmem_n_pes_wrapper() { return rocshmem::rocshmem_n_pes(); }
ENTRY void rocshmem_fence_wrapper() { rocshmem::rocshmem_fence(); }
ENTRY void rocshmem_fence_wave_wrapper() { rocshmem::rocshmem_fence(); }

ENTRY GLOBAL void *rocshmem_ptr_wrapper(GLOBAL void *dest, int pe) {
  return (GLOBAL void *)rocshmem::rocshmem_ptr((void *)dest, pe);
}

ENTRY void rocshmem_int_p_wrapper(GLOBAL int *dest, int value, int pe) {
  rocshmem::rocshmem_int_p((int *)dest, value, pe);
}

ENTRY void rocshmem_ulong_wait_until_wrapper(GLOBAL uint64_t *ivar, int cmp, uint64_t value) {
  rocshmem::rocshmem_ulong_wait_until((uint64_t *)ivar, cmp, value);
}

#define TRANSFER(name)                                                                             \
  ENTRY void name##_wrapper(GLOBAL void *dest, GLOBAL void *source, size_t bytes, int pe) {        \
    rocshmem::name((void *)dest, (void *)source, bytes, pe);                                       \
  }

#define PUT_SIGNAL(name, T)                                                                        \
  ENTRY void name##_wrapper(GLOBAL T *dest, GLOBAL T *source, size_t nelems,                       \
                            GLOBAL uint64_t *sig_addr, uint64_t signal, int sig_op, int pe) {      \
    rocshmem::name((T *)dest, (T *)source, nelems, (uint64_t *)sig_addr, signal, sig_op, pe);      \
  }

#define AT_SCOPE(suffix)                                                                           \
  TRANSFER(rocshmem_putmem##suffix)                                                                \
  TRANSFER(rocshmem_putmem_nbi##suffix)                                                            \
  TRANSFER(rocshmem_getmem##suffix)                                                                \
  TRANSFER(rocshmem_getmem_nbi##suffix)                                                            \
  PUT_SIGNAL(rocshmem_putmem_signal##suffix, void)                                                 \
  PUT_SIGNAL(rocshmem_putmem_signal_nbi##suffix, void)                                             \
  ENTRY void rocshmem_barrier_all##suffix##_wrapper() { rocshmem::rocshmem_barrier_all##suffix(); }

AT_SCOPE()
AT_SCOPE(_wave)
AT_SCOPE(_wg)
PUT_SIGNAL(rocshmem_ulong_put_signal, unsigned long)
