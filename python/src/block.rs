//! The blocks that Python objects own, which go back to the heap without a collective call.
//!
//! A drop only notes the block, since it can come at any time: inside a wait, or while a stream
//! still uses the memory. The next device synchronisation hands the noted blocks to the library,
//! which reuses each once every PE has done so.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::c;
use crate::call::{Call, catch};

/// Tells a block from the others that have had its address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Claim {
    address: usize,
    serial: u64,
}

struct Entry {
    serial: u64,
    owners: usize,
}

#[derive(Default)]
pub struct Dropped {
    blocks: Vec<Claim>,
    /// Holds on the heaps of finished jobs.
    holds: Vec<Hold>,
}

struct Books {
    /// The job that `blocks` belongs to.
    generation: u64,
    serial: u64,
    blocks: BTreeMap<usize, Entry>,
    dropped: Dropped,
}

/// Locked only with the GIL held, and never around Python code, so a fork finds it free.
static BOOKS: Mutex<Books> = Mutex::new(Books {
    generation: 0,
    serial: 0,
    blocks: BTreeMap::new(),
    dropped: Dropped { blocks: Vec::new(), holds: Vec::new() },
});

fn books() -> MutexGuard<'static, Books> {
    let mut books = BOOKS.lock().unwrap_or_else(PoisonError::into_inner);
    let generation = c::rocshmemx_generation();
    if books.generation != generation {
        books.generation = generation;
        books.blocks.clear();
    }
    books
}

impl Books {
    fn entry(&mut self, claim: Claim) -> Option<&mut Entry> {
        self.blocks.get_mut(&claim.address).filter(|entry| entry.serial == claim.serial)
    }
}

/// Says that `address` has been freed, so that its owners leave the next block there alone.
pub fn forget(address: usize) {
    books().blocks.remove(&address);
}

/// Runs `synchronize`, and then releases what had been dropped before it.
pub fn release_after(synchronize: impl FnOnce() -> PyResult<()>) -> PyResult<()> {
    let mut dropped = std::mem::take(&mut books().dropped);
    let result = synchronize();
    let mut books = books();
    if result.is_err() {
        books.dropped.blocks.append(&mut dropped.blocks);
        books.dropped.holds.append(&mut dropped.holds);
    }
    for claim in dropped.blocks {
        if books.entry(claim).is_some_and(|entry| entry.owners == 0) {
            books.blocks.remove(&claim.address);
            // It fails for an address that a buffer was told to own but that is no block.
            catch(None, || c::rocshmemx_release(claim.address));
        }
    }
    result
}

/// Keeps a job's heap mapped.
struct Hold {
    handle: usize,
    generation: u64,
    process: u32,
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A forked child must leave its parent's GPU runtime alone.
        if self.process == std::process::id() {
            // SAFETY: the library gave us the handle, and this is its only drop.
            catch(None, || unsafe { c::rocshmemx_heap_drop(self.handle) });
        }
    }
}

/// What a `SymmetricBuffer` holds: its job's heap, and its block if it owns one.
#[pyclass(name = "_Block", module = "_rocshmem4py", frozen)]
struct Block {
    claim: Option<Claim>,
    /// `None` only during the drop.
    hold: Option<Hold>,
}

#[pymethods]
impl Block {
    #[new]
    fn new(py: Python, address: usize, own: bool) -> PyResult<Block> {
        let handle = Call::new(py, "SymmetricBuffer")?.ask(|| c::rocshmemx_heap_hold())?;
        let mut books = books();
        let hold = Hold { handle, generation: books.generation, process: std::process::id() };
        books.serial += 1;
        let serial = books.serial;
        let claim = own.then(|| {
            let entry = books.blocks.entry(address).or_insert(Entry { serial, owners: 0 });
            entry.owners += 1;
            Claim { address, serial: entry.serial }
        });
        Ok(Block { claim, hold: Some(hold) })
    }

    /// Whether the block is still to be freed, in a job that is still running.
    #[getter]
    fn owned(&self) -> bool {
        self.claim.is_some_and(|claim| books().entry(claim).is_some())
    }

    /// Whether its job has finalized.
    #[getter]
    fn outlived(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.generation != c::rocshmemx_generation())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut books = books();
        if let Some(claim) = self.claim
            && let Some(entry) = books.entry(claim)
        {
            entry.owners -= 1;
            books.dropped.blocks.push(claim);
        }
        // The last hold frees GPU memory, which would wait for a later job's waiting kernels.
        let running = books.generation;
        books
            .dropped
            .holds
            .extend(self.hold.take_if(|hold| ![0, hold.generation].contains(&running)));
    }
}

crate::export!(; Block);
