// Put, get, p and g for every type.
#include "harness.hpp"
#include "names.hpp"

namespace {

template <class T> struct Rma {
  using Copy = Twins<void, T *, const T *, size_t, int>;
  Copy put, put_nbi, get, get_nbi;
  Twins<void, T *, T, int> p;
  Twins<T, const T *, int> g;
};

void quiet(const rocshmem_ctx_t *ctx) { ctx ? rocshmem_ctx_quiet(*ctx) : rocshmem_quiet(); }

// Elements 0-6 go by the blocking form, 8-14 by the nbi form and 16 alone; the rest stay BLANK.
constexpr size_t RUN = 7, NBI = 8, SINGLE = 16, COUNT = 18;

Bytes image(size_t element, int pe, int round) {
  Bytes bytes = pattern(COUNT * element, pe, round);
  for (size_t gap : {RUN, NBI + RUN, SINGLE + 1})
    paste(bytes, gap * element, blank(element));
  return bytes;
}

template <class T> void check(const char *name, const Rma<T> &rma, const rocshmem_ctx_t *ctx) {
  static int round = 0;
  round++;
  note("%s, %s a context", name, ctx ? "with" : "without");
  const Buffer remote_buffer(COUNT * sizeof(T));
  T *remote = remote_buffer.at<T>();

  const Bytes sent = pattern(COUNT * sizeof(T), me, round);
  const T *source = reinterpret_cast<const T *>(sent.data());
  rma.put(ctx, remote, source, RUN, right());
  rma.put_nbi(ctx, remote + NBI, source + NBI, RUN, right());
  rma.p(ctx, remote + SINGLE, source[SINGLE], right());
  quiet(ctx);
  rocshmem_sync_all();
  CHECK_MEMORY(remote, image(sizeof(T), left(), round));

  // Fill the gaps, so that a get of too many elements shows.
  upload(remote, pattern(COUNT * sizeof(T), me, -round));
  rocshmem_sync_all();
  Bytes received = blank(COUNT * sizeof(T));
  T *dest = reinterpret_cast<T *>(received.data());
  rma.get(ctx, dest, remote, RUN, right());
  CHECK_BYTES(slice(received, 0, RUN * sizeof(T)), pattern(RUN * sizeof(T), right(), -round));
  rma.get_nbi(ctx, dest + NBI, remote + NBI, RUN, right());
  dest[SINGLE] = rma.g(ctx, remote + SINGLE, right());
  quiet(ctx);
  CHECK_BYTES(received, image(sizeof(T), right(), -round));
}

} // namespace

CASE(rma, every_type) {
  rocshmem_ctx_t made;
  CHECK_EQ(rocshmem_ctx_create(0, &made), 0);
  const rocshmem_ctx_t *contexts[] = {nullptr, &made};
  for (const rocshmem_ctx_t *ctx : contexts) {
#define X(N, T)                                                                                    \
  check<T>(#N,                                                                                     \
           {TWINS(N##_put), TWINS(N##_put_nbi), TWINS(N##_get), TWINS(N##_get_nbi), TWINS(N##_p),  \
            TWINS(N##_g)},                                                                         \
           ctx);
    ALL_TYPES(X)
#undef X
  }
  rocshmem_ctx_destroy(made);
}
