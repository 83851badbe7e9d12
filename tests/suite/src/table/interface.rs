//! The calls of a running job.
//!
//! Files named `typed_*.cpp` are compiled twice, for the C++ names and for the C names.
//!
//! Other SHMEM libraries have failed at what these groups check: waits on empty, masked or partly
//! satisfied sets (`wait`); a captured reduction replayed between eager calls, and a capture while
//! another thread uses the legacy stream (`graph`); and stream transfers of no bytes or of over 2
//! GiB. No test is timed: `sweep` checks results up to 64 MiB, and the benchmark's report names any
//! larger collective that is faster than a smaller one.

use anyhow::{Context, Result, ensure};

use super::{Table, share};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::program::{self, Program, STANDIN_MODULE_ARCH};
use crate::settings::settings;

const HEAP_KIND: &str = "ROCSHMEM_HEAP_ALLOCATOR_TYPE";

pub fn add(table: &mut Table, platform: Platform) {
    for &pes in &settings().pes {
        // Some cases hold several streams at once, and MPS gives a client only two queues by default.
        let job = |groups: &[&str]| {
            let job = Job::cases(platform, groups, pes);
            match groups {
                ["graph" | "stream_collective"] => job.set("CUDA_DEVICE_MAX_CONNECTIONS", 8),
                _ => job,
            }
        };
        let mut add = |name: &str, groups: &[&str], check: fn(&Outcome) -> Result<()>| {
            if share::has(platform, name, pes) {
                table.job(name, job(groups), check);
            }
        };
        let quiet =
            ["rma", "atomic", "wait", "collective", "stream", "stream_collective", "threads"];
        for group in quiet {
            add(group, &[group], Outcome::passed_quietly);
        }
        // These make calls that are refused, and that say why.
        add("memory", &["heap", "registration"], |outcome| {
            outcome.passed()?;
            outcome.each_said(&["rocshmem_align", "alignment = 24"])?;
            outcome.each_said(&["rocshmem_buffer_register on", "addr = "])
        });
        add("team", &["team", "query"], |outcome| {
            outcome.passed()?;
            outcome.each_said(&["rocshmem_team_split_strided", "start = -1"])
        });
        if platform != Platform::Host {
            add("graph", &["graph"], Outcome::passed_quietly);
        }
    }

    let pes = settings().few_pes();
    table.job("c_names", Job::new(platform, Program::CNames, &[], pes), Outcome::passed);
    let legacy =
        |arguments| Job::new(platform, Program::Legacy, arguments, pes).set("ROCSHMEM_LEGACY", 1);
    table.job("legacy", legacy(&[]), Outcome::passed_quietly);
    if platform == Platform::Host {
        table.job("legacy::ends_job::displaced_block", legacy(&["displaced"]), |outcome| {
            outcome.died_saying(&["rocshmem_malloc", "would lie elsewhere"])
        });
    }
    let huge = Job::cases(platform, &["beyond_2_gib"], 2).set("ROCSHMEM_HEAP_SIZE", "2100M");
    let huge = huge.set("STANDIN_GUARD", 0).alone();
    // The simulator would take minutes over so many bytes.
    if platform != Platform::Sim {
        table.job("sweep", Job::cases(platform, &["sweep"], pes), Outcome::passed_quietly);
        table.job("beyond_2_gib", huge, Outcome::passed_quietly);
    }
    for group in ["catcher", "caught_at_start_and_end", "held_heap", "untyped_reduce", "allgather"]
    {
        table.job(group, Job::cases(platform, &[group], pes), Outcome::passed_quietly);
    }
    add_pages(table, platform, pes);
    for pes in [2, 5] {
        table.job("release", Job::cases(platform, &["release"], pes), Outcome::passed_quietly);
    }
    add_heap_kinds(table, platform, pes);

    if platform == Platform::Hip7 {
        let old = || Job::cases(platform, &["graph"], pes).set("STANDIN_VERSION", 60_200_000);
        let one_stream = old().set("SUITE_LEAVE_OUT", "two_branches");
        table.job("graph::before_hip_6_3", one_stream, Outcome::passed_quietly);
        table.job("ends_job::two_branches_before_hip_6_3", old(), |outcome| {
            outcome.died_saying(&["stream = ", "HIP before 6.3"])
        });
    }
    if platform == Platform::Host {
        let crowd = Job::cases(platform, &["crowd"], 64).set("ROCSHMEM_HEAP_SIZE", "8M");
        table.job("crowd", crowd, Outcome::passed_quietly);
        let modules = Job::cases(platform, &["modules_on_the_host_platform"], pes);
        table.job("modules", modules, Outcome::passed);
    } else {
        let null =
            |group| Job::cases(platform, &[group], pes).set("CUDA_DEVICE_MAX_CONNECTIONS", 8);
        table.job("null_stream", null("null_stream"), Outcome::passed_quietly);
        table.job("null_stream::slow_peer", null("slow_peer"), Outcome::passed_quietly);
        table.job("waiting_null_stream", null("waiting_null_stream"), |outcome| {
            outcome.passed().and_then(|()| outcome.said(&["goes ahead of the null stream"]))
        });
        table.job("gpu_calls", Job::cases(platform, &["gpu_calls"], 1), Outcome::passed_quietly);
        table.with_job("modules", Job::cases(platform, &["modules"], 2), modules);
        let vendor_types = Job::new(platform, Program::VendorTypes, &[], 2);
        table.job("vendor_types", vendor_types, Outcome::passed_quietly);
    }
    if platform.is_standin() {
        add_devices(table, platform, pes);
    }
    if !platform.runs_gpu_code() {
        let limits = Job::cases(platform, &["limits_from_the_environment"], pes);
        table.job("limits_from_the_environment", limits, |outcome| {
            outcome.passed()?;
            outcome.each_said(&["rocshmem_team_split_strided", "ROCSHMEM_MAX_NUM_TEAMS"])?;
            outcome.each_said(&["rocshmem_ctx_create", "ROCSHMEM_MAX_NUM_HOST_CONTEXTS"])
        });
        let job = Job::cases(platform, &["statistics"], pes);
        table.job("statistics::on", job.clone().set("ROCSHMEM_STATS", 1), |o| statistics(o, true));
        table.job("statistics::off", job, |outcome| statistics(outcome, false));
    }
}

