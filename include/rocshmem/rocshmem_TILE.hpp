// Puts, gets and collectives on tiles of strided tensors, from inside a kernel.
#pragma once

#include "rocshmem_common.hpp"

#include "device/api/tile_element.hpp"

namespace rocshmem {

/// `value` is the tag with which a tile reduction treats elements of type `T`.
template <typename T> struct rocshmem_tile_element_type {
  static constexpr ROCSHMEM_TILE_ELEMENT_TYPE value = ROCSHMEM_TILE_ELEMENT_UNKNOWN;
};
template <typename T> struct rocshmem_tile_element_type<const T> : rocshmem_tile_element_type<T> {};

#define ROCSHMEM_DETAIL_TILE_ELEMENT(T, tag)                                                       \
  template <> struct rocshmem_tile_element_type<T> {                                               \
    static constexpr ROCSHMEM_TILE_ELEMENT_TYPE value = ROCSHMEM_TILE_ELEMENT_##tag;               \
  }
ROCSHMEM_DETAIL_TILE_ELEMENT(char, INT8);
ROCSHMEM_DETAIL_TILE_ELEMENT(signed char, INT8);
ROCSHMEM_DETAIL_TILE_ELEMENT(unsigned char, UINT8);
ROCSHMEM_DETAIL_TILE_ELEMENT(short, SHORT);
ROCSHMEM_DETAIL_TILE_ELEMENT(unsigned short, USHORT);
ROCSHMEM_DETAIL_TILE_ELEMENT(int, INT);
ROCSHMEM_DETAIL_TILE_ELEMENT(unsigned int, UINT);
ROCSHMEM_DETAIL_TILE_ELEMENT(long, LONG);
ROCSHMEM_DETAIL_TILE_ELEMENT(unsigned long, ULONG);
ROCSHMEM_DETAIL_TILE_ELEMENT(long long, LONGLONG);
ROCSHMEM_DETAIL_TILE_ELEMENT(unsigned long long, ULONGLONG);
ROCSHMEM_DETAIL_TILE_ELEMENT(float, FLOAT);
ROCSHMEM_DETAIL_TILE_ELEMENT(double, DOUBLE);
#undef ROCSHMEM_DETAIL_TILE_ELEMENT

} // namespace rocshmem

#include "rocshmem_TILE_impl.hpp"
