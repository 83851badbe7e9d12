//! The accesses that a wave has issued and not waited for.
//!
//! A load takes its value as it is issued, but its register may not be used before the wait. A
//! store is seen at once by its own work-group, and *lands*, where others see it, no earlier than
//! it must: at the wait, or after some turns without one.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::isa::{Operand, RegisterSet};
use crate::memory::{Caches, Effect};

/// The counters have 6 and 4 bits, and a wave stalls when one is full.
pub const MOST_VECTOR: usize = 63;
const MOST_LDS: usize = 15;

/// The turns after which stores land unasked, and for which a flag keeps its lead over older
/// stores. That is about a millisecond on an idle GPU, in which another process can look.
const UNASKED_TURNS: u32 = 12;
const LEAD_TURNS: u32 = 12;

/// One instruction that `vmcnt` counts.
#[derive(Default)]
pub struct Access {
    pub loads: Option<Operand>,
    pub effect: Option<Effect>,
    /// It writes a few words, which could be flags.
    pub is_narrow: bool,
    pub reaches_host: bool,
    /// The wave's `trips` once it is complete.
    pub trips: u32,
}

#[derive(Default)]
pub struct Outstanding {
    vector: VecDeque<Access>,
    lds: VecDeque<Option<Operand>>,
    /// Scalar loads return in any order, so only a wait for all delivers one.
    scalar: Vec<Operand>,
    scalar_trips: u32,
    /// The destinations of all of those.
    unready: Option<RegisterSet>,
    /// Stores that a flag has overtaken. The wave stands still until they have landed.
    overtaken: Vec<Effect>,
    /// Until those land, or else the ones in `vector`. 0 if there are none.
    turns_left: u32,
    /// The longest chain of trips to peers that the wave has waited for.
    pub trips: u32,
}

/// The seeded choices of one launch.
pub struct Chance {
    pub random: Rng,
    leads_given: u32,
}

impl Chance {
    pub fn new(seed: u64) -> Chance {
        Chance { random: Rng::with_seed(seed), leads_given: 0 }
    }

    /// A lead costs real time, so they grow rarer as a launch goes on.
    fn gives_lead(&mut self) -> bool {
        let given = self.random.u32(..2 + self.leads_given / 4) == 0;
        self.leads_given += u32::from(given);
        given
    }
}

impl Outstanding {
    pub fn withholds(&self, registers: &RegisterSet) -> bool {
        self.unready.as_ref().is_some_and(|unready| unready.meets(registers))
    }

    pub fn is_stalled(&self) -> bool {
        !self.overtaken.is_empty()
    }

    pub fn issue_vector(&mut self, access: Access) {
        self.withhold(access.loads.as_ref());
        if access.effect.is_some() && self.turns_left == 0 {
            self.turns_left = UNASKED_TURNS;
        }
        self.vector.push_back(access);
    }

    pub fn issue_lds(&mut self, loads: Option<Operand>) {
        self.withhold(loads.as_ref());
        self.lds.push_back(loads);
        if self.lds.len() > MOST_LDS {
            self.wait_for_lds(MOST_LDS);
        }
    }

    pub fn issue_scalar(&mut self, loads: Operand, trips: u32) {
        self.scalar_trips = self.scalar_trips.max(trips);
        self.withhold(Some(&loads));
        self.scalar.push(loads);
    }

    /// `lgkmcnt(left)`.
    pub fn wait_for_lds(&mut self, left: usize) {
        let before = self.lds.len() + self.scalar.len();
        self.lds.drain(..self.lds.len().saturating_sub(left));
        if left == 0 {
            self.scalar.clear();
            self.trips = self.trips.max(self.scalar_trips);
        }
        if self.lds.len() + self.scalar.len() != before {
            self.list_unready();
        }
    }

    /// Whether `vmcnt(left)` would deliver a load, or anything to the host.
    pub fn delivers(&self, left: usize) -> bool {
        self.vector
            .iter()
            .rev()
            .skip(left)
            .any(|access| access.loads.is_some() || access.reaches_host)
    }

    /// `vmcnt(left)`.
    pub fn wait_for_vector(&mut self, left: usize, caches: &mut Caches, chance: &mut Chance) {
        let count = self.vector.len().saturating_sub(left);
        if count == 0 {
            return;
        }
        self.land(count, caches, chance);
        self.trips = self.vector.drain(..count).fold(self.trips, |most, it| most.max(it.trips));
        self.list_unready();
    }

    /// Called once in each of the wave's turns, whatever its state.
    pub fn pass_turn(&mut self, caches: &mut Caches, chance: &mut Chance) {
        if self.turns_left == 0 {
            return;
        }
        self.turns_left -= 1;
        if self.turns_left == 0 && self.is_stalled() {
            self.overtaken.drain(..).for_each(|effect| caches.land(effect));
            self.turns_left = UNASKED_TURNS;
        } else if self.turns_left == 0 {
            self.land(self.vector.len(), caches, chance);
        }
    }

    /// Lands the oldest `count` accesses, in a seeded order.
    fn land(&mut self, count: usize, caches: &mut Caches, chance: &mut Chance) {
        let (mut effects, mut flags) = (Vec::new(), Vec::new());
        for access in self.vector.range_mut(..count) {
            let Some(effect) = access.effect.take() else { continue };
            if access.is_narrow && !effects.is_empty() {
                flags.push(effects.len());
            }
            effects.push(effect);
        }
        let flag = chance
            .random
            .choice(flags)
            .filter(|_| chance.gives_lead())
            .map(|index| effects.swap_remove(index));
        chance.random.shuffle(&mut effects);
        match flag {
            Some(flag) => {
                caches.land(flag);
                self.overtaken.append(&mut effects);
                self.turns_left = LEAD_TURNS;
            }
            None => effects.into_iter().for_each(|effect| caches.land(effect)),
        }
    }

    fn withhold(&mut self, operand: Option<&Operand>) {
        if let Some(operand) = operand {
            self.unready.get_or_insert_default().add(operand);
        }
    }

    fn list_unready(&mut self) {
        self.unready = None;
        let vector = self.vector.iter().filter_map(|access| access.loads.as_ref());
        for operand in vector.chain(self.lds.iter().flatten()).chain(&self.scalar) {
            self.unready.get_or_insert_default().add(operand);
        }
    }
}
