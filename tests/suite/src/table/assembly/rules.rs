//! What the assembly of a kernel must show.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::listing::{Instruction, Kernel, Origin, Test};
use super::target::{Pattern, Target, has_all, matches};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Start,
    /// A copy's load of 16 bytes.
    WideLoad,
    /// A store of anything but a flag.
    DataStore,
    /// A load that the test's kernel makes itself.
    CallerLoad,
    /// A flag load, or an atomic.
    FlagRead,
    /// The same if there is a value to wait for.
    FlagValue,
    /// A flag store, or an atomic.
    FlagWrite,
    /// A flag store in a loop that reads no flag: the one over a team's members. The others in a
    /// barrier report a fault or unlock the team.
    Arrival,
    /// Any flag store, which in the ring's kernels hands a slot over or reports a fault.
    Post,
    Return,
}

#[derive(Clone, Copy)]
pub enum Rule {
    /// Some loop loads 16 bytes at a time, and some loop stores them.
    WideCopy,
    /// Every path from a data store to this event has a release.
    ReleaseBefore(Event),
    /// A put's data is visible to all when it returns: by a release, or by stores that write through
    /// and a wait.
    Published,
    /// The same, ahead of a barrier, so that any thread may then write a flag.
    PublishedByBlock,
    /// Where stores can write through, only the way to other nodes writes the cache back, and no
    /// wait lies between the wide stores of a batch.
    NoWriteBack,
    /// It counts the active lanes, and finds its place among them.
    CountsLanes,
    /// Every wave finishes its stores ahead of the barrier after which one thread writes the flag,
    /// and a release covers them.
    BlockReleaseBefore(Event),
    /// Every path from a flag read to a load by the caller has an acquire.
    AcquireAfterFlag,
    /// Every path to a copy has an acquire, so that a get reads no stale line.
    AcquireBeforeCopy,
    /// The other waves wait at a barrier for the one that reads the flag.
    BarrierAfterFlag,
    /// The kernel has an atomic whose opcode contains this.
    Atomic(&'static str),
}

/// Checks `rules`, and what holds of every kernel.
pub fn check(kernel: &Kernel, target: &Target, rules: &[Rule]) -> Result<()> {
    kernel.positions().try_for_each(|at| check_instruction(kernel, at, target))?;
    let scratch = kernel.setting("private_segment_fixed_size");
    ensure!(scratch == Some("0"), "it uses scratch memory: {scratch:?} bytes");
    rules.iter().try_for_each(|&rule| check_rule(kernel, target, rule))?;
    // LLVM drops this wait on gfx9 when it sees nothing pending.
    if let [write_back, wait] = *target.release {
        let starts = kernel.positions().filter(|&at| matches(&kernel.code[at], write_back));
        follow(kernel, starts, &[wait], Event::FlagWrite)?;
    }
    Ok(())
}

/// Checked mode cannot report without a call's name, and printing needs a buffer from the host.
pub fn check_silent(listing: &str) -> Result<()> {
    for trace in [".rodata.str", "printf", "hidden_hostcall_buffer"] {
        // The line table's own sections name whatever the compiler has seen.
        let mut lines = listing.lines().filter(|line| !line.trim_start().starts_with(".asciz"));
        if let Some(line) = lines.find(|line| line.contains(trace)) {
            bail!("it has code for checking or printing: {}", line.trim());
        }
    }
    Ok(())
}

fn is_access(instruction: &Instruction, kind: &str) -> bool {
    let mut parts = instruction.opcode.split('_');
    matches!(parts.next(), Some("global" | "flat")) && parts.next() == Some(kind)
}

fn is_wide(instruction: &Instruction, kind: &str) -> bool {
    let sizes = ["_dwordx4", "_b128"];
    instruction.origin == Origin::Copy
        && is_access(instruction, kind)
        && sizes.iter().any(|size| instruction.opcode.ends_with(size))
}

fn reads_flag(instruction: &Instruction) -> bool {
    is_access(instruction, "atomic")
        || is_access(instruction, "load") && instruction.origin == Origin::Platform
}

impl Event {
    fn is(self, kernel: &Kernel, at: usize) -> bool {
        let instruction = &kernel.code[at];
        let is = |kind| is_access(instruction, kind);
        let flag = instruction.origin == Origin::Platform;
        match self {
            Event::Start => at == 0,
            Event::WideLoad => is_wide(instruction, "load"),
            Event::DataStore => is("store") && !flag,
            Event::CallerLoad => is("load") && instruction.origin == Origin::Caller,
            Event::FlagRead => reads_flag(instruction),
            Event::FlagValue => {
                let returns = ["glc", "sc0", "th:TH_ATOMIC_RETURN"].map(|it| instruction.has(it));
                reads_flag(instruction) && (is("load") || returns.contains(&true))
            }
            Event::FlagWrite => is("atomic") || is("store") && flag,
            Event::Arrival => is("store") && flag && kernel.repeats_without(at, &reads_flag),
            Event::Post => is("store") && flag,
            Event::Return => instruction.opcode == "s_endpgm",
        }
    }
}

fn check_instruction(kernel: &Kernel, at: usize, target: &Target) -> Result<()> {
    let instruction = &kernel.code[at];
    let opcode = &instruction.opcode;
    let leaves = opcode.starts_with("s_setpc") && !instruction.called;
    ensure!(!leaves, "a call was not inlined: {instruction}");
    ensure!(!opcode.contains(char::is_uppercase), "LLVM cannot assemble its own {instruction}");
    ensure!(!opcode.starts_with("scratch_"), "it uses scratch memory: {instruction}");
    let scope = if is_access(instruction, "atomic") {
        let bitwise = opcode.split('_').any(|part| ["and", "or", "xor"].contains(&part));
        ensure!(!bitwise, "PCIe does not carry the bitwise atomic {instruction}");
        target.atomic_scope
    } else if Event::FlagRead.is(kernel, at) {
        target.load_scope
    } else if Event::FlagWrite.is(kernel, at) {
        target.store_scope
    } else {
        ""
    };
    ensure!(has_all(instruction, scope), "{instruction} lacks system scope, `{scope}`");
    Ok(())
}

fn check_rule(kernel: &Kernel, target: &Target, rule: Rule) -> Result<()> {
    use Event::{CallerLoad, DataStore, FlagRead, Return, Start, WideLoad};
    match rule {
        Rule::WideCopy => ["load", "store"].iter().try_for_each(|kind| wide_loop(kernel, kind)),
        Rule::ReleaseBefore(event) => between(kernel, DataStore, target.release, event),
        Rule::Published => between(kernel, DataStore, publish(kernel, target)?, Return),
        Rule::PublishedByBlock => {
            let steps = [publish(kernel, target)?, &[target.barrier]].concat();
            between(kernel, DataStore, &steps, Return)
        }
        Rule::NoWriteBack if target.writes_through => {
            let near = |it: &&Instruction| !it.called && is_write_back(it);
            kernel.code.iter().find(near).map_or(Ok(()), |it| bail!("it writes back: {it}"))?;
            stores_in_batches(kernel)
        }
        Rule::NoWriteBack => Ok(()),
        Rule::CountsLanes => ["s_bcnt1", "v_mbcnt_lo"].iter().try_for_each(|name| {
            let counts = |it: &Instruction| !it.called && it.opcode.starts_with(name);
            ensure!(kernel.code.iter().any(counts), "it does not count lanes with {name}");
            Ok(())
        }),
        // The waves share one L2 cache, so one write-back serves them all.
        Rule::BlockReleaseBefore(event) if target.writes_through => {
            let steps = [&target.release[1..], &[target.barrier], target.release].concat();
            between(kernel, DataStore, &steps, event)
        }
        Rule::BlockReleaseBefore(event) => {
            between(kernel, DataStore, &[target.release, &[target.barrier]].concat(), event)
        }
        Rule::AcquireAfterFlag => {
            between(kernel, FlagRead, &target.acquire[1..], CallerLoad)?;
            between(kernel, Event::FlagValue, target.acquire, CallerLoad)
        }
        // There is no load to wait for.
        Rule::AcquireBeforeCopy => between(kernel, Start, &target.acquire[1..], WideLoad),
        Rule::BarrierAfterFlag => between(kernel, FlagRead, &[target.barrier], CallerLoad),
        Rule::Atomic(name) => {
            let wanted = |it: &Instruction| is_access(it, "atomic") && it.opcode.contains(name);
            ensure!(kernel.code.iter().any(wanted), "it has no atomic {name}");
            Ok(())
        }
    }
}

fn is_write_back(instruction: &Instruction) -> bool {
    instruction.opcode == "buffer_wbl2"
}

/// The steps that make the kernel's data stores visible to all.
fn publish(kernel: &Kernel, target: &Target) -> Result<&'static [Pattern]> {
    if !target.writes_through {
        return Ok(target.release);
    }
    let cached = |it: &&Instruction| is_access(it, "store") && !has_all(it, target.store_scope);
    if let Some(store) = kernel.code.iter().find(cached) {
        bail!("{store} does not write through");
    }
    Ok(&target.release[1..])
}

