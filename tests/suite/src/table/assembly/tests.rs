//! Each check passes a sound kernel, and fails it after one change.

use super::listing::Kernel;
use super::rules::{self, Event, Rule};
use super::target::{GFX942, GFX950};

/// A work-group copies, signals, waits for an answer and reads.
const SOUND: &str = r#"
    .file 1 "tests" "kernels.hip"
    .file 2 "device" "platform/amdgpu.hpp"
    .file 3 "device" "copy.hpp"
sound:
    .loc 3 1 1
    s_load_dwordx8 s[0:7], s[0:1], 0x0
    buffer_inv sc1 sc0 ; before the copy
.Lcopy:
    global_load_dwordx4 v[0:3], v[4:5], off
    global_store_dwordx4 v[6:7], v[0:3], off
    s_cbranch_execnz .Lcopy
    .loc 2 1 1
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) ; for the write-back
    s_barrier ; before the flag
.Lflag:
    global_store_dwordx2 v0, v[2:3], s[0:1] sc0 sc1
    s_cbranch_scc1 .Lflag
    global_atomic_add_x2 v0, v[2:3], s[2:3] sc1
.Lpoll:
    global_load_dwordx2 v[0:1], v0, s[4:5] sc0 sc1
    s_waitcnt vmcnt(0) ; for the flag
    s_cbranch_vccnz .Lpoll
    s_barrier ; after the flag
    buffer_inv sc0 sc1
    .loc 1 1 1
    global_load_dword v0, v0, s[6:7]
    s_endpgm
    .amdhsa_private_segment_fixed_size 0
    .end_amdhsa_kernel
.Lfunc_end0:
"#;

const RULES: [Rule; 8] = [
    Rule::WideCopy,
    Rule::AcquireBeforeCopy,
    Rule::ReleaseBefore(Event::FlagWrite),
    Rule::Published,
    Rule::BlockReleaseBefore(Event::Arrival),
    Rule::AcquireAfterFlag,
    Rule::BarrierAfterFlag,
    Rule::Atomic("add"),
];

fn check(listing: &str) -> anyhow::Result<()> {
    rules::check(&Kernel::parse(listing, "sound")?, &GFX950, &RULES)?;
    rules::check_silent(listing)
}

#[track_caller]
fn fails(changes: &[(&str, &str)], complaint: &str) {
    spoil(SOUND, check, changes, complaint);
}

#[track_caller]
fn spoil(
    sound: &str,
    check: impl Fn(&str) -> anyhow::Result<()>,
    changes: &[(&str, &str)],
    complaint: &str,
) {
    check(sound).unwrap();
    let doctored = changes.iter().fold(sound.to_owned(), |text, (from, to)| {
        assert_eq!(text.matches(from).count(), 1, "{from}");
        text.replace(from, to)
    });
    let error = check(&doctored).expect_err("the change went unnoticed").to_string();
    assert!(error.contains(complaint), "{error}");
}

const WRITE_BACK: &str = "buffer_wbl2 sc0 sc1";
const INVALIDATE: &str = "buffer_inv sc0 sc1";

#[test]
fn a_sound_kernel_passes() {
    check(SOUND).unwrap();
}

#[test]
fn a_release_is_missing_narrow_late_or_skipped() {
    let complaint = "`buffer_wbl2 sc0 sc1` of";
    fails(&[(WRITE_BACK, "")], complaint);
    fails(&[(WRITE_BACK, "buffer_wbl2 sc1")], complaint);
    fails(&[(WRITE_BACK, ""), (".Lpoll:", "buffer_wbl2 sc0 sc1\n.Lpoll:")], complaint);
    fails(&[(".loc 2 1 1", "s_cbranch_execz .Lflag\n.loc 2 1 1")], complaint);
}

