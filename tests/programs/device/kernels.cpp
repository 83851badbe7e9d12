// The public kernels, launched as a program would, in blocks of several shapes.
#include "device.hpp"

namespace {

constexpr Shape shapes[] = {{1}, {70}, {5, 7, 3}, {32, 32}};

// On a GPU the names are used bare, as upstream's are, although they name templates.
#ifdef ROCSHMEM_DEVICE_ON_CPU
#define LAUNCH(name, ...) launch(rocshmem_##name##_kernel<>, 1, shape, stream, ##__VA_ARGS__)
#else
#define LAUNCH(name, ...)                                                                          \
  rocshmem_##name##_kernel<<<1, dim3(shape.x, shape.y, shape.z), 0, stream>>>(__VA_ARGS__)
#endif

// The last member writes late, so a kernel that does not wait for it ends before the word arrives.
template <class Meet> void check_meeting(Members members, Meet meet) {
  const Signals words(1);
  const Stream stream;
  uint64_t round = 0;
  if (members.rank_of(me) < 0)
    return;
  for (const Shape shape : shapes) {
    ++round;
    if (me == members.pe(members.size - 1)) {
      dawdle();
      for (int rank = 0; rank < members.size; ++rank)
        LAUNCH(signal_set, words[0], round, members.pe(rank));
      LAUNCH(quiet);
    }
    meet(shape, stream);
    stream.sync();
    CHECK(load(words[0]) >= round);
  }
}

template <class T, ROCSHMEM_OP Operation> void check_reduction(const char *name, Op op) {
  const Type type{name, sizeof(T), kind_of<T>};
  const Stream stream;
  int round = 0;
  for (const int count : {3, 20011}) {
    const Buffer dest(count * sizeof(T)), source(count * sizeof(T));
    for (const Shape shape : shapes) {
      note("%d of %s, %u threads", count, name, shape.threads());
      upload(source.at(), operand(type, op, count, me, ++round));
      launch(rocshmem_reduce_on_stream_kernel<T, Operation>, 1, shape, stream,
             host::ROCSHMEM_TEAM_WORLD, dest.at<T>(), source.at<T>(), count);
      stream.sync();
      CHECK_MEMORY(dest.at(), reduced(type, op, count, everyone(), round));
    }
  }
}

} // namespace

CASE(kernels, barriers) {
  check_meeting(everyone(), [](Shape shape, gpu_stream_t stream) { LAUNCH(barrier_all); });
  check_meeting(everyone(), [](Shape shape, gpu_stream_t stream) { LAUNCH(sync_all); });
  for (const Members members : team_shapes()) {
    const Team team(members);
    check_meeting(members, [&](Shape shape, gpu_stream_t stream) { LAUNCH(barrier, team); });
    check_meeting(members, [&](Shape shape, gpu_stream_t stream) { LAUNCH(team_sync, team); });
  }
}

CASE(kernels, put_and_get) {
  constexpr size_t size = 10007;
  const Buffer source(size, Buffer::Device), middle(size), dest(size, Buffer::Device);
  const Stream stream;
  int round = 0;
  for (const Shape shape : shapes) {
    upload(source.at(), pattern(size, me, ++round));
    LAUNCH(putmem, middle.at(), source.at(), size, right());
    LAUNCH(barrier_all);
    LAUNCH(getmem, dest.at(), middle.at(), size, left());
    stream.sync();
    CHECK_MEMORY(middle.at(), pattern(size, left(), round));
    CHECK_MEMORY(dest.at(), pattern(size, (left() + npes - 1) % npes, round));
    rocshmem_barrier_all();
  }
}

CASE(kernels, signals) {
  constexpr size_t size = 4099;
  const Buffer source(size), dest(size);
  const Signals words(3);
  const Stream stream;
  int round = 0;
  for (const Shape shape : shapes) {
    upload(source.at(), pattern(size, me, ++round));
    if (me == 0)
      dawdle();
    LAUNCH(signal_add, words[1], me + 1, right());
    LAUNCH(signal_set, words[2], 100 * round + me, right());
    LAUNCH(putmem_signal, dest.at(), source.at(), size, words[0], 3, ROCSHMEM_SIGNAL_ADD, right());
    LAUNCH(signal_wait_until, words[0], ROCSHMEM_CMP_GE, 3 * round);
    stream.sync();
    CHECK_MEMORY(dest.at(), pattern(size, left(), round));
    CHECK_EQ(load(words[0]), 3 * round);
    CHECK_EQ(load(words[1]), round * (left() + 1));
    CHECK_EQ(load(words[2]), 100 * round + left());
    rocshmem_barrier_all();
  }
}

CASE(kernels, alltoall_and_broadcast) {
  const Stream stream;
  for (const Members members : team_shapes())
    for (const size_t size : {5, 40009}) {
      const Team team(members);
      const size_t all = size * members.size;
      const Buffer source(all), exchanged(all), copy(size);
      int round = 0;
      for (const Shape shape : shapes) {
        if (!team.has_me())
          break;
        const int root = ++round % members.size;
        upload(source.at(), pattern(all, me, round));
        LAUNCH(alltoallmem, team, exchanged.at(), source.at(), size);
        LAUNCH(broadcastmem, team, copy.at(), source.at(), size, root);
        stream.sync();
        for (int rank = 0; rank < members.size; ++rank)
          CHECK_MEMORY(exchanged.at(rank * size),
                       slice(pattern(all, members.pe(rank), round), team.rank * size, size));
        CHECK_MEMORY(copy.at(), slice(pattern(all, members.pe(root), round), 0, size));
      }
    }
}

CASE(kernels, reductions) {
  check_reduction<float, ROCSHMEM_SUM>("float", Op::sum_);
  check_reduction<double, ROCSHMEM_PROD>("double", Op::prod_);
  check_reduction<half_t, ROCSHMEM_SUM>("half", Op::sum_);
  check_reduction<bfloat16_t, ROCSHMEM_SUM>("bfloat16", Op::sum_);
  check_reduction<short, ROCSHMEM_MIN>("short", Op::min_);
  check_reduction<unsigned, ROCSHMEM_MAX>("uint", Op::max_);
  check_reduction<long, ROCSHMEM_MAX>("long", Op::max_);
  check_reduction<unsigned char, ROCSHMEM_AND>("uchar", Op::and_);
  check_reduction<int, ROCSHMEM_OR>("int", Op::or_);
  check_reduction<long long, ROCSHMEM_XOR>("longlong", Op::xor_);
}
