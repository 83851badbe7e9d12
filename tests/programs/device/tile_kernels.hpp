// The kernels of tile.cpp: each makes the one tile call that a `Job` describes.
#pragma once

#include "lanes.hpp"

#include <rocshmem/rocshmem_device.hpp>

namespace {

constexpr int most_dims = 4;

struct Coord {
  int values[most_dims];
  HOST_DEVICE int get(int dim) const { return values[dim]; }
};

template <class T, int N> struct Tensor {
  using element_type = T;
  [[maybe_unused]] static constexpr int ndim = N;
  T *data;
  Coord strides;
  DEVICE T *data_handle() const { return data; }
  DEVICE long stride(int dim) const { return strides.get(dim); }
};

struct Layout {
  const char *name;
  int ndim;
  Coord dest, source, start, boundary;
};

enum class Function { Put, Get, Allgather, Broadcast, Sum, Max, Min };
enum class Scope { Thread, Wave, Block };
constexpr Function collectives[] = {Function::Allgather, Function::Broadcast, Function::Sum,
                                    Function::Max, Function::Min};
constexpr Scope scopes[] = {Scope::Thread, Scope::Wave, Scope::Block};

struct Job {
  Function function;
  Scope scope;
  bool with_ctx;
  rocshmem_team_t team;
  int peer; // the PE or the root
  Layout layout;
  uint8_t *dest, *source;
  // If not null, the callers fill the source from here just before the call, and spoil it after.
  const uint8_t *input = nullptr;
  size_t input_size = 0;
  int status = ROCSHMEM_SUCCESS;
  int type = 0;
  uint64_t lanes = ALL_LANES; // those of the wave that make a wave's call
};

#define PLAIN(name, ...) rocshmem_tile_##name(__VA_ARGS__, 0)
#define EITHER(name, ...)                                                                          \
  (job.with_ctx ? rocshmem_ctx_tile_##name(ctx, __VA_ARGS__, 0) : PLAIN(name, __VA_ARGS__))
#define SCOPED(form, name, ...)                                                                    \
  (job.scope == Scope::Thread ? form(name, __VA_ARGS__)                                            \
   : job.scope == Scope::Wave ? form(name##_wave, __VA_ARGS__)                                     \
                              : form(name##_wg, __VA_ARGS__))
#define REGION dst, src, job.layout.start, job.layout.boundary

#define TENSORS(T, N)                                                                              \
  const Tensor<T, N> dst{reinterpret_cast<T *>(job.dest), job.layout.dest};                        \
  const Tensor<const T, N> src { reinterpret_cast<const T *>(job.source), job.layout.source }

// Puts and gets are inlined, and nvcc takes minutes over a function that has many. So each form
// is a function here, and most tensor types get few forms.
#define TRANSFER(name, ...)                                                                        \
  template <class T, int N>                                                                        \
  __attribute__((noinline)) DEVICE int name(const Job &job, [[maybe_unused]] rocshmem_ctx_t ctx) { \
    TENSORS(T, N);                                                                                 \
    return __VA_ARGS__;                                                                            \
  }
#define TRANSFERS(name)                                                                            \
  TRANSFER(plain_##name, PLAIN(name, REGION, job.peer))                                            \
  TRANSFER(ctx_##name, rocshmem_ctx_tile_##name(ctx, REGION, job.peer, 0))
// clang-format off
TRANSFERS(put) TRANSFERS(put_wave) TRANSFERS(put_wg)
TRANSFERS(get) TRANSFERS(get_wave) TRANSFERS(get_wg)
// clang-format on
#define EITHER_TRANSFER(name, ...)                                                                 \
  (job.with_ctx ? ctx_##name<T, N>(job, ctx) : plain_##name<T, N>(job, ctx))

    template <class T, int N, bool every_form>
    struct Calls {
  static DEVICE int make(const Job &job, rocshmem_ctx_t ctx) {
    TENSORS(T, N);
    switch (job.function) {
    case Function::Allgather:
      return SCOPED(EITHER, allgather, job.team, REGION);
    case Function::Broadcast:
      return SCOPED(EITHER, broadcast, job.team, REGION, job.peer);
    case Function::Sum:
      return SCOPED(EITHER, sum_reduce, job.team, REGION, job.peer);
    case Function::Max:
      return SCOPED(EITHER, max_reduce, job.team, REGION, job.peer);
    case Function::Min:
      return SCOPED(EITHER, min_reduce, job.team, REGION, job.peer);
    default:
      const bool puts = job.function == Function::Put;
      if constexpr (every_form)
        return puts ? SCOPED(EITHER_TRANSFER, put, ) : SCOPED(EITHER_TRANSFER, get, );
      else
        return puts ? plain_put_wg<T, N>(job, ctx) : plain_get_wg<T, N>(job, ctx);
    }
  }
};

// Work-group reductions of the type that `Job::type` picks.
template <class... Types> struct Reductions {
  template <class T> static DEVICE int of(const Job &job) {
    TENSORS(T, 2);
    return job.function == Function::Sum   ? PLAIN(sum_reduce_wg, job.team, REGION, job.peer)
           : job.function == Function::Max ? PLAIN(max_reduce_wg, job.team, REGION, job.peer)
                                           : PLAIN(min_reduce_wg, job.team, REGION, job.peer);
  }
  static DEVICE int make(const Job &job, rocshmem_ctx_t) {
    int index = 0, status = -1;
    ((status = index++ == job.type ? of<Types>(job) : status), ...);
    return status;
  }
  static std::vector<Type> types() { return {{"a listed type", sizeof(Types), kind_of<Types>}...}; }
};

using Kernel = void (*)(Job);

// A thread's call is made by the last thread, and a wave's by the last wave, which is short.
template <class Call> KERNEL void tile_kernel(Job job) {
  SHARED rocshmem_ctx_t ctx;
  if (job.with_ctx)
    DEVICE_CHECK_EQ(rocshmem_wg_team_create_ctx(job.team, 0, &ctx), 0);
  const Lanes lanes(job.lanes);
  const bool by_wave = job.scope == Scope::Wave;
  const unsigned callers = by_wave ? lanes.size : job.scope == Scope::Block ? thread_count() : 1;
  const unsigned index = by_wave ? callers - 1 - lanes.index : thread_count() - 1 - thread_id();
  if (by_wave ? lanes.has_me && wave_id() == wave_count() - 1 : index < callers) {
    for (size_t i = index; i < job.input_size; i += callers)
      job.source[i] = job.input[i];
    DEVICE_CHECK_EQ(Call::make(job, ctx), job.status);
    for (size_t i = index; i < job.input_size; i += callers)
      job.source[i] = 0x55;
  }
  sync_block();
  if (job.with_ctx)
    rocshmem_wg_ctx_destroy(&ctx);
}

} // namespace
