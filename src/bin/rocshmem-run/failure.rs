//! How a PE failed, and which of several failures is the cause of the rest.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use signal_hook::low_level::signal_name;

/// The status with which the library ends a PE whose peer has died.
const SURVIVOR_STATUS: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pe: u16,
    status: ExitStatus,
}

impl Failure {
    /// `None` for a PE that succeeded.
    pub fn new(pe: u16, wait_status: i32) -> Option<Failure> {
        let status = ExitStatus::from_raw(wait_status);
        (!status.success()).then_some(Failure { pe, status })
    }

    /// Picks the likeliest cause among failures that came too close together to be ordered.
    pub fn cause(failures: &[Failure]) -> Option<Failure> {
        let rank = |failure: &Failure| (!failure.is_signal(), failure.may_be_an_effect());
        failures.iter().copied().min_by_key(rank)
    }

    pub fn is_signal(&self) -> bool {
        self.status.signal().is_some()
    }

    pub fn may_be_an_effect(&self) -> bool {
        self.status.code() == Some(SURVIVOR_STATUS)
    }

    /// The status as a shell would give it.
    pub fn exit_code(&self) -> u8 {
        let code = self.status.signal().map(|signal| 128 + signal).or(self.status.code());
        code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pe = self.pe;
        match self.status.signal().map(|number| (number, signal_name(number))) {
            Some((number, Some(name))) => {
                write!(f, "PE {pe} was killed by signal {number} ({name})")
            }
            Some((number, None)) => write!(f, "PE {pe} was killed by signal {number}"),
            None => write!(f, "PE {pe} exited with status {}", self.exit_code()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exited(pe: u16, code: i32) -> Failure {
        Failure::new(pe, code << 8).unwrap()
    }

    #[test]
    fn a_signal_outranks_an_exit_and_a_survivor_comes_last() {
        let killed = Failure::new(3, libc::SIGKILL).unwrap();
        let failures = [exited(0, 1), exited(1, 7), exited(2, 5), killed];
        let code = |n| Failure::cause(&failures[..n]).map(|cause| cause.exit_code());
        assert_eq!([0, 1, 3, 4].map(code), [None, Some(1), Some(7), Some(137)]);
    }
}
