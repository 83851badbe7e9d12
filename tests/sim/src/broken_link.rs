//! `SIM_BROKEN_LINK`: what goes wrong when one GPU's kernels touch one other's memory.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::fault::{Fault, stop};
use crate::settings::GPUS;

const VARIABLE: &str = "SIM_BROKEN_LINK";

#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    LosesStores,
    /// One bit of each.
    CorruptsStores,
    /// They return the old value, and leave it there.
    DropsAtomics,
    /// The runtime says that there is no access.
    Refused,
    /// The runtime cannot say what kind of link it is.
    Unreadable,
    /// The runtime says that there is access, but any use is a fault.
    Faults,
    /// The GPU never gets beyond its first use.
    Stalls,
}

const DAMAGES: [(&str, Damage); 7] = [
    ("loses-stores", Damage::LosesStores),
    ("corrupts-stores", Damage::CorruptsStores),
    ("drops-atomics", Damage::DropsAtomics),
    ("refused", Damage::Refused),
    ("unreadable", Damage::Unreadable),
    ("faults", Damage::Faults),
    ("stalls", Damage::Stalls),
];

static BROKEN: LazyLock<Option<(usize, usize, Damage)>> = LazyLock::new(|| {
    let text = std::env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty())?;
    Some(parse(&text.to_lowercase().replace('_', "-")).unwrap_or_else(|| {
        let names = DAMAGES.map(|row| row.0).join(", ");
        stop(format_args!(
            "{VARIABLE}={text} is not FROM,TO,DAMAGE with two GPUs below {GPUS} and one of {names}"
        ))
    }))
});

fn parse(text: &str) -> Option<(usize, usize, Damage)> {
    let [from, to, name] = Vec::from_iter(text.split(',').map(str::trim)).try_into().ok()?;
    let [from, to] = [from, to].map(|gpu| gpu.parse().ok().filter(|&gpu| gpu < GPUS));
    let damage = DAMAGES.iter().find(|row| row.0 == name).filter(|_| from != to)?.1;
    Some((from?, to?, damage))
}

/// `to` is `None` for the host.
pub fn damage(from: usize, to: Option<usize>) -> Option<Damage> {
    BROKEN.filter(|link| (link.0, Some(link.1)) == (from, to)).map(|link| link.2)
}

/// Before any access.
pub fn cross(from: usize, to: Option<usize>, address: u64) -> Result<(), Fault> {
    match damage(from, to) {
        Some(Damage::Refused | Damage::Faults) => {
            Err(Fault::Access { address, why: "lies across the broken link" })
        }
        Some(Damage::Stalls) => loop {
            std::thread::park();
        },
        _ => Ok(()),
    }
}

/// What arrives of a store's `bytes`.
pub fn deliver(from: usize, to: Option<usize>, bytes: &[u8]) -> Cow<'_, [u8]> {
    match damage(from, to) {
        Some(Damage::LosesStores) => Cow::Borrowed(&[]),
        Some(Damage::CorruptsStores) => [&[bytes[0] ^ 1], &bytes[1..]].concat().into(),
        _ => bytes.into(),
    }
}
