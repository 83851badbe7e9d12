//! What the verbs plugin asks of the modelled card, by the card's counts. No test here has a time.
//!
//! The groups between nodes run on it too, under names such as
//! `host::network::card::thor+bond+relaxed::aabb::rma::4pe`.

use anyhow::{Result, ensure};

use super::{Table, verbs};
use crate::card::{self, INFINIBAND, POLLARA, RAILS, THOR, counts, on_every_pe};
use crate::carrier::Carrier;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::placement::Placement::Hosts;
use crate::platform::Platform::{self, Hip7, Host, Sim};
use crate::program::Program;
use crate::settings::settings;

/// The groups between nodes that each card has in a usual run. A name stands for all that start
/// with it.
const SHARES: [(&str, &str, &str, &str); 20] = [
    ("host::network", POLLARA, "isolated", "atomic stream:: far model"),
    ("host::network", POLLARA, "aab", "ends_job::kill"),
    ("host::network", THOR, "aabb", "rma network collective"),
    ("host::network", RAILS, "aabb", "wait team+ stream_collective"),
    ("host::network", RAILS, "abaab", "model"),
    ("host::network", INFINIBAND, "aabb", "threads init_after return_without one_returns"),
    ("host::network", INFINIBAND, "aab", "cycles"),
    ("host::faults", POLLARA, "aab", "ends_job::disagreement::calls"),
    ("host::faults", THOR, "aabb", "ends_job::recovery ends_job::stall::stopped_pe_in_get"),
    ("host::faults", RAILS, "aabb", "stopped_pe"),
    ("host::faults", INFINIBAND, "aabbc", "ends_job::random_death"),
    ("host::faults", INFINIBAND, "aab", "ends_job::random_waits"),
    ("hip7::network", POLLARA, "isolated", "stream:: device::atomic"),
    ("hip7::network", THOR, "isolated", "network device::network device::stress_wg model"),
    ("hip7::network", RAILS, "aabb", "graph device::rma"),
    ("hip7::network", INFINIBAND, "aabb", "stream_collective device::barrier device::collective"),
    ("hip7::network", INFINIBAND, "isolated", "heap_kind:: device::far examples::experts"),
    ("hip7::faults", POLLARA, "aab", "ends_job::kill_during_kernel_wait"),
    ("hip7::faults", RAILS, "aabb", "ends_job::stall::kernel_wait"),
    ("sim::network", THOR, "aabb", "device::network"),
];

/// Takes out the card's groups that this run leaves to other cards and carriers.
pub fn share(table: &mut Table, platforms: &[Platform]) -> Result<()> {
    let of_row = |(subject, card, placement, groups): (&str, &str, &str, &'static str)| {
        let start = format!("{subject}::card::{card}::{placement}");
        groups.split(' ').map(move |group| format!("{start}::{group}"))
    };
    let prefixes: Vec<_> = SHARES.into_iter().flat_map(of_row).collect();
    let is_of = |name: &str, platform: &Platform| name.starts_with(&format!("{platform}::"));
    for prefix in prefixes.iter().filter(|name| platforms.iter().any(|it| is_of(name, it))) {
        let exists = table.tests.iter().any(|test| test.trial.name().starts_with(prefix));
        ensure!(exists, "there is no test {prefix} to share");
    }
    let stays = |name: &str| {
        // A start takes those cards a good part of a second.
        let is_slow =
            name.contains("::cycles") && [POLLARA, RAILS].iter().any(|it| name.contains(it));
        // The card cannot reach a real GPU's memory.
        let is_real = platforms.iter().any(|it| it.is_real_gpu() && is_of(name, it));
        !is_slow && !is_real && (settings().all || prefixes.iter().any(|it| name.starts_with(it)))
    };
    let is_shared =
        |name: &str| name.contains("::network::card::") || name.contains("::faults::card::");
    table.tests.retain(|test| !is_shared(test.trial.name()) || stays(test.trial.name()));
    Ok(())
}

pub fn add(table: &mut Table, platform: Platform) {
    match platform {
        Host => {
            add_link_checks(table);
            add_connections(table);
            add_bytes(table);
            add_sum(table, platform, "aaaabbbb");
            add_refusals(table);
        }
        Hip7 => {
            add_signals(table, platform);
            add_device_memory(table, platform);
            add_sum(table, platform, "aabb");
        }
        Sim => add_signals(table, platform),
        _ => {}
    }
}

fn cases(platform: Platform, traits: &'static str, hosts: &'static str, group: &str) -> Job {
    Carrier::Card(traits).place(Job::cases(platform, &[group], hosts.len()), Hosts(hosts))
}

