//! The check from start to end: the machine, init, the trials, the speeds and the verdict.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::advice::{self, Symptom};
use super::job::{Attempt, Ended, Job};
use super::machine::{Machine, Make, PassedOver};
use super::messages::{Reply, Request};
use super::sysfs::Sysfs;
use super::workers::Workers;
use super::{MOST_PES, Options, say, speeds, trials};
use crate::config::{Config, PlatformKind, Unreadable};

/// Beyond a step's time.
const START_UP: Duration = Duration::from_secs(30);

/// At a machine's first init, NVIDIA's driver compiles the kernels in every PE.
const COMPILING: Duration = Duration::from_secs(15);

/// Prints what it finds. A link that is only slow does not fail it.
pub fn run(options: Options) -> ExitCode {
    let start = Instant::now();
    let workers = match Workers::new() {
        Ok(workers) => workers,
        Err(error) => {
            say(format_args!("FAILED to start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let (machine, timeout) = (Machine::default(), options.timeout);
    let mut job = Job { workers, machine, pes: 1, timeout, failures: 0, advice: Vec::new() };
    let slow = check(&mut job, options.pes).unwrap_or(0);
    let Job { workers, machine, pes, failures, advice, .. } = job;
    drop(workers);
    if !advice.is_empty() {
        say("\nLook at:");
        advice.iter().for_each(|line| say(format_args!("- {line}")));
    }
    if failures != 0 {
        say("\nThe check has failed.");
        return ExitCode::FAILURE;
    }
    let place = match machine.gpus.len().min(pes) {
        0 => "the host, without a GPU".to_owned(),
        1 => "1 GPU".to_owned(),
        gpus => format!("{gpus} GPUs"),
    };
    let but = if slow == 0 { String::new() } else { format!(", but with SLOW links: {slow}") };
    say(format_args!(
        "\nPassed with {pes} PEs on {place}, in {:.0} s{but}.",
        start.elapsed().as_secs_f64()
    ));
    ExitCode::SUCCESS
}

/// Gives the number of slow pairs.
fn check(job: &mut Job, pes: Option<usize>) -> Result<usize, Ended> {
    let config = Config::from_env().0;
    if let Some(Unreadable { name, value, problem }) = &config.unreadable {
        job.fail(format_args!("in the settings: {name}={value} {problem}"));
        return Err(Ended);
    }
    // A process that is slow to find the GPUs is as slow to open them, and the limit is for both.
    let deadline = Instant::now() + START_UP + job.timeout;
    let left =
        || Duration::from_secs(1 + deadline.saturating_duration_since(Instant::now()).as_secs());
    start(job, 1)?;
    let found = job.together("looking for GPUs", [(0, Request::Survey)], left());
    let found = found.inspect_err(|_| job.advise(advice::for_broken_runtime()))?.pop();
    let Some((_, Reply::Machine(machine))) = found else { unreachable!("{found:?} is no machine") };
    job.pes = pes.unwrap_or(machine.gpus.len().clamp(2, MOST_PES));
    job.machine = machine;
    describe(job);
    require_gpus(job, config.platform);
    require_access(job);
    go_on(job)?;

    start(job, job.pes)?;
    let made = job.together("init", [(0, Request::MakeId)], left())?.pop();
    let Some((_, Reply::Id(id))) = made else { unreachable!("{made:?} is no id") };
    let join = |rank| {
        let gpu = job.machine.make().zip(job.gpu(rank).map(|gpu| gpu.ordinal));
        (rank, Request::Join { id: id.clone(), rank, size: job.pes, gpu })
    };
    let joins: Vec<_> = (0..job.pes).map(join).collect();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let turns = if job.machine.make() == Some(Make::Nvidia) { job.pes.div_ceil(cores) } else { 0 };
    job.together("init", joins, left() + COMPILING * turns as u32)?;

    trials::run(job)?;
    go_on(job)?;
    let slow = speeds::run(job)?;
    job.all("finalize", Request::Finalize)?;
    job.workers.dismiss(job.timeout).map_err(|stop| job.stopped("exit", &stop))?;
    Ok(slow)
}

fn go_on(job: &Job) -> Result<(), Ended> {
    if job.failures == 0 { Ok(()) } else { Err(Ended) }
}

fn start(job: &mut Job, pes: usize) -> Result<(), Ended> {
    job.workers.grow_to(pes).map_err(|error| {
        job.fail(format_args!("to start a PE: {error}"));
        Ended
    })
}

fn describe(job: &Job) {
    let machine = &job.machine;
    let rate =
        |rate: Option<f64>, to| rate.map_or(String::new(), |it| format!(", {it:.0} GB/s {to}"));
    match &machine.runtime {
        Some((make, runtime)) => {
            say(format_args!("Platform {}: {runtime}", make.platform()));
            advice::hiding(*make).for_each(say);
        }
        None => {
            say("Platform host: shared memory");
            for PassedOver { make, why, .. } in &machine.passed_over {
                say(format_args!("No {}: {why}", make.platform()));
            }
        }
    }
    for gpu in machine.gpus.iter().take(job.pes) {
        let pcie = gpu.sysfs().pcie_bandwidth(&gpu.bus_id, None);
        let rates = rate(pcie, "over PCIe") + &rate(gpu.switch_bandwidth, "to NVSwitch");
        let (name, architecture) = (&gpu.name, &gpu.architecture);
        say(format_args!("GPU {}: {name} ({architecture}) at {}{rates}", gpu.ordinal, gpu.bus_id));
    }
    machine.unsupported.iter().for_each(|line| say(format_args!("Left out: {line}")));
    let is_found = |id: &str| machine.gpus.iter().any(|gpu| gpu.bus_id.eq_ignore_ascii_case(id));
    let others: Vec<_> =
        Sysfs::system().gpus().into_iter().map(|it| it.1).filter(|id| !is_found(id)).collect();
    if !others.is_empty() {
        say(format_args!("GPUs on the bus that are not used: {}", others.join(", ")));
    }
    say("");
}

/// The host platform stands in only where there is no sign of a GPU, or it has been asked for.
fn require_gpus(job: &mut Job, wanted: Option<PlatformKind>) {
    if job.machine.runtime.is_some() {
        for line in std::mem::take(&mut job.machine.faulty) {
            job.fail(format_args!("to ask about {line}"));
            job.advise(advice::for_broken_runtime());
        }
        if job.machine.gpus.is_empty() {
            job.fail("to find a GPU: the library can use none of these");
        }
        return;
    }
    let on_bus = Sysfs::system().gpus();
    for platform in std::mem::take(&mut job.machine.passed_over) {
        let (make, kind) = (platform.make, platform.make.platform());
        let sign = if wanted == Some(kind) {
            format!("ROCSHMEM_PLATFORM={kind} asks for one")
        } else if let Some((_, bus_id)) = on_bus.iter().find(|gpu| gpu.0 == kind) {
            format!("there is one at {bus_id}")
        } else if advice::device_file(make).exists() {
            format!("{} exists", advice::device_file(make).display())
        } else if platform.is_installed && advice::hiding(make).next().is_some() {
            "the environment chooses among GPUs".to_owned()
        } else {
            continue;
        };
        job.fail(format_args!("to find a GPU through {kind}, though {sign}"));
        job.advise(advice::for_no_gpu(&platform));
        job.advise(vec!["ROCSHMEM_PLATFORM=host, which checks the library without a GPU".into()]);
    }
}

/// Init would refuse these too, but name only the first.
fn require_access(job: &mut Job) {
    const NOT_OFFERED: &str = "the runtime does not offer it";
    let gpus = job.machine.gpus.len();
    for (a, b) in job.pairs().into_iter().filter(|&(_, b)| b < gpus) {
        for (from, to) in [(a, b), (b, a)] {
            let Some(link) = job.link(from, to) else { continue };
            let (operation, symptom, what) = match (link.has_access, link.has_atomics.clone()) {
                (false, _) => ("peer access", Symptom::NoAccess, NOT_OFFERED.to_owned()),
                (_, Ok(false)) => ("atomics", Symptom::Atomics, NOT_OFFERED.to_owned()),
                (_, Err(why)) => ("asking about the link", Symptom::Unreadable, why),
                (_, Ok(true)) => continue,
            };
            job.blame(Attempt { from, to, operation, symptom }, &what);
        }
    }
}
