//! One PE's end of the network: its peers' state, and the frames to them.
//!
//! Puts and atomics take effect at a peer in order, and a get after them. Records share frames.
//! A frame that has a put or an atomic, or follows a write, counts: the peer says how many of those
//! it has applied, and that ends them.
//! Nothing here waits for a peer. An operation that finds no room waits in that peer's queue.

use std::collections::{BTreeMap, HashMap, VecDeque};

use rocshmem_plugin::{Abilities, Event, FRAME_BYTES, Key, Link};

use super::local::LocalMut;
use super::mover::Mover;
use super::peer::{Filling, Peers};
use super::wire::{self, HEAD_BYTES, HEADER_BYTES, Head, Header};
use crate::error::{Error, Result};

/// The counted frames that a peer may have yet to apply, and their bytes. Most of the first is for
/// the signals of writes, and the second holds over 256 puts of 8 KiB.
const WINDOW_FRAMES: usize = 1024;
const WINDOW_BYTES: usize = 17 * FRAME_BYTES;

/// With so many unconfirmed, records gather. A put and its flag both leave at once.
const EAGER_FRAMES: usize = 2;

/// The region, in a place, that holds the states of a PE's team slots.
pub const SLOT_STATES: u64 = 0xffff;

/// The same for its `Workspace`.
pub const WORKSPACE: u64 = 0xfffe;

/// A long body is not cut to fill less room than this.
const LEAST_PIECE: usize = 4096;

/// A heap that the link reaches without frames.
#[derive(Clone, Copy)]
pub struct Exposed {
    pub base: usize,
    pub key: Key,
}

/// The sender, the tag and the channel.
pub type MailKey = (usize, u64, u8);

#[derive(Default)]
pub(super) struct Mailbox {
    pub whole: VecDeque<Vec<u8>>,
    pub partial: Vec<u8>,
}

pub struct Engine {
    pub(super) link: Box<dyn Link>,
    pub(super) abilities: Abilities,
    pub(super) mover: Mover,
    pub(super) peers: Peers,
    /// By PE. There are no workspaces until they are opened.
    pub(super) heaps: Box<[Option<Exposed>]>,
    pub(super) workspaces: Box<[Option<Exposed>]>,
    /// The heap, and then the symmetric registrations.
    pub(super) regions: Vec<Option<LocalMut<'static>>>,
    pub(super) slot_states: Option<LocalMut<'static>>,
    pub(super) workspace: Option<LocalMut<'static>>,
    /// What the link has registered, by start: its length and key.
    pub(super) registered: BTreeMap<usize, (usize, Key)>,
    pub(super) mail: HashMap<MailKey, Mailbox>,
    /// A PE that has gone with operations of this one unfinished.
    pub(super) lost: Option<usize>,
    /// As in `Stamp::is_announced`, on the user's word.
    pub(super) all_puts_are_announced: bool,
    pub(super) host_fences: u32,
    /// Of all frames and writes.
    pub(super) sent_bytes: u64,
    pub(super) events: Vec<Event>,
    /// The peers that have a queue, and the memory that those take.
    pub(super) queuing: Vec<usize>,
    pub(super) queue_bytes: usize,
    /// The peers for which something may wait to be sent.
    listed: Vec<usize>,
}

pub(super) fn link_failure(why: String) -> Error {
    Error::system(format!("the network failed: {why}"))
}

impl Engine {
    pub fn new(
        link: Box<dyn Link>,
        abilities: Abilities,
        mover: Mover,
        heaps: impl Iterator<Item = Option<Exposed>>,
    ) -> Engine {
        let heaps: Box<[_]> = heaps.collect();
        Engine {
            link,
            abilities,
            mover,
            peers: Peers::new(heaps.len()),
            heaps,
            workspaces: Box::default(),
            regions: Vec::new(),
            slot_states: None,
            workspace: None,
            registered: BTreeMap::new(),
            mail: HashMap::new(),
            lost: None,
            all_puts_are_announced: false,
            host_fences: 0,
            sent_bytes: 0,
            events: Vec::new(),
            queuing: Vec::new(),
            queue_bytes: 0,
            listed: Vec::new(),
        }
    }

    /// Has `flush` look at `pe`.
    #[inline]
    pub(super) fn list(&mut self, pe: usize) {
        if !std::mem::replace(&mut self.peers[pe].is_listed, true) {
            self.listed.push(pe);
        }
    }