/// Adds a job that must pass, with no packet sent twice, and with these counts on every PE.
fn add_counted(table: &mut Table, name: &str, job: Job, expected: &'static [(&str, usize)]) {
    table.job(format!("card::{name}"), job, move |outcome| {
        outcome.passed_quietly()?;
        has_counts(outcome, expected)
    });
}

fn has_counts(outcome: &Outcome, expected: &[(&str, usize)]) -> Result<()> {
    let mut all = expected.iter().chain(&[("retries", 0), ("not_ready", 0)]);
    all.try_for_each(|&(what, value)| on_every_pe(outcome, what, |count| count == value))
}

fn add_link_checks(table: &mut Table) {
    // All ends are in one process, which so counts each connection twice.
    let checks: [(_, _, &[_]); 6] = [
        ("a_full_queue_keeps_order", THOR, &[]),
        ("sixteen_peers_of_1024", "", &[("connections", 2 * 16)]),
        ("forty_peers_of_1024", "pollara+lossy", &[("connections", 2 * 40)]),
        ("a_stalled_peer_delays_no_other", "pollara", &[]),
        ("a_silent_peer_is_given_up", "", &[("connections", 0)]),
        ("a_broken_connection_is_lost_alone", "", &[]),
    ];
    for (name, traits, expected) in checks {
        let job = verbs::link_check(name).set(card::TRAITS, traits);
        add_counted(table, &format!("link::{name}"), job, expected);
    }
}

fn add_connections(table: &mut Table) {
    // A barrier has the PEs 1, 2, 4 and 8 away on either side, and the case those 3 away.
    let job = cases(Host, "", "abcdefghijklmnop", "few_peers").set("ROCSHMEM_HEAP_SIZE", "16M");
    add_counted(table, "connections::only_to_peers", job, &[("connections", 7 + 2)]);
    let job = cases(Host, "timeout", "ab", "smoke");
    add_counted(table, "connections::after_a_timeout", job, &[("timeouts", 1), ("connections", 1)]);

    // Each PE sends from the card of the other's rail, where a fabric that joins them needs none.
    let two_cards = |traits| cases(Host, traits, "ab", "registered_buffers").set("CARD_COUNT", 2);
    let crossed = &[("cards", 2), ("connections", 2), ("writes", 2), ("reads", 2)];
    add_counted(table, "rails::silent", two_cards("rails"), crossed);
    add_counted(table, "rails::unrouted", two_cards("rails+unrouted"), crossed);
    add_counted(table, "rails::joined", two_cards(""), &[("connections", 1)]);
    // On a real card each takes a second, in which the PE answers no call.
    let unanswered = cases(Host, "rails+unanswered", "aabbcc", "short_puts");
    table.job("card::rails::unanswered", unanswered, |outcome| {
        outcome.passed_quietly()?;
        on_every_pe(outcome, "timeouts", |timeouts| (1..=2).contains(&timeouts))
    });

    let defaults = &[("service_level", 1), ("pkey_index", 0), ("timeout", 20), ("connections", 1)];
    add_counted(table, "settings::defaults", cases(Host, "", "ab", "smoke"), defaults);
    let tuned = cases(Host, "infiniband", "ab", "smoke")
        .set("ROCSHMEM_GDA_SERVICE_LEVEL", 3)
        .set("ROCSHMEM_GDA_PKEY_INDEX", 1)
        .set("ROCSHMEM_GDA_TIMEOUT", "0x16")
        .set("ROCSHMEM_GDA_QPS_PER_CONNECTION", 4)
        .set_on(1, "ROCSHMEM_GDA_QPS_PER_CONNECTION", 3);
    let given = &[("service_level", 3), ("pkey_index", 1), ("timeout", 22), ("connections", 3)];
    add_counted(table, "settings::given", tuned, given);
}

fn add_bytes(table: &mut Table) {
    let long = |traits| cases(Host, traits, "ab", "long_transfers").set("CARD_LATENCY_US", 200);
    let most_is = |cap: usize| {
        move |outcome: &Outcome| {
            outcome.passed_quietly()?;
            on_every_pe(outcome, "most_bytes_in_flight", |most| (cap * 3 / 4..=cap).contains(&most))
        }
    };
    table.job("card::cap::thor", long("thor"), most_is(3 << 19));
    table.job("card::cap::pollara", long("pollara"), most_is(2 << 20));
    let given = long("").set("ROCSHMEM_GDA_MAX_BYTES_IN_FLIGHT", "1M");
    table.job("card::cap::given", given, most_is(1 << 20));
    let lifted = long("thor").set("ROCSHMEM_GDA_MAX_BYTES_IN_FLIGHT", 0);
    table.job("card::ends_job::cap_lifted", lifted, |outcome| {
        outcome.all_exited(1)?;
        outcome.said(&["the connection to PE", "retry counter exceeded", "vendor error 0x8c"])
    });

    let uses_both_ports = |outcome: &Outcome| {
        outcome.passed_quietly()?;
        let (all, second) = (counts(outcome, "bytes")?, counts(outcome, "second_port_bytes")?);
        let is_even = |(all, second): (&usize, &usize)| (40..=60).contains(&(100 * second / all));
        ensure!(all.iter().zip(&second).all(is_even), "of {all:?} bytes, one port had {second:?}");
        Ok(())
    };
    table.job("card::bond::one_peer", long("bond+relaxed"), uses_both_ports);
    table.job("card::bond::short_puts", cases(Host, "bond", "abc", "short_puts"), uses_both_ports);
}

