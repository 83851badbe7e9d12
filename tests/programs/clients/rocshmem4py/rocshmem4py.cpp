// Uses the library as upstream's Python binding does.
#include <rocshmem/rocshmem.hpp>

#include <rocshmem/qp_introspect.hpp>

#include "client.hpp"

// It opens nanobind's namespace together with the library's, so neither the library nor its global
// scope may have these names.
namespace nanobind {
// clang-format off
enum { any, arg, bool_, bytes, call_guard, callable, capsule, cast, class_, dict, enum_, exception,
       float_, gil_scoped_release, handle, init, int_, isinstance, iterator, keep_alive, len, list,
       make_tuple, module_, name, ndarray, none, object, print, scope, sequence, set, sig, str, tuple,
       type, value_error };
// clang-format on
} // namespace nanobind

using namespace nanobind;

static_assert(any + arg + bool_ + bytes + call_guard + callable + capsule + cast + class_ + dict +
                  enum_ + exception + float_ + gil_scoped_release + handle + init + int_ +
                  isinstance + iterator + keep_alive + len + list + make_tuple + module_ + name +
                  ndarray + none + object + print + scope + sequence + set + sig + str + tuple +
                  type + value_error ==
              36 * 37 / 2);

static_assert(offsetof(QpInfo, sq_depth) == 32 && offsetof(QpInfo, vendor) == 52 &&
              offsetof(QpInfo, ionic.udma_idx) == 88 && static_cast<int>(QpInfoVendor::MLX5) == 3);

SCENARIO(rocshmem4py_passes_teams_as_integers) {
  rocshmem_init();
  check_module();
  CHECK(!rocshmem_qp_introspect_available());

  // All call, and only PE 0 is a member.
  rocshmem_team_t team = ROCSHMEM_TEAM_WORLD;
  CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, 1, nullptr, 0, &team), 0);
  const auto number = reinterpret_cast<intptr_t>(team);
  CHECK(number != -1 && (number != 0) == (me == 0));
  team = reinterpret_cast<rocshmem_team_t>(number);
  rocshmem_barrier(team);
  rocshmem_team_sync(team);
  rocshmem_barrier_on_stream(team, nullptr);
  rocshmem_team_sync_on_stream(team, nullptr);
  gpu_stream_sync(nullptr);
  exercise();
  rocshmem_finalize();
}
