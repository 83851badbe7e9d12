//! Message passing, instruction by instruction. What AMD's model allows to go wrong must go wrong,
//! and what it forbids must not.

use anyhow::{Context, ensure};

use super::{Table, output, plain_hip};

const SOUND: bool = false;
const STALE: bool = true;

/// The memory, where the writer is, its steps, the reader's, and the result.
type Row = (&'static str, &'static str, &'static str, &'static str, bool);

const GFX942: &[Row] = &[
    ("fine", "peer", "plain write_back wait", "invalidate plain", SOUND),
    ("fine", "peer", "plain wait", "invalidate plain", STALE),
    ("fine", "peer", "plain write_back", "invalidate plain", STALE),
    ("fine", "peer", "plain write_back wait", "plain", STALE),
    ("fine", "peer", "plain write_back_gpu wait", "invalidate plain", STALE),
    ("fine", "same", "plain write_back_gpu wait", "invalidate_gpu plain", SOUND),
    ("fine", "same", "plain wait", "invalidate_gpu plain", STALE),
    ("fine", "peer", "through wait", "through", SOUND),
    ("fine", "peer", "through", "through", STALE),
    ("fine", "peer", "atomic wait", "through", SOUND),
    ("fine", "peer", "atomic", "through", STALE),
    ("uncached", "peer", "plain wait", "invalidate plain", SOUND),
    ("uncached", "peer", "plain", "invalidate plain", STALE),
    ("uncached", "peer", "plain wait", "plain", STALE),
    ("uncached", "peer", "plain wait", "invalidate scalar", STALE),
    ("uncached", "peer", "plain wait", "non_temporal", SOUND),
    ("uncached", "peer", "plain", "non_temporal", STALE),
    ("fine", "peer", "plain write_back wait", "non_temporal", STALE),
    ("coarse", "same", "plain write_back_gpu wait", "invalidate_gpu plain", SOUND),
    ("coarse", "peer", "plain write_back wait", "invalidate plain", STALE),
];

/// With `SIM_STORE_ORDER=issue`, which spares the wait and nothing else.
const IN_ORDER: &[Row] = &[
    ("uncached", "peer", "plain", "non_temporal", SOUND),
    ("uncached", "peer", "plain", "plain", STALE),
    ("fine", "peer", "plain", "invalidate plain", STALE),
];

const GFX90A: &[Row] = &[
    ("fine", "peer", "plain write_back wait", "invalidate plain", SOUND),
    ("fine", "peer", "plain", "through", STALE),
    ("fine", "peer", "plain write_back wait", "plain", STALE),
    ("coarse", "same", "plain wait", "invalidate_gpu plain", SOUND),
    ("coarse", "peer", "plain write_back wait", "invalidate plain", STALE),
];

pub fn add(table: &mut Table) {
    table.test("sim::memory_model::gfx942::a_first_read_needs_its_acquire", || {
        let seen = output(&plain_hip("machine", "gfx942", &["first_read"])?)?;
        ensure!(seen == "0 7", "without and with an acquire, the readers saw {seen}");
        Ok(())
    });
    for (name, arch, order, rows) in [
        ("gfx942", "gfx942", "any", GFX942),
        ("in_order", "gfx942", "issue", IN_ORDER),
        ("gfx90a", "gfx90a", "any", GFX90A),
    ] {
        for &(memory, place, writer, reader, expected) in rows {
            let steps = format!("{writer}::{reader}").replace(' ', "+");
            table.test(
                format!("sim::memory_model::{name}::{memory}::{place}::{steps}"),
                move || {
                    let job = plain_hip("litmus", arch, &[memory, place, writer, reader])?;
                    let printed = output(&job.set("SIM_STORE_ORDER", order))?;
                    let stale: u32 =
                        printed.strip_suffix(" stale\n").context("no count")?.parse()?;
                    ensure!((stale != 0) == expected, "the reader saw {stale} old values");
                    Ok(())
                },
            );
        }
    }
}
