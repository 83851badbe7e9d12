//! Puts and flags between the areas of the PEs' workspaces.

use std::sync::atomic::Ordering::{Acquire, Release};

use rocshmem_plugin::Key;

use super::engine::{Exposed, WORKSPACE};
use super::local::{Local, LocalMut};
use super::operation::Operation;
use super::workspace::{Area, Workspace};
use super::{Network, memory};
use crate::abi::{AtomicOp, REGION_SHIFT};
use crate::bootstrap::Rounds;
use crate::error::Result;
use crate::job::{Stall, State};
use crate::log;
use crate::range::Readable;
use crate::transport::Nodes;

fn place(workspace: &Workspace, area: Area, at: usize) -> u64 {
    WORKSPACE << REGION_SHIFT | workspace.offset(area, at) as u64
}

impl Network {
    /// Collective. Makes the workspace on all PEs or on none, and opens it to the far ones.
    pub fn open_workspace(&self, rounds: &Rounds, nodes: &Nodes) -> Result<()> {
        let made = Workspace::new(rounds, nodes, self.gpu.as_ref()).inspect_err(|why| {
            log::notice(format_args!("large collectives will use one card of each node: {why}"))
        });
        let Ok(workspace) = made else { return Ok(()) };
        let region = &self.workspace.get_or_init(|| workspace).region;
        let (base, bytes) = (region.own_base(), region.bytes());
        // SAFETY: it is host memory, which the network frees after its engine.
        let range = unsafe { LocalMut::from_raw(base, bytes, true) };
        let mut key = None;
        self.with_open(|engine| {
            key = memory::register(&mut *engine.link, range, None, true).ok();
            engine.registered.extend(key.map(|key| (base, (bytes, key))));
            engine.workspace = Some(range);
        });
        let offers = rounds.share(Ok(key.map(|Key(words)| (base, words))))?;
        let exposed = |(base, words)| Exposed { base, key: Key(words) };
        let workspaces = offers.into_iter().map(|offer| offer.map(exposed)).collect();
        self.with_open(|engine| engine.workspaces = workspaces);
        Ok(())
    }

    pub fn workspace(&self) -> Option<&Workspace> {
        self.workspace.get()
    }

    /// Starts a put to the byte `at` of a far PE's `area`, which a flag will announce.
    ///
    /// # Safety
    /// `source` is host memory, and stays valid until the next `quiet` or the network's end.
    pub unsafe fn put_in(
        &self,
        workspace: &Workspace,
        (area, at): (Area, usize),
        source: Readable,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let source = unsafe { Local::from_raw(source.address(), source.bytes(), true) };
        let put = Operation::Put { place: place(workspace, area, at), source };
        self.start_as(area.pe.into(), put, true)
    }

    /// Sets the flag of `member` in `area`, after this thread's stores and its puts to that PE.
    pub fn raise(
        &self,
        workspace: &Workspace,
        area: Area,
        member: usize,
        value: u64,
    ) -> Result<()> {
        if workspace.region.memory(area.pe).is_some() {
            workspace.flag(area, member).store(value, Release);
            return Ok(());
        }
        let (place, op) = (place(workspace, area, Workspace::flag_at(member)), AtomicOp::Store);
        let store = Operation::Atomic { place, op, width: 8, value, expected: 0, old: None };
        self.start(area.pe.into(), store)
    }

    /// Waits until `pe`, which is `member`, has raised its flag in this PE's `area` to `value`.
    pub fn await_flag(
        &self,
        workspace: &Workspace,
        area: Area,
        (member, pe): (usize, usize),
        value: u64,
    ) -> Result<()> {
        let (flag, job, stall) = (workspace.flag(area, member), &self.job, Stall::default());
        let hopeless = || {
            job.check_before(State::Finalized, [pe].into_iter())?;
            let mut is_gone = false;
            self.with_open(|engine| is_gone = self.meet(engine, pe).is_gone);
            if is_gone {
                return Err(job.lost(pe));
            }
            stall.check(job, || format!("the data of {}, in a collective", job.describe(pe)))
        };
        self.wait(|_| Ok((flag.load(Acquire) >= value).then_some(())), hopeless)
    }
}
