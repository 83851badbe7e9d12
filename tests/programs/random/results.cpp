#include "results.hpp"

#include <algorithm>

namespace {

template <class T> T combined(Op op, T a, T b) {
  const uint64_t wide = a;
  return op == Op::sum_    ? T(wide + b)
         : op == Op::prod_ ? T(wide * b)
         : op == Op::min_  ? std::min(a, b)
         : op == Op::max_  ? std::max(a, b)
                           : T(a ^ b);
}

template <class T> void fold(Op op, Bytes &total, const uint8_t *operand) {
  for (size_t at = 0; at < total.size(); at += sizeof(T)) {
    T a, b;
    std::memcpy(&a, &total[at], sizeof a);
    std::memcpy(&b, operand + at, sizeof b);
    a = combined(op, a, b);
    std::memcpy(&total[at], &a, sizeof a);
  }
}

} // namespace

uint64_t after_atomic(const Operation &x, uint64_t old) {
  switch (x.verb) {
  case Verb::Add:
  case Verb::FetchAdd:
    return old + x.value;
  case Verb::FetchAnd:
    return old & x.value;
  case Verb::FetchOr:
    return old | x.value;
  case Verb::FetchXor:
    return old ^ x.value;
  case Verb::CompareSwap:
    return old == x.condition ? x.value : old;
  case Verb::Fetch:
    return old;
  default:
    return x.value;
  }
}

Bytes collective_result(const Operation &x, const std::vector<Bytes> &sources, int rank) {
  if (x.verb == Verb::Broadcast)
    return sources[x.pe];
  const bool scatters = x.verb == Verb::Alltoall || x.verb == Verb::ReduceScatter;
  const bool gathers = x.verb == Verb::Alltoall || x.verb == Verb::Fcollect;
  Bytes result;
  for (const Bytes &source : sources) {
    const uint8_t *block = source.data() + (scatters ? rank * x.bytes : 0);
    if (gathers || result.empty()) {
      result.insert(result.end(), block, block + x.bytes);
      continue;
    }
#define FOLD(N, T)                                                                                 \
  if (x.width == sizeof(T))                                                                        \
    fold<T>(x.op, result, block);
    ELEMENTS(FOLD)
  }
  return result;
}
