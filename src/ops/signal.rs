//! Signals from the host.

use super::rma::Route;
use super::{Atomic, Completion, Event, Pe, Target, Transfer};
use crate::abi::AtomicOp;
use crate::error::Result;
use crate::range::Source;
use crate::transport::Update;
use crate::transport::network::Destination;

pub(super) const SIGNAL_BYTES: usize = size_of::<u64>();

/// An update of a signal word.
#[derive(Clone, Copy)]
pub struct Signal {
    pub address: usize,
    pub value: u64,
    /// `Store` or `Add`.
    pub op: AtomicOp,
    pub pe: i32,
}

impl Pe {
    /// Returns when the source is the caller's again, so a far PE's answer is not waited for. The
    /// network keeps the signal behind the put.
    #[inline(always)]
    pub fn put_signal(&self, put: &Transfer<Source>, signal: Signal) -> Result<()> {
        let route = self.route_put(put)?;
        let word = self.signal_word(signal)?;
        if let Some(Route { direction, remote: Target::Far(place), pe, context, .. }) = route
            && let Target::Far(word) = word
        {
            self.stats.count_bytes(Event::Signals, SIGNAL_BYTES);
            self.follow_null_stream()?;
            let update = Update { op: signal.op, value: signal.value, expected: 0 };
            let (to, update) = (Destination { pe, context }, update.at(word, SIGNAL_BYTES));
            return self.far().put_signal(to, (place, direction), update);
        }
        self.transfer(route)?;
        self.send_signal(signal, Completion::AtQuiet(put.context))
    }

    #[inline(always)]
    pub(super) fn signal_word(&self, signal: Signal) -> Result<Target> {
        self.target_word("sig_addr", signal.address, SIGNAL_BYTES, signal.pe)
    }

    #[inline(always)]
    pub(super) fn update_signal(&self, signal: Signal) -> Result<()> {
        self.send_signal(signal, Completion::OnReturn)
    }

    #[inline(always)]
    fn send_signal(&self, signal: Signal, completion: Completion) -> Result<()> {
        let Signal { address, value, op, pe } = signal;
        let (name, width) = ("sig_addr", SIGNAL_BYTES);
        let update = Atomic { op, name, address, width, value, expected: 0, pe };
        self.atomic(Event::Signals, &update, completion).map(drop)
    }
}
