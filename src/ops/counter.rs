//! Which row of `rocshmem_dump_stats` counts which call. xtask includes this file too, to give each
//! device function its row.

/// A row's name, and the endings of the calls that it counts.
///
/// Kernels have the positions compiled in, so a change needs a new `DEVICE_LAYOUT`.
pub const ROWS: &[(&str, &[&str])] = &[
    ("Put", &["put", "putmem"]),
    ("Put_NBI", &["put_nbi", "putmem_nbi"]),
    ("P", &["p"]),
    ("Get", &["get", "getmem"]),
    ("Get_NBI", &["get_nbi", "getmem_nbi"]),
    ("G", &["g"]),
    ("Fence", &["fence"]),
    ("Quiet", &["quiet"]),
    ("PE_Quiet", &["pe_quiet"]),
    ("ToAll", &["to_all"]),
    ("BarrierAll", &["barrier_all"]),
    ("Barrier", &["barrier"]),
    ("SyncAll", &["sync_all"]),
    ("Sync", &["sync"]),
    ("Wait_Until", &["wait_until"]),
    ("Wait_Until_Any", &["wait_until_any"]),
    ("Wait_Until_All", &["wait_until_all"]),
    ("Wait_Until_Some", &["wait_until_some"]),
    ("Wait_Until_All_Vector", &["wait_until_all_vector"]),
    ("Wait_Until_Any_Vector", &["wait_until_any_vector"]),
    ("Wait_Until_Some_Vector", &["wait_until_some_vector"]),
    ("Test", &["test"]),
    ("SHMEM_PTR", &["ptr"]),
    ("Atomic_FAdd", &["atomic_fetch_add"]),
    ("Atomic_FCswap", &["atomic_compare_swap"]),
    ("Atomic_FInc", &["atomic_fetch_inc"]),
    ("Atomic_Fetch", &["atomic_fetch"]),
    ("Atomic_Add", &["atomic_add"]),
    ("Atomic_Set", &["atomic_set"]),
    ("Atomic_Swap", &["atomic_swap"]),
    ("Atomic_Inc", &["atomic_inc"]),
    ("Atomic_FetchAnd", &["atomic_fetch_and"]),
    ("Atomic_And", &["atomic_and"]),
    ("Atomic_FetchOr", &["atomic_fetch_or"]),
    ("Atomic_Or", &["atomic_or"]),
    ("Atomic_FetchXor", &["atomic_fetch_xor"]),
    ("Atomic_Xor", &["atomic_xor"]),
    ("Broadcast", &["broadcast", "broadcastmem", "broadcast_active_set"]),
    ("Alltoall", &["alltoall", "alltoallmem"]),
    ("Alltoallv", &["alltoallv"]),
    ("Fcollect", &["fcollect", "fcollectmem"]),
    ("Create", &["ctx_create", "create_ctx"]),
    ("Put_Signal", &["put_signal", "putmem_signal"]),
    ("Put_Signal_NBI", &["put_signal_nbi", "putmem_signal_nbi"]),
    ("ReduceScatter", &["reduce_scatter"]),
    // Upstream prints none of the rest.
    ("Reduce", &["reduce"]),
    ("Signal_Set", &["signal_set"]),
    ("Signal_Add", &["signal_add"]),
    ("Signal_Fetch", &["signal_fetch"]),
    ("Signal_Wait_Until", &["signal_wait_until"]),
    ("Tile_Put", &[]),
    ("Tile_Get", &[]),
    ("Tile_Allgather", &[]),
    ("Tile_Broadcast", &[]),
    ("Tile_Reduce", &[]),
];

/// The position in `ROWS` of the function `call`, whoever calls it and on whatever.
pub fn row_of(call: &str) -> Option<usize> {
    let call = call.replace("_wg", "").replace("_wave", "").replace("_on_stream", "");
    let ends_in = |ending: &&&str| call.strip_suffix(**ending).is_some_and(|s| s.ends_with('_'));
    let longest =
        |row: usize| Some((ROWS[row].1.iter().filter(ends_in).map(|e| e.len()).max()?, row));
    (0..ROWS.len()).filter_map(longest).max().map(|(_, row)| row)
}
