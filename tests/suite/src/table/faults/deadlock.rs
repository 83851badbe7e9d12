//! Seeded jobs that must be ended as deadlocked, and jobs that look the same but are only slow.
//! All of a platform's run at once, since they mostly sleep.
//!
//! A deadlocked job must end within its limit, and say who waits for what. A slow one must succeed,
//! with any open capture intact. Where another wave of the waiting block or another process ends
//! the wait, it must also get one warning. Every 50 of `ROCSHMEM_TEST_FAULT_RUNS` draw one set of
//! jobs.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::super::Table;
use super::{Site, died_saying};
use crate::carrier::Carrier;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform::{self, Host, Sim};
use crate::settings::settings;

/// `ROCSHMEMX_ERROR_STATE` and `ROCSHMEMX_ERROR_PEER`.
const STATE: u32 = 2;
const PEER: u32 = 4;

/// A place, and the words with which the verdict says that a PE is there.
type Place = (&'static str, &'static str);

const VARIABLE: &str = "to be >= 42; it is 41";
const HOST_WAITS: [Place; 3] =
    [("wait", VARIABLE), ("wait_set", "one of 3"), ("stream_wait", VARIABLE)];
const GPU_WAITS: [Place; 3] = [
    ("stream_wait", "in rocshmem_signal_wait_until_on_stream for the variable"),
    ("kernel_wait", "in a wait in a kernel for the variable"),
    ("kernel_wait_set", "one of 3"),
];
const DEPARTURES: [Place; 2] = [("finalize", "called rocshmem_finalize"), ("exit", "exited")];

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The PEs are in collectives that never meet.
    Crossed,
    UnequalSplits,
    /// The PEs wait for one that has left or is in finalize.
    Abandoned,
    /// HIP maps a registration's memory behind a kernel that waits.
    Registration,
    /// Second threads wait for the GPU, close to the top of their stacks.
    InThreads,
    /// It is one of these that ends the waits.
    Late(&'static [&'static str]),
}

pub fn add(table: &mut Table, platform: Platform, carrier: Carrier) {
    use Kind::*;
    const THREADS: Kind = Late(&["second_thread", "input"]);
    const MAIN: Kind = Late(&["sleep", "computation"]);
    const KERNEL: Kind = Late(&["kernel"]);
    const BLOCK: Kind = Late(&["working_block"]);
    const HOST_FUNCTION: Kind = Late(&["host_function"]);
    let (near, far): (&[Kind], &[Kind]) = match platform {
        Host => (
            &[
                Crossed,
                UnequalSplits,
                Abandoned,
                THREADS,
                MAIN,
                Late(&["alarm"]),
                Late(&["outsider"]),
            ],
            &[Crossed, UnequalSplits, Abandoned, THREADS],
        ),
        Sim => (
            &[
                Crossed,
                Abandoned,
                KERNEL,
                Late(&["host_function", "bare_sleep"]),
                Registration,
                InThreads,
            ],
            &[],
        ),
        _ => (
            &[Crossed, Abandoned, KERNEL, KERNEL, THREADS, MAIN, BLOCK, HOST_FUNCTION, InThreads],
            &[Crossed, Abandoned],
        ),
    };
    for (hosts, kinds) in [("aaa", near), ("aab", far)] {
        let site = Site { platform, carrier, hosts };
        if !kinds.is_empty() {
            let name = site.name("ends_job::random_waits");
            table.arguments.insert("late".into());
            table.with_job(name, site.job("deadlock"), move |_| run_all(site, kinds));
        }
    }
}

fn run_all(site: Site, kinds: &[Kind]) -> Result<()> {
    let seeds = (settings().fault_seed..).take(settings().fault_runs.div_ceil(50) as usize);
    seeds.into_iter().try_for_each(|seed| {
        let run = |index: usize| {
            let mut random = Rng::with_seed(seed << 8 | index as u64);
            // Neighbours in the list differ in this, whatever else is drawn.
            let variant = (seed + index as u64) % 2 == 1;
            match kinds[index] {
                Kind::Late(causes) => run_late(site, causes, variant, &mut random),
                kind => run_deadlock(site, &draw(site, kind, &mut random), variant),
            }
            .with_context(|| format!("{:?}, with the seed {seed}", kinds[index]))
        };
        std::thread::scope(|threads| {
            let jobs: Vec<_> = (0..kinds.len()).map(|i| threads.spawn(move || run(i))).collect();
            jobs.into_iter().try_for_each(|job| job.join().expect("a check panicked"))
        })
    })
}

