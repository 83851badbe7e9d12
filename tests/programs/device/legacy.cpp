// Where a name from rocSHMEM 2.0 does not behave as its successor.
#include "script.hpp"

namespace {

KERNEL void broadcast(Route route, uint8_t *dest, const uint8_t *source, int count, int root) {
  const Path path(route);
  rocshmem_ctx_uchar_wg_broadcast(path.ctx, route.team, dest, source, count, root);
}

CASE(collective, legacy_broadcast_leaves_the_roots_dest_alone) {
  for_each_route([](const Route &route) {
    int round = 0;
    for (size_t size : {size_t{8}, size_t{1001}, LARGE_BYTES}) {
      const int root = ++round % route.members.size;
      note("%zu bytes from rank %d", size, root);
      const Buffer source(size), dest(size);
      upload(source.at(), pattern(size, me, round));
      if (route.has_me())
        run(broadcast, 1, {70}, route, dest.at(), source.at(), size, root);
      const bool receives = route.has_me() && route.rank != root;
      CHECK_MEMORY(dest.at(),
                   receives ? pattern(size, route.members.pe(root), round) : blank(size));
      CHECK_MEMORY(source.at(), pattern(size, me, round));
    }
  });
}

} // namespace
