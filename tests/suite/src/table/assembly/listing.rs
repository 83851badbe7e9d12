//! Reads the kernels out of clang's AMD assembly, each as a graph of instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

/// The source that an instruction came from, by the line table. Some targets give a flag store the
/// same bits as any other, and a flag access that has lost its scope must still be recognised.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The test's own kernel.
    Caller,
    /// The platform header, whose only vector accesses are those to flags.
    Platform,
    /// The copy loops.
    Copy,
    /// Any other header, or no single line.
    Library,
}

pub struct Instruction {
    pub opcode: String,
    pub operands: Vec<String>,
    pub origin: Origin,
    /// It belongs to a function that the kernel calls.
    pub called: bool,
    /// Where it may jump to.
    target: Option<usize>,
    /// Its line in the listing.
    line: usize,
}

impl Instruction {
    pub fn has(&self, operand: &str) -> bool {
        self.operands.iter().any(|word| word == operand)
    }

    fn is_call(&self) -> bool {
        ["s_swappc", "s_call"].iter().any(|call| self.opcode.starts_with(call))
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{} {}` (line {})", self.opcode, self.operands.join(" "), self.line)
    }
}

#[derive(Default)]
pub struct Kernel {
    pub code: Vec<Instruction>,
    /// The `.amdhsa_` directives, without that prefix.
    descriptor: BTreeMap<String, String>,
}

/// The functions that serve other nodes. No other may be called.
const FAR_LEAVES: [&str; 4] = ["find_target", "move_far", "request_far", "complete_far"];

pub type Test<'a> = &'a dyn Fn(&Instruction) -> bool;

impl Kernel {
    /// Reads the kernel `name`, with a copy of each callee in the place of its call.
    pub fn parse(listing: &str, name: &str) -> Result<Kernel> {
        let mut kernel = Kernel::read(listing, name)?;
        for call in kernel.positions() {
            if !kernel.code[call].is_call() {
                continue;
            }
            let callee = kernel.callee(call).filter(|it| FAR_LEAVES.iter().any(|n| it.contains(n)));
            let callee = callee.with_context(|| format!("not inlined: {}", kernel.code[call]))?;
            let (body, start) = (Kernel::read(listing, callee)?.code, kernel.code.len());
            kernel.code[call].target = Some(start);
            for mut instruction in body {
                ensure!(!instruction.is_call(), "not inlined into a leaf: {instruction}");
                let returns = instruction.opcode.starts_with("s_setpc");
                let jump = instruction.target.map(|at| start + at);
                instruction.target = if returns { Some(call + 1) } else { jump };
                kernel.code.push(Instruction { called: true, ..instruction });
            }
        }
        Ok(kernel)
    }

    /// The symbol whose address was last put into the call's register.
    fn callee(&self, call: usize) -> Option<&str> {
        let pair = self.code[call].operands.get(1)?.strip_prefix("s[")?;
        let register = format!("s{}", pair.split(':').next()?);
        let setters =
            self.code[..call].iter().rev().filter(|it| it.operands.first() == Some(&register));
        setters.filter_map(|it| Some(it.operands.last()?.split_once("@rel32@lo")?.0)).next()
    }

    /// One function, from its label to its end.
    fn read(listing: &str, name: &str) -> Result<Kernel> {
        let (mut kernel, mut files) = (Kernel::default(), BTreeMap::new());
        let (mut inside, mut origin, mut labels) = (false, Origin::Library, BTreeMap::new());
        for (index, line) in listing.lines().enumerate() {
            if !inside && !line.starts_with(name) && !line.contains(".file") {
                continue;
            }
            let text = line.split(';').next().unwrap_or(line);
            let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
            let Some(first) = words.next() else { continue };
            if inside && first.starts_with(".Lfunc_end") {
                for jump in kernel.code.iter_mut().filter(|it| it.opcode.contains("branch")) {
                    jump.target = labels.get(jump.operands[0].as_str()).copied();
                    // The trap of gfx11 halts in a loop of its own.
                    ensure!(jump.target.is_some() || jump.has("1b"), "{jump} leaves its function");
                }
                return Ok(kernel);
            } else if let Some(label) = first.strip_suffix(':') {
                inside |= label == name;
                labels.insert(label, kernel.code.len());
            } else if first == ".file" {
                files.insert(words.next(), origin_of(text));
            } else if !inside {
                continue;
            } else if first == ".loc" {
                let file = *files.get(&words.next()).context("a .loc names no known file")?;
                origin = if words.next() == Some("0") { Origin::Library } else { file };
            } else if let Some(key) = first.strip_prefix(".amdhsa_") {
                kernel.descriptor.insert(key.into(), words.collect());
            } else if !first.starts_with('.') {
                let (opcode, operands) = (first.into(), words.map(Into::into).collect());
                let (called, target, line) = (false, None, index + 1);
                kernel.code.push(Instruction { opcode, operands, origin, called, target, line });
            }
        }
        bail!("there is no function {name}")
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.descriptor.get(key).map(String::as_str)
    }

    fn successors(&self, at: usize) -> impl Iterator<Item = usize> {
        let Instruction { opcode, target, .. } = &self.code[at];
        let ends = ["s_branch", "s_endpgm", "s_trap", "s_swappc_b64", "s_setpc_b64"];
        let next = (!ends.contains(&opcode.as_str())).then_some(at + 1);
        target.iter().copied().chain(next).filter(|&at| at < self.code.len())
    }

    pub fn positions(&self) -> Range<usize> {
        0..self.code.len()
    }

    /// What can run after `start`, each with how many of `steps` some path to it has taken in order.
    pub fn walk(&self, start: usize, steps: &[Test]) -> BTreeSet<(usize, usize)> {
        let mut seen = BTreeSet::new();
        let mut pending: Vec<_> = self.successors(start).map(|at| (at, 0)).collect();
        while let Some((at, taken)) = pending.pop() {
            if seen.insert((at, taken)) {
                let takes = steps.get(taken).is_some_and(|step| step(&self.code[at]));
                pending.extend(self.successors(at).map(|next| (next, taken + usize::from(takes))));
            }
        }
        seen
    }

    /// Whether some path leads from `at` back to it, and avoids `obstacle`.
    pub fn repeats_without(&self, at: usize, obstacle: Test) -> bool {
        self.walk(at, &[obstacle]).contains(&(at, 0))
    }
}

/// The names of the listing's kernels.
pub fn kernels(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter_map(|line| line.trim().strip_prefix(".amdhsa_kernel "))
}

fn origin_of(file_directive: &str) -> Origin {
    if file_directive.contains("amdgpu.hpp\"") {
        Origin::Platform
    } else if ["copy.hpp\"", "vector.hpp\"", "through.hpp\""]
        .iter()
        .any(|name| file_directive.contains(name))
    {
        Origin::Copy
    } else if file_directive.contains(".hip\"") {
        Origin::Caller
    } else {
        Origin::Library
    }
}
