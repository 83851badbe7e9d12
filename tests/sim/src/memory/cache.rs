//! One write-back cache, which keeps a line until it is told to drop it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use rustc_hash::FxHashMap;

pub const LINE: usize = 64;
pub type Bytes = [u8; LINE];

/// Some bytes of one line.
#[derive(Clone, Copy)]
pub struct Span {
    pub line: u64,
    pub mask: u64,
}

impl Span {
    /// Cuts `length` bytes at the ends of lines. Each piece comes with its place in its line, and
    /// in the whole.
    pub fn cut(address: u64, length: usize) -> impl Iterator<Item = (Span, usize, Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let start = address + done as u64;
            let offset = start as usize % LINE;
            let count = (length - done).min(LINE - offset);
            done += count;
            (count != 0).then(|| {
                let mask = u64::MAX >> (LINE - count) << offset;
                (Span { line: start - offset as u64, mask }, offset, done - count..done)
            })
        })
    }
}

/// Copies the bytes of `mask`.
pub fn blend(to: &mut Bytes, from: &Bytes, mask: u64) {
    if mask == u64::MAX {
        *to = *from;
    } else {
        crate::wave::lanes_of(mask).for_each(|index| to[index] = from[index]);
    }
}

/// `T` is what the owner needs in order to write a line back.
struct Line<T> {
    bytes: Bytes,
    valid: u64,
    dirty: u64,
    /// It is in `Cache::written`.
    is_listed: bool,
    tag: T,
}

pub struct Cache<T = ()> {
    lines: FxHashMap<u64, Line<T>>,
    /// Every dirty line, and perhaps some that are no longer.
    written: Vec<u64>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Cache { lines: FxHashMap::default(), written: Vec::new() }
    }
}

impl<T: Copy> Cache<T> {
    pub fn size(&self) -> usize {
        self.lines.len()
    }

    pub fn knows(&self, line: u64) -> bool {
        self.lines.contains_key(&line)
    }

    /// Makes the line known, with none of `span` valid but its dirty bytes.
    pub fn bypass(&mut self, span: Span, tag: T) {
        self.lines.entry(span.line).or_insert_with(|| Line::empty(tag));
        self.invalidate(span);
    }

    /// A miss fetches the whole line, so its other bytes start to go stale too.
    pub fn read(&mut self, span: Span, tag: T, fetch: impl FnOnce() -> Bytes) -> &Bytes {
        let line = self.lines.entry(span.line).or_insert_with(|| Line::empty(tag));
        if span.mask & !line.valid != 0 {
            blend(&mut line.bytes, &fetch(), !line.valid);
            line.valid = u64::MAX;
        }
        &line.bytes
    }

    /// Marks `span` as written, for the caller to fill.
    pub fn write(&mut self, span: Span, tag: T) -> &mut Bytes {
        let line = self.lines.entry(span.line).or_insert_with(|| Line::empty(tag));
        if !std::mem::replace(&mut line.is_listed, true) {
            self.written.push(span.line);
        }
        line.valid |= span.mask;
        line.dirty |= span.mask;
        &mut line.bytes
    }

    /// Hands the dirty bytes of `span` to `out`.
    pub fn write_back(&mut self, span: Span, out: impl FnOnce(Span, &Bytes, T)) {
        let Some(line) = self.lines.get_mut(&span.line) else { return };
        let mask = line.dirty & span.mask;
        if mask != 0 {
            line.dirty &= !mask;
            out(Span { mask, ..span }, &line.bytes, line.tag);
        }
    }

    pub fn write_back_all(&mut self, mut out: impl FnMut(Span, &Bytes, T)) {
        for line in std::mem::take(&mut self.written) {
            self.write_back(Span { line, mask: u64::MAX }, &mut out);
            self.lines.entry(line).and_modify(|line| line.is_listed = false);
        }
    }

    pub fn dirty_tags(&self) -> impl Iterator<Item = T> {
        let lines = self.written.iter().filter_map(|line| self.lines.get(line));
        lines.filter(|line| line.dirty != 0).map(|line| line.tag)
    }

    /// Drops the clean bytes of `span`.
    pub fn invalidate(&mut self, span: Span) {
        if let Some(line) = self.lines.get_mut(&span.line) {
            line.valid &= !span.mask | line.dirty;
        }
    }

    pub fn invalidate_all(&mut self) {
        let size = self.lines.len();
        if size == 0 {
            return;
        }
        self.lines.retain(|_, line| {
            line.valid = line.dirty;
            line.dirty != 0
        });
        self.written.retain(|line| self.lines.contains_key(line));
        // Walking a table takes as long as it is large, however empty.
        if self.lines.capacity() > 16 * size {
            self.lines.shrink_to(2 * size);
        }
    }

    /// Drops even the dirty lines of memory that has been unmapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.lines.retain(|&line, _| line + LINE as u64 <= range.start || line >= range.end);
    }
}

impl<T> Line<T> {
    fn empty(tag: T) -> Self {
        Line { bytes: [0; LINE], valid: 0, dirty: 0, is_listed: false, tag }
    }
}

/// Reads a line of the memory itself, which other threads and processes share.
///
/// # Safety
/// The line is mapped.
pub unsafe fn read_memory(line: u64) -> Bytes {
    let mut bytes = [0; LINE];
    for (index, word) in bytes.chunks_exact_mut(8).enumerate() {
        // SAFETY: the caller's promise.
        let source = unsafe { AtomicU64::from_ptr((line as *mut u64).add(index)) };
        word.copy_from_slice(&source.load(Relaxed).to_le_bytes());
    }
    bytes
}

/// Stores each aligned word that `span` covers in one piece.
///
/// # Safety
/// The line is mapped.
pub unsafe fn write_memory(Span { line, mut mask }: Span, bytes: &Bytes) {
    while mask != 0 {
        let at = mask.trailing_zeros() as usize;
        let longest = (mask >> at).trailing_ones().min(8);
        let width = 1 << longest.ilog2().min(at.trailing_zeros());
        let word = u64::from_le_bytes(*bytes[at & !7..].first_chunk().expect("whole words"));
        let (to, value) = (line as usize + at, word >> (at % 8 * 8));
        // SAFETY: the caller's promise, and `width` divides the address.
        unsafe {
            match width {
                8 => AtomicU64::from_ptr(to as _).store(value, Relaxed),
                4 => AtomicU32::from_ptr(to as _).store(value as u32, Relaxed),
                2 => AtomicU16::from_ptr(to as _).store(value as u16, Relaxed),
                _ => AtomicU8::from_ptr(to as _).store(value as u8, Relaxed),
            }
        }
        mask &= !(((1u64 << width) - 1) << at);
    }
}
