// Copies and fills, which wait for the device exactly when the real runtime does.
#include "address_space.hpp"
#include "capture.hpp"
#include "stream.hpp"

#include <algorithm>
#include <cstring>

using namespace standin;

namespace {

// The region in which the range begins, or null for pageable memory. Refuses an overrun.
const Region *checked_region(const void *address, size_t size) {
  require(address);
  const Region *first = region_at(address);
  if (!first)
    return nullptr;
  const char *start = static_cast<const char *>(address);
  for (const Region *last = first; size_t(last->base + last->size - start) < size;) {
    last = region_at(last->base + last->size); // VMM mappings may adjoin
    require(first->kind == Kind::vmm && last && last->kind == Kind::vmm);
  }
  return first;
}

bool on_this_device(const Region *region) {
  return region && region->memory && !region->memory->imported;
}

hipError_t copy(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t handle,
                bool async) {
  return api([&](Lock &lock) {
    if (!async)
      refuse_during_any_capture();
    const auto stream = find_stream(handle);
    require(unsigned(kind) <= hipMemcpyDefault, hipErrorInvalidMemcpyDirection);
    if (!size)
      return;
    const Region *dest = checked_region(to, size), *source = checked_region(from, size);
    // Pageable memory makes even the asynchronous call wait; a copy within the device never does.
    const bool wait = async ? !dest || !source : !on_this_device(dest) || !on_this_device(source);
    enqueue(*stream, {[=] { std::memmove(to, from, size); }});
    if (wait && !stream->capture)
      wait_for_stream(lock, *stream);
  });
}

template <typename T>
hipError_t fill(void *to, T value, size_t count, hipStream_t handle, bool async) {
  return api([&](Lock &lock) {
    if (!async)
      refuse_during_any_capture();
    const auto stream = find_stream(handle);
    if (!count)
      return;
    const Region *dest = checked_region(to, count * sizeof(T));
    require(dest);
    enqueue(*stream, {[=] { std::fill_n(static_cast<T *>(to), count, value); }});
    // Even hipMemset returns at once when given the start of a hipMalloc allocation.
    const bool plain = dest->kind == Kind::device && dest->flags == 0 && dest->base == to;
    if (!async && !plain)
      wait_for_stream(lock, *stream);
  });
}

} // namespace

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
  return copy(to, from, size, kind, nullptr, false);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
  return copy(to, from, size, kind, stream, true);
}

hipError_t hipMemset(void *to, int value, size_t size) {
  return fill<unsigned char>(to, value, size, nullptr, false);
}

hipError_t hipMemsetAsync(void *to, int value, size_t size, hipStream_t stream) {
  return fill<unsigned char>(to, value, size, stream, true);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count,
                            hipStream_t stream) {
  return fill(to, value, count, stream, true);
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
  return fill(to, value, count, stream, true);
}
