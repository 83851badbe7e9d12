//! Eight simulated AMD GPUs behind the interface of `libhsa-runtime64`, on which AMD's own HIP
//! runtime runs. `docs/simulator.md` is the manual.
//!
//! | Module | Job |
//! |---|---|
//! | `hsa` | The calls that HIP makes |
//! | `gpu` | One thread for each GPU: its queues, copy engines, launches and blocks |
//! | `ops` | What each instruction does |
//! | `wave`, `outstanding` | A wave's registers, and the accesses that it has not waited for |
//! | `isa` | From machine code to an `Instruction`, through LLVM's disassembler |
//! | `memory` | The address space, and the caches in front of it |
//! | `traffic` | What a launch asks of the links, and its modelled time |

mod broken_link;
mod fault;
mod gpu;
mod hsa;
mod isa;
mod memory;
mod ops;
mod outstanding;
mod settings;
mod signal;
mod traffic;
mod value;
mod wave;
