//! Compiles the programs under `tests/` against an install tree and runs them as jobs.
//! `docs/testing.md` is the manual.

mod compile;
mod job;
mod launcher;
mod outcome;
mod platform;
mod process;
mod program;
mod settings;
mod table;

use std::process::ExitCode;

use libtest_mimic::Arguments;

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    match settings::load().and_then(|settings| table::trials(&settings.platforms)) {
        Ok(trials) => libtest_mimic::run(&arguments, trials).exit_code(),
        Err(error) => {
            eprintln!("rocshmem-suite: {error:#}");
            ExitCode::FAILURE
        }
    }
}
