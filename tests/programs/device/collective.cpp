// The collectives that only move data.
#include "script.hpp"

#include <csignal>
#include <rocshmem/rocshmemx.h>
#include <unistd.h>

namespace {

constexpr Collective MOVES[] = {Collective::Broadcast, Collective::Alltoall, Collective::Fcollect};
constexpr Scope GROUPS[] = {Scope::Wave, Scope::Block};
constexpr Type BYTE = {"bytes", 1, Kind::Unsigned};

struct Untyped {
  static DEVICE void call(const Step &step, Operands x) {
    if (step.kind == Collective::Fcollect)
      MOVE_AT(step, ctx_fcollectmem, x.ctx, x.team, x.dest, x.source, step.count);
    else if (step.kind == Collective::Alltoall && !x.with_ctx)
      MOVE_AT(step, alltoallmem, x.team, x.dest, x.source, step.count);
    else if (step.kind == Collective::Alltoall)
      MOVE_AT(step, ctx_alltoallmem, x.ctx, x.team, x.dest, x.source, step.count);
    else if (!x.with_ctx)
      MOVE_AT(step, broadcastmem, x.team, x.dest, x.source, step.count, step.root);
    else
      MOVE_AT(step, ctx_broadcastmem, x.ctx, x.team, x.dest, x.source, step.count, step.root);
  }
};

#define DEFINE(N, T)                                                                               \
  struct Calls_##N {                                                                               \
    static DEVICE void call(const Step &step, Operands x) {                                        \
      T *dest = static_cast<T *>(x.dest), *source = static_cast<T *>(x.source);                    \
      if (step.kind == Collective::Fcollect)                                                       \
        MOVE_AT(step, ctx_##N##_fcollect, x.ctx, x.team, dest, source, step.count);                \
      else if (step.kind == Collective::Alltoall && x.with_ctx)                                    \
        MOVE_AT(step, ctx_##N##_alltoall, x.ctx, x.team, dest, source, step.count);                \
      else if (step.kind == Collective::Alltoall)                                                  \
        MOVE_AT(step, N##_alltoall, x.team, dest, source, step.count);                             \
      else if (x.with_ctx)                                                                         \
        MOVE_AT(step, ctx_##N##_broadcast, x.ctx, x.team, dest, source, step.count, step.root);    \
      else                                                                                         \
        MOVE_AT(step, N##_broadcast, x.team, dest, source, step.count, step.root);                 \
    }                                                                                              \
  };
SAMPLED_TYPES(DEFINE)

void check_type(Type type, Script::Kernel kernel, const Route &route) {
  Script script(route, type);
  for (Collective kind : MOVES)
    for (Scope scope : GROUPS)
      script.add(kind, scope, 37);
  script.check(kernel, {70});
}

// Only one PE makes these calls, so any that waited for the others would hang.
KERNEL void return_at_once(int *buffer) {
  const rocshmem_ctx_t ctx = ROCSHMEM_CTX_DEFAULT;
  const rocshmem_team_t world = ROCSHMEM_TEAM_WORLD, none = ROCSHMEM_TEAM_INVALID;
  DEVICE_CHECK_EQ(rocshmem_ctx_int_alltoall_wave(ctx, none, nullptr, nullptr, 0), 0);
  DEVICE_CHECK_EQ(rocshmem_ctx_int_broadcast_wave(ctx, none, buffer, buffer + 1, 1, 0), 1);
  DEVICE_CHECK_EQ(rocshmem_ctx_int_alltoall_wave(ctx, world, nullptr, buffer, 1), 1);
  DEVICE_CHECK_EQ(rocshmem_ctx_int_fcollect_wave(ctx, world, buffer, nullptr, 1), 1);
}

// `table` holds the counts and the displacements of the dest, and then those of the source.
KERNEL void exchange_unevenly(Route route, int *dest, int *source, const size_t *table, int *result,
                              size_t room) {
  const int n = route.members.size;
  rocshmem_int_alltoallv_wg(route.team, dest, table, table + n, source, table + 2 * n,
                            table + 3 * n);
  for (size_t i = Callers(Scope::Block).mirror(); i < room; i += thread_count()) {
    result[i] = dest[i];
    source[i] = 0;
  }
}

void check_alltoallv(const Route &route, Shape shape, size_t longest) {
  note("alltoallv of up to %zu in a block of %u", longest, shape.threads());
  const int round = next_round(), n = route.members.size, rank = route.rank;
  const size_t slot = longest + 3, room = n * slot, size = room * sizeof(int);
  // A quarter of the pairs exchange nothing. Sources lie in falling order, and dests in rising.
  const auto count = [&](int from, int to) {
    const uint64_t bits = noise(from, round, to);
    return bits % 4 == 0 ? 0 : longest - bits / 4 % (longest / 2);
  };
  const auto source_at = [&](int from, int to) { return (n - 1 - to) * slot + from % 3; };

  const Buffer dest(size), source(size), result(size, Buffer::Device);
  if (!route.has_me())
    return;
  std::vector<size_t> table(4 * n);
  Bytes expected = blank(size);
  for (int peer = 0; peer < n; peer++) {
    table[peer] = count(peer, rank), table[n + peer] = peer * slot + rank % 2;
    table[2 * n + peer] = count(rank, peer), table[3 * n + peer] = source_at(rank, peer);
    paste(expected, table[n + peer] * sizeof(int),
          slice(pattern(size, route.members.pe(peer), round), source_at(peer, rank) * sizeof(int),
                table[peer] * sizeof(int)));
  }
  upload(source.at(), pattern(size, me, round));
  run(exchange_unevenly, 1, shape, route, dest.at<int>(), source.at<int>(), OnDevice(table),
      result.at<int>(), room);
  CHECK_MEMORY(result.at(), expected);
}

KERNEL void alltoall_in_place(void *blocks, size_t size) {
  rocshmem_alltoallmem_wg(ROCSHMEM_TEAM_WORLD, blocks, blocks, size);
}

} // namespace

// The host and the kernels choose the algorithm apart, and must choose alike.
CASE(collective, a_kernel_meets_a_stream) {
  const size_t limit = 131072 / (npes > 1 ? npes - 1 : 1) / 16 * 16;
  for (const size_t size : {size_t{5}, limit, limit + 1, LARGE_BYTES}) {
    note("%zu bytes", size);
    const int round = next_round();
    const Buffer blocks(npes * size);
    upload(blocks.at(), pattern(npes * size, me, round));
    if ((me + round) % 2 == 0) {
      run(alltoall_in_place, 1, {96}, blocks.at<void>(), size);
    } else {
      const Stream stream;
      rocshmem_alltoallmem_on_stream(ROCSHMEM_TEAM_WORLD, blocks.at(), blocks.at(), size, stream);
      stream.sync();
    }
    for (int pe = 0; pe < npes; pe++)
      CHECK_MEMORY(blocks.at(pe * size), slice(pattern(npes * size, pe, round), me * size, size));
  }
}

CASE(collective, in_every_block) {
  int turn = 0;
  for (Shape shape : SHAPES) {
    Script script(Route(), BYTE);
    for (Collective kind : MOVES)
      for (Scope scope : GROUPS) {
        script.add(kind, scope, 1 + turn++ % 19);
        script.add(kind, scope, 1031, turn % 3 == 0);
        script.add(kind, scope, script.count_for(kind, LARGE_BYTES));
      }
    script.check(perform<Untyped>, shape);
  }
}

#if defined(__HIP__)
CASE(collective, by_some_lanes) {
  for_some_lanes([](const Route &route) {
    Script script(route, BYTE);
    for (Collective kind : MOVES) {
      script.add(kind, Scope::Wave, 1031);
      script.add(kind, Scope::Wave, 19, true);
      script.add(kind, Scope::Wave, script.count_for(kind, LARGE_BYTES));
    }
    script.check(perform<Untyped>, {128});
  });
}
#endif

CASE(collective, on_teams_and_in_place) {
  for (Members members : team_shapes()) {
    const Team team(members);
    Script script(Route(team), BYTE);
    for (Collective kind : MOVES)
      for (Scope scope : GROUPS)
        for (bool in_place : {false, true})
          for (size_t bytes : {size_t{500}, LARGE_BYTES})
            script.add(kind, scope, script.count_for(kind, bytes), in_place);
    script.check(perform<Untyped>, {96});
  }
}

CASE(collective, typed_names) {
  for_each_route([](const Route &route) {
#define CHECK_TYPE(N, T) check_type(TYPE(N, T), perform<Calls_##N>, route);
    SAMPLED_TYPES(CHECK_TYPE)
  });
}

CASE(collective, alltoallv) {
  for_each_route([](const Route &route) {
    for (Shape shape : SHAPES)
      check_alltoallv(route, shape, 50);
    check_alltoallv(route, {256}, LARGE_BYTES / 2);
  });
}

CASE(collective, refused_calls_return_at_once) {
  const Buffer buffer(2 * sizeof(int));
  store(buffer.at<int>() + 1, 5);
  if (last()) {
    expect_line("team = ROCSHMEM_TEAM_INVALID");
    expect_line("dest or source is NULL");
    run(return_at_once, 1, {70}, buffer.at<int>());
  }
  CHECK_MEMORY(buffer.at(), blank(sizeof(int)));
}

// With `count` 0, they match the stream calls below.
KERNEL void move_and_add(int *buffer, int count) {
  const rocshmem_ctx_t ctx = ROCSHMEM_CTX_DEFAULT;
  const rocshmem_team_t world = ROCSHMEM_TEAM_WORLD;
  DEVICE_CHECK_EQ(rocshmem_ctx_int_sum_reduce_wg(ctx, world, buffer, buffer, count), 0);
  rocshmem_ctx_int_broadcast_wg(ctx, world, buffer, buffer, count, 0);
  DEVICE_CHECK_EQ(rocshmem_ctx_int_alltoall_wave(ctx, world, nullptr, nullptr, 0), 0);
}

CASE(collective, empty_calls_meet) {
  const Buffer buffer(sizeof(int));
  const Stream stream;
  if (last()) {
    rocshmemx_reduce_on_stream(ROCSHMEM_TEAM_WORLD, nullptr, nullptr, 0, ROCSHMEMX_TYPE_I32,
                               ROCSHMEMX_OP_SUM, stream);
    rocshmem_broadcastmem_on_stream(ROCSHMEM_TEAM_WORLD, nullptr, nullptr, 0, 0, stream);
    rocshmem_alltoallmem_on_stream(ROCSHMEM_TEAM_WORLD, nullptr, nullptr, 0, stream);
    stream.sync();
  } else {
    run(move_and_add, 1, {20}, buffer.at<int>(), 0);
  }
  CHECK_MEMORY(buffer.at(), blank(sizeof(int)));
}

KERNEL void add_then_reduce(uint64_t *far, int pe, int *buffer, uint64_t *has_returned) {
  if (thread_id() == thread_count() - 1)
    rocshmem_uint64_atomic_add(far, 1, pe);
  rocshmem_ctx_int_sum_reduce_wg(ROCSHMEM_CTX_DEFAULT, ROCSHMEM_TEAM_SHARED, buffer, buffer, 1);
  if (thread_id() == 0)
    rocshmem_uint64_atomic_set(has_returned, 1, rocshmem_my_pe());
}

// The last PE is alone on its node. While it is stopped, no addition to it can be complete.
CASE(far_completion, by_a_collective_of_one_node) {
  const Signals words(2);
  const Buffer buffer(sizeof(int));
  const Stream stream;
  if (last()) {
    const pid_t pid = getpid();
    post("pid", Bytes(reinterpret_cast<const uint8_t *>(&pid),
                      reinterpret_cast<const uint8_t *>(&pid + 1)));
    await_post("ended");
    return CHECK_EQ(load(words[0]), npes - 1);
  }
  const pid_t target = *reinterpret_cast<const pid_t *>(await_post("pid").data());
  if (me == 0)
    CHECK_EQ(kill(target, SIGSTOP), 0);
  dawdle(100);
  rocshmem_team_sync(ROCSHMEM_TEAM_SHARED);
  launch(add_then_reduce, 1, {20}, stream, words[0], npes - 1, buffer.at<int>(), words[1]);
  dawdle(200);
  const uint64_t has_returned = load(words[1]);
  rocshmem_team_sync(ROCSHMEM_TEAM_SHARED);
  if (me == 0)
    CHECK_EQ(kill(target, SIGCONT), 0);
  CHECK_EQ(has_returned, 0);
  stream.sync();
  if (me == 0)
    post("ended");
}

SCENARIO(one_count_is_zero) {
  rocshmem_init();
  const Buffer buffer(sizeof(int));
  for (const bool empty : {last(), !last()})
    run(move_and_add, 1, {20}, buffer.at<int>(), empty ? 0 : 1);
  fail(__FILE__, __LINE__, "the job went on");
}

// The last PE sends nothing to PE 0, which expects an element.
SCENARIO(alltoallv_counts_differ) {
  rocshmem_init();
  const Buffer dest(sizeof(int)), source(sizeof(int));
  std::vector<size_t> table(4 * npes);
  table[npes - 1] = me == 0;
  run(exchange_unevenly, 1, {20}, Route(), dest.at<int>(), source.at<int>(), OnDevice(table),
      dest.at<int>(), size_t{0});
  fail(__FILE__, __LINE__, "the job went on");
}

// Neighbours start their kernels in opposite orders, so one team waiting for another would hang.
CASE(collective, on_different_teams_at_once) {
  const Team all(everyone()), odd(odd_team());
  Script scripts[] = {{Route(), BYTE}, {Route(all), BYTE}, {Route(odd), BYTE}};
  const Stream streams[3];
  for (Script &script : scripts) {
    for (Collective kind : MOVES)
      for (Scope scope : GROUPS)
        for (size_t bytes : {size_t{500}, LARGE_BYTES})
          script.add(kind, scope, script.count_for(kind, bytes));
    script.load();
  }
  for (int i = 0; i < 3; i++)
    scripts[me % 2 ? i : 2 - i].start(perform<Untyped>, {96}, streams[i]);
  for (const Stream &stream : streams)
    stream.sync();
  for (const Script &script : scripts)
    script.verify();
}
