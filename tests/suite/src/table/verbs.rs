//! The verbs plugin, on Soft-RoCE in the guest.

use super::Table;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::program::Program;
use crate::settings::settings;
use crate::{guest, link};

pub fn add(table: &mut Table, platform: Platform) {
    let first = table.trials.len();
    if platform == Platform::Host {
        add_link_checks(table);
    }
    let added = table.trials.split_off(first).into_iter();
    table.trials.extend(added.map(|trial| trial.with_ignored_flag(!guest::is_provisioned())));
}

fn add_link_checks(table: &mut Table) {
    for (name, _) in link::CHECKS {
        table.test(format!("verbs::link::{name}"), move || {
            Job::new(Platform::Host, Program::At(std::env::current_exe()?), &[], 1)
                .set("SUITE_LINK", name)
                .set("SUITE_PLUGIN", settings().prefix.join("lib/librocshmem_verbs.so").display())
                .in_guest()
                .check(Outcome::passed_quietly)
        });
    }
}
