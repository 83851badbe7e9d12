/* Where the runner has put the PEs. SUITE_NODES has a character for each, which names its node.
 * Without it all are on one. */
#ifndef ROCSHMEM_TESTS_PLACEMENT_H
#define ROCSHMEM_TESTS_PLACEMENT_H

#include <stdbool.h>
#include <stdlib.h>

/* Whether the two map each other's memory. */
static inline bool share_a_node(int pe, int other) {
  const char *nodes = getenv("SUITE_NODES");
  return nodes == NULL || nodes[pe] == nodes[other];
}

/* The `BackendType` that init should have chosen. */
static inline int expected_backend(void) {
  const char *backend = getenv("SUITE_BACKEND");
  return backend == NULL ? 2 : atoi(backend);
}

/* The size of `pe`'s ROCSHMEM_TEAM_SHARED. It is invalid, and this is 0, if the node's PEs are not
 * evenly strided. */
static inline int shared_team_of(int pe, int npes, int *start, int *stride) {
  int size = 0;
  *start = 0, *stride = 1;
  for (int other = 0; other < npes; other++) {
    if (!share_a_node(pe, other))
      continue;
    if (size == 0)
      *start = other;
    else if (size == 1)
      *stride = other - *start;
    else if (other != *start + size * *stride)
      return 0;
    size++;
  }
  return size;
}

#endif