/// Wide stores follow each other, and in straight code no wait parts them.
fn stores_in_batches(kernel: &Kernel) -> Result<()> {
    let (mut longest, mut run) = (0, 0);
    let mut wait = None;
    for instruction in kernel.code.iter().filter(|it| !it.called) {
        if is_wide(instruction, "store") {
            if let Some(wait) = wait {
                bail!("{wait} lies between the stores of a batch");
            }
            run += 1;
            longest = longest.max(run);
        } else if instruction.opcode.contains("branch") || is_access(instruction, "load") {
            (run, wait) = (0, None);
        } else if run > 0 && instruction.operands.iter().any(|it| it.starts_with("vmcnt")) {
            wait = Some(instruction);
        }
    }
    ensure!(longest > 1, "it stores one vector at a time");
    Ok(())
}

/// For one of the library's own kernels, on a target that writes through.
pub fn check_library(kernel: &Kernel, target: &Target) -> Result<()> {
    publish(kernel, target)?;
    let write_backs: Vec<_> =
        kernel.positions().filter(|&at| is_write_back(&kernel.code[at])).collect();
    let once = write_backs.len() <= 1
        && !write_backs.iter().any(|&at| kernel.repeats_without(at, &|_| false));
    ensure!(once, "it may write back more than once");
    follow(kernel, write_backs.into_iter(), &target.release[1..], Event::FlagWrite)?;
    Ok(())
}

