//! The types and the expressions of random kernels.
//!
//! In a form, `T` is its type and `W` the width of an element. The other capitals are expressions:
//!
//! | | |
//! |---|---|
//! | `A`, `K` | Of the same type; `K` is a constant |
//! | `E` | Of a vector's element type |
//! | `I`, `F` | Any integer, any float |
//! | `B` | An integer of the same size |
//! | `R` | A float of the same size, if there is one |
//! | `V`, `P` | A vector of integers with as many elements, a vector of this element type |
//! | `C` | A condition |
//!
//! Lower-case functions are in `operations.hpp`, and `@` is short for `__builtin_elementwise_`.

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub letter: char,
    pub bits: u32,
    pub lanes: u32,
}

const fn of(letter: char, bits: u32, lanes: u32) -> Type {
    Type { letter, bits, lanes }
}

#[rustfmt::skip]
pub const TYPES: [Type; 19] = [
    of('u', 8, 1), of('u', 16, 1), of('u', 32, 1), of('u', 64, 1),
    of('i', 8, 1), of('i', 16, 1), of('i', 32, 1), of('i', 64, 1),
    of('f', 16, 1), of('f', 32, 1), of('f', 64, 1),
    of('u', 8, 4), of('i', 8, 4), of('u', 16, 2), of('i', 16, 2), of('u', 16, 4), of('i', 32, 2),
    of('f', 16, 2), of('f', 32, 2),
];

impl Type {
    pub fn is_float(self) -> bool {
        self.letter == 'f'
    }

    pub fn element(self) -> Type {
        Type { lanes: 1, ..self }
    }

    pub fn size(self) -> u32 {
        self.bits * self.lanes
    }

    /// Its row of the inputs, as in `random.hpp`.
    pub fn kind(self) -> u32 {
        self.bits.ilog2() - if self.is_float() { 0 } else { 3 }
    }

    pub fn name(self) -> String {
        let lanes = if self.lanes > 1 { format!("x{}", self.lanes) } else { String::new() };
        format!("{}{}{lanes}", self.letter, self.bits)
    }

    pub fn forms(self) -> Vec<&'static str> {
        let own: &[&[&str]] = match (self.is_float(), self.lanes) {
            (false, 1) => &[ANY_INTEGER, INTEGER],
            (false, 2) => &[ANY_INTEGER, INTEGERS, PAIR],
            (false, _) => &[ANY_INTEGER, INTEGERS, FOUR],
            (true, 1) => &[ANY_FLOAT, FLOAT],
            (true, _) => &[ANY_FLOAT, PAIR],
        };
        let fused = match self.bits {
            _ if !self.is_float() => [].as_slice(),
            16 => &["half_fused(A, A, A)", "half_fused(A, -A, K)"],
            _ => &["fused(A, A, A)", "fused(A, -A, K)", "fused(A, K, A)"],
        };
        [ANY, &own.concat(), fused].concat()
    }
}

const ANY: &[&str] = &["A + A", "A - A", "K - A", "A * A", "T(A * A) + A", "-A", "C ? A : A"];

const ANY_INTEGER: &[&str] = &[
    "A & A",
    "A | A",
    "A ^ A",
    "~A",
    "A & ~A",
    "A | ~A",
    "~(A ^ A)",
    "~(A & A)",
    "~(A | A)",
    "A + A + A",
    "(A ^ A) + A",
    "(A & A) | A",
    "A | A | A",
    "A << (A & T(W - 1))",
    "A >> (A & T(W - 1))",
    "A >> (K & T(W - 1))",
    "(A << (K & T(3))) + A",
    "(A + A) << (K & T(W - 1))",
    "(A << (K & T(W - 1))) | A",
    "@add_sat(A, A)",
    "@sub_sat(A, A)",
    "lesser(A, A)",
    "greater(A, A)",
    "lesser(lesser(A, A), A)",
    "greater(greater(A, A), A)",
    "lesser(greater(A, K), K)",
    "median(A, A, A)",
    "blend(A, A, A)",
    "distance(A, A) + A",
    "magnitude(A)",
];

