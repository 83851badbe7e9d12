//! The link: keeps each peer's frames and transfers in order, and deals with their completions.
//!
//! Where the provider does not keep an operation behind an earlier write, it waits here until that
//! write has been delivered.

use std::mem::{MaybeUninit, take};
use std::time::{Duration, Instant};

use ofi_libfabric_sys::bindgen as fi;
use rocshmem_plugin::{
    Abilities, Action, Event, FRAME_BYTES, Frames, Key, Link, Memory, Open, PeerAddress,
    RECEIVE_FRAMES, Result, SEND_FRAMES, Setup, Transfer,
};

use crate::address::Address;
use crate::endpoint::{Completions, Endpoint};
use crate::inbox::Label;
use crate::operations::{Operation, Operations};
use crate::peer::{BETWEEN_CHECKS, Peer};
use crate::provider::{Offer, Provider};

const FRAMES: usize = SEND_FRAMES + RECEIVE_FRAMES;
const OPERATIONS: usize = FRAMES + 1024;
const COMPLETIONS_AT_ONCE: usize = 64;

/// The clock is read only so often.
const POLLS_BETWEEN_LOOKS: u32 = 64;

/// A fault often comes of a peer's death, which the job learns of within this time, and names.
const NEWS_OF_A_DEATH: Duration = Duration::from_secs(2);

/// The endpoint is dropped before the contexts of its operations.
pub struct Ofi {
    endpoint: Endpoint,
    operations: Operations,
    rank: u16,
    /// By PE.
    peers: Vec<Peer>,
    frames: Frames,
    /// Receive frames that the next poll gives to the provider.
    spent_frames: Vec<usize>,
    /// The PEs for which frames wait.
    backed_up: Vec<u32>,
    /// The sends and transfers that the provider has for PEs that are not lost.
    under_way: usize,
    /// Those that the next poll reports.
    lost: Vec<u32>,
    /// Why the first was lost.
    first_loss: Option<String>,
    /// The endpoint's own failure, and when it was seen.
    fault: Option<(String, Instant)>,
    timeout: Option<Duration>,
    polls: u32,
    checked_at: Instant,
}

impl Open for Ofi {
    fn open(setup: &Setup) -> Result<Ofi> {
        let offer = Offer::best(setup)?;
        let name = offer.name.clone();
        let is_tcp = offer.provider == Provider::Tcp;
        let advice = if is_tcp { "" } else { "; FI_PROVIDER=tcp does without the card" };
        let on_card = |why| format!("{name}: {why}{advice}");
        let seconds = setup.setting("LINK_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let frames = (setup.arena..).step_by(FRAME_BYTES);
        let mut link = Ofi {
            endpoint: Endpoint::open(offer, setup, OPERATIONS).map_err(on_card)?,
            operations: Operations::new(OPERATIONS),
            rank: u16::try_from(setup.rank).map_err(|_| "the job has too many PEs")?,
            peers: (0..setup.size).map(|_| Peer::default()).collect(),
            frames: Frames::new(setup.arena, setup.size as usize),
            spent_frames: frames.skip(SEND_FRAMES).take(RECEIVE_FRAMES).collect(),
            backed_up: Vec::new(),
            under_way: 0,
            lost: Vec::new(),
            first_loss: None,
            fault: None,
            timeout: seconds.filter(|&seconds| seconds > 0).map(Duration::from_secs),
            polls: 0,
            checked_at: Instant::now(),
        };
        link.offer_frames().map_err(on_card)?;
        Ok(link)
    }
}

impl Ofi {
    fn offer_frames(&mut self) -> Result<()> {
        while let Some(&frame) = self.spent_frames.last() {
            // SAFETY: the frame is in the arena, and the library has finished with it.
            let post = |context| unsafe { self.endpoint.receive(frame, context) };
            if !self.operations.start(Operation::Receive { frame }, post)? {
                break;
            }
            self.spent_frames.pop();
        }
        Ok(())
    }

    /// Accounts for an attempt to post to `pe`. True if the provider has taken the operation.
    fn account(&mut self, pe: u32, attempt: Result<bool>) -> bool {
        let is_taken = attempt.inspect_err(|why| self.lose(pe, why)) == Ok(true);
        let peer = &mut self.peers[pe as usize];
        peer.note(is_taken);
        peer.under_way += usize::from(is_taken);
        self.under_way += usize::from(is_taken);
        is_taken
    }