/// Each PE has a card of its own.
fn add_sum(table: &mut Table, platform: Platform, hosts: &'static str) {
    let sum = cases(platform, "", hosts, "large_sum").set("CARD_COUNT", hosts.len() / 2);
    table.job("card::every_card_has_its_share", sum, |outcome| {
        outcome.passed_quietly()?;
        let sent = counts(outcome, "card_bytes")?;
        let equal = sent.iter().sum::<usize>() / sent.len();
        let is_even = equal >= 2 << 20 && sent.iter().all(|&bytes| 4 * bytes <= 5 * equal);
        ensure!(is_even, "the cards sent {sent:?} bytes");
        on_every_pe(outcome, "writes", |writes| writes > 0)
    });
}

/// Init says so, while another backend could still be chosen.
fn add_refusals(table: &mut Table) {
    let refusals = [
        ("no_connections", "no_connections", None, "ibv_create_qp"),
        ("no_route", "islands+unrouted", None, "Network is unreachable"),
        ("no_answer", "islands", Some(("ROCSHMEM_GDA_TIMEOUT", 10)), "answers no card"),
        ("pkey", "", Some(("ROCSHMEM_GDA_PKEY_INDEX", 2)), "ROCSHMEM_GDA_PKEY_INDEX=2"),
        ("level", "", Some(("ROCSHMEM_GDA_SERVICE_LEVEL", 16)), "SERVICE_LEVEL=16 is more than 15"),
    ];
    for (name, traits, setting, cause) in refusals {
        let job = cases(Host, traits, "ab", "smoke").sleeps();
        let job = setting.into_iter().fold(job, |job, (name, value)| job.set(name, value));
        table.job(format!("card::ends_job::{name}"), job, move |outcome| {
            outcome.died_saying(&["rocshmem_init", "cannot run", cause])
        });
    }
}

/// The latencies let a slow machine post all before any completes.
fn add_signals(table: &mut Table, platform: Platform) {
    let job = |group, microseconds| {
        let job = Job::new(platform, Program::Device, &[group], 2).sleeps();
        Carrier::Card("relaxed").place(job, Hosts("ab")).set("CARD_LATENCY_US", microseconds)
    };
    if platform == Hip7 {
        let relaxed = job("card_atomics", 150_000).set("ROCSHMEM_RELAXED_PUT_ORDER", 1);
        for (name, job) in [("signals", job("card_signals", 150_000)), ("relaxed_order", relaxed)] {
            let job = job.set("SUITE_PUTS", 512);
            table.job(format!("card::{name}::256_in_flight"), job, |outcome| {
                outcome.passed_quietly()?;
                let most = counts(outcome, "most_writes_in_flight")?[0];
                ensure!(most >= 256, "only {most} writes were in flight");
                has_counts(outcome, &[("fences", 0)])
            });
        }
    }
    add_counted(table, "signals::one_trip", job("card_trips", 30_000), &[("fences", 0)]);
}

fn add_device_memory(table: &mut Table, platform: Platform) {
    let job = cases(platform, "rails+no_peer_memory+relaxed", "ab", "registered_buffers");
    let job = job.set("STANDIN_GUARD", 1).set("ROCSHMEM_GDA_ENABLE_DMABUF", 1);
    // The heap and one buffer at home, and the buffer on the other card.
    add_counted(table, "dmabuf_on_two_cards", job, &[("dmabufs", 3), ("writes", 2), ("reads", 2)]);

    let job =
        cases(platform, "no_peer_memory", "aab", "smoke").set("ROCSHMEM_GDA_ENABLE_DMABUF", 0);
    table.job("card::staging_says_why", job, |outcome| {
        outcome.passed()?;
        let lines = outcome.processes.iter().flat_map(|pe| pe.stderr.lines());
        let says_why = outcome.says(&["the heaps of 3 of 3 PEs", "host memory", "ibv_reg_"]);
        ensure!(says_why && lines.count() == 1, "one line should say why the heaps are staged");
        Ok(())
    });
}
