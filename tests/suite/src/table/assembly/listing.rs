//! Reads the kernels out of clang's AMD assembly, each as a graph of instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail};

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
    /// Its line in the listing.
    line: usize,
}

impl Instruction {
    pub fn has(&self, operand: &str) -> bool {
        self.operands.iter().any(|word| word == operand)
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
    labels: BTreeMap<String, usize>,
    /// The `.amdhsa_` directives, without that prefix.
    descriptor: BTreeMap<String, String>,
}

pub type Test<'a> = &'a dyn Fn(&Instruction) -> bool;

impl Kernel {
    /// Reads the kernel `name`, whose code runs from its label to its descriptor.
    pub fn parse(listing: &str, name: &str) -> Result<Kernel> {
        let (mut kernel, mut files) = (Kernel::default(), BTreeMap::new());
        let (mut inside, mut origin) = (false, Origin::Library);
        for (index, line) in listing.lines().enumerate() {
            let text = line.split(';').next().unwrap_or(line);
            let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
            let Some(first) = words.next() else { continue };
            if let Some(label) = first.strip_suffix(':') {
                inside |= label == name;
                kernel.labels.extend(inside.then(|| (label.into(), kernel.code.len())));
            } else if first == ".file" {
                files.insert(words.next(), origin_of(text));
            } else if first == ".loc" {
                let file = *files.get(&words.next()).context("a .loc names no known file")?;
                origin = if words.next() == Some("0") { Origin::Library } else { file };
            } else if !inside {
                continue;
            } else if first == ".end_amdhsa_kernel" {
                return Ok(kernel);
            } else if let Some(key) = first.strip_prefix(".amdhsa_") {
                kernel.descriptor.insert(key.into(), words.collect());
            } else if !first.starts_with('.') {
                let (opcode, operands) = (first.into(), words.map(Into::into).collect());
                kernel.code.push(Instruction { opcode, operands, origin, line: index + 1 });
            }
        }
        bail!("there is no kernel {name}")
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.descriptor.get(key).map(String::as_str)
    }

    fn successors(&self, at: usize) -> impl Iterator<Item = usize> {
        let Instruction { opcode, operands, .. } = &self.code[at];
        let jumps = opcode == "s_branch" || opcode.starts_with("s_cbranch");
        let target = jumps.then(|| self.labels[&operands[0]]);
        let falls_through = !["s_branch", "s_endpgm", "s_trap"].contains(&opcode.as_str());
        target.into_iter().chain(falls_through.then_some(at + 1)).filter(|&at| at < self.code.len())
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

fn origin_of(file_directive: &str) -> Origin {
    if file_directive.contains("amdgpu.hpp\"") {
        Origin::Platform
    } else if ["copy.hpp\"", "vector.hpp\""].iter().any(|name| file_directive.contains(name)) {
        Origin::Copy
    } else if file_directive.contains(".hip\"") {
        Origin::Caller
    } else {
        Origin::Library
    }
}
