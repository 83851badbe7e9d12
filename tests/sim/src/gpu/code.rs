//! The instructions that a GPU has decoded, by address.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::fault::Fault;
use crate::isa::{Disassembler, Instruction};
use crate::memory::Space;
use crate::memory::space::PAGE;
use crate::ops::{self, Operation};

const LONGEST_INSTRUCTION: u64 = 16;

pub struct Decoded {
    pub instruction: Instruction,
    pub length: u64,
    pub run: &'static Operation,
}

/// A place for each word of a page.
type Page = Vec<Option<Box<Decoded>>>;

pub struct Code {
    disassembler: Disassembler,
    /// The page in use, by its number, which is kept out of `others` to spare a look-up.
    current: (u64, Page),
    others: FxHashMap<u64, Page>,
}

fn empty_page() -> Page {
    (0..PAGE / 4).map(|_| None).collect()
}

impl Code {
    pub fn new(disassembler: Disassembler) -> Code {
        Code { disassembler, current: (0, empty_page()), others: FxHashMap::default() }
    }

    #[inline]
    pub fn at(&mut self, pc: u64, gpu: usize, space: &Space) -> Result<&Decoded, Fault> {
        if self.current.0 != pc / PAGE {
            self.turn_to(pc / PAGE);
        }
        match &mut self.current.1[(pc % PAGE / 4) as usize] {
            Some(decoded) => Ok(decoded),
            empty => Ok(empty.insert(decode(&self.disassembler, pc, gpu, space)?)),
        }
    }

    fn turn_to(&mut self, number: u64) {
        let page = self.others.remove(&number).unwrap_or_else(empty_page);
        let (number, page) = std::mem::replace(&mut self.current, (number, page));
        self.others.insert(number, page);
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        if range.contains(&(self.current.0 * PAGE)) {
            self.current.1 = empty_page();
        }
        self.others.retain(|number, _| !range.contains(&(number * PAGE)));
    }
}

#[cold]
fn decode(llvm: &Disassembler, pc: u64, gpu: usize, space: &Space) -> Result<Box<Decoded>, Fault> {
    let (mapped, _) = space.translate(gpu, pc)?;
    let length = (mapped.end - pc).min(LONGEST_INSTRUCTION) as usize;
    // SAFETY: those bytes are mapped while `space` is borrowed, and nothing writes to code.
    let bytes = unsafe { std::slice::from_raw_parts(pc as *const u8, length) };
    let word = bytes.first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
    let undecoded = || Fault::Unsupported(format!("{word:#010x}, which LLVM cannot decode,"));
    let (text, length) = llvm(bytes).ok_or_else(undecoded)?;
    let known = Instruction::parse(&text, word).and_then(|it| Some((ops::find(&it)?, it)));
    let (run, instruction) =
        known.ok_or_else(|| Fault::Unsupported(format!("the instruction `{text}`")))?;
    Ok(Box::new(Decoded { instruction, length, run }))
}
