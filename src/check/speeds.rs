//! Measures one pair at a time, and prints that beside what its link should give.

use std::time::Duration;

use super::advice::Symptom;
use super::job::{Attempt, Ended, Job};
use super::messages::{Reply, Request};
use super::say;
use crate::config::{Config, HeapKind};
use crate::platform::Medium;

/// For each measurement, and for all of them.
const BUDGET: Duration = Duration::from_millis(150);
const WHOLE_BUDGET: Duration = Duration::from_secs(10);

/// Of one put, and of one for each direction, all of which the CPU reads.
const PUT_BYTES: usize = 32 << 20;
const ALL_BYTES: usize = 2 << 30;

/// Headers, and a way through the CPU, can cost a sound link half of its rate.
const SLOW_SHARE: f64 = 1.0 / 3.0;

/// What joins two PEs, and its rate each way in GB/s.
struct Expected {
    link: String,
    rate: Option<f64>,
}

struct Measured {
    round_trip: Duration,
    /// In GB/s, from the first PE and to it.
    rates: [f64; 2],
}

/// Gives the number of slow pairs.
pub fn run(job: &mut Job) -> Result<usize, Ended> {
    let (pairs, is_simulated) = (job.pairs(), job.machine.is_simulated());
    let bytes = PUT_BYTES.min(ALL_BYTES / 2 / pairs.len()).next_multiple_of(1 << 20);
    let budget = BUDGET.min(WHOLE_BUDGET / 3 / pairs.len() as u32);
    if !is_simulated {
        job.all("allocating", Request::PrepareTiming { words: bytes / size_of::<u64>() })?;
    }
    let name = |&(a, b): &(usize, usize)| format!("{} <-> {}", job.name(a), job.name(b));
    let names: Vec<_> = pairs.iter().map(name).collect();
    let width = names.iter().map(String::len).max().unwrap_or(0);
    let heading = ["Link", "Round trip", "Put ->", "Put <-", "Link's rate"].map(String::from);
    say(format_args!("\n{:width$}  {}", "Pair", columns(heading)));
    let mut slow = 0;
    for ((a, b), name) in pairs.into_iter().zip(names) {
        let measured = (!is_simulated).then(|| measure(job, (a, b), bytes, budget)).transpose()?;
        let (line, is_slow) = row(&expect(job, a, b), measured);
        say(format_args!("{name:width$}  {line}"));
        if is_slow {
            slow += 1;
            job.advise_on_link(a, b, Symptom::Slow);
        }
    }
    if is_simulated {
        say("These GPUs are simulated, so nothing is timed.");
        return Ok(slow);
    }
    let launches = if job.machine.gpus.is_empty() { "" } else { ", with four kernels' launches" };
    say(format_args!(
        "A round trip is a signal each way{launches}. A put has {} MiB.",
        bytes >> 20
    ));
    if job.pes > job.machine.gpus.len() && job.machine.gpus.iter().any(|gpu| gpu.takes_turns) {
        say("Without NVIDIA's MPS, PEs that share a GPU take turns, so a trip takes milliseconds.");
    }
    Ok(slow)
}

fn columns([link, trip, there, back, rate]: [String; 5]) -> String {
    format!("{link:13} {trip:>11} {there:>12} {back:>12} {rate:>12}")
}

/// The columns, and whether the pair is slow.
fn row(expected: &Expected, measured: Option<Measured>) -> (String, bool) {
    let text = |rate: f64| format!("{rate:.1} GB/s");
    let least = expected.rate.map_or(0.0, |rate| rate * SLOW_SHARE);
    let is_slow = measured.as_ref().is_some_and(|it| it.rates.iter().any(|&rate| rate < least));
    let [trip, there, back] = measured.map_or(["-"; 3].map(String::from), |it| {
        [
            format!("{:.1} us", it.round_trip.as_secs_f64() * 1e6),
            text(it.rates[0]),
            text(it.rates[1]),
        ]
    });
    let rate = expected.rate.map_or("unknown".to_owned(), text);
    let flag = if is_slow { "  SLOW" } else { "" };
    (columns([expected.link.clone(), trip, there, back, rate]) + flag, is_slow)
}