/// Valgrind parks threads in its own way, which looks like waiting for input.
fn idle_job(site: Site, scenario: &str) -> Job {
    site.job(scenario).sleeps().valgrind(false)
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A place for each of three PEs.
fn draw(site: Site, kind: Kind, random: &mut Rng) -> [Place; 3] {
    let on_gpu = site.platform != Host;
    // Across nodes an exit waits in `MPI_Finalize`, and so shares the job's end.
    let departure = pick(random, &DEPARTURES[..2 - usize::from(site.spans_nodes())]);
    let mut places = match kind {
        Kind::UnequalSplits => {
            let [short, whole] = [("short_split", "size 2"), ("split", "size 3")];
            return [short, whole, whole];
        }
        Kind::InThreads => return [("thread_wait", GPU_WAITS[0].1); 3],
        Kind::Registration => {
            let peer = ("register", "of the world team");
            [("held_register", "symmetric registration waits for that kernel"), peer, peer]
        }
        Kind::Crossed => {
            // Across nodes a host thread does all collectives, and one node sees only the next.
            let name = |words| if site.spans_nodes() { "in a collective of" } else { words };
            let mut world = (pick(random, &["barrier", "reduce"]), name("of the world team"));
            let mut team = ("team_barrier", name("of a team of 3"));
            if on_gpu {
                team = ("stream_team_barrier", name("in rocshmem_barrier_on_stream"));
                let in_kernel = ("kernel_barrier", name("in a barrier or sync in a kernel"));
                world = pick(random, &[world, in_kernel]);
            }
            [world, team, pick(random, &[world, team])]
        }
        _ if on_gpu => {
            let queued = [("queued_stream_wait", VARIABLE), ("queued_kernel_wait", VARIABLE)];
            let other = pick(random, &[HOST_WAITS[0], queued[0], queued[1]]);
            [departure, pick(random, &GPU_WAITS), other]
        }
        _ => [departure, pick(random, &HOST_WAITS), pick(random, &HOST_WAITS)],
    };
    random.shuffle(&mut places);
    places
}

fn run_deadlock(site: Site, places: &[Place; 3], returns: bool) -> Result<()> {
    let left = places.iter().position(|place| DEPARTURES.contains(place));
    let job = idle_job(site, "deadlock").set("SUITE_PLACES", places.map(|place| place.0).join(" "));
    let job = match places.iter().any(|place| place.0 == "register") {
        true => job.set("ROCSHMEM_HEAP_ALLOCATOR_TYPE", "vmm_posix"),
        false => job,
    };
    // Each PE dies of an alarm if it is still there after so many seconds.
    let job = job.set("SUITE_LIMIT", 15);
    job.set("SUITE_RETURNS", u8::from(returns)).check(|outcome| {
        for (pe, ended) in outcome.processes.iter().enumerate() {
            let line = if places[pe].0 == "exit" {
                ended.exited(0)?;
                continue;
            } else if returns {
                ended.exited(0)?;
                let (kind, blamed) = left.map_or((STATE, pe), |left| (PEER, left));
                let start = format!("kind {kind} for PE {blamed}: ");
                ensure!(ended.stdout.contains(&start), "PE {pe} should say {start:?}");
                &ended.stdout
            } else {
                died_saying(ended, &["deadlock"])?;
                &ended.stderr
            };
            for (waiter, (_, words)) in places.iter().enumerate() {
                let part = part_about(line, waiter).with_context(|| format!("no PE {waiter}"))?;
                ensure!(part.contains(words), "{words:?} is not in {part:?}");
            }
        }
        Ok(())
    })
}

/// What the verdict in `line` says of `pe`, alone or among its neighbours.
fn part_about(line: &str, pe: usize) -> Option<&str> {
    let (_, verdict) = line.split_once("no PE can go on: PE")?;
    verdict.split("; PE").find(|part| match part.split(' ').collect::<Vec<_>>()[..] {
        ["s", first, "to", last, ..] => (first..=last).contains(&&*pe.to_string()),
        ["", only, ..] => only == pe.to_string(),
        _ => false,
    })
}

/// With `on_host`, only host threads wait, and a slow kernel is all that the GPU has.
fn run_late(site: Site, causes: &[&str], on_host: bool, random: &mut Rng) -> Result<()> {
    let cause = pick(random, causes);
    let on_gpu = site.platform == Sim || site.platform != Host && !(on_host && cause == "kernel");
    let choices = if on_gpu { &GPU_WAITS[..] } else { &HOST_WAITS[..2] };
    let places = [(); 3].map(|()| pick(random, choices).0).join(" ");
    // Longer than a verdict takes.
    let pause = if site.platform == Host { 7_000 } else { 13_000 };
    let job = idle_job(site, "late").set("SUITE_PLACES", places).set("SUITE_CAUSE", cause);
    let job = job.set("SUITE_PAUSE", pause);
    let warned_once = |outcome: &Outcome| {
        outcome.passed()?;
        let lines: Vec<_> = outcome.processes.iter().flat_map(|it| it.stderr.lines()).collect();
        ensure!(lines.len() == 1, "the job should get one warning");
        outcome.said(&["possible deadlock, still waiting: PE", "to be >= 42"])
    };
    // The library cannot see that these will act, nor that they will not.
    match cause {
        "outsider" => job.set("ROCSHMEM_END_DEADLOCKS", 0).check(warned_once),
        "working_block" => job.check(warned_once),
        _ => job.check(Outcome::passed_quietly),
    }
}
