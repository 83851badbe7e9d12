//! Engines on links whose packets move, and whose peers poll, only when a test says so.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rocshmem_plugin::{Abilities, Key};

use super::engine::{Engine, Exposed};
use super::local::LocalMut;
use super::mover::Mover;
use super::operation::Operation;
use super::stamp::Stamp;
use super::test_link::{Fabric, TestLink};
use crate::abi::AtomicOp;

/// In words, as are all places and lengths here.
const DIRECT_FROM: usize = 16;
const PAGE: usize = 1024;

type Words = Box<[Cell<u64>]>;

fn words(values: impl IntoIterator<Item = u64>) -> Words {
    values.into_iter().map(Cell::new).collect()
}

fn values(words: &[Cell<u64>]) -> Vec<u64> {
    words.iter().map(Cell::get).collect()
}

fn range(words: &[Cell<u64>]) -> LocalMut<'static> {
    // SAFETY: a job keeps its words for as long as its engines.
    unsafe { LocalMut::from_raw(words.as_ptr() as usize, size_of_val(words), true) }
}

struct Job {
    engines: Vec<Engine>,
    fabric: Arc<Mutex<Fabric>>,
    heaps: Vec<Words>,
    buffers: Vec<Words>,
    fences: u64,
}

impl Job {
    /// A wire holds `depth` packets.
    fn new(size: usize, heap: usize, depth: usize) -> Job {
        let (fabric, direct_from) = (Arc::default(), 8 * DIRECT_FROM);
        let abilities = Abilities { direct_from, any_host_memory: true, ..Abilities::default() };
        let heaps: Vec<Words> = (0..size).map(|_| words(vec![0; heap])).collect();
        let exposed =
            |heap: &Words| Some(Exposed { base: range(heap).address(), key: Key([0; 2]) });
        let engine = |rank| {
            let (link, mover) = (TestLink::new(rank, &fabric, depth), Mover::new(None).unwrap());
            let mut engine =
                Engine::new(Box::new(link), abilities, mover, heaps.iter().map(exposed));
            engine.regions.push(Some(range(&heaps[rank])));
            engine
        };
        let engines = (0..size).map(engine).collect();
        Job { engines, fabric, heaps, buffers: Vec::new(), fences: 0 }
    }

    fn take(&mut self, [from, to]: [usize; 2], operation: Operation<'static>, is_announced: bool) {
        let stamp = Stamp { fences: self.fences, is_announced, ..Stamp::default() };
        self.engines[from].take(to, operation, stamp).unwrap();
    }

    fn buffer(&mut self, length: usize, value: u64) -> LocalMut<'static> {
        self.buffers.push(words(vec![value; length]));
        range(self.buffers.last().unwrap())
    }

    fn put(&mut self, pair: [usize; 2], at: usize, length: usize, value: u64) {
        self.put_as(pair, at, length, value, false);
    }

    fn put_as(&mut self, pair: [usize; 2], at: usize, length: usize, value: u64, announced: bool) {
        let source = self.buffer(length, value).readable();
        self.take(pair, Operation::Put { place: 8 * at as u64, source }, announced);
    }

    fn add(&mut self, pair: [usize; 2], at: usize, value: u64) {
        let (place, op) = (8 * at as u64, AtomicOp::Add);
        let add = Operation::Atomic { place, op, width: 8, value, expected: 0, old: None };
        self.take(pair, add, false);
    }

    fn step(&mut self, pe: usize) -> bool {
        let engine = &mut self.engines[pe];
        let moved = engine.receive().unwrap() | engine.start_queued().unwrap();
        engine.flush().unwrap();
        moved
    }

    /// Everything that has been sent arrives, but for what goes to `stalled`, and is dealt with.
    fn trip(&mut self, stalled: Option<usize>) -> bool {
        self.engines.iter_mut().for_each(|engine| engine.flush().unwrap());
        let mut fabric = self.fabric.lock();
        let wires: Vec<_> = fabric.wires.keys().copied().collect();
        for (from, to) in wires.into_iter().filter(|wire| Some(wire.1) != stalled) {
            while fabric.deliver(from, to) {}
        }
        drop(fabric);
        (0..self.engines.len()).filter(|&pe| self.step(pe)).count() != 0
    }

    fn finish(&mut self, stalled: Option<usize>) {
        while self.trip(stalled) {}
    }

    fn is_complete(&self, [from, to]: [usize; 2]) -> bool {
        self.engines[from].ended(to) == self.engines[from].peers[to].taken
    }
}

const PAIR: [usize; 2] = [0, 1];

#[test]
fn puts_and_their_signals_all_arrive_in_one_trip() {
    for (is_announced, is_relaxed, writes) in
        [(true, false, 256), (false, true, 256), (false, false, 1)]
    {
        let mut job = Job::new(2, 1 + 256 * PAGE, 1024);
        job.engines[0].all_puts_are_announced = is_relaxed;
        for page in 0..256 {
            job.put_as(PAIR, 1 + page * PAGE, PAGE, 1 + page as u64, is_announced);
            job.add(PAIR, 0, 1);
        }
        assert_eq!(job.fabric.lock().transfers_on(0, 1), writes);
        job.trip(None);
        let heap = values(&job.heaps[1]);
        assert_eq!(heap[0], 256);
        assert!(heap[1..].chunks(PAGE).zip(1..).all(|(page, value)| page == [value; PAGE]));
        assert!(!job.is_complete(PAIR));
        job.trip(None);
        assert!(job.is_complete(PAIR));
    }
}

