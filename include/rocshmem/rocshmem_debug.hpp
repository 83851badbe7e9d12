// Upstream's dumps of a NIC's queue entries. No PE is reached through such queues here, and the
// functions say so.
#pragma once

#include <stdio.h>

namespace rocshmem {

inline void debug_print_cq(int dest_pe, int /* src_wg */, int /* cqe_index */) {
  fprintf(stderr, "debug_print_cq: there is no completion queue for PE %d\n", dest_pe);
}

inline void debug_print_sq(int dest_pe, int /* src_wg */, int /* index_wqe */) {
  fprintf(stderr, "debug_print_sq: there is no send queue for PE %d\n", dest_pe);
}

} // namespace rocshmem
