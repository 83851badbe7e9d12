//! Starts the PEs of a job on this machine, and sees them to their end.

mod failure;
mod job;
mod launch;
mod members;
mod orphans;
mod signals;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, Command, value_parser};

use job::Job;
use launch::Launch;

// As `env` and `timeout` use them.
const LAUNCHER_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Init would refuse a larger job, but only once all its processes had started.
const MOST_PES: i64 = 4096;

const DETAILS: &str = "\
Each PE gets the variables that torchrun sets: RANK, LOCAL_RANK, WORLD_SIZE,
MASTER_ADDR, MASTER_PORT and their kin. Only PE 0 reads the standard input.
USR1 and USR2 are passed on to every PE, and INT, TERM, HUP and QUIT also to
the commands of shell scripts. If the launcher is killed, so is the whole job.

When a PE fails, the others get 1 s to end, then TERM, and 2 s later KILL.

The exit status is that of the first PE to fail, or 128 + N if signal N killed
it; 127 if PROGRAM is not found, 126 if it cannot be run, and 125 if the
launcher itself fails. With --keep-going, PEs that a signal killed do not count
if all the others succeed, or all exit with status 1.";

fn command_line() -> Command {
    let pes = Arg::new("pes")
        .short('n')
        .long("np")
        .value_name("N")
        .help("How many PEs to start")
        .required(true)
        .value_parser(value_parser!(u16).range(1..=MOST_PES));
    let keep_going = Arg::new("keep-going")
        .short('k')
        .long("keep-going")
        .help("Leave the other PEs running when one fails, so that they can recover")
        .action(ArgAction::SetTrue);
    let program = Arg::new("program")
        .value_names(["PROGRAM", "ARGS"])
        .help("What each PE runs")
        .required(true)
        .num_args(1..)
        .trailing_var_arg(true)
        .value_parser(value_parser!(OsString));
    Command::new("rocshmem-run")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Runs a rocSHMEM program as N processes on this machine")
        .after_help(DETAILS)
        .args([pes, keep_going, program])
}

fn main() -> ExitCode {
    let mut matches = command_line().get_matches();
    let pes = matches.remove_one("pes").expect("-n is required");
    let keep_going = matches.get_flag("keep-going");
    let mut words = matches.remove_many("program").into_iter().flatten();
    let program = words.next().expect("PROGRAM is required");
    ExitCode::from(run(pes, keep_going, program, words.collect()).unwrap_or_else(|error| {
        say(error);
        LAUNCHER_FAILED
    }))
}

fn run(pes: u16, keep_going: bool, program: OsString, arguments: Vec<OsString>) -> io::Result<u8> {
    let name = program.display().to_string();
    let launch = Launch::new(pes, program, arguments)?;
    let mut job = Job::new(&launch)?;
    for pe in 0..pes {
        match launch.spawn(pe) {
            Ok(pid) => job.add(pe, pid),
            Err(error) => {
                say(format_args!("cannot start {name} as PE {pe}: {error}"));
                job.terminate()?;
                return Ok(match error.kind() {
                    io::ErrorKind::NotFound => NOT_FOUND,
                    _ => CANNOT_EXECUTE,
                });
            }
        }
    }
    if keep_going { job.outlast() } else { job.supervise() }
}

/// One write, so that the PEs' output cannot split the line. A closed stderr must not stop the
/// launcher from ending the job.
fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("rocshmem-run: {message}\n").as_bytes());
}
