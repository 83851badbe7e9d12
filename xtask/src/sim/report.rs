//! The simulator's record of launches, as a table.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde::Deserialize;
use serde_json::Value;

const LEGEND: &str = "\
A row stands for the launches of one kernel and shape on one GPU.
Write-backs of the L2, bytes and modelled time are their sums.
In a block: the most write-backs that one block made.
Trips: the longest chain of dependent trips to peers.
In flight: the most links that had requests in flight together.
The time is modelled from these counts. It was not measured, and no GPU need match it.
";

/// A line of `SIM_REPORT`.
#[derive(Deserialize)]
struct Launch {
    kernel: String,
    gpu: u32,
    blocks: u64,
    threads: u64,
    write_backs: u64,
    most_write_backs_in_a_block: u64,
    trips: u64,
    links_in_flight: u64,
    links: Vec<Link>,
    modelled_us: f64,
}

#[derive(Deserialize)]
struct Link {
    /// A GPU's number, or `host`.
    from: Value,
    to: Value,
    bytes: u64,
}

pub fn table(record: &str) -> Result<String> {
    let mut rows: BTreeMap<_, Vec<Launch>> = BTreeMap::new();
    for line in record.lines() {
        let launch: Launch = serde_json::from_str(line).with_context(|| line.to_owned())?;
        let key = (name(&launch.kernel), launch.blocks, launch.threads, launch.gpu);
        rows.entry(key).or_default().push(launch);
    }
    if rows.is_empty() {
        return Ok("No kernel ran to its end on the simulator.\n".into());
    }

    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header([
        "Kernel",
        "Blocks x\nthreads",
        "GPU",
        "Launches",
        "Write-\nbacks",
        "In a\nblock",
        "Trips",
        "In\nflight",
        "Modelled\nus",
        "Bytes on each link\n(from>to:bytes)",
    ]);
    for ((kernel, blocks, threads, gpu), launches) in rows {
        let most = |of: fn(&Launch) -> u64| launches.iter().map(of).max().unwrap_or(0).to_string();
        table.add_row([
            kernel,
            format!("{blocks} x {threads}"),
            gpu.to_string(),
            launches.len().to_string(),
            launches.iter().map(|it| it.write_backs).sum::<u64>().to_string(),
            most(|it| it.most_write_backs_in_a_block),
            most(|it| it.trips),
            most(|it| it.links_in_flight),
            format!("{:.1}", launches.iter().map(|it| it.modelled_us).sum::<f64>()),
            traffic(&launches),
        ]);
    }
    let numbers = table.column_iter_mut().take(9).skip(1);
    numbers.for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    Ok(format!("{}\n\n{LEGEND}", table.trim_fmt()))
}

/// A kernel's symbol as the source names it.
fn name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    parsed.and_then(|it| it.demangle(&options).ok()).unwrap_or_else(|| symbol.to_owned())
}

/// Four links to a line.
fn traffic(launches: &[Launch]) -> String {
    let mut sums: BTreeMap<_, u64> = BTreeMap::new();
    for link in launches.iter().flat_map(|launch| &launch.links) {
        let end = |end: &Value| end.as_str().map_or_else(|| end.to_string(), String::from);
        *sums.entry((end(&link.from), end(&link.to))).or_default() += link.bytes;
    }
    let links: Vec<_> = sums.iter().map(|((from, to), sum)| format!("{from}>{to}:{sum}")).collect();
    links.chunks(4).map(|line| line.join(" ")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::table;

    fn line(gpu: u32, trips: u32) -> String {
        format!(
            r#"{{"kernel":"_Z4stepPfi","gpu":{gpu},"blocks":2,"threads":64,"write_backs":3,
            "most_write_backs_in_a_block":2,"trips":{trips},"links_in_flight":1,
            "links":[{{"from":{gpu},"to":5,"bytes":100}}],"modelled_us":1.5}}"#
        )
        .replace('\n', "")
    }

    #[test]
    fn launches_of_one_gpu_share_a_row() {
        let text = table(&[line(1, 4), line(0, 7), line(1, 9)].join("\n")).unwrap();
        let rows = text.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
        let rows: Vec<_> = rows.filter(|row| row.starts_with("step")).collect();
        let first = "step 2 x 64 0 1 3 2 7 1 1.5 0>5:100";
        assert_eq!(rows, [first, "step 2 x 64 1 2 6 2 9 1 3.0 1>5:200"]);
    }

    #[test]
    fn a_torn_line_is_an_error() {
        assert!(table(&line(0, 1)[..40]).is_err());
    }
}
