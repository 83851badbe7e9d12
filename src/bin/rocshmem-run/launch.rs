//! Starting one PE, with the environment in which it finds its job.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};

/// What all PEs of a job have in common.
pub struct Launch {
    pes: u16,
    program: OsString,
    arguments: Vec<OsString>,
    port: u16,
    /// Names the job, and proves that a connection belongs to it.
    secret: u128,
}

impl Launch {
    pub fn new(pes: u16, program: OsString, arguments: Vec<OsString>) -> io::Result<Launch> {
        let port = free_port()
            .map_err(|error| io::Error::other(format!("cannot find a free port: {error}")))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|error| io::Error::other(format!("cannot make the job's id: {error}")))?;
        Ok(Launch { pes, program, arguments, port, secret: u128::from_ne_bytes(secret) })
    }

    /// Call this from the main thread: the PE is killed when the thread that started it ends.
    ///
    /// PEs stay in the launcher's process group, so that they can use the terminal and job
    /// control covers them.
    pub fn spawn(&self, pe: u16) -> io::Result<Pid> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .envs(["RANK", "LOCAL_RANK", "ROLE_RANK"].map(|name| (name, pe.to_string())))
            .envs(
                ["WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"]
                    .map(|name| (name, self.pes.to_string())),
            )
            .env("GROUP_RANK", "0")
            .env("MASTER_ADDR", Ipv4Addr::LOCALHOST.to_string())
            .env("MASTER_PORT", self.port.to_string())
            .env("TORCHELASTIC_RUN_ID", format!("{:032x}", self.secret));
        // Radeons on PCIe need it before HIP starts, which a program usually does ahead of init.
        const FINE_GRAIN: &str = "HSA_FORCE_FINE_GRAIN_PCIE";
        command.env(FINE_GRAIN, std::env::var_os(FINE_GRAIN).unwrap_or("1".into()));
        if pe != 0 {
            command.stdin(Stdio::null());
        }
        let launcher = getpid();
        // SAFETY: the hook makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || die_with(launcher)) };
        command.spawn().map(|child| Pid::from_child(&child))
    }
}

fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn die_with(launcher: Pid) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // The request does nothing if the launcher has died already.
    if getppid() != Some(launcher) {
        return Err(Errno::SRCH.into());
    }
    Ok(())
}