#[test]
fn writes_wait_once_behind_a_small_put_and_then_go_to_the_link() {
    let mut job = Job::new(2, PAGE, 1024);
    job.put(PAIR, 0, 1, 1);
    (0..100).for_each(|value| job.put(PAIR, 0, PAGE, value));
    job.trip(None);
    assert_eq!((job.heaps[1][0].get(), job.fabric.lock().transfers_on(0, 1)), (7, 0));
    job.trip(None);
    assert_eq!(job.fabric.lock().transfers_on(0, 1), 92);
}

#[test]
fn a_stalled_peer_holds_up_only_its_own_traffic() {
    let mut job = Job::new(3, 2 * PAGE, 8);
    for round in 1..=200 {
        for pair in [[0, 1], [0, 2]] {
            job.put(pair, PAGE, PAGE, round);
            job.add(pair, 0, 1);
        }
        job.finish(Some(1));
        assert!(job.is_complete([0, 2]) && !job.is_complete([0, 1]));
        assert_eq!([0, PAGE].map(|at| job.heaps[2][at].get()), [round; 2]);
    }
    assert_eq!(job.engines[0].awaited(), [1]);
    job.finish(None);
    assert_eq!(values(&job.heaps[1]), values(&job.heaps[2]));
    assert_eq!(job.engines[0].queue_bytes, 0);
}

#[test]
fn a_queue_keeps_a_copy_and_an_answer_can_be_diverted() {
    let mut job = Job::new(2, 4, 1);
    job.put(PAIR, 0, 1, 5);
    job.step(0);
    let chunk = job.buffer(2, 7);
    job.take(PAIR, Operation::PutCopy { place: 8, source: chunk.readable() }, false);
    job.take(PAIR, Operation::GetCopy { place: 0, dest: chunk }, false);
    // SAFETY: the copy lasts until the job has finished.
    let copy = unsafe { job.engines[0].divert(1, chunk) };
    job.buffers[1].iter().for_each(|word| word.set(9));
    job.finish(None);
    assert_eq!([values(&job.heaps[1]), values(&job.buffers[1])], [vec![5, 7, 7, 0], vec![9, 9]]);
    copy.copy_to(chunk);
    assert_eq!(values(&job.buffers[1]), [5, 7]);
}

#[test]
fn a_pe_of_1024_knows_only_the_peers_with_which_it_has_traffic() {
    const SIZE: usize = 1024;
    let mut job = Job::new(SIZE, 16, 8);
    for from in 0..SIZE {
        for nth in 0..8 {
            for (at, to) in [(nth, from + 1 + nth), (8 + nth, from + SIZE - 1 - nth)] {
                job.put([from, to % SIZE], at, 1, 1 + from as u64);
                job.engines[from].flush().unwrap();
            }
        }
    }
    job.finish(None);
    assert_eq!(job.fabric.lock().wires.len(), 16 * SIZE);
    for (engine, heap) in job.engines.iter().zip(&job.heaps) {
        assert!(engine.awaited().is_empty() && !values(heap).contains(&0));
        assert_eq!(engine.peers.known().len(), 16);
    }
}

#[test]
fn a_write_is_complete_only_once_a_frame_behind_it_is_confirmed() {
    let mut job = Job::new(2, PAGE, 8);
    job.put(PAIR, 0, PAGE, 1);
    job.engines[0].peers[1].silent_since = Some(Instant::now());
    job.fabric.lock().deliver(0, 1);
    job.step(0);
    assert!(!job.is_complete(PAIR));
    assert_eq!(job.engines[0].peers[1].silent_since, None, "its end is a sign of life");
    job.finish(None);
    assert!(job.is_complete(PAIR));
}

#[test]
fn a_target_that_must_poll_for_a_read_gets_a_frame_with_it() {
    for needs_target in [false, true] {
        let mut job = Job::new(2, PAGE, 8);
        job.engines[0].abilities.reads_need_target = needs_target;
        let dest = job.buffer(PAGE, 0);
        job.take(PAIR, Operation::Get { place: 0, dest }, false);
        job.step(0);
        while job.fabric.lock().deliver(0, 1) {}
        assert_eq!(job.step(1), needs_target);
    }
}