fn wide_loop(kernel: &Kernel, kind: &str) -> Result<()> {
    let found = kernel
        .positions()
        .any(|at| is_wide(&kernel.code[at], kind) && kernel.repeats_without(at, &|_| false));
    ensure!(found, "no loop has a 16-byte {kind}");
    Ok(())
}

/// Requires a path from `first` to `last`, and `steps` in order on every such path.
fn between(kernel: &Kernel, first: Event, steps: &[Pattern], last: Event) -> Result<()> {
    let starts = kernel.positions().filter(|&at| first.is(kernel, at));
    ensure!(follow(kernel, starts, steps, last)?, "no {last:?} follows a {first:?}");
    Ok(())
}

/// Requires `steps` in order on every path from `starts` to `last`. False if there is no path.
fn follow(
    kernel: &Kernel,
    starts: impl Iterator<Item = usize>,
    steps: &[Pattern],
    last: Event,
) -> Result<bool> {
    let tests: Vec<_> = steps.iter().map(|step| |it: &Instruction| matches(it, step)).collect();
    let tests: Vec<Test> = tests.iter().map(|test| test as Test).collect();
    let mut found = false;
    let ends: BTreeSet<_> = kernel.positions().filter(|&at| last.is(kernel, at)).collect();
    for start in starts {
        for (at, taken) in kernel.walk(start, &tests) {
            let (from, to) = (&kernel.code[start], &kernel.code[at]);
            if ends.contains(&at) {
                found = true;
                if let Some(step) = steps.get(taken) {
                    bail!("`{step}` of {steps:?} is missing on a path from {from} to {to}");
                }
            }
        }
    }
    Ok(found)
}