    /// Posts the frames for `pe` that may go. True if none is left.
    fn advance(&mut self, pe: u32) -> bool {
        loop {
            let peer = &mut self.peers[pe as usize];
            let Some(&(frame, after_writes)) = peer.waiting.front() else { return true };
            if peer.writes.landed < after_writes {
                return false;
            }
            let label = Label { pe: self.rank, number: peer.frames_posted }.encode();
            let attempt =
                self.operations.start(Operation::Send { pe, frame: frame.0 }, |context| {
                    let route = peer.route(&mut self.endpoint)?;
                    // SAFETY: the frame is in the arena, and is given back only at its completion.
                    unsafe { self.endpoint.send(route, label, frame, context) }
                });
            if !self.account(pe, attempt) {
                return false;
            }
            let peer = &mut self.peers[pe as usize];
            peer.waiting.pop_front();
            peer.frames_posted = peer.frames_posted.wrapping_add(1);
            peer.is_owed_a_count = !self.endpoint.confirms_sends();
        }
    }

    fn arrive(&mut self, frame: usize, entry: &fi::fi_cq_data_entry, events: &mut Vec<Event>) {
        let Label { pe, number } = Label::decode(entry.data);
        match self.peers.get_mut(usize::from(pe)).filter(|peer| !peer.is_lost) {
            Some(peer) if entry.len > 0 => {
                return peer.inbox.add(number, (frame, entry.len), |(address, bytes)| {
                    events.push(Event::Frame { pe: pe.into(), address, bytes });
                    self.spent_frames.push(address);
                });
            }
            Some(peer) => peer.inbox.expect(number),
            None => {}
        }
        self.spent_frames.push(frame);
    }

    /// Takes back what an operation held, and returns its PE unless that is unknown or lost.
    fn release(&mut self, operation: Operation) -> Option<u32> {
        let pe = match operation {
            Operation::Receive { frame } => {
                self.spent_frames.push(frame);
                return None;
            }
            Operation::Send { pe, frame } => {
                self.frames.give_back(frame);
                pe
            }
            Operation::Write { pe, .. } | Operation::Read { pe, .. } => pe,
        };
        let peer = Some(&mut self.peers[pe as usize]).filter(|peer| !peer.is_lost)?;
        peer.under_way -= 1;
        self.under_way -= 1;
        Some(pe)
    }

    fn complete(&mut self, entry: &fi::fi_cq_data_entry, events: &mut Vec<Event>) {
        let Some(operation) = self.operations.end(entry.op_context) else { return };
        match operation {
            Operation::Receive { frame } => return self.arrive(frame, entry, events),
            Operation::Send { .. } => {}
            Operation::Write { pe, token, number } => {
                self.peers[pe as usize].writes.land(number);
                events.push(Event::Done { token, old: 0 });
            }
            Operation::Read { token, .. } => events.push(Event::Done { token, old: 0 }),
        }
        self.release(operation);
    }

    fn lose(&mut self, pe: u32, why: &str) {
        if !self.peers[pe as usize].is_lost {
            self.first_loss.get_or_insert_with(|| format!("; towards PE {pe}: {why}"));
            self.lost.push(pe);
            self.abandon(pe);
        }
    }

    /// Over TCP, a connection that breaks can take frames with it and tell neither end. So a peer
    /// is told now and then how many it should have.
    fn check_peer(&mut self, pe: usize) -> Result<()> {
        let peer = &mut self.peers[pe];
        if peer.is_owed_a_count {
            let label = Label { pe: self.rank, number: peer.frames_posted }.encode();
            let route = peer.route(&mut self.endpoint)?;
            let is_taken = self.endpoint.send_label(route, label)?;
            peer.is_owed_a_count = !is_taken;
            peer.note(is_taken);
        }
        peer.check(self.timeout)
    }

    fn check_peers(&mut self) -> Result<()> {
        self.checked_at = Instant::now();
        for pe in 0..self.peers.len() {
            if !self.peers[pe].is_lost
                && let Err(why) = self.check_peer(pe)
            {
                self.lose(pe as u32, &why);
            }
        }
        self.fault = self.fault.take().or_else(|| Some((self.endpoint.fault()?, Instant::now())));
        match &self.fault {
            Some((why, seen)) if seen.elapsed() > NEWS_OF_A_DEATH => Err(why.clone()),
            _ => Ok(()),
        }
    }
}

impl Link for Ofi {
    fn abilities(&self) -> Abilities {
        let Offer { provider, registration, .. } = self.endpoint.offer;
        Abilities {
            direct_from: provider.direct_from(),
            // A card would have it registered for each transfer, or kept in a cache that has to
            // watch the program's calls of `munmap`.
            any_host_memory: provider == Provider::Tcp && registration & fi::FI_MR_LOCAL == 0,
            // On tcp they do too, but only while the target polls, and it sees nothing of them. The
            // frame that the library then sends after a write keeps that proxy from its naps.
            writes_land: provider != Provider::Tcp,
            reads_need_target: provider == Provider::Tcp,
            gpu_memory: provider != Provider::Tcp,
            pins_memory: provider != Provider::Tcp,
            ..Abilities::default()
        }
    }