fn add_pages(table: &mut Table, platform: Platform, pes: usize) {
    // With the simulator's usual few units, a put to another GPU has only one block.
    let job = |group| Job::cases(platform, &[group], pes).set("SIM_UNITS", 12);
    table.job("pages", job("pages"), Outcome::passed_quietly);
    for side in ["dest", "source"].into_iter().filter(|_| platform != Platform::Host) {
        let job = job("pages_with_a_bad_index").set("SUITE_SIDE", side);
        table.job(format!("ends_job::bad_{side}_index"), job, Outcome::passed_quietly);
    }
}

fn add_heap_kinds(table: &mut Table, platform: Platform, pes: usize) {
    let on_gpu = platform != Platform::Host;
    for (kind, groups) in [
        ("uncached", &["smoke"][..]),
        ("FineGrained", &["smoke"]),
        ("coarsegrained", &["smoke"]),
        ("vmm_posix", if on_gpu { &["smoke", "heap", "symmetric"] } else { &["registration"] }),
        ("host", &["smoke", "host_heap", "atomic", "heap"]),
    ] {
        // Coarse-grained memory, which HIP 6's VMM is too, is coherent only between launches. The
        // simulator holds it to that, so a kernel that waits for a signal there never ends.
        let is_coarse = platform == Platform::Sim && ["coarsegrained", "vmm_posix"].contains(&kind);
        let groups = match kind {
            "coarsegrained" if is_coarse => &["heap"][..],
            "vmm_posix" if is_coarse => &["heap", "symmetric"],
            _ => groups,
        };
        let mut job = Job::cases(platform, groups, pes).set(HEAP_KIND, kind);
        if is_coarse {
            job = job.set("SUITE_LEAVE_OUT", "the_alias_is_a_remote_target");
        }
        table.job(format!("heap_kind::{}", kind.to_lowercase()), job, move |outcome| {
            outcome.passed()?;
            match groups.contains(&"symmetric") {
                true => outcome.each_said(&["ROCSHMEM_MAX_SYMM_REGIONS"]),
                false => Ok(()),
            }
        });
    }
}

fn add_devices(table: &mut Table, platform: Platform, pes: usize) {
    let smoke = Job::cases(platform, &["smoke"], pes);
    let shared = smoke.clone().set("STANDIN_SHARED_DEVICE", 1);
    table.job("one_device_for_all", shared, Outcome::passed_quietly);
    let early = Job::cases(platform, &["gpu_calls_before_init"], 1).set("STANDIN_DEVICES", 2);
    table.job("gpu_calls::before_init", early, Outcome::passed_quietly);
    for arch in ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"] {
        let job = smoke.clone().set("STANDIN_ARCH", arch);
        table.job(format!("arch::{arch}"), job, Outcome::passed_quietly);
    }
    // Like ROCm, the stand-in refuses the plain name's code there.
    let strict = smoke.set("STANDIN_ARCH", "gfx1250-strict");
    table.job("ends_job::arch_with_a_suffix", strict, |outcome| {
        let config = settings().prefix.join("include/rocshmem/rocshmem_config.h");
        match std::fs::read_to_string(config)?.contains("gfx1250-strict") {
            true => outcome.passed_quietly(),
            false => outcome.died_saying(&["not for gfx1250-strict", "HSA_DISABLE_GFX12_STRICT=1"]),
        }
    });
}

fn modules(mut job: Job) -> Result<()> {
    for variant in ["MODULE_COMPLETE", "MODULE_NO_SHARED_TEAM", "MODULE_SHORT_CTX"] {
        let path = program::module(job.platform, variant)?;
        job = job.set(&format!("SUITE_{variant}"), path.display());
    }
    job.set("STANDIN_ARCH", STANDIN_MODULE_ARCH).check(|outcome| {
        outcome.passed()?;
        outcome.said(&["ROCSHMEM_TEAM_SHARED"])?;
        outcome.said(&["ROCSHMEM_CTX_DEFAULT"])
    })
}

/// The program dumps its counts, resets them and dumps them again.
fn statistics(outcome: &Outcome, counting: bool) -> Result<()> {
    outcome.passed_quietly()?;
    for (pe, process) in outcome.processes.iter().enumerate() {
        let text = &process.stdout;
        let framed = text.lines().any(|line| line == format!("PE {pe}"));
        ensure!(framed && text.contains("DEVICE STATS"), "PE {pe}'s dump lacks a heading");
        let dumps: Vec<_> = text.split("HOST STATS").skip(1).collect();
        ensure!(dumps.len() == 2, "PE {pe} should dump twice");
        for (name, made) in [("Puts", 5 + pe), ("Gets", 3), ("Atomics", 2), ("Barriers", 4)] {
            for (dump, expected) in dumps.iter().zip([if counting { made } else { 0 }, 0]) {
                let count = dump
                    .lines()
                    .find_map(|line| line.trim().strip_prefix(name)?.trim().parse::<usize>().ok());
                let count = count.with_context(|| format!("no count of {name} in:\n{dump}"))?;
                ensure!(count == expected, "PE {pe} counts {count} {name}, not {expected}");
            }
        }
    }
    Ok(())
}
