// Every atomic for every type. Each PE works on a cell of its right neighbour.
#include "harness.hpp"
#include "names.hpp"

namespace {

using Ctx = const rocshmem_ctx_t *;
template <class T> using Fetching = Twins<T, T *, T, int>;
template <class T> using Posted = Twins<void, T *, T, int>;

// The guard bytes around the cell catch an atomic of the wrong width.
template <class T> class Cell {
public:
  Cell(const char *name, Ctx ctx, T initial) : buffer_(sizeof(T)), ctx_(ctx) {
    note("%s, %s a context", name, ctx ? "with" : "without");
    if (share_a_node(me, right())) {
      store(mapped(), initial);
    } else {
      rocshmem_putmem(buffer_.at(), &initial, sizeof initial, right());
      rocshmem_quiet();
    }
  }
  operator T *() const { return buffer_.at<T>(); }

  uint64_t bits() const {
    ctx_ ? rocshmem_ctx_quiet(*ctx_) : rocshmem_quiet();
    if (share_a_node(me, right()))
      return to_bits(load(mapped()));
    uint64_t bits = 0;
    rocshmem_getmem(&bits, buffer_.at(), sizeof(T), right());
    return bits;
  }

private:
  T *mapped() const { return static_cast<T *>(rocshmem_ptr(buffer_.at(), right())); }

  Buffer buffer_;
  Ctx ctx_;
};

// Bit 30 of each half is clear, so the value is finite as a float and as a double.
template <class T> T value(int index) {
  return from_bits<T>(noise(me, sizeof(T), index) & 0xBFFFFFFFBFFFFFFF);
}

template <class T>
void extended(const char *name, Ctx ctx, Twins<T, T *, int> fetch, Posted<T> set,
              Fetching<T> swap) {
  const Cell<T> cell(name, ctx, value<T>(0));
  CHECK_EQ(to_bits(fetch(ctx, cell, right())), to_bits(value<T>(0)));
  CHECK_EQ(cell.bits(), to_bits(value<T>(0)));
  set(ctx, cell, value<T>(1), right());
  CHECK_EQ(cell.bits(), to_bits(value<T>(1)));
  CHECK_EQ(to_bits(swap(ctx, cell, value<T>(2), right())), to_bits(value<T>(1)));
  CHECK_EQ(cell.bits(), to_bits(value<T>(2)));
}

template <class T>
void standard(const char *name, Ctx ctx, Twins<T, T *, T, T, int> compare_swap,
              Twins<T, T *, int> fetch_inc, Twins<void, T *, int> inc, Fetching<T> fetch_add,
              Posted<T> add) {
  using U = std::make_unsigned_t<T>;
  // From all ones, the carry runs through the whole width and must stop there.
  const Cell<T> cell(name, ctx, T(-1));
  CHECK_EQ(fetch_inc(ctx, cell, right()), T(-1));
  CHECK_EQ(cell.bits(), 0);
  inc(ctx, cell, right());
  CHECK_EQ(cell.bits(), 1);
  CHECK_EQ(fetch_add(ctx, cell, value<T>(0), right()), 1);
  CHECK_EQ(cell.bits(), U(1 + value<U>(0)));
  add(ctx, cell, value<T>(1), right());
  const U total = 1 + value<U>(0) + value<U>(1);
  CHECK_EQ(cell.bits(), total);

  const U top_bit = U(1) << (8 * sizeof(T) - 1);
  CHECK_EQ(compare_swap(ctx, cell, T(total ^ top_bit), value<T>(2), right()), T(total));
  CHECK_EQ(cell.bits(), total);
  CHECK_EQ(compare_swap(ctx, cell, T(total), value<T>(2), right()), T(total));
  CHECK_EQ(cell.bits(), value<U>(2));
}

template <class T>
void bitwise(const char *name, Ctx ctx, Fetching<T> fetching, Posted<T> posted,
             uint64_t (*apply)(uint64_t, uint64_t)) {
  const Cell<T> cell(name, ctx, value<T>(0));
  CHECK_EQ(fetching(ctx, cell, value<T>(1), right()), value<T>(0));
  const uint64_t once = apply(to_bits(value<T>(0)), to_bits(value<T>(1)));
  CHECK_EQ(cell.bits(), once);
  posted(ctx, cell, value<T>(2), right());
  CHECK_EQ(cell.bits(), apply(once, to_bits(value<T>(2))));
}

uint64_t apply_and(uint64_t a, uint64_t b) { return a & b; }
uint64_t apply_or(uint64_t a, uint64_t b) { return a | b; }
uint64_t apply_xor(uint64_t a, uint64_t b) { return a ^ b; }

} // namespace

CASE(atomic, every_type) {
  rocshmem_ctx_t made;
  CHECK_EQ(rocshmem_ctx_create(0, &made), 0);
  const Ctx contexts[] = {nullptr, &made};
  for (Ctx ctx : contexts) {
#define X(N, T)                                                                                    \
  extended<T>(#N, ctx, TWINS(N##_atomic_fetch), TWINS(N##_atomic_set), TWINS(N##_atomic_swap));
    EXTENDED_ATOMIC_TYPES(X)
#undef X
#define X(N, T)                                                                                    \
  standard<T>(#N, ctx, TWINS(N##_atomic_compare_swap), TWINS(N##_atomic_fetch_inc),                \
              TWINS(N##_atomic_inc), TWINS(N##_atomic_fetch_add), TWINS(N##_atomic_add));
    STANDARD_ATOMIC_TYPES(X)
#undef X
#define X(N, T)                                                                                    \
  bitwise<T>(#N " and", ctx, TWINS(N##_atomic_fetch_and), TWINS(N##_atomic_and), apply_and);       \
  bitwise<T>(#N " or", ctx, TWINS(N##_atomic_fetch_or), TWINS(N##_atomic_or), apply_or);           \
  bitwise<T>(#N " xor", ctx, TWINS(N##_atomic_fetch_xor), TWINS(N##_atomic_xor), apply_xor);
    BITWISE_ATOMIC_TYPES(X)
#undef X
  }
  rocshmem_ctx_destroy(made);
}
