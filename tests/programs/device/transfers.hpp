// A batch of puts and gets that one kernel makes, and what must come of it.
#pragma once

#include "route.hpp"

enum class Verb { Put, PutNbi, Get, GetNbi, Signal, SignalNbi };
inline const Verb VERBS[] = {Verb::Put,    Verb::PutNbi, Verb::Get,
                             Verb::GetNbi, Verb::Signal, Verb::SignalNbi};

struct Transfer {
  Verb verb;
  Scope scope;
  size_t to, from; // in bytes
  size_t count;
  uint64_t signal;
  int signal_op;
};

// Defines `Name`, which makes a transfer with the functions whose names start with `put` or `get`.
#define TRANSFER_CALLS(Name, T, put, get)                                                          \
  struct Name {                                                                                    \
    static DEVICE void call(const Path &path, Transfer t, void *to, void *from, uint64_t *flag,    \
                            int pe) {                                                              \
      T *dest = static_cast<T *>(to), *source = static_cast<T *>(from);                            \
      switch (t.verb) {                                                                            \
      case Verb::Put:                                                                              \
        return CALL_AT(t.scope, path, put, dest, source, t.count, pe);                             \
      case Verb::PutNbi:                                                                           \
        return CALL_AT(t.scope, path, put##_nbi, dest, source, t.count, pe);                       \
      case Verb::Get:                                                                              \
        return CALL_AT(t.scope, path, get, dest, source, t.count, pe);                             \
      case Verb::GetNbi:                                                                           \
        return CALL_AT(t.scope, path, get##_nbi, dest, source, t.count, pe);                       \
      case Verb::Signal:                                                                           \
        return CALL_AT(t.scope, path, put##_signal, dest, source, t.count, flag, t.signal,         \
                       t.signal_op, pe);                                                           \
      case Verb::SignalNbi:                                                                        \
        return CALL_AT(t.scope, path, put##_signal_nbi, dest, source, t.count, flag, t.signal,     \
                       t.signal_op, pe);                                                           \
      }                                                                                            \
    }                                                                                              \
  };

template <class Calls>
KERNEL void make_transfers(Route route, const Transfer *transfers, unsigned count, uint8_t *dest,
                           uint8_t *source, uint64_t *flags) {
  const Path path(route);
  for (unsigned i = 0; i < count; i++) {
    const Transfer t = transfers[i];
    if (Callers(t.scope, route.lanes).have_turn(i))
      Calls::call(path, t, dest + t.to, source + t.from, flags + i, route.next());
  }
  CALL(path, quiet);
}

class Transfers {
public:
  using Kernel = void (*)(Route, const Transfer *, unsigned, uint8_t *, uint8_t *, uint64_t *);

  explicit Transfers(size_t width) : width_(width) {}

  // The skews are the bytes by which each side lies past a multiple of 16.
  void add(Verb verb, Scope scope, size_t count, size_t dest_skew, size_t source_skew) {
    const int op = noise(0, 0, list_.size()) % 2 ? ROCSHMEM_SIGNAL_ADD : ROCSHMEM_SIGNAL_SET;
    list_.push_back({verb, scope, size_ + dest_skew, size_ + source_skew, count, 0, op});
    size_ += (count * width_ + 47) / 16 * 16;
  }

  void check(Kernel kernel, const Route &route, Shape shape) {
    const int round = next_round();
    const Buffer dest(size_), source(size_), flags(list_.size() * sizeof(uint64_t));
    upload(source.at(), pattern(size_, me, round));
    for (size_t i = 0; i < list_.size(); i++)
      list_[i].signal = noise(me, round, i);
    rocshmem_barrier_all();
    if (route.has_me())
      run(kernel, 1, shape, route, OnDevice(list_), list_.size(), dest.at(), source.at(),
          flags.at<uint64_t>());
    rocshmem_barrier_all();

    Bytes data = blank(size_), signals = blank(list_.size() * sizeof(uint64_t));
    if (route.has_me())
      expect(route, round, data, reinterpret_cast<uint64_t *>(signals.data()));
    CHECK_MEMORY(dest.at(), data);
    CHECK_MEMORY(flags.at(), signals);
    CHECK_MEMORY(source.at(), pattern(size_, me, round));
  }

private:
  void expect(const Route &route, int round, Bytes &data, uint64_t *signals) const {
    const Bytes put = pattern(size_, route.previous_pe(), round);
    const Bytes got = pattern(size_, route.next_pe(), round);
    for (size_t i = 0; i < list_.size(); i++) {
      const Transfer &t = list_[i];
      const bool gets = t.verb == Verb::Get || t.verb == Verb::GetNbi;
      paste(data, t.to, slice(gets ? got : put, t.from, t.count * width_));
      if (t.verb == Verb::Signal || t.verb == Verb::SignalNbi)
        signals[i] = (t.signal_op == ROCSHMEM_SIGNAL_ADD ? signals[i] : 0) +
                     noise(route.previous_pe(), round, i);
    }
  }

  std::vector<Transfer> list_;
  size_t width_, size_ = 0;
};