    /// Makes room in the frame to `pe` for a body of `wanted` bytes, or for the first part of a
    /// long one. Returns how much, or `None` if there is no frame or the window is full.
    #[inline]
    pub(super) fn room(&mut self, pe: usize, wanted: usize, counts: bool) -> Result<Option<usize>> {
        let needed = wire::record_bytes(wanted.min(LEAST_PIECE));
        if self.peers[pe].filling.as_ref().is_some_and(|frame| frame.used + needed > FRAME_BYTES) {
            self.send(pe)?;
        }
        let peer = &mut self.peers[pe];
        if counts
            && (peer.unconfirmed.len() >= WINDOW_FRAMES || peer.unconfirmed_bytes >= WINDOW_BYTES)
        {
            return Ok(None);
        }
        if peer.filling.is_none() {
            let Some(address) = self.link.take_frame(pe as u32) else { return Ok(None) };
            // SAFETY: the link lends this host memory until it is sent.
            let memory = unsafe { LocalMut::from_raw(address, FRAME_BYTES, true) };
            peer.filling = Some(Filling { memory, used: HEADER_BYTES, counts });
            self.list(pe);
        }
        let frame = self.peers[pe].filling.as_mut().expect("there is a frame by now");
        frame.counts |= counts;
        Ok(Some(wanted.min(FRAME_BYTES - frame.used - HEAD_BYTES)))
    }

    /// Adds a record, for which `room` has just been made. Returns the place for its body.
    #[inline]
    pub(super) fn append(&mut self, pe: usize, head: Head, bytes: usize) -> LocalMut<'static> {
        let frame = self.peers[pe].filling.as_mut().expect("room was made");
        let record = frame.memory.part(frame.used, wire::record_bytes(bytes));
        frame.used += record.bytes();
        record.write(&head.encode(bytes));
        record.part(HEAD_BYTES, bytes)
    }

    /// Sends the frame that is being filled for `pe`, if there is one.
    pub(super) fn send(&mut self, pe: usize) -> Result<()> {
        let peer = &mut self.peers[pe];
        let Some(Filling { memory, used, counts }) = peer.filling.take() else { return Ok(()) };
        // Also what `applied` is about to confirm.
        self.mover.settle()?;
        if counts {
            peer.unconfirmed.push_back(used);
            peer.unconfirmed_bytes += used;
            peer.has_loose_write = false;
        }
        peer.told = peer.applied;
        let follows_write = std::mem::take(&mut peer.has_written);
        memory.write(&Header { applied: peer.applied, counts, follows_write }.encode());
        self.sent_bytes += used as u64;
        // SAFETY: the link lent the frame, and `append` has kept within it.
        unsafe { self.link.send(pe as u32, memory.address(), used) }.map_err(link_failure)
    }

    /// Sends at once unless earlier frames are on their way, behind which records may as well
    /// gather.
    pub(super) fn send_if_idle(&mut self, pe: usize) -> Result<()> {
        if self.peers[pe].unconfirmed.len() < EAGER_FRAMES { self.send(pe) } else { Ok(()) }
    }

    /// Sends the frames that there is room for.
    pub(super) fn flush(&mut self) -> Result<()> {
        let mut index = 0;
        while let Some(&pe) = self.listed.get(index) {
            if self.flush_peer(pe)? {
                self.peers[self.listed.swap_remove(index)].is_listed = false;
            } else {
                index += 1;
            }
        }
        Ok(())
    }

    fn flush_peer(&mut self, pe: usize) -> Result<bool> {
        self.send_answers(pe)?;
        if self.peers[pe].has_loose_write {
            self.room(pe, 0, true)?;
        }
        if self.peers[pe].told != self.peers[pe].applied {
            self.room(pe, 0, false)?;
        }
        self.send(pe)?;
        let peer = &self.peers[pe];
        Ok(peer.owed.is_empty() && !peer.has_loose_write && peer.told == peer.applied)
    }

    /// The PEs that have yet to take, confirm or answer something.
    pub(super) fn awaited(&self) -> Vec<usize> {
        let known = self.peers.known().iter().copied();
        let mut pes: Vec<usize> = known.filter(|&pe| self.peers[pe].is_awaited()).collect();
        pes.sort_unstable();
        pes
    }

    /// Has no more to do with `pe`.
    pub(super) fn abandon(&mut self, pe: usize) {
        self.link.abandon(pe as u32);
        self.queuing.retain(|&other| other != pe);
        self.queue_bytes -= self.peers[pe].queue_bytes;
        if self.peers[pe].abandon() {
            self.lost = Some(pe);
        }
    }

    /// Whether some frame or transfer has yet to leave.
    pub(super) fn is_sending(&self) -> bool {
        !self.listed.is_empty() || self.link.is_busy()
    }
}
