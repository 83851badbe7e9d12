//! `rocshmem_info --check`: a job on this machine, which tries every link and says what is wrong.
//!
//! The tool's own process loads no GPU runtime. It starts itself as the PEs, and leads them one
//! step at a time. So it knows which pair was doing what when one crashes or never answers.

// Each imports only from those after it.

mod lead;

mod speeds;
mod trials;

mod job;

mod advice;

mod workers;

mod pe;

mod exercises;
mod timing;

mod data;

mod messages;

mod machine;
mod sysfs;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

pub use lead::run;
pub use pe::serve;

/// The argument with which the tool starts itself as a PE, which then calls [`serve`].
pub const PE_ARGUMENT: &str = "--check-as-pe";

/// The pairs of more would take too long.
pub const MOST_PES: usize = 64;

pub struct Options {
    /// By default one for each GPU, and at least two.
    pub pes: Option<usize>,
    /// A step that takes longer has hung.
    pub timeout: Duration,
}

/// The status must still tell the outcome when a reader such as `head` has left.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}
