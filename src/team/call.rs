//! What a member says it is doing when it enters a collective, so that disagreement is an error
//! and not a hang or a wrong result.

use std::fmt;

use crate::error::{Error, Result};
use crate::log;
use crate::platform::abi::NOT_SYMMETRIC;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Allocate,
    Register,
    Broadcast,
    Alltoall,
    Reduce,
    ReduceScatter,
    Allgather,
}

/// In the order of `Purpose`.
const DESCRIPTIONS: [&str; 7] = [
    "an allocation",
    "a symmetric registration",
    "a broadcast",
    "an alltoall",
    "a reduction",
    "a reduce-scatter",
    "an all-gather",
];

/// An argument as the program gave it.
#[derive(Clone, Copy)]
pub struct Given {
    pub name: &'static str,
    pub value: usize,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub purpose: Purpose,
    pub bytes: usize,
    /// The argument that `bytes` comes from.
    pub count: Given,
    /// Whatever else must be equal: a root, an alignment, or a code for a type and an operation.
    pub detail: Given,
    /// Heap offsets. They may differ, but only equal ones let members use each other's buffers.
    pub key: [u64; 2],
    /// In an allocation, how many blocks this member has given up.
    pub released: usize,
}

/// A `Call` as other members read it.
pub type Words = [u64; 6];

impl Call {
    /// A call without buffers or details.
    pub fn sized(purpose: Purpose, count: Given) -> Call {
        Call {
            purpose,
            bytes: count.value,
            count,
            detail: Given { name: "", value: 0 },
            key: [NOT_SYMMETRIC; 2],
            released: 0,
        }
    }

    pub fn words(&self) -> Words {
        let [source, dest] = self.key;
        let (purpose, detail) = (self.purpose as u64, self.detail.value as u64);
        [purpose, self.bytes as u64, detail, source, dest, self.released as u64]
    }

    /// Compares with the call of `pe`, which is `None` for a plain barrier or a free. True if its
    /// buffers are this call's.
    pub fn check(&self, pe: usize, theirs: Option<Words>) -> Result<bool> {
        let Some([_, bytes, detail, source, dest, _]) =
            theirs.filter(|words| words[0] == self.purpose as u64)
        else {
            let other = Activity(theirs.map(|words| words[0]));
            let text = format!(
                "this PE is in {}, but PE {pe} is in {other}",
                Activity(Some(self.purpose as u64))
            );
            // Upstream cannot tell an allocation from a barrier, and working programs mix them.
            if theirs.is_none() && self.purpose == Purpose::Allocate {
                log::warn(text);
                return Ok(false);
            }
            return Err(Error::other(text));
        };
        if bytes != self.bytes as u64 {
            let problem = format!("asks for {} bytes, but PE {pe} asks for {bytes}", self.bytes);
            return Err(Error::argument(self.count.name, self.count.value, problem));
        }
        if detail != self.detail.value as u64 {
            return Err(match self.purpose {
                Purpose::Reduce | Purpose::ReduceScatter => {
                    Error::other(format!("PE {pe} reduces another type, or with another operation"))
                }
                _ => Error::argument(
                    self.detail.name,
                    self.detail.value,
                    format!("but PE {pe} passed {detail}"),
                ),
            });
        }
        let same = [source, dest] == self.key;
        if !same && self.purpose == Purpose::Allocate {
            return Err(Error::other(format!(
                "the block would lie elsewhere on PE {pe}: the PEs have allocated or freed different blocks"
            )));
        }
        Ok(same)
    }
}

struct Activity(Option<u64>);

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let known = self.0.and_then(|purpose| DESCRIPTIONS.get(purpose as usize));
        out.write_str(known.unwrap_or(&"a barrier or a free"))
    }
}
