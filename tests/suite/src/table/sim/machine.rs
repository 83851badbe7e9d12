//! How the simulator stops a faulty kernel, how many blocks it holds, and its seed.

use anyhow::{Result, ensure};

use super::{Table, output, plain_hip};
use crate::job::Job;
use crate::outcome::Status;

const ABORTED: Status = Status::Signal(libc::SIGABRT);
const CANNOT_SIMULATE: Status = Status::Exit(98);

pub fn machine(scenario: &str) -> Result<Job> {
    plain_hip("machine", "gfx942", &[scenario])
}

pub fn add(table: &mut Table) {
    for (scenario, status, pieces) in [
        ("load_without_wait", ABORTED, ["before the s_waitcnt", "in load_without_wait+"]),
        ("unknown_instruction", CANNOT_SIMULATE, ["`s_sethalt 1`", "at unknown_instruction"]),
        ("overrun", ABORTED, ["Memory access fault", "in overrun+"]),
        ("load_beyond_lds", ABORTED, ["beyond the block's LDS", "in past_the_lds+"]),
        ("store_to_spare_lds", ABORTED, ["beyond the block's LDS", "in past_the_lds+"]),
        ("pageable", ABORTED, ["neither device memory nor pinned", "in touch+"]),
        ("closed_peer", ABORTED, ["not been opened to this GPU", "in touch+"]),
    ] {
        table.test(format!("sim::machine::{scenario}"), move || {
            stops(&machine(scenario)?, status, &pieces)
        });
    }
    table.test("sim::machine::load_of_spare_lds", || {
        output(&machine("load_of_spare_lds")?).map(drop)
    });
    table.test("sim::machine::lanes_that_load_one_word_agree", || {
        let torn = output(&machine("one_word")?)?;
        ensure!(torn == "0", "{torn} lanes differed from the first");
        Ok(())
    });
    table.test("sim::machine::bad_setting", || {
        let job = machine("order")?.set("SIM_DROP", "fences");
        stops(&job, CANNOT_SIMULATE, &["SIM_DROP=fences", "write-back, invalidate, wait"])
    });
    table.test("sim::machine::holds_the_blocks_that_hip_promises", || {
        let printed = output(&machine("residency")?.set("SIM_UNITS", 3))?;
        ensure!(printed == "6 of 6\n24 of 24\n6 of 6\n", "resident blocks:\n{printed}");
        let capped = output(&machine("residency")?.set("SIM_UNITS", 3).set("SIM_RESIDENT", 2))?;
        ensure!(capped == "2 of 6\n2 of 24\n2 of 6\n", "with a limit of 2:\n{capped}");
        Ok(())
    });
    table.test("sim::machine::a_seed_repeats_its_order", || {
        let order = |seed: u32| output(&machine("order")?.set("SIM_SEED", seed));
        let (first, again, other) = (order(7)?, order(7)?, order(8)?);
        ensure!(first == again && first != other, "the orders:\n{first}\n{again}\n{other}");
        Ok(())
    });
}

fn stops(job: &Job, status: Status, pieces: &[&str]) -> Result<()> {
    job.check(|outcome| {
        ensure!(outcome.processes[0].status == status, "expected {status:?}");
        outcome.said(pieces)
    })
}
