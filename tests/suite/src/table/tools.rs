//! `rocshmem_info` and `rocshmem-run`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Table;
use crate::outcome::{Ended, Status};
use crate::process::{Process, Scratch, clean_command, poll};
use crate::settings::settings;

const LIMIT: Duration = Duration::from_secs(60);

pub fn add(table: &mut Table) {
    table.test("rocshmem_info::blocks", info_blocks);
    table.test("rocshmem_info::options", info_options);
    table.test("rocshmem_run::variables_and_arguments", variables_and_arguments);
    table.test("rocshmem_run::stdin_goes_to_pe_0", stdin_goes_to_pe_0);
    table.test("rocshmem_run::bad_command_lines", bad_command_lines);
    table.test("rocshmem_run::ends_job::first_failure_wins", first_failure_wins);
    table.test("rocshmem_run::ends_job::keep_going", keep_going);
    table.test("rocshmem_run::ends_job::deaf_pes_are_killed", deaf_pes_are_killed);
    table
        .test("rocshmem_run::ends_job::signals_reach_below_wrappers", signals_reach_below_wrappers);
    for (name, signal) in [
        ("INT", libc::SIGINT),
        ("TERM", libc::SIGTERM),
        ("HUP", libc::SIGHUP),
        ("QUIT", libc::SIGQUIT),
        ("USR1", libc::SIGUSR1),
        ("USR2", libc::SIGUSR2),
    ] {
        table.test(format!("rocshmem_run::forwards::{name}"), move || forwards(name, signal));
    }
}

pub fn tool(name: &str, arguments: &[&str]) -> Command {
    let mut command = clean_command(settings().prefix.join("bin").join(name));
    command.args(arguments);
    command
}

pub fn run(command: &mut Command) -> Result<Ended> {
    Ok(Process::start(command)?.finish(LIMIT))
}

/// Three PEs, each a shell running `script`.
fn shells(script: &str) -> Command {
    tool("rocshmem-run", &["-n", "3", "sh", "-c", script])
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines
}

fn info_blocks() -> Result<()> {
    let ended = run(tool("rocshmem_info", &[]).env("ROCSHMEM_MAX_NUM_TEAMS", "7"))?;
    ended.exited(0)?;
    let text = &ended.stdout;
    let rows = [("Version", "3.9.0"), ("Vendor String", "rocSHMEM_v3.9.0_IPC"), ("USE_IPC", "ON")];
    for (name, value) in rows.into_iter().chain([("HAVE_DEVICE_MALLOC_UNCACHED", "ON")]) {
        let row = format!("# {name:28}: {value:47}#");
        ensure!(text.lines().any(|line| line == row), "no row {row:?} in:\n{text}");
    }
    for wanted in ["rocSHMEM Info", "Build Configuration", "# ROCSHMEM_MAX_NUM_TEAMS=7"] {
        ensure!(text.contains(wanted), "no {wanted:?} in:\n{text}");
    }
    ensure!(!text.contains("ROCSHMEM_HEAP_SIZE"), "an unset variable is listed:\n{text}");
    Ok(())
}

fn info_options() -> Result<()> {
    for (option, status, wanted) in [
        ("--env:all", 0, "# ROCSHMEM_HEAP_SIZE="),
        ("--env:full", 0, "ROCSHMEM_BOOTSTRAP_TIMEOUT"),
        ("-h", 0, "Usage"),
        ("--help", 0, "Usage"),
        ("--unknown", 1, "Usage"),
    ] {
        let ended = run(&mut tool("rocshmem_info", &[option]))?;
        ended.exited(status)?;
        ensure!(ended.stdout.contains(wanted), "{option} prints no {wanted:?}: {ended}");
        ensure!(ended.stderr.contains(option) == (status != 0), "{option}: {ended}");
    }
    Ok(())
}

fn variables_and_arguments() -> Result<()> {
    let script = r#"echo "$RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $GROUP_RANK $1|$2""#;
    let ended = run(shells(script).args(["sh", "-n", "two words"]).env("RANK", "9"))?;
    ended.exited(0)?;
    let expected = [0, 1, 2].map(|pe| format!("{pe} {pe} 3 3 0 -n|two words"));
    ensure!(sorted_lines(&ended.stdout) == expected, "expected {expected:?}: {ended}");

    let mut jobs = BTreeSet::new();
    for count in 1..=2 {
        let ended =
            run(&mut shells("echo ${MASTER_ADDR:?} ${MASTER_PORT:?} ${TORCHELASTIC_RUN_ID:?}"))?;
        ended.exited(0)?;
        jobs.extend(ended.stdout.lines().map(str::to_owned));
        ensure!(jobs.len() == count, "each job should have one identity of its own: {jobs:?}");
    }
    Ok(())
}

