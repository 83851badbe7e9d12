//! What `support/pe.sh` keeps of each PE under a real launcher.

use std::fs;
use std::path::Path;

use crate::outcome::{Ended, Status};

/// `None` while the PE runs.
pub fn status(records: &Path, pe: usize) -> Option<Status> {
    let text = fs::read_to_string(records.join(format!("{pe}.status"))).ok()?;
    // That is how a shell reports a signal.
    text.trim()
        .parse()
        .ok()
        .map(|n| if n > 128 { Status::Signal(n - 128) } else { Status::Exit(n) })
}

pub fn ended(records: &Path, pe: usize) -> Ended {
    let read = |ending| {
        let bytes = fs::read(records.join(format!("{pe}.{ending}"))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let status = status(records, pe).unwrap_or(Status::Hung);
    Ended { status, stdout: read("out"), stderr: read("err") }
}
