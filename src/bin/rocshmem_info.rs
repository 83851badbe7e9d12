//! Prints the library's version and build, the platforms it finds and its environment variables.

use std::io::{self, Write};
use std::process::ExitCode;

use rocshmem::config::{self, Config, EnvListing};
use rocshmem::info;

const USAGE: &str = "\
Usage: rocshmem_info [OPTION]

Shows how the library was built, the platforms that it finds here, and which of
its environment variables are set. It needs no GPU.

Options:
  --env:all       List every variable, set or not
  --env:full      List every variable with its help and default
  --env:markdown  Print only the variables' documentation page
  -h, --help      Print this help
";

/// The width of a block's second column.
const VALUE_WIDTH: usize = 47;

fn main() -> ExitCode {
    let mut listing = EnvListing::Modified;
    for argument in std::env::args_os().skip(1) {
        match &*argument.to_string_lossy() {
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
    for complaint in Config::from_env().1 {
        eprintln!("rocshmem_info: {complaint}");
    }
    print(&format!("{}{}\n{}", info::version_block(), platform_block(), config::listing(listing)))
}

fn platform_block() -> String {
    let mut rows = Vec::new();
    for (platform, found) in info::probe() {
        let text = found.unwrap_or_else(|reason| format!("unavailable: {reason}"));
        let names = [platform.to_string()].into_iter().chain(std::iter::repeat(String::new()));
        rows.extend(names.zip(wrap(&text)));
    }
    info::block("Platforms", rows.iter().map(|(name, line)| (name.as_str(), line.clone())))
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() < VALUE_WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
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
