//! Starts this PE's operations: in frames, or as the link's own transfers.

use rocshmem_plugin::{Action, Key, MAX_TRANSFER, Transfer};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::engine::{Engine, Exposed, WORKSPACE, link_failure};
use super::local::{Local, LocalMut, LocalRange};
use super::operation::Operation;
use super::peer::InFlight;
use super::stamp::Stamp;
use super::wire::Head;
use crate::abi::{AtomicOp, REGION_SHIFT};
use crate::error::Result;

/// How a put or a get goes.
enum Way {
    Records,
    /// It could be a transfer, but that would have to wait for earlier records.
    Detour,
    Transfer(Key),
    NotYet,
}

impl Engine {
    /// Starts as much of `operation` as there is room for. True once that is all of it.
    #[inline]
    pub(super) fn start(
        &mut self,
        pe: usize,
        operation: &mut Operation<'static>,
        stamp: Stamp,
    ) -> Result<bool> {
        if self.peers[pe].is_gone {
            // Whether a letter matters shows when its answer is awaited.
            if !matches!(operation, Operation::Mail { .. }) {
                self.lost = Some(pe);
            }
            return Ok(true);
        }
        match operation {
            Operation::Put { place, source } => {
                let is_announced = stamp.is_announced || self.all_puts_are_announced;
                match self.way(pe, *place, *source, Stamp { is_announced, ..stamp }) {
                    Way::Records => self.put(pe, place, source, stamp, false),
                    Way::Detour => self.put(pe, place, source, stamp, true),
                    Way::Transfer(key) => self.transfer(pe, place, source, key),
                    Way::NotYet => Ok(false),
                }
            }
            Operation::PutCopy { place, source } => self.put(pe, place, source, stamp, false),
            Operation::Get { place, dest } => match self.way(pe, *place, dest.readable(), stamp) {
                Way::Records | Way::Detour => self.get(pe, *place, *dest),
                Way::Transfer(key) => self.transfer(pe, place, dest, key),
                Way::NotYet => Ok(false),
            },
            Operation::GetCopy { place, dest } => self.get(pe, *place, *dest),
            &mut Operation::Atomic { place, op, width, value, expected, old } => {
                if let Some(action) = self.native(pe, place, op, width) {
                    let transfer =
                        Transfer { value, expected, ..self.aimed(action, pe, place, width) };
                    return Ok(self.admits(pe, place, width, stamp)
                        && self.post(transfer, InFlight { old, reads_into_gpu: false })?);
                }
                let (body, fetches) = ([value, expected].map(U64::new), old.is_some());
                let head = |joins| Head::Atomic { place, op, width: width as u8, fetches, joins };
                if let Some(old) = old {
                    return self.ask(pe, head(false), &body, old.part(0, width));
                }
                if self.room(pe, size_of_val(&body), true)?.is_none() {
                    return Ok(false);
                }
                let peer = &mut self.peers[pe];
                peer.needed.frames = peer.next_frame();
                let joins = peer.order.add_atomic(peer.needed.frames, place, &stamp);
                peer.order.end_detour();
                self.append(pe, head(joins), size_of_val(&body)).write(body.as_bytes());
                Ok(true)
            }
            Operation::Mail { tag, channel, source } => loop {
                let Some(piece) = self.room(pe, source.bytes(), false)? else { return Ok(false) };
                self.peers[pe].has_unconfirmed_mail = true;
                let ends = piece == source.bytes();
                let body =
                    self.append(pe, Head::Mail { tag: *tag, channel: *channel, ends }, piece);
                self.mover.copy(body, source.take(piece), true)?;
                if ends {
                    return Ok(true);
                }
            },
        }
    }

    #[inline]
    fn put(
        &mut self,
        pe: usize,
        place: &mut u64,
        source: &mut Local<'static>,
        stamp: Stamp,
        is_detour: bool,
    ) -> Result<bool> {
        while source.bytes() != 0 {
            let Some(piece) = self.room(pe, source.bytes(), true)? else { return Ok(false) };
            let peer = &mut self.peers[pe];
            peer.needed.frames = peer.next_frame();
            let order = &mut peer.order;
            let joins = order.add_put(peer.needed.frames, &stamp);
            if is_detour {
                order.add_detour(piece)
            } else {
                order.end_detour()
            }
            let body = self.append(pe, Head::Put { place: *place, joins }, piece);
            // Copies into frames only read, so they need no order among themselves.
            self.mover.copy(body, source.take(piece), true)?;
            *place += piece as u64;
        }
        Ok(true)
    }

    fn get(&mut self, pe: usize, place: u64, dest: LocalMut<'static>) -> Result<bool> {
        self.ask(pe, Head::Get { place }, &[U64::new(dest.bytes() as u64)], dest)
    }

