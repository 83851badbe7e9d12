// Preloaded, it answers in place of a backend that has queue pairs: peer N's are of vendor N + 1.
#include <rocshmem/qp_introspect.hpp>

using namespace rocshmem;

extern "C" {
bool rocshmem_qp_introspect_available() { return true; }
QpInfoVendor rocshmem_qp_introspect_provider() { return QpInfoVendor::BNXT; }

bool rocshmem_query_qp_info(int peer, int ctx_id, QpInfo *info) {
  *info = {1, 2, 3, 4, 5, 6, 7, 8, 9, QpInfoVendor(peer + 1), {}};
  switch (info->vendor) {
  case QpInfoVendor::IONIC:
    info->ionic = {10, 11, 12, 13, 14};
    break;
  case QpInfoVendor::BNXT:
    info->bnxt = {10};
    break;
  default:
    info->mlx5 = {10, 11};
  }
  return ctx_id == 1;
}
}
