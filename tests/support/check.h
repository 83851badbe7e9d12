/* The check of the stand-alone programs, which do without the C++ harness. */
#ifndef ROCSHMEM_TESTS_CHECK_H
#define ROCSHMEM_TESTS_CHECK_H

#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "FAILED at %s:%d: %s\n", __FILE__, __LINE__, #condition);                    \
      _Exit(GPU_TEST_FAILED);                                                                      \
    }                                                                                              \
  } while (0)

#endif