    /// Adds a short record whose answer goes to `answer`.
    #[inline]
    fn ask(
        &mut self,
        pe: usize,
        head: Head,
        body: &[U64],
        answer: LocalMut<'static>,
    ) -> Result<bool> {
        // An answer says that its request has been applied, so that need not count.
        if self.room(pe, size_of_val(body), false)?.is_none() {
            return Ok(false);
        }
        self.append(pe, head, size_of_val(body)).write(body.as_bytes());
        let peer = &mut self.peers[pe];
        peer.awaited.push_back(answer);
        peer.needed.answers += 1;
        Ok(true)
    }

    fn admits(&mut self, pe: usize, place: u64, bytes: usize, stamp: Stamp) -> bool {
        self.abilities.transfers_follow_frames
            || self.peers[pe].order.admits(place..place + bytes as u64, &stamp)
    }

    #[inline]
    fn way(&mut self, pe: usize, place: u64, local: Local, stamp: Stamp) -> Way {
        match self.direct(pe, place, local) {
            None => Way::Records,
            Some(key) if self.admits(pe, place, local.bytes(), stamp) => Way::Transfer(key),
            Some(_) if self.peers[pe].order.prefers_detour(local.bytes()) => Way::Detour,
            Some(_) => Way::NotYet,
        }
    }

    fn exposed(&self, pe: usize, place: u64) -> Option<Exposed> {
        match place >> REGION_SHIFT {
            0 => self.heaps[pe],
            WORKSPACE => *self.workspaces.get(pe)?,
            _ => None,
        }
    }

    /// The local key, if the link should move these bytes by itself.
    #[inline]
    fn direct(&self, pe: usize, place: u64, local: Local) -> Option<Key> {
        let (address, bytes) = (local.address(), local.bytes());
        if bytes < self.abilities.direct_from {
            return None;
        }
        self.exposed(pe, place)?;
        match self.registered.range(..=address).next_back() {
            Some((start, &(length, key))) if address + bytes <= start + length => Some(key),
            _ => (local.on_host() && self.abilities.any_host_memory).then(Key::default),
        }
    }

    #[inline]
    fn native(&self, pe: usize, place: u64, op: AtomicOp, width: usize) -> Option<Action> {
        if !self.abilities.atomics || width != 8 {
            return None;
        }
        self.exposed(pe, place)?;
        match op {
            AtomicOp::Add => Some(Action::FetchAdd),
            AtomicOp::CompareSwap => Some(Action::CompareSwap),
            _ => None,
        }
    }

    fn aimed(&self, action: Action, pe: usize, place: u64, bytes: usize) -> Transfer {
        let heap = self.exposed(pe, place).expect("only an exposed heap is aimed at");
        Transfer {
            action,
            pe: pe as u32,
            local: 0,
            local_key: Key::default(),
            remote: heap.base + (place % (1 << REGION_SHIFT)) as usize,
            remote_key: heap.key,
            bytes,
            value: 0,
            expected: 0,
            // `end_transfer` takes it apart.
            token: self.peers[pe].needed.transfers << 32 | pe as u64,
        }
    }

    /// Reads into `local` if that is writable, and otherwise writes it to the peer.
    fn transfer<const READS: bool>(
        &mut self,
        pe: usize,
        place: &mut u64,
        local: &mut LocalRange<'static, READS>,
        local_key: Key,
    ) -> Result<bool> {
        let action = if READS { Action::Read } else { Action::Write };
        while local.bytes() != 0 {
            // Halves, so that what is left is never too short to go this way.
            let piece = if local.bytes() > MAX_TRANSFER { MAX_TRANSFER / 2 } else { local.bytes() };
            let aimed = self.aimed(action, pe, *place, piece);
            let transfer = Transfer { local: local.address(), local_key, ..aimed };
            let reads_into_gpu = READS && !local.on_host();
            if !self.post(transfer, InFlight { old: None, reads_into_gpu })? {
                return Ok(false);
            }
            local.take(piece);
            *place += piece as u64;
        }
        Ok(true)
    }

    /// Only for what `transfer` and `start` make with `aimed`.
    fn post(&mut self, transfer: Transfer, in_flight: InFlight) -> Result<bool> {
        let pe = transfer.pe as usize;
        // A signal must not wait for the transfers after it.
        self.send(pe)?;
        // SAFETY: any local side is a lasting range within its key's memory, as `direct` has
        // found, and the peer checks the other.
        if !unsafe { self.link.post(&transfer) }.map_err(link_failure)? {
            return Ok(false);
        }
        let peer = &mut self.peers[pe];
        peer.transfers.push_back(Some(in_flight));
        peer.needed.transfers += 1;
        peer.order.end_detour();
        if transfer.action != Action::Write {
            // Any frame keeps the target's proxy from its naps.
            if self.abilities.reads_need_target {
                self.room(pe, 0, false)?;
            }
            return Ok(true);
        }
        self.sent_bytes += transfer.bytes as u64;
        peer.has_written = true;
        if !self.abilities.writes_land {
            (peer.has_loose_write, peer.needed.frames) = (true, peer.next_frame());
            self.list(pe);
        }
        Ok(true)
    }
}