    fn describe(&self) -> String {
        let socket = self.endpoint.address.socket().map(|socket| format!(" at {socket}"));
        let (socket, loss) = (socket.unwrap_or_default(), self.first_loss.as_deref().unwrap_or(""));
        format!("{}{socket}{loss}", self.endpoint.offer.name)
    }

    fn address_for(&mut self, _: u32) -> Result<PeerAddress> {
        Ok(self.endpoint.address.encode())
    }

    fn connect(&mut self, addresses: &[PeerAddress]) -> Result<()> {
        for (pe, (peer, address)) in self.peers.iter_mut().zip(addresses).enumerate() {
            peer.address = Address::decode(address);
            peer.address
                .iter()
                .try_for_each(|other| self.endpoint.address.check_peer(pe, other))?;
        }
        Ok(())
    }

    unsafe fn register(&mut self, memory: &Memory) -> Result<Key> {
        // SAFETY: the caller's promise.
        unsafe { self.endpoint.register(memory) }
    }

    fn deregister(&mut self, key: Key) {
        self.endpoint.deregister(key);
    }

    fn take_frame(&mut self, pe: u32) -> Option<usize> {
        self.frames.take(pe)
    }

    unsafe fn send(&mut self, pe: u32, frame: usize, bytes: usize) -> Result<()> {
        let peer = &mut self.peers[pe as usize];
        if peer.is_lost {
            self.frames.give_back(frame);
            return Ok(());
        }
        let is_ordered = self.endpoint.offer.after_write.send;
        peer.waiting
            .push_back(((frame, bytes), if is_ordered { 0 } else { peer.writes.started() }));
        if peer.waiting.len() == 1 && !self.advance(pe) {
            self.backed_up.push(pe);
        }
        Ok(())
    }

    unsafe fn post(&mut self, transfer: &Transfer) -> Result<bool> {
        let &Transfer { action, pe, token, .. } = transfer;
        let (peer, after_write) = (&mut self.peers[pe as usize], self.endpoint.offer.after_write);
        let number = peer.writes.started();
        let (operation, is_ordered) = match action {
            Action::Write => (Operation::Write { pe, token, number }, after_write.write),
            _ => (Operation::Read { pe, token }, after_write.read),
        };
        // A peer may have half of what the frames and the other peers leave.
        let has_room = FRAMES + peer.under_way < self.operations.room();
        if peer.is_lost || !has_room || !(is_ordered || peer.writes.have_landed()) {
            return Ok(peer.is_lost);
        }
        let attempt = self.operations.start(operation, |context| {
            let route = peer.route(&mut self.endpoint)?;
            // SAFETY: the caller's promise.
            unsafe { self.endpoint.transfer(route, transfer, context) }
        });
        let is_taken = self.account(pe, attempt);
        if is_taken && action == Action::Write {
            self.peers[pe as usize].writes.start();
        }
        Ok(is_taken)
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.offer_frames()?;
        match self.endpoint.poll(&mut [MaybeUninit::uninit(); COMPLETIONS_AT_ONCE])? {
            Completions::Succeeded(all) => all.iter().for_each(|it| self.complete(it, events)),
            // A receive fails if its sender has gone in the middle of a frame. The job or
            // `check_peers` finds out which that was.
            Completions::Failed(context, why) => {
                if let Some(pe) = self.operations.end(context).and_then(|it| self.release(it)) {
                    self.lose(pe, &why);
                }
            }
        }
        if !self.backed_up.is_empty() {
            let mut backed_up = take(&mut self.backed_up);
            backed_up.retain(|&pe| !self.advance(pe));
            self.backed_up = backed_up;
        }
        self.polls = (self.polls + 1) % POLLS_BETWEEN_LOOKS;
        if self.polls == 0 && self.checked_at.elapsed() >= BETWEEN_CHECKS {
            self.check_peers()?;
        }
        events.extend(self.lost.drain(..).map(|pe| Event::Lost { pe }));
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.under_way > 0 || !self.backed_up.is_empty()
    }

    fn abandon(&mut self, pe: u32) {
        let peer = &mut self.peers[pe as usize];
        peer.is_lost = true;
        self.under_way -= take(&mut peer.under_way);
        peer.waiting.drain(..).for_each(|((frame, _), _)| self.frames.give_back(frame));
        self.spent_frames.extend(peer.inbox.clear());
    }
}
