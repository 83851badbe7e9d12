use std::cell::RefCell;
use std::collections::BTreeSet;

use super::table::{Support, variables};
use super::*;

/// Runs `f` on an environment of `pairs`, whose names lack the `ROCSHMEM_` prefix.
fn with<T>(pairs: &[(&str, &str)], f: impl FnOnce(&Environment) -> T) -> T {
    f(&Environment(&|name| {
        let name = name.strip_prefix("ROCSHMEM_")?;
        let &(_, value) = pairs.iter().find(|&&(key, _)| key == name)?;
        Some(value.to_owned())
    }))
}

fn accepted(name: &str, value: &str) -> Config {
    let (config, complaints) = with(&[(name, value)], Config::read);
    assert!(complaints.is_empty(), "{complaints:?}");
    config
}

#[test]
fn an_empty_environment_gives_the_defaults() {
    let expected = Config {
        heap_size: 1 << 30,
        heap_kind: None,
        platform: None,
        backend: None,
        disable_mixed_ipc: false,
        progress_delay: Duration::from_micros(3),
        dmabuf: true,
        plugin_path: None,
        plugin_settings: "ROCSHMEM_BOOTSTRAP_TIMEOUT=300\nROCSHMEM_GDA_TRAFFIC_CLASS=0\n\
            ROCSHMEM_GDA_PCIE_RELAXED_ORDERING=false\nROCSHMEM_GDA_SQ_SIZE=1024\n"
            .into(),
        max_num_teams: 40,
        max_num_host_contexts: 1024,
        max_num_contexts: 32,
        max_symm_regions: 4,
        bootstrap_timeout: Some(Duration::from_secs(300)),
        wait_timeout: None,
        host_id: None,
        interfaces: None,
        family: Family::Any,
        secret: None,
        link_timeout: Some(Duration::from_secs(30)),
        legacy: false,
        stats: false,
        log: LogFilter {
            error: true,
            warn: false,
            info: false,
            api: false,
            trace: false,
            version: false,
            env: None,
        },
    };
    assert_eq!(with(&[], Config::read), (expected, vec![]));
}

#[test]
fn rows_are_unique_and_their_defaults_valid() {
    let mut names = BTreeSet::new();
    for variable in variables() {
        assert!(names.insert(variable.name), "{}", variable.name);
        assert!(
            variable.default.is_none_or(|text| variable.kind.accepts(text)),
            "{}",
            variable.name
        );
    }
}

#[test]
fn exactly_the_ignored_variables_have_no_setting() {
    // Every variable is looked up once to be checked; a setting looks its own up again.
    let lookups = RefCell::new(Vec::new());
    Config::read(&Environment(&|name| {
        lookups.borrow_mut().push(name.to_owned());
        None
    }));
    for variable in variables() {
        let times = lookups.borrow().iter().filter(|&name| name == variable.name).count();
        assert_eq!(times == 1, variable.support == Support::Ignored, "{}", variable.name);
    }
}

#[test]
fn sizes_take_c_notation_and_binary_suffixes() {
    for (text, bytes) in [
        ("4096", 4096),
        (" 0x1B ", 27),
        ("010", 8),
        ("64k", 64 << 10),
        ("512 MB", 512 << 20),
        ("4G", 4 << 30),
        ("0x10GiB", 16 << 30),
        ("2T", 2 << 40),
        ("", 1 << 30),
    ] {
        assert_eq!(accepted("HEAP_SIZE", text).heap_size, bytes, "{text}");
    }
}

#[test]
fn a_bad_value_gives_one_complaint_and_the_default() {
    for (name, value) in [
        ("HEAP_SIZE", "1e9"),
        ("HEAP_SIZE", "-1"),
        ("HEAP_SIZE", "G"),
        ("HEAP_SIZE", "1.5G"),
        ("HEAP_SIZE", "99999999999T"),
        ("HEAP_SIZE", "99999999999999999999"),
        ("MAX_NUM_TEAMS", "4K"),
        ("MAX_NUM_TEAMS", "09"),
        ("MAX_NUM_TEAMS", "0x"),
        ("BOOTSTRAP_TIMEOUT", "--1"),
        ("STATS", "2"),
        ("PLATFORM", "métal"),
        ("BACKEND", "tcp"),
        ("HEAP_ALLOCATOR_TYPE", "vmm"),
        ("DEBUG_LEVEL", "loud:env"),
        ("GDA_SQ_SIZE", "deep"),
    ] {
        let (config, complaints) = with(&[(name, value)], Config::read);
        assert_eq!(config, Config::default());
        assert_eq!(complaints.len(), 1, "{name}={value}");
        assert!(complaints[0].starts_with(&format!("ROCSHMEM_{name}={value} ")));
    }
}

#[test]
fn words_are_read_in_any_case() {
    assert_eq!(accepted("PLATFORM", "CUDA").platform, Some(PlatformKind::Cuda));
    let heap = accepted("HEAP_ALLOCATOR_TYPE", "VMM_posix").heap_kind;
    assert_eq!(heap, Some(HeapKind::VmmPosix));
    assert!(accepted("STATS", "TRUE").stats);
}

#[test]
fn a_backend_is_found_inside_other_text() {
    for (text, backend) in
        [("IPC", Backend::Ipc), ("ipc,ro_net", Backend::Ro), ("ro+gda", Backend::Gda)]
    {
        assert_eq!(accepted("BACKEND", text).backend, Some(backend));
    }
}

#[test]
fn only_a_positive_timeout_is_a_limit() {
    let limit = |text| accepted("BOOTSTRAP_TIMEOUT", text).bootstrap_timeout;
    assert_eq!(limit("7"), Some(Duration::from_secs(7)));
    for text in ["0", "-1", "9223372036854775807"] {
        assert_eq!(limit(text), None);
    }
}

#[test]
fn a_log_level_includes_those_before_it_unless_muted() {
    let log = |text| accepted("DEBUG_LEVEL", text).log;
    assert!(!log("NONE").error);
    let info = log("Info:noWarn:nocolor:nonsense");
    assert!(info.error && info.version && info.info);
    assert!(!info.warn && !info.api && !info.trace);
    assert_eq!(info.env, Some(EnvListing::Modified));
    assert_eq!(log("warn:full").env, None);
    assert_eq!(log("warn:env:all").env, Some(EnvListing::All));
    assert_eq!(log("trace:noenv").env, None);
}

#[test]
fn listings_show_the_values_in_force() {
    let set = [("HEAP_SIZE", "4K"), ("MAX_NUM_TEAMS", "many"), ("STATS", "1")];
    let list = |which| with(&set, |env| render::listing(env, which));
    let modified = list(EnvListing::Modified);
    assert_eq!(
        modified.lines().filter(|line| line.contains('=')).collect::<Vec<_>>(),
        ["# ROCSHMEM_HEAP_SIZE=4096", "# ROCSHMEM_MAX_NUM_TEAMS=40", "# ROCSHMEM_STATS=true"]
    );
    let (all, full, page) = (list(EnvListing::All), list(EnvListing::Full), markdown());
    for Variable { name, .. } in variables() {
        assert!(all.contains(name) && full.contains(name) && page.contains(name));
    }
    assert!(full.lines().all(|line| line.len() <= 80));
}

#[test]
fn no_listing_shows_the_secret() {
    for which in [EnvListing::Modified, EnvListing::All, EnvListing::Full] {
        let listing = with(&[("BOOTSTRAP_SECRET", "sesame")], |env| render::listing(env, which));
        assert!(listing.contains("SECRET=(hidden)") && !listing.contains("sesame"));
    }
}