fn expect(job: &Job, a: usize, b: usize) -> Expected {
    let is_on_gpus = Config::from_env().0.heap_kind != Some(HeapKind::Host);
    let Some((one, other)) = job.gpu(a).zip(job.gpu(b)).filter(|_| is_on_gpus) else {
        return Expected { link: "host memory".to_owned(), rate: None };
    };
    let sysfs = one.sysfs();
    let (link, rate) = match job.link(a, b).map(|link| link.medium) {
        None => ("same GPU".to_owned(), None),
        Some(Medium::Xgmi { hops }) => (
            if hops > 1 { format!("xGMI, {hops} hops") } else { "xGMI".to_owned() },
            sysfs.xgmi_bandwidth(&one.bus_id, &other.bus_id),
        ),
        Some(Medium::NvLink) => (
            "NVLink".to_owned(),
            one.switch_bandwidth.zip(other.switch_bandwidth).map(|(one, other)| one.min(other)),
        ),
        Some(Medium::Pcie) => {
            ("PCIe".to_owned(), sysfs.pcie_bandwidth(&one.bus_id, Some(&other.bus_id)))
        }
        Some(Medium::Unknown) => ("unknown".to_owned(), None),
    };
    Expected { link, rate }
}

fn measure(
    job: &mut Job,
    (a, b): (usize, usize),
    bytes: usize,
    budget: Duration,
) -> Result<Measured, Ended> {
    const MOST_TRIPS: u64 = 1000;
    let mut trips = |count| {
        let attempt =
            Attempt { from: a, to: b, operation: "round trips", symptom: Symptom::Visibility };
        let request = |peer| Request::TimeRoundTrips { peer, count };
        job.step(&[attempt], [(a, request(b)), (b, request(a))]).map(time_in)
    };
    let fitting = budget.div_duration_f64(trips(2)?) as u64;
    let round_trip = trips(fitting.clamp(1, MOST_TRIPS))?;
    let mut rate = |from, to| {
        let attempt = Attempt { from, to, operation: "large put", symptom: Symptom::Transfer };
        let time = time_in(job.step(&[attempt], [(from, Request::TimePuts { to, budget })])?);
        if let [(_, Reply::Wrong(what))] =
            &job.step(&[attempt], [(to, Request::VerifyPuts { from })])?[..]
        {
            job.blame(attempt, what);
        }
        Ok(bytes as f64 / time.as_secs_f64() / 1e9)
    };
    Ok(Measured { round_trip, rates: [rate(a, b)?, rate(b, a)?] })
}

/// That of the lowest PE, which starts and ends a round trip.
fn time_in(replies: Vec<(usize, Reply)>) -> Duration {
    match replies.first() {
        Some((_, Reply::Time(time))) => *time,
        other => unreachable!("{other:?} is no time"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_slow_if_either_direction_is_far_below_a_known_rate() {
        let row = |rate, rates| {
            let measured = Measured { round_trip: Duration::from_nanos(9500), rates };
            let (line, is_slow) = row(&Expected { link: "xGMI".into(), rate }, Some(measured));
            assert_eq!(line.ends_with("SLOW"), is_slow);
            line.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(row(Some(64.0), [48.0, 22.0]), "xGMI 9.5 us 48.0 GB/s 22.0 GB/s 64.0 GB/s");
        assert_eq!(row(Some(64.0), [48.0, 21.0]), "xGMI 9.5 us 48.0 GB/s 21.0 GB/s 64.0 GB/s SLOW");
        assert_eq!(row(Some(64.0), [1.0, 48.0]), "xGMI 9.5 us 1.0 GB/s 48.0 GB/s 64.0 GB/s SLOW");
        assert_eq!(row(None, [0.1, 0.1]), "xGMI 9.5 us 0.1 GB/s 0.1 GB/s unknown");
    }
}
