//! Every test: its name, its job, and what must come of it.
//!
//! A name that gives no platform, such as `packaging::`, belongs to `host`. A real GPU has the
//! tests of `hip7`, less the argument checks and start-up variants that never reach the GPU, and
//! `sim` has a share of those.

mod ahead;
mod alltoallv;
mod amd;
mod assembly;
mod bitcode;
mod card;
mod check;
mod clients;
mod containers;
mod device;
mod differential;
mod examples;
mod exhaustion;
mod failure;
mod faults;
mod hosts;
mod info;
mod interface;
mod leaks;
mod linking;
mod model;
mod mpi;
mod network;
mod ofi;
mod packaging;
mod protocols;
mod quick;
mod rust;
mod segments;
mod selftest;
mod share;
mod sim;
mod simulated;
mod sliced;
mod startup;
mod statistics;
mod tools;
mod tracing;
mod verbs;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Completion, Trial};

use crate::job::Job;
use crate::need::{Lack, Need};
use crate::outcome::Outcome;
use crate::pace::{self, Turn};
use crate::platform::Platform;
use crate::process::output_of;
use crate::program::Program;
use crate::settings::settings;
use ahead::Ahead;

/// How many tests were ignored, for each reason.
static LEFT_OUT: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

struct Test {
    trial: Trial,
    needs: Vec<Need>,
    ahead: Option<Ahead>,
}

#[derive(Default)]
struct Table {
    tests: Vec<Test>,
    /// Those of the tests that are being added.
    needs: Vec<Need>,
    /// The arguments that some test gives to a program.
    arguments: BTreeSet<String>,
}

impl Table {
    fn of(platforms: &[Platform]) -> Result<Table> {
        let mut table = Table::default();
        for &platform in platforms {
            table.needing(platform.needs(), |table| table.add_platform(platform))?;
        }
        Ok(table)
    }

    fn add_platform(&mut self, platform: Platform) -> Result<()> {
        selftest::add(self, platform);
        interface::add(self, platform);
        alltoallv::add(self, platform);
        segments::add(self, platform);
        device::add(self, platform)?;
        protocols::add(self, platform);
        examples::add(self, platform);
        self.needing(&[Need::Cargo], |table| rust::add(table, platform));
        self.needing(&[Need::Archive], |table| linking::add(table, platform));
        info::add(self, platform);
        check::add(self, platform);
        clients::add(self, platform);
        startup::add(self, platform);
        leaks::add(self, platform);
        statistics::add(self, platform);
        tracing::add(self, platform);
        sliced::add(self, platform);
        containers::add(self, platform);
        network::add(self, platform);
        ofi::add(self, platform);
        model::add(self, platform);
        exhaustion::add(self, platform);
        failure::add(self, platform)?;
        faults::add(self, platform);
        verbs::add(self, platform);
        card::add(self, platform);
        amd::add(self, platform);
        match platform {
            Platform::Host => {
                packaging::add(self);
                self.needing(&[Need::GpuCompiler, Need::HipHeaders], assembly::add);
                self.needing(&[Need::GpuCompiler, Need::Bitcode], bitcode::add);
                mpi::add(self);
                hosts::add(self);
                tools::add(self);
                self.test("suite::every_quick_test_exists", || {
                    let mut table = Table::of(&Platform::ALL)?;
                    share::apply(&mut table, &Platform::ALL)?;
                    quick::apply(&mut table, &Platform::ALL)
                });
                self.test("suite::no_group_is_left_out", || {
                    no_group_is_left_out(Program::Cases, Platform::Host)?;
                    no_group_is_left_out(Program::Faults, Platform::Host)
                });
            }
            Platform::Hip7 => self.test("suite::no_device_group_is_left_out", || {
                no_group_is_left_out(Program::Device, Platform::Hip7)?;
                no_group_is_left_out(Program::Protocol, Platform::Hip7)?;
                no_group_is_left_out(Program::ProfiledDevice, Platform::Hip7)?;
                no_group_is_left_out(Program::CheckedDevice, Platform::Hip7)
            }),
            Platform::Sim => {
                sim::add(self);
                simulated::add(self);
                differential::add(self);
            }
            Platform::Hip | Platform::Cuda => {}
        }
        Ok(())
    }

