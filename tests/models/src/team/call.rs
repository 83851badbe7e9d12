//! A statement that is only a number.

use crate::error::Result;

/// The library's has more, which would only multiply the schedules.
pub type Words = [u64; 1];

pub struct Call {
    pub key: [u64; 1],
    pub name: &'static str,
}

impl Call {
    pub fn numbered(round: usize) -> Call {
        Call { key: [round as u64], name: "" }
    }

    pub fn words(&self) -> Words {
        self.key
    }

    pub fn check(&self, _: usize, theirs: Option<Words>, _: impl Fn() -> String) -> Result<bool> {
        Ok(theirs == Some(self.words()))
    }
}