#[test]
fn giving_a_peer_up_ends_its_operations_and_says_so() {
    let mut job = Job::new(2, PAGE, 2);
    (0..9).for_each(|value| job.put(PAIR, 0, PAGE, value));
    job.engines[0].abandon(1);
    job.finish(None);
    assert!(job.is_complete(PAIR));
    assert_eq!((job.engines[0].lost, job.engines[0].queue_bytes), (Some(1), 0));
    assert_eq!(job.heaps[1][0].get(), 1, "what was queued has been dropped");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Act {
    Put {
        at: usize,
        length: usize,
        is_announced: bool,
    },
    Get {
        at: usize,
        length: usize,
    },
    Add {
        at: usize,
    },
    Fence,
    /// One packet from this PE arrives.
    Deliver(usize),
    Step(usize),
}

const HEAP: usize = 96;

fn acts() -> impl Strategy<Value = Vec<Act>> {
    let at = || 0..HEAP - 2 * DIRECT_FROM;
    let length = || prop_oneof![1..4_usize, DIRECT_FROM..2 * DIRECT_FROM];
    let act = prop_oneof![
        6 => (at(), length(), any::<bool>())
            .prop_map(|(at, length, is_announced)| Act::Put { at, length, is_announced }),
        1 => (at(), length()).prop_map(|(at, length)| Act::Get { at, length }),
        4 => at().prop_map(|at| Act::Add { at }),
        1 => Just(Act::Fence),
        10 => (0..2_usize).prop_map(Act::Deliver),
        6 => (0..2_usize).prop_map(Act::Step),
    ];
    prop::collection::vec(act, 0..150)
}

impl Job {
    /// `value` is what a put or an atomic of PE 0's writes to PE 1.
    fn act(&mut self, act: Act, value: u64) {
        match act {
            Act::Put { at, length, is_announced } => {
                self.put_as(PAIR, at, length, value, is_announced)
            }
            Act::Get { at, length } => {
                let dest = self.buffer(length, 0);
                self.take(PAIR, Operation::Get { place: 8 * at as u64, dest }, false)
            }
            Act::Add { at } => self.add(PAIR, at, value),
            Act::Fence => self.fences += 1,
            Act::Deliver(from) => _ = self.fabric.lock().deliver(from, 1 - from),
            Act::Step(pe) => _ = self.step(pe),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn operations_on_the_same_bytes_take_effect_in_order(acts in acts(), depth in 1..12_usize) {
        let (mut job, mut model) = (Job::new(2, HEAP, depth), [0; HEAP]);
        for (value, act) in (1..).zip(acts) {
            job.act(act, value);
            match act {
                Act::Put { at, length, .. } => model[at..][..length].fill(value),
                Act::Add { at } => model[at] += value,
                // It may see later puts, so none follows until it has ended.
                Act::Get { at, length } => {
                    job.finish(None);
                    prop_assert_eq!(values(job.buffers.last().unwrap()), &model[at..][..length]);
                }
                _ => {}
            }
            prop_assert!(!job.is_complete(PAIR) || values(&job.heaps[1]) == model);
        }
        job.finish(None);
        prop_assert!(job.is_complete(PAIR) && values(&job.heaps[1]) == model);
    }

    /// Each operation has words of its own here, which show whether it has taken effect.
    #[test]
    fn only_announced_data_passes_and_only_atomics_since_the_last_fence(
        acts in acts(),
        depth in 1..12_usize,
    ) {
        let mut job = Job::new(2, HEAP + acts.len() * 2 * DIRECT_FROM, depth);
        let mut issued = Vec::new();
        for (at, act) in (0..).step_by(2 * DIRECT_FROM).zip(acts) {
            let (own, is_atomic, may_pass) = match act {
                Act::Put { length, is_announced, .. } => {
                    let may_pass = is_announced && length >= DIRECT_FROM;
                    (Act::Put { at, length, is_announced }, false, may_pass)
                }
                Act::Add { .. } => (Act::Add { at }, true, false),
                other => (other, false, false),
            };
            job.act(own, 1);
            if matches!(own, Act::Put { .. } | Act::Add { .. }) {
                issued.push((at, is_atomic, may_pass, job.fences));
            }
            // The fences before the first that is missing, and whether all that are are atomics.
            let mut missing = None;
            for &(at, is_atomic, may_pass, fences) in &issued {
                match (job.heaps[1][at].get(), &mut missing) {
                    (0, missing) => missing.get_or_insert((fences, true)).1 &= is_atomic,
                    (_, Some(missing)) => prop_assert!(may_pass && *missing == (fences, true)),
                    _ => {}
                }
            }
        }
    }

    /// Each call is given by how many later ones began before it returned.
    #[test]
    fn records_share_a_group_only_if_their_calls_overlapped(
        overlaps in prop::collection::vec(0..6_u64, 1..40),
    ) {
        let (mut order, mut group) = (super::order::Order::default(), Vec::new());
        for (ticket, later) in (0..).zip(overlaps) {
            let stamp = Stamp { ticket, overlaps_until: ticket + 1 + later, ..Stamp::default() };
            let may_join = !group.is_empty() && group.iter().all(|&until| ticket < until);
            prop_assert_eq!(order.add_put(1, &stamp), may_join);
            if !may_join {
                group.clear();
            }
            group.push(stamp.overlaps_until);
        }
        prop_assert!(!order.add_put(1, &Stamp::default()), "the host's calls join none");
    }
}