const INTEGER: &[&str] = &[
    "I",
    "I + I",
    "T(I) * T(I) + A",
    "C",
    "A + (C)",
    "A - (C)",
    "truncated<T>(F)",
    "bits_of<T>(R)",
    "quotient(A, A)",
    "quotient(A, K)",
    "rest(A, A)",
    "rest(A, K)",
    "high_product(A, A)",
    "u64(u32(I)) * u32(I) + A",
    "i64(i32(I)) * i32(I) + A",
    // None of these ends in a product: LLVM 22 loses the masks if it then adds 64 bits.
    "u64(I & 0xffffff) * (I & 0xffffff) >> 32",
    "i64(i32(I) >> 8) * (i32(I) >> 8) >> 32",
    "(u32(I & 0xffffff) * u32(I & 0xffffff) + u32(I)) ^ 5",
    "((i32(I) >> 8) * (i32(I) >> 8) + i32(I)) ^ 5",
    "rotated(A, I)",
    "funnel(A, A, I)",
    "funnel(A, A, K)",
    "A >> (A & (W - 1)) & low_ones<T>(I)",
    "A >> (K & (W - 1)) & low_ones<T>(K)",
    "T(A << (K & (W - 1))) >> (K & (W - 1))",
    "low_ones<T>(I) << (A & (W - 1))",
    "A | T(1) << (A & (W - 1))",
    "A & ~(T(1) << (K & (W - 1)))",
    "ones(A) + A",
    "ones(T(~A))",
    "trailing(T(~A), K)",
    "leading(A, T(-1))",
    "leading(A, K)",
    "trailing(A, T(-1))",
    "trailing(A, K)",
    "reversed(A)",
    "swapped(A)",
    "exponent(F)",
    "V.y",
    "V.x + V.y",
];

const INTEGERS: &[&str] = &["__builtin_convertvector(V, T)", "__builtin_bit_cast(T, B)"];
const PAIR: &[&str] =
    &["T{E, E}", "A.yx", "A.yy * A", "T(E)", "__builtin_shufflevector(A, A, 1, 2)"];
const FOUR: &[&str] = &["T{E, E, E, E}", "A.zxwy", "__builtin_shufflevector(A, A, 7, 0, 5, 2)"];

const ANY_FLOAT: &[&str] = &[
    "A / A",
    "T(1) / A",
    "@abs(A)",
    "-@abs(A) * A",
    "@sqrt(A)",
    "@floor(A)",
    "@ceil(A)",
    "@trunc(A)",
    "@rint(A)",
    "@round(A)",
    "@copysign(A, number(A))",
    "fmin_(A, A) + T(0)",
    "fmax_(A, A) + T(0)",
    "fmin_(fmin_(A, A), A) + T(0)",
    "fmax_(fmax_(A, A), A) + T(0)",
    "fmin_(fmax_(A, T(0)), T(1)) + T(0)",
    "fmin_(fmax_(T(A + A), T(-2)), T(4)) + T(0)",
];

const FLOAT: &[&str] = &[
    "I",
    "F",
    "u8(u32(I) >> (8))",
    "u8(u32(I) >> 16)",
    "u8(u32(I) >> 24)",
    "fused(f32(F), f32(F), f32(F))",
    "with_bits<T>(B)",
    "scaled(A, I)",
    "fraction(A)",
    "P.x",
    "P.y",
];

/// Of a type that is not a vector.
pub const CONDITIONS: &[&str] = &[
    "A < A",
    "A <= A",
    "A > A",
    "A >= A",
    "A == A",
    "A != A",
    "!(A < A)",
    "!(A >= A)",
    "A < K",
    "A > K",
    "A == K",
    "(C) & (C)",
    "(C) || (C)",
    "(C) != (C)",
];

pub const INTEGER_CONDITIONS: &[&str] = &[
    "(A >> (K & (W - 1)) & 1) != 0",
    "(A >> (A & (W - 1)) & 1) == 0",
    "sum_overflows(A, A)",
    "difference_overflows(A, A)",
    "product_overflows(A, A)",
];

pub const FLOAT_CONDITIONS: &[&str] = &[
    "__builtin_isnan(A)",
    "__builtin_isinf(A)",
    "__builtin_isnormal(A)",
    "__builtin_isfpclass(A, 0x134)",
    "__builtin_isunordered(A, A)",
    "__builtin_islessgreater(A, A)",
];

/// Each gives a value to the variable `X`, which its expressions may use. `J` is an index below 8.
pub const STATEMENTS: &[&str] = &[
    "for (u32 n = J; n != 0; n--) { X = A; if (C) break; }",
    "for (u32 n = J; n != 0; n--) { if (C) continue; for (u32 m = J; m < n; m++) X = X + A; }",
    "if (C) { X = A; } else if (C) { X = A; }",
    "switch (J) { case 0: X = A; break; case 3: X = A; case 4: case 6: X = X - A; }",
    "{ T a[8] = {A, K, X, A, K, K, A, K}; a[J] = A; X = a[J]; }",
    "{ T a[24]; for (T &it : a) it = X = X + K; a[J * 3] = A; X = a[J * 2 + 1]; }",
    "{ T a[40]; for (T &it : a) it = X = X + K; a[J * 5] = A; X = a[J * 4 + 3]; }",
    "{ T *a = on_chip<T>(); for (u32 n = 0; n < 8; n++) a[n] = X = X + K; a[J] = A; X = a[J]; }",
    "X = [=](T X) __attribute__((noinline)) { return A; }(A);",
];