fn stdin_goes_to_pe_0() -> Result<()> {
    let scratch = Scratch::new()?;
    let input = scratch.path.join("input");
    fs::write(&input, "one\ntwo\nthree\n")?;
    let ended = run(shells(r#"read line; echo "$RANK:$line""#).stdin(File::open(input)?))?;
    ensure!(sorted_lines(&ended.stdout) == ["0:one", "1:", "2:"], "{ended}");
    ended.exited(0)
}

fn bad_command_lines() -> Result<()> {
    let ended = run(&mut tool("rocshmem-run", &["-n", "2", "./no-such-program"]))?;
    ended.exited(127)?;
    ensure!(ended.stderr.contains("no-such-program"), "the program is not named: {ended}");
    let counts = ["0", "4097", "x"].map(|count| ["-n", count, "true"]);
    for arguments in counts.iter().map(|it| &it[..]).chain([&["-n", "2"][..], &["true"]]) {
        let ended = run(&mut tool("rocshmem-run", arguments))?;
        ended.exited(2)?;
        ensure!(!ended.stderr.is_empty(), "{arguments:?} is refused in silence");
    }
    Ok(())
}

/// The sleepers outlast `LIMIT`, so the launcher has to end them.
/// The sleep outlasts the time after which the launcher would have ended it.
fn keep_going() -> Result<()> {
    let killed = "kill -KILL $$";
    for (others, status) in
        [("sleep 1.5; echo alive", 0), ("exit 1", 1), ("exit 5", 137), (killed, 137)]
    {
        let script = format!("case $RANK in 0) {killed};; *) {others};; esac");
        let ended = run(&mut tool("rocshmem-run", &["-k", "-n", "3", "sh", "-c", &script]))?;
        ended.exited(status)?;
        ensure!(ended.stderr.contains("PE 0 was killed by signal 9"), "no word of PE 0: {ended}");
        let alive = ended.stdout.matches("alive").count();
        ensure!(alive == 2 * others.matches("alive").count(), "PEs were ended: {ended}");
    }
    Ok(())
}

fn first_failure_wins() -> Result<()> {
    for (failure, status) in [("exit 5", 5), ("kill -TERM $$", 128 + libc::SIGTERM)] {
        let script = format!("case $RANK in 0) exit 0;; 1) exec sleep 100;; *) {failure};; esac");
        run(&mut shells(&script))?.exited(status)?;
    }
    Ok(())
}

fn deaf_pes_are_killed() -> Result<()> {
    let ended = run(&mut shells("trap '' TERM; [ $RANK = 1 ] && exit 4; echo $$; exec sleep 100"))?;
    ended.exited(4)?;
    ensure!(!ended.stdout.is_empty(), "no PE gave its process id");
    for id in ended.stdout.lines() {
        ensure!(!fs::exists(format!("/proc/{id}"))?, "process {id} outlived its launcher");
    }
    Ok(())
}

/// The program of PE 1 is stopped, and no PE's failure ends another.
fn signals_reach_below_wrappers() -> Result<()> {
    let state = |id: &str| {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.chars().next()
    };
    let script = "sh -c 'echo $$; [ $RANK = 1 ] && kill -STOP $$; exec sleep 100'; true";
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let mut launcher =
            Process::start(&mut tool("rocshmem-run", &["-k", "-n", "3", "sh", "-c", script]))?;
        let is_ready = || {
            let ids = launcher.stdout();
            ids.lines().count() == 3 && ids.lines().any(|id| state(id) == Some('T'))
        };
        ensure!(poll(LIMIT, is_ready), "the PEs did not start");
        launcher.signal(signal);
        let ended = launcher.finish(LIMIT);
        ensure!(ended.status != Status::Hung, "signal {signal} left the launcher running");
        let are_gone = || ended.stdout.lines().all(|id| state(id).is_none_or(|it| it == 'Z'));
        ensure!(poll(LIMIT / 2, are_gone), "signal {signal} left a program running: {ended}");
    }
    Ok(())
}

fn forwards(name: &str, signal: i32) -> Result<()> {
    let script = format!(
        "trap 'echo got $RANK; exit 0' {name}; echo ready; \
         for i in $(seq 1000); do sleep 0.1; done"
    );
    let mut launcher = Process::start(&mut shells(&script))?;
    ensure!(poll(LIMIT, || launcher.stdout().lines().count() == 3), "the PEs did not start");
    launcher.signal(signal);
    let ended = launcher.finish(LIMIT);
    ensure!(sorted_lines(&ended.stdout).starts_with(&["got 0", "got 1", "got 2"]), "{ended}");
    ended.exited(0)
}
