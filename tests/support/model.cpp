#include "model.hpp"

#include <algorithm>
#include <cmath>

uint64_t noise(int pe, int round, uint64_t index) {
  uint64_t x = (index + 1) * 0x9E3779B97F4A7C15 + (uint64_t(pe) << 48) + (uint64_t(round) << 24);
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9; // SplitMix64's finaliser
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

Bytes pattern(size_t size, int pe, int round) {
  Bytes bytes(size + 8);
  for (size_t at = 0; at < size; at += 8) {
    // No byte is BLANK, so a single missing byte always shows.
    const uint64_t word = noise(pe, round, at) | 0x0101010101010101;
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

Bytes blank(size_t size) { return Bytes(size, BLANK); }

Bytes slice(const Bytes &bytes, size_t offset, size_t size) {
  return Bytes(bytes.begin() + offset, bytes.begin() + offset + size);
}

void paste(Bytes &into, size_t offset, const Bytes &bytes) {
  std::copy(bytes.begin(), bytes.end(), into.begin() + offset);
}

int Members::rank_of(int pe) const {
  const int distance = pe - start;
  const bool member = distance >= 0 && distance % stride == 0 && distance / stride < size;
  return member ? distance / stride : -1;
}

namespace {

bool is_integer(Type type) { return type.kind == Kind::Signed || type.kind == Kind::Unsigned; }

// A 16-bit float, finite values only, worked out without the hardware's conversions.
struct ShortFloat {
  int fraction_bits, bias;

  uint64_t encode(double value) const {
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    const double units = std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent));
    // The leading bit of `units` carries into the exponent field.
    const uint64_t magnitude = (uint64_t(exponent + bias - 1) << fraction_bits) + uint64_t(units);
    return (std::signbit(value) ? 0x8000 : 0) | magnitude;
  }

  double decode(uint64_t bits) const {
    const int field = std::max(int((bits & 0x7FFF) >> fraction_bits), 1);
    const double units = double((bits & 0x7FFF) - (uint64_t(field - 1) << fraction_bits));
    return std::ldexp(bits & 0x8000 ? -units : units, field - bias - fraction_bits);
  }
};

ShortFloat short_float(Type type) {
  return type.kind == Kind::Half ? ShortFloat{10, 15} : ShortFloat{7, 127};
}

uint64_t encode(Type type, double value) {
  return type.kind == Kind::Double  ? to_bits(value)
         : type.kind == Kind::Float ? to_bits(float(value))
                                    : short_float(type).encode(value);
}

double decode(Type type, uint64_t bits) {
  return type.kind == Kind::Double  ? from_bits<double>(bits)
         : type.kind == Kind::Float ? from_bits<float>(bits)
                                    : short_float(type).decode(bits);
}

bool less(Type type, uint64_t a, uint64_t b) {
  if (!is_integer(type))
    return decode(type, a) < decode(type, b);
  const size_t unused = 64 - 8 * type.size;
  a <<= unused, b <<= unused;
  return type.kind == Kind::Signed ? int64_t(a) < int64_t(b) : a < b;
}

// A double has over twice the digits of the narrower reals, so rounding twice is exact.
uint64_t combine(Type type, Op op, uint64_t a, uint64_t b) {
  switch (op) {
  case Op::sum_:
    return is_integer(type) ? a + b : encode(type, decode(type, a) + decode(type, b));
  case Op::prod_:
    return is_integer(type) ? a * b : encode(type, decode(type, a) * decode(type, b));
  case Op::min_:
    return less(type, b, a) ? b : a;
  case Op::max_:
    return less(type, a, b) ? b : a;
  case Op::and_:
    return a & b;
  case Op::or_:
    return a | b;
  case Op::xor_:
    break;
  }
  return a ^ b;
}

uint64_t element(Type type, Op op, int pe, int round, size_t index) {
  const uint64_t bits = noise(pe, round, index);
  if (!is_integer(type)) {
    const double magnitude = 0.5 + 1.5 * double(bits >> 11) * 0x1p-53;
    return encode(type, bits & 1 ? -magnitude : magnitude);
  }
  // Plain noise would drive these three to a constant within a few PEs.
  if (op == Op::prod_)
    return bits | 1;
  if (op == Op::and_)
    return bits | noise(pe, round, ~index) | bits >> 29;
  if (op == Op::or_)
    return bits & noise(pe, round, ~index) & (bits >> 29 | bits << 35);
  return bits;
}

template <class Element> Bytes pack(Type type, size_t count, Element element_at) {
  Bytes bytes(count * type.size + 8);
  for (size_t i = 0; i < count; i++) {
    const uint64_t bits = element_at(i);
    std::memcpy(&bytes[i * type.size], &bits, 8); // The next element overwrites the excess.
  }
  bytes.resize(count * type.size);
  return bytes;
}

} // namespace

uint64_t rising_value(Type type, int which) {
  const int with_sign[] = {-3, -1, 2};
  const int without_sign[] = {1, 2, 0xF0};
  if (!is_integer(type))
    return encode(type, with_sign[which]);
  const int top_byte = (type.kind == Kind::Signed ? with_sign : without_sign)[which];
  return uint64_t(top_byte & 0xFF) << 8 * (type.size - 1);
}

Bytes operand(Type type, Op op, size_t count, int pe, int round) {
  return pack(type, count, [&](size_t i) { return element(type, op, pe, round, i); });
}

Bytes reduced(Type type, Op op, size_t count, Members members, int round) {
  return pack(type, count, [&](size_t i) {
    uint64_t result = element(type, op, members.pe(0), round, i);
    for (int rank = 1; rank < members.size; rank++)
      result = combine(type, op, result, element(type, op, members.pe(rank), round, i));
    return result;
  });
}
