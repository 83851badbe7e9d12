// A run of collectives that one kernel makes back to back, and what must come of each.
#pragma once

#include "route.hpp"

#include <optional>

enum class Collective { Broadcast, Alltoall, Fcollect, Reduce, ReduceScatter };

// Above 128 KiB, where the library stops staging a call in one piece.
constexpr size_t LARGE_BYTES = 140000;

struct Step {
  Collective kind;
  Scope scope;
  int name; // which type's functions to call, for a kernel that has several
  Op op;
  int count, root;
  bool in_place;
  // Where its data lies in each buffer of the script, and the bytes that are reserved there.
  size_t offset, room;
  size_t dest_skew, source_skew;
};

// The arguments of one call.
struct Operands {
  rocshmem_ctx_t ctx;
  rocshmem_team_t team;
  void *dest, *source;
  bool with_ctx;
};

DEVICE void copy_words(const Callers &callers, uint8_t *to, const uint8_t *from, size_t size) {
  for (size_t i = callers.mirror(); i < size / 8; i += callers.size)
    reinterpret_cast<uint64_t *>(to)[i] = reinterpret_cast<const uint64_t *>(from)[i];
}

// Each source overwrites the one before, and each result is read as soon as its call returns, so
// a call that returns early shows.
template <class Calls>
KERNEL void perform(Route route, const Step *steps, unsigned count, const uint8_t *inputs,
                    uint8_t *source, uint8_t *dests, uint8_t *results) {
  const Path path(route);
  for (unsigned i = 0; i < count; i++) {
    const Step step = steps[i];
    const Callers callers(step.scope, route.lanes);
    // The members use different waves, which may differ in length.
    if (callers.have_turn(i + route.rank)) {
      uint8_t *dest = dests + step.offset, *from = step.in_place ? dest : source;
      copy_words(callers, from, inputs + step.offset, step.room);
      Calls::call(step, Operands{path.ctx, route.team, dest + step.dest_skew,
                                 from + step.source_skew, path.with_ctx});
      copy_words(callers, results + step.offset, dest, step.room);
    }
    sync_block();
  }
}

// Every PE builds the script and calls `load`, member or not.
class Script {
public:
  using Kernel = void (*)(Route, const Step *, unsigned, const uint8_t *, uint8_t *, uint8_t *,
                          uint8_t *);

  Script(const Route &route, Type type, int name = 0) : route_(route), type_(type), name_(name) {}

  // The count at which a call's larger buffer holds about `bytes`.
  int count_for(Collective kind, size_t bytes) const {
    const bool whole = kind == Collective::Broadcast || kind == Collective::Reduce;
    return bytes / type_.size / (whole ? 1 : route_.members.size) + 1;
  }

  void add(Collective kind, Scope scope, int count, bool in_place = false, Op op = Op::sum_);
  void load();
  void start(Kernel kernel, Shape shape, gpu_stream_t stream) const;
  void verify() const;

  void check(Kernel kernel, Shape shape) {
    load();
    start(kernel, shape, nullptr);
    gpu_stream_sync(nullptr);
    verify();
  }

private:
  Bytes input_of(const Step &step, int pe, int round) const;
  Bytes result_of(const Step &step, int round) const;

  const Route route_;
  const Type type_;
  const int name_;
  std::vector<Step> steps_;
  Bytes inputs_, expected_;
  mutable Shape shape_{0};
  std::optional<OnDevice<Step>> steps_on_device_;
  std::optional<OnDevice<uint8_t>> inputs_on_device_;
  std::optional<Buffer> source_, dests_, results_;
};

// Makes a call at the step's scope. Some work-group forms return nothing.
#define MOVE_AT(step, name, ...)                                                                   \
  ((step).scope == Scope::Wave ? DEVICE_CHECK_EQ(rocshmem_##name##_wave(__VA_ARGS__), 0)           \
                               : rocshmem_##name##_wg(__VA_ARGS__))
#define REDUCE_AT(step, name, ...)                                                                 \
  DEVICE_CHECK_EQ((step).scope == Scope::Wave ? rocshmem_##name##_wave(__VA_ARGS__)                \
                                              : rocshmem_##name##_wg(__VA_ARGS__),                 \
                  0)
