//! A PE is killed, and every other says so.
//!
//! `random_death` kills a random PE of a mixed workload, 1 to 64 ms after it has entered or left
//! init: by `SIGKILL` from the runner, or by a crash. Under `mpirun` it does so only after init. A
//! failure prints its seed, and each test prints the longest time from a death to the last exit.
//! `ROCSHMEM_TEST_FAULT_RUNS=2000` makes 1,000 runs on the host, and 1,000 on the stand-in.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::super::{Table, failure};
use super::{Site, died_saying};
use crate::carrier::Carrier;
use crate::outcome::{Outcome, Status};
use crate::platform::Platform::{self, Hip7, Host, Sim};
use crate::process::{Process, poll};
use crate::settings::settings;

pub fn add(table: &mut Table, platform: Platform, carrier: Carrier) {
    if platform == Sim {
        add_spinning(table, Site { platform, carrier, hosts: "aa" });
        add_spinning(table, Site { platform, carrier, hosts: "aaaaaaaa" });
    } else if platform != Host {
        add_spinning(table, Site { platform, carrier, hosts: "aaa" });
    }
    if platform == Hip7 || platform.is_real_gpu() {
        add_spinning(table, Site { platform, carrier, hosts: "aab" });
    }
    // Each with its share of every 50 runs. A start under `mpirun` is slow.
    let sites: &[_] = match platform {
        Host => &[("aaa", 10), ("aaaaa", 8), ("aaaaaaa", 4), ("aabbc", 3)],
        Hip7 => &[("aaa", 11), ("aaaaa", 11), ("aab", 2), ("abb", 1)],
        _ => &[],
    };
    for &(hosts, share) in sites {
        let site = Site { platform, carrier, hosts };
        let runs = (settings().fault_runs * share).div_ceil(50);
        table.with_job(site.name("ends_job::random_death"), site.job("workload"), move |_| {
            kill_at_random(site, runs)
        });
    }
}

fn add_spinning(table: &mut Table, site: Site) {
    for (first, others) in [("kernel_wait", "kernel_barrier"), ("kernel_reduce", "kernel_reduce")] {
        let job = failure::leaving(site.job("departure"), "kill", first, others);
        table.job(site.name(&format!("ends_job::kill_during_{first}")), job, move |outcome| {
            all_blame(outcome, site, site.hosts.len() - 1, libc::SIGKILL, false)
        });
    }
}

/// One run of the seeded test.
#[derive(Clone, Copy, Debug)]
struct Death {
    seed: u64,
    victim: usize,
    /// The delay counts from its start.
    phase: &'static str,
    delay: Duration,
    /// What the PE raises itself. Without it the runner sends SIGKILL.
    crash: Option<i32>,
}

impl Death {
    fn draw(site: Site, seed: u64) -> Death {
        let below = |limit: usize, what: &str| {
            let mut hasher = DefaultHasher::new();
            (seed, site.hosts, what).hash(&mut hasher);
            hasher.finish() as usize % limit
        };
        // The runner's child is then `mpirun`, and only that can end a PE that is in `MPI_Init`.
        let is_direct = !site.spans_nodes() || !site.carrier.is_mpi();
        let can_kill = is_direct && site.carrier != Carrier::SoftRoce;
        let crashes = [libc::SIGKILL, libc::SIGSEGV, libc::SIGABRT];
        Death {
            seed,
            victim: below(site.hosts.len(), "victim"),
            phase: if is_direct && below(3, "phase") == 0 { "init" } else { "work" },
            // From 1 to 64 ms, each doubling as likely as the next.
            delay: Duration::from_secs_f64(1e-3 * (below(600, "delay") as f64 / 100.0).exp2()),
            crash: crashes.get(below(if can_kill { 6 } else { 3 }, "crash")).copied(),
        }
    }

    fn strike(self, pes: &mut [Process]) {
        if self.crash.is_none() {
            let (victim, line) = (&mut pes[self.victim], format!("reached {}", self.phase));
            poll(Duration::from_secs(150), || {
                victim.stdout().contains(&line) || victim.status().is_some()
            });
            std::thread::sleep(self.delay);
            victim.signal(libc::SIGKILL);
        }
    }
}

fn kill_at_random(site: Site, runs: u64) -> Result<()> {
    let (mut slowest, mut in_init, mut unmet) = ((Duration::ZERO, 0), 0, 0);
    for seed in (settings().fault_seed..).take(runs as usize) {
        let death = Death::draw(site, seed);
        let job = site
            .job("workload")
            .set("ROCSHMEM_BOOTSTRAP_TIMEOUT", if death.phase == "init" { 3 } else { 300 })
            .set("SUITE_SEED", death.seed)
            .set("SUITE_VICTIM", death.victim)
            .set("SUITE_PHASE", death.phase)
            .set("SUITE_DELAY", death.delay.as_micros())
            .set("SUITE_CRASH", death.crash.unwrap_or(0))
            .meanwhile(move |pes| death.strike(pes));
        let check = |outcome: &Outcome| {
            let signal = death.crash.unwrap_or(libc::SIGKILL);
            all_blame(outcome, site, death.victim, signal, death.phase == "init")?;
            in_init += u32::from(outcome.says(&["rocshmem_init"]));
            match outcome.says(&["ROCSHMEM_BOOTSTRAP_TIMEOUT"]) {
                true => unmet += 1,
                false => slowest = slowest.max((outcome.aftermath, seed)),
            }
            Ok(())
        };
        job.check(check).with_context(|| format!("{death:?}"))?;
    }
    println!(
        "{} on {}: {runs} deaths, {in_init} in init, of which {unmet} before all had met; \
         otherwise the last PE had ended after {:.2?} at most (seed {})",
        site.platform, site.hosts, slowest.0, slowest.1
    );
    Ok(())
}

/// A PE that dies before it has met another looks late to that one, which knows no host for it.
fn all_blame(outcome: &Outcome, site: Site, victim: usize, signal: i32, early: bool) -> Result<()> {
    let strangers = [
        format!("timed out waiting for PEs [{victim}]"),
        format!("timed out waiting for PE {victim} "),
        format!("PE {victim} has died"),
    ];
    for (pe, ended) in outcome.processes.iter().enumerate() {
        if pe == victim {
            ensure!(ended.status == Status::Signal(signal), "PE {pe} should die of {signal}");
        } else if !(early && strangers.iter().any(|line| died_saying(ended, &[line]).is_ok())) {
            died_saying(ended, &[format!("{} has died", site.describe(victim))])?;
        }
    }
    ensure!(outcome.launcher.iter().all(|it| it.status != Status::Hung), "the launcher hung");
    ensure!(outcome.litter.is_empty(), "files were left behind: {:?}", outcome.litter);
    Ok(())
}
