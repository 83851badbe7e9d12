//! `ibverbs-sys` asks for bindgen 0.71, whose structs come out empty under libclang 22. This takes
//! its place, so that any libclang will do.

pub use later::Builder;
