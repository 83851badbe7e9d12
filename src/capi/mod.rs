//! The exported symbols. Each converts its arguments, calls an operation and maps the error.
//!
//! Every function asks of its caller what its C prototype implies: a pointer that is not NULL is
//! valid for what the call does with it, and a stream or a module is a live one of the PE's device.
//! The types of the parameters carry that promise, so most of what they are passed to is safe.
#![allow(clippy::missing_safety_doc, reason = "the contract above covers every export")]

/// cbindgen:ignore
mod arguments;
mod atomic;
mod boundary;
mod collective;
mod element;
/// cbindgen:ignore
mod extension;
mod generated;
/// cbindgen:ignore
mod globals;
mod memory;
mod module;
mod ordering;
/// cbindgen:ignore
mod pointer;
/// cbindgen:ignore
mod profiler;
mod query;
/// cbindgen:ignore
mod report;
mod rma;
mod setup;
mod signal;
mod stream;
/// cbindgen:ignore
mod stream_entries;
mod team;
pub mod types;
mod wait;

pub use {memory::*, module::*, ordering::*, query::*, setup::*, stream::*, team::*};

use crate::abi::ReduceOp;
use globals::DEFAULT_CTX;
