//! The calls that kernels make.

use super::Table;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::program::Program;
use crate::settings::settings;

pub fn add(table: &mut Table, platform: Platform) {
    if platform == Platform::Host {
        return;
    }
    for &pes in &settings().pes {
        for group in ["query"] {
            let job = Job::new(platform, Program::Device, &[group], pes);
            table.job(format!("device::{group}"), job, Outcome::passed_quietly);
        }
    }
}