    /// The tests that `add` adds have these needs, besides those of their platforms and jobs.
    fn needing<T>(&mut self, needs: &[Need], add: impl FnOnce(&mut Table) -> T) -> T {
        let outer = self.needs.len();
        self.needs.extend(needs);
        let added = add(self);
        self.needs.truncate(outer);
        added
    }

    /// Of the tests that `add` adds, keeps those whose names contain `piece`.
    fn only(&mut self, piece: &str, add: impl FnOnce(&mut Table)) {
        let outer = self.tests.len();
        add(self);
        let added = self.tests.split_off(outer);
        self.tests.extend(added.into_iter().filter(|test| test.trial.name().contains(piece)));
    }

    /// A test that fails with a `Lack` is ignored.
    fn test(&mut self, name: impl Into<String>, run: impl FnOnce() -> Result<()> + Send + 'static) {
        let (name, needs) = (name.into(), self.needs.clone());
        let trial = Trial::ignorable_test(name.clone(), move || {
            let _turn = Turn::wait(name);
            let Err(error) = needs.into_iter().try_for_each(Need::require).and_then(|()| run())
            else {
                return Ok(Completion::Completed);
            };
            let lack = error.downcast_ref::<Lack>().filter(|lack| lack.is_excused());
            let lack = lack.ok_or_else(|| format!("{error:#}"))?;
            *LEFT_OUT.lock().unwrap().entry(lack.to_string()).or_default() += 1;
            Ok(Completion::ignored_with(lack))
        });
        self.tests.push(Test { trial, needs: self.needs.clone(), ahead: None });
    }

    /// A test that decides how to run its job.
    fn with_job(
        &mut self,
        name: impl Display,
        job: Job,
        run: impl FnOnce(Job) -> Result<()> + Send + 'static,
    ) {
        self.arguments.extend(job.arguments.iter().cloned());
        let name = format!("{}::{name}::{}pe", job.platform, job.pes);
        let (program, platform) = (job.program.clone(), job.platform);
        self.needing(&job.needs(), |table| table.test(name, || run(job)));
        self.last_may_start(Ahead::Program(Box::new(move || program.build(platform).map(drop))));
    }

    fn job(
        &mut self,
        name: impl Display,
        job: Job,
        check: impl FnOnce(&Outcome) -> Result<()> + Send + 'static,
    ) {
        self.with_job(name, job, |job| job.check(check));
    }
}

/// The tests of this run, and the needs of those that pass its filters.
pub fn select(arguments: &Arguments) -> Result<(Vec<Trial>, BTreeSet<Need>)> {
    let platforms = &settings().platforms;
    let mut table = Table::of(platforms)?;
    share::apply(&mut table, platforms)?;
    if settings().quick && arguments.filter.is_none() {
        quick::apply(&mut table, platforms)?;
    }
    let selected: Vec<_> =
        table.tests.iter().filter(|test| !arguments.is_filtered_out(&test.trial)).collect();
    ensure!(!selected.is_empty(), "the filter matches no test: `--list` shows their names");
    let needs = selected.iter().flat_map(|test| test.needs.iter().copied()).collect();
    let is_whole = selected.len() == table.tests.len() && !arguments.list && !settings().list_needs;
    if is_whole && pace::follows_the_load() {
        ahead::start(&mut table.tests);
    }
    Ok((table.tests.into_iter().map(|test| test.trial).collect(), needs))
}

pub fn list_what_was_left_out() {
    for (reason, count) in LEFT_OUT.lock().unwrap().iter() {
        println!("{count} left out: {reason}");
    }
}

fn no_group_is_left_out(program: Program, platform: Platform) -> Result<()> {
    let used = Table::of(&Platform::ALL)?.arguments;
    let mut command = Command::new(program.build(platform)?);
    command.envs(platform.hip_runtime().map(|folder| ("LD_LIBRARY_PATH", folder)));
    let listing = output_of(&mut command)?;
    let groups: BTreeSet<_> = listing.lines().filter_map(|line| line.split(' ').next()).collect();
    ensure!(!groups.is_empty(), "the program lists no cases");
    let unused: Vec<_> = groups.into_iter().filter(|&group| !used.contains(group)).collect();
    ensure!(unused.is_empty(), "no test runs {unused:?}");
    Ok(())
}
