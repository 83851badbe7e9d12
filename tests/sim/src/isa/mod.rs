//! From machine code to an `Instruction`. LLVM disassembles, and this module reads its text.

mod disassembler;
mod dpp;
mod instruction;
mod mode;
mod operand;

pub use disassembler::{Disassembler, disassembler};
pub use dpp::Dpp;
pub use instruction::{Instruction, Unused};
pub use mode::Mode;
pub use operand::{EXEC, M0, Operand, Part, Place, RegisterSet, VCC};
