//! What an operation's caller knows about its order among the others.

#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// A kernel's ticket. The calls of the tickets from there to `overlaps_until` began before this
    /// one returned, so no program can have ordered them after it. Both are 0 for the host.
    pub ticket: u64,
    pub overlaps_until: u64,
    /// Two operations with the same number have no fence between them.
    pub fences: u64,
    /// It is a put whose target learns of it by a later signal, and not by its data.
    pub is_announced: bool,
}

/// `Stamp::fences` after so many of the host's. A kernel's operation also has the kernels' count.
/// The host cannot read that, so its own operations never have a kernel's number.
#[inline]
pub fn fences(by_host: u32, by_kernels: Option<u32>) -> u64 {
    u64::from(by_host) << 33 | by_kernels.map_or(1 << 32, u64::from)
}