#[test]
fn the_write_back_is_not_awaited() {
    let (wait, complaint) = ("s_waitcnt vmcnt(0) ; for the write-back", "`s_waitcnt vmcnt(0)` of");
    fails(&[(wait, "s_waitcnt lgkmcnt(0)")], complaint);
    fails(&[(".Lflag:", "buffer_wbl2 sc0 sc1\n.Lflag:")], complaint);
    fails(&[(wait, ""), (WRITE_BACK, "s_waitcnt vmcnt(0)\nbuffer_wbl2 sc0 sc1")], complaint);
}

#[test]
fn a_put_returns_before_its_release() {
    let leave = ("s_cbranch_execnz .Lcopy", "s_cbranch_execnz .Lcopy\ns_cbranch_scc0 .Lend");
    fails(&[leave, ("s_endpgm", ".Lend:\ns_endpgm")], "to `s_endpgm");
}

#[test]
fn an_acquire_is_missing_narrow_or_early() {
    let complaint = "`buffer_inv sc0 sc1` of";
    fails(&[(INVALIDATE, "")], complaint);
    fails(&[("buffer_inv sc1 sc0 ; before the copy", "")], complaint);
    fails(&[(INVALIDATE, "buffer_inv sc1")], complaint);
    fails(&[(INVALIDATE, ""), (".Lpoll:", ".Lpoll:\nbuffer_inv sc0 sc1")], complaint);
    fails(&[("s_waitcnt vmcnt(0) ; for the flag", "")], "`s_waitcnt vmcnt(0)` of");
}

#[test]
fn a_barrier_is_missing_or_ahead_of_the_release() {
    let (before, complaint) = ("s_barrier ; before the flag", "`s_barrier` of");
    fails(&[(before, "")], complaint);
    fails(&[(before, ""), (WRITE_BACK, "s_barrier\nbuffer_wbl2 sc0 sc1")], complaint);
    fails(&[("s_barrier ; after the flag", "")], complaint);
}

#[test]
fn a_flag_access_lacks_system_scope() {
    fails(&[("s[0:1] sc0 sc1", "s[0:1] sc1")], "lacks system scope");
    fails(&[("s[2:3] sc1", "s[2:3] sc0")], "lacks system scope");
    fails(&[("s[4:5] sc0 sc1", "s[4:5] nt")], "lacks system scope");
}

#[test]
fn an_atomic_is_bitwise_or_absent() {
    for native in ["atomic_and", "atomic_or", "atomic_xor"] {
        fails(&[("atomic_add", native)], "bitwise");
    }
    fails(&[("atomic_add", "atomic_swap")], "no atomic add");
}

#[test]
fn a_copy_is_narrow_or_no_loop() {
    fails(&[("load_dwordx4", "load_dwordx2")], "16-byte load");
    fails(&[("store_dwordx4", "store_dwordx2")], "16-byte store");
    fails(&[("s_cbranch_execnz .Lcopy", "")], "no loop");
}

#[test]
fn a_kernel_calls_spills_or_prints() {
    fails(&[("s_endpgm", "s_swappc_b64 s[30:31], s[0:1]\ns_endpgm")], "not inlined");
    fails(&[("s_endpgm", "SIMULATED_TRAP\ns_endpgm")], "cannot assemble");
    fails(&[("s_endpgm", "scratch_store_dword off, v0, s0\ns_endpgm")], "scratch");
    fails(&[("fixed_size 0", "fixed_size 16")], "scratch");
    for trace in [".section .rodata.str1.1", ".value_kind: hidden_hostcall_buffer"] {
        fails(&[("sound:", &format!("{trace}\nsound:"))], "checking or printing");
    }
}

#[test]
fn a_rule_with_nothing_to_order_fails() {
    fails(&[("global_load_dword v0, v0, s[6:7]", "")], "no CallerLoad follows");
}

#[test]
fn a_store_inside_a_spin_is_no_arrival() {
    let spin = ("s_cbranch_vccnz .Lpoll", "s_cbranch_vccnz .Lflag");
    fails(&[spin, ("s_cbranch_scc1 .Lflag", "")], "no Arrival follows");
}

