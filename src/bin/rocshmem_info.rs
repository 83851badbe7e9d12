//! Prints the library's version and build, the platforms it finds and its environment variables,
//! or checks the machine.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use clap::{Arg, ArgAction, Command, value_parser};
use rocshmem::check;
use rocshmem::config::{self, Config, EnvListing, Unreadable};
use rocshmem::info;
use rustix::process::{Pid, WaitOptions, waitpid};

const USAGE: &str = "\
Usage: rocshmem_info [OPTION]
       rocshmem_info --check [-n PES] [--timeout SECONDS]

Shows how the library was built; the platforms, devices, peer access, backends
and MPI that it finds here; and which of its environment variables are set. It
needs no GPU.

Options:
  --env:all       List every variable, set or not
  --env:full      List every variable with its help and default
  --env:markdown  Print only the variables' documentation page
  -h, --help      Print this help

--check starts a PE on each GPU, and at least two. It tries puts, gets, atomics,
signals and each collective protocol between all pairs, and measures the links.
If something fails, it says where and what to look at, and exits with status 1.

  -n PES             Start so many PEs, which take the GPUs in turn
  --timeout SECONDS  When a step counts as hung: 10, and longer for start-up
";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1).map(|it| it.display().to_string()));
    if arguments == [check::PE_ARGUMENT] {
        return check::serve();
    }
    if arguments.iter().any(|it| it == "--check") {
        return run_check(&arguments);
    }
    let mut listing = EnvListing::Modified;
    for argument in &arguments {
        match argument.as_str() {
            "--env:all" => listing = EnvListing::All,
            "--env:full" => listing = EnvListing::Full,
            "--env:markdown" => return print(&config::markdown()),
            "-h" | "--help" => return print(USAGE),
            unknown => {
                eprintln!("rocshmem_info: unknown option '{unknown}'");
                print(USAGE);
                return ExitCode::FAILURE;
            }
        }
    }
    let (config, complaints) = Config::from_env();
    for complaint in complaints {
        eprintln!("rocshmem_info: {complaint}");
    }
    if let Some(Unreadable { name, value, problem }) = &config.unreadable {
        eprintln!("rocshmem_info: {name}={value} {problem}, so init fails");
    }
    let report = in_child(|| info::report(&config)).unwrap_or_else(|why| {
        info::report_without_machine(&format!("the look at the GPU runtimes and MPI failed: {why}"))
    });
    print(&format!("{report}\n{}", config::listing(listing)))
}

fn run_check(arguments: &[String]) -> ExitCode {
    let number =
        |name: &'static str, range| Arg::new(name).value_parser(value_parser!(u64).range(range));
    let command = Command::new("rocshmem_info").no_binary_name(true).override_help(USAGE).args([
        Arg::new("check").long("check").action(ArgAction::SetTrue),
        number("PES", 2..=check::MOST_PES as u64).short('n').long("np"),
        number("SECONDS", 1..=86_400).long("timeout").default_value("10"),
    ]);
    let matches = command.get_matches_from(arguments);
    let number = |name| matches.get_one::<u64>(name).copied();
    check::run(check::Options {
        pes: number("PES").map(|pes| pes as usize),
        timeout: Duration::from_secs(number("SECONDS").expect("it has a default")),
    })
}

/// A runtime may abort on a machine that is badly set up, which is when this tool is needed.
fn in_child(work: impl FnOnce() -> String) -> io::Result<String> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: the process has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let failed = writer.write_all(work().as_bytes()).is_err();
        // This skips the runtimes' exit handlers.
        signal_hook::low_level::exit(failed.into())
    } else if child < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    let mut text = String::new();
    reader.read_to_string(&mut text)?;
    // It fails where the shell has had SIGCHLD ignored.
    let ended = waitpid(Pid::from_raw(child), WaitOptions::empty()).ok().flatten();
    match ExitStatus::from_raw(ended.map_or(0, |(_, status)| status.as_raw())) {
        status if status.success() && !text.is_empty() => Ok(text),
        status => Err(io::Error::other(status.to_string())),
    }
}

/// Unlike `print!`, this does not panic when a reader such as `head` leaves early.
fn print(text: &str) -> ExitCode {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("rocshmem_info: cannot write the output: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
