// The variables that rocshmem_hipmodule_init fills. It needs no header, under clang or nvcc.
#define VARIABLE(space, name, words)                                                               \
  extern "C" {                                                                                     \
  __attribute__((space, used)) unsigned long name[words];                                          \
  }

#ifdef MODULE_SHORT_CTX
VARIABLE(device, ROCSHMEM_CTX_DEFAULT, 1)
#else
VARIABLE(device, ROCSHMEM_CTX_DEFAULT, 2)
#endif

VARIABLE(constant, ROCSHMEM_TEAM_WORLD, 1)

#ifndef MODULE_NO_SHARED_TEAM
VARIABLE(constant, ROCSHMEM_TEAM_SHARED, 1)
#endif
