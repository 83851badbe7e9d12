// Queries about RDMA queue pairs. This library has none to show, and answers "unavailable".
#pragma once

#include "rocshmem_common.hpp"

namespace rocshmem {

/// Selects the member of `QpInfo`'s union.
enum class QpInfoVendor : uint32_t { UNKNOWN = 0, IONIC = 1, BNXT = 2, MLX5 = 3 };

/// What a client needs to post its own requests on a queue pair.
struct QpInfo {
  uint64_t sq_buf, sq_prod, cq_buf, base_heap;
  uint32_t sq_depth, cq_depth, lkey, rkey, qpn;
  QpInfoVendor vendor;

  struct Mlx5 {
    uint64_t dbrec, bf;
  };
  struct Ionic {
    uint64_t db, dbval, sq_mask, cq_mask;
    uint8_t udma_idx;
  };
  struct Bnxt {
    uint64_t dbr;
  };
  union {
    Mlx5 mlx5;
    Ionic ionic;
    Bnxt bnxt;
  };
};

} // namespace rocshmem

#include "generated/queue_pair.hpp"
