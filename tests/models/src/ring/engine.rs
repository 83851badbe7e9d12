//! A network whose operations end one at each `receive`. Those for PE 1 wait for all of PE 0's.

use std::collections::VecDeque;

use loom::cell::Cell;

use super::ring_memory::{LocalMut, OwnedBytes};
use super::stamp::Stamp;
use crate::abi::AtomicOp;
use crate::error::Result;

type Local = LocalMut<'static>;

#[allow(dead_code)]
#[derive(Clone, Copy)]
pub enum Operation {
    Put { place: u64, source: Local },
    PutCopy { place: u64, source: Local },
    Get { place: u64, dest: Local },
    GetCopy { place: u64, dest: Local },
    Atomic { place: u64, op: AtomicOp, width: usize, value: u64, expected: u64, old: Option<Local> },
}

pub struct Engine {
    /// The memory of both peers, in which a place is an index.
    heap: *const [Cell<u64>],
    /// By PE, with the data of a `PutCopy`.
    queues: [VecDeque<(Operation, Vec<u64>)>; 2],
    pub ended: [u64; 2],
    pub host_fences: u32,
    /// How many operations PE 0 gets.
    stalled_for: u64,
}

impl Engine {
    pub fn new(heap: &[Cell<u64>], stalled_for: u64) -> Engine {
        Engine { heap, queues: Default::default(), ended: [0; 2], host_fences: 0, stalled_for }
    }

    pub unsafe fn kernel_buffer(&self, address: usize, bytes: usize, _on_host: bool) -> Local {
        LocalMut::cells(address as *const _, bytes)
    }

    pub fn take(&mut self, pe: usize, operation: Operation, _: Stamp) -> Result<u64> {
        let copied = match operation {
            Operation::PutCopy { source, .. } => source.read(),
            _ => Vec::new(),
        };
        self.queues[pe].push_back((operation, copied));
        Ok(self.ended[pe] + self.queues[pe].len() as u64)
    }

    pub fn ended(&self, pe: usize) -> u64 {
        self.ended[pe]
    }

    pub fn is_full(&self, pe: usize) -> bool {
        pe == 1 && !self.queues[pe].is_empty()
    }

    pub fn has_room(&self) -> bool {
        true
    }

    pub unsafe fn divert(&mut self, pe: usize, answer: Local) -> OwnedBytes {
        let copy = OwnedBytes(answer.read().into_iter().map(Cell::new).collect());
        for (operation, _) in &mut self.queues[pe] {
            if let Operation::GetCopy { dest, .. } | Operation::Atomic { old: Some(dest), .. } =
                operation
                && *dest == answer
            {
                *dest = copy.range();
            }
        }
        copy
    }

    /// Every atomic is a swap. True if an operation has ended.
    pub fn receive(&mut self) -> bool {
        let pe = usize::from(self.ended[0] == self.stalled_for);
        let Some((operation, copied)) = self.queues[pe].pop_front() else { return false };
        // SAFETY: the heap outlives the engine.
        let far = |place, words| LocalMut::of(unsafe { &(&*self.heap)[place as usize..][..words] });
        match operation {
            Operation::PutCopy { place, .. } => far(place, copied.len()).write(copied),
            Operation::Put { place, source } => far(place, source.words()).write(source.read()),
            Operation::Get { place, dest } | Operation::GetCopy { place, dest } => {
                dest.write(far(place, dest.words()).read())
            }
            Operation::Atomic { place, value, old, .. } => {
                old.inspect(|old| old.write(far(place, 1).read()));
                far(place, 1).write(vec![value]);
            }
        }
        self.ended[pe] += 1;
        true
    }
}
