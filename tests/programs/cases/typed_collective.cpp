// Broadcasts and reductions for every type and operator.
#include "harness.hpp"
#include "names.hpp"

namespace {

constexpr int COUNT = 37;
long sync_array[ROCSHMEM_REDUCE_SYNC_SIZE];
int round_number = 0;

template <class T> using Reduce = int (*)(rocshmem_ctx_t, rocshmem_team_t, T *, const T *, int);
template <class T>
using ReduceOnStream = int (*)(rocshmem_ctx_t, rocshmem_team_t, T *, const T *, int, gpu_stream_t);
template <class T>
using ToAll = void (*)(rocshmem_ctx_t, T *, const T *, int, int, int, int, T *, long *);
template <class T>
using Broadcast = void (*)(rocshmem_ctx_t, rocshmem_team_t, T *, const T *, int, int);
template <class T>
using BroadcastToSet = void (*)(rocshmem_ctx_t, T *, const T *, int, int, int, int, int, long *);

// The odd PEs where there are enough, so that set ranks differ from world ranks.
Members active_set() {
  return npes >= 4 ? Members{1, 2, npes / 2} : npes == 3 ? Members{0, 2, 2} : everyone();
}
int log_stride(Members set) { return set.stride == 2 ? 1 : 0; }

// Fills `source`, and after the call checks that `dest` is right and `source` is unchanged.
class Operands {
public:
  Operands(const Bytes &input, const Bytes &expected)
      : source(input.size()), dest(expected.size()), input_(input), expected_(expected) {
    upload(source.at(), input);
    rocshmem_barrier_all();
  }
  ~Operands() {
    CHECK_MEMORY(dest.at(), expected_);
    CHECK_MEMORY(source.at(), input_);
  }

  const Buffer source, dest;

private:
  Bytes input_, expected_;
};

Operands for_reduce(Type type, Op op, Members members, const char *name) {
  note("%s", name);
  const int round = ++round_number;
  const bool member = members.rank_of(me) >= 0;
  return {operand(type, op, COUNT, me, round),
          member ? reduced(type, op, COUNT, members, round) : blank(COUNT * type.size)};
}

Operands for_scatter(Type type, Op op, const char *name) {
  note("%s scatter", name);
  const int round = ++round_number;
  const size_t block = COUNT * type.size;
  return {operand(type, op, COUNT * npes, me, round),
          slice(reduced(type, op, COUNT * npes, everyone(), round), me * block, block)};
}

// A host broadcast leaves the root's dest alone.
Operands for_broadcast(Type type, Members members, int root) {
  note("%s broadcast from rank %d of %d", type.name, root, members.size);
  const int round = ++round_number, rank = members.rank_of(me);
  const size_t size = COUNT * type.size;
  return {pattern(size, me, round),
          rank < 0 || rank == root ? blank(size) : pattern(size, members.pe(root), round)};
}

template <class T> void on_world(Type type, Op op, const char *name, Reduce<T> reduce) {
  const Operands x = for_reduce(type, op, everyone(), name);
  CHECK_EQ(reduce(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, x.dest.at<T>(), x.source.at<T>(), COUNT), 0);
}

template <class T>
void on_host(Type type, Op op, const char *name, Reduce<T> reduce, Reduce<T> scatter) {
  on_world<T>(type, op, name, reduce);
  const Operands x = for_scatter(type, op, name);
  CHECK_EQ(scatter(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, x.dest.at<T>(), x.source.at<T>(), COUNT), 0);
}

template <class T>
void on_stream(Type type, Op op, const char *name, ReduceOnStream<T> reduce, const Stream &stream) {
  const Operands x = for_reduce(type, op, everyone(), name);
  CHECK_EQ(
      reduce(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, x.dest.at<T>(), x.source.at<T>(), COUNT, stream), 0);
  stream.sync();
}

template <class T> void on_active_set(Type type, Op op, const char *name, ToAll<T> to_all) {
  static T work[ROCSHMEM_REDUCE_MIN_WRKDATA_SIZE];
  const Members set = active_set();
  const Operands x = for_reduce(type, op, set, name);
  if (set.rank_of(me) >= 0)
    to_all(DEFAULT_CTX, x.dest.at<T>(), x.source.at<T>(), COUNT, set.start, log_stride(set),
           set.size, work, sync_array);
}

template <class T> void broadcasts(Type type, Broadcast<T> to_team, BroadcastToSet<T> to_set) {
  {
    const int root = round_number / 2 % npes;
    const Operands x = for_broadcast(type, everyone(), root);
    to_team(DEFAULT_CTX, ROCSHMEM_TEAM_WORLD, x.dest.at<T>(), x.source.at<T>(), COUNT, root);
  }
  const Members set = active_set();
  const int root = round_number / 2 % set.size;
  const Operands x = for_broadcast(type, set, root);
  if (set.rank_of(me) >= 0)
    to_set(DEFAULT_CTX, x.dest.at<T>(), x.source.at<T>(), COUNT, root, set.start, log_stride(set),
           set.size, sync_array);
}

} // namespace

// Each expands the macro X(N, T, OP) that is current where it is used.
#define ARITHMETIC(N, T) X(N, T, sum_) X(N, T, prod_) X(N, T, min_) X(N, T, max_)
#define EVERY_OP(N, T) ARITHMETIC(N, T) X(N, T, and_) X(N, T, or_) X(N, T, xor_)

CASE(collective, every_reduction) {
#define X(N, T, OP)                                                                                \
  on_host<T>(TYPE(N, T), Op::OP, #N " " #OP, rocshmem_ctx_##N##_##OP##reduce,                      \
             rocshmem_ctx_##N##_##OP##reduce_scatter);
  INTEGER_TYPES(EVERY_OP)
  REAL_TYPES(ARITHMETIC)
#undef X
}

CASE(stream_collective, every_reduction) {
  const Stream stream;
#define X(N, T, OP)                                                                                \
  on_stream<T>(TYPE(N, T), Op::OP, #N " " #OP, rocshmem_ctx_##N##_##OP##reduce_on_stream, stream);
  INTEGER_TYPES(EVERY_OP)
  REAL_TYPES(ARITHMETIC)
#undef X
}

CASE(collective, every_legacy_reduction) {
#define X(N, T, OP)                                                                                \
  on_active_set<T>(TYPE(N, T), Op::OP, #N " " #OP, rocshmem_ctx_##N##_##OP##to_all);               \
  on_world<T>(TYPE(N, T), Op::OP, #N " " #OP, TEAM_TO_ALL(N, OP));
  EVERY_OP(short, short);
  EVERY_OP(int, int);
  EVERY_OP(long, long);
  EVERY_OP(longlong, long long);
  ARITHMETIC(float, float);
  ARITHMETIC(double, double);
#undef X
}

CASE(collective, every_broadcast) {
#define X(N, T) broadcasts<T>(TYPE(N, T), rocshmem_ctx_##N##_broadcast, ACTIVE_SET_BROADCAST(N));
  ALL_TYPES(X)
#undef X
}