/// A work-group's put on gfx942, and then its signal, which a function sends.
const THROUGH: &str = r#"
    .file 2 "device" "platform/amdgpu.hpp"
    .file 3 "device" "platform/through.hpp"
request_far:
    .loc 2 1 1
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) ; for the write-back
    global_store_dwordx2 v0, v[2:3], s[0:1] sc0 sc1
    s_setpc_b64 s[30:31]
.Lfunc_end0:
sound:
    .loc 3 1 1
    s_bcnt1_i32_b64 s0, exec
    v_mbcnt_lo_u32_b32 v0, exec_lo, 0
    global_store_dwordx4 v[8:9], v[0:3], off sc0 sc1
    s_nop 1
    global_store_dwordx4 v[8:9], v[4:7], off offset:512 sc0 sc1
    s_waitcnt vmcnt(0) ; for the stores
    s_barrier
    s_add_u32 s2, s2, request_far@rel32@lo+4
    s_swappc_b64 s[30:31], s[2:3]
    s_endpgm
    .amdhsa_private_segment_fixed_size 0
.Lfunc_end1:
"#;

#[track_caller]
fn fails_through(rule: Rule, change: (&str, &str), complaint: &str) {
    let check = |text: &str| rules::check(&Kernel::parse(text, "sound")?, &GFX942, &[rule]);
    spoil(THROUGH, check, &[change], complaint);
}

const STORES_WAIT: &str = "s_waitcnt vmcnt(0) ; for the stores";

#[test]
fn a_put_is_cached_or_not_awaited() {
    fails_through(Rule::Published, ("offset:512 sc0 sc1", "sc1"), "does not write through");
    fails_through(Rule::Published, (STORES_WAIT, "s_endpgm"), "`s_waitcnt vmcnt(0)` of");
    fails_through(Rule::PublishedByBlock, (STORES_WAIT, ""), "`s_barrier` of");
}

#[test]
fn a_put_writes_back_or_waits_for_each_store() {
    let write_back = "buffer_wbl2 sc0 sc1\ns_waitcnt vmcnt(0)";
    fails_through(Rule::NoWriteBack, (STORES_WAIT, write_back), "it writes back");
    fails_through(Rule::NoWriteBack, ("s_nop 1", "s_waitcnt vmcnt(1)"), "between the stores");
    fails_through(Rule::NoWriteBack, ("x4 v[8:9], v[0:3]", " v[8:9], v0"), "one vector at a time");
}

#[test]
fn a_block_signals_without_its_wait_or_its_write_back() {
    let rule = Rule::BlockReleaseBefore(Event::FlagWrite);
    fails_through(rule, (STORES_WAIT, ""), "`s_barrier` of");
    fails_through(rule, (WRITE_BACK, ""), "`buffer_wbl2 sc0 sc1` of");
}

#[test]
fn a_wave_ignores_which_lanes_are_active() {
    fails_through(Rule::CountsLanes, ("s_bcnt1_i32_b64", "s_mov_b32"), "does not count lanes");
}

#[test]
fn a_callee_is_held_to_the_same_rules() {
    let rule = Rule::ReleaseBefore(Event::FlagWrite);
    fails_through(rule, ("s[0:1] sc0 sc1", "s[0:1]"), "lacks system scope");
    fails_through(rule, ("s_setpc_b64", "s_swappc_b64"), "not inlined into a leaf");
    fails_through(rule, ("request_far@", "another@"), "not inlined");
}

#[test]
fn a_kernel_of_the_library_caches_a_store_or_writes_back_twice() {
    let check = |text: &str| rules::check_library(&Kernel::parse(text, "sound")?, &GFX942);
    spoil(THROUGH, check, &[("offset:512 sc0 sc1", "")], "does not write through");
    spoil(THROUGH, check, &[("s_nop 1", WRITE_BACK)], "more than once");
    let again = [("s_nop 1", ".Lagain:"), ("s_endpgm", "s_branch .Lagain")];
    spoil(THROUGH, check, &again, "more than once");
}
