//! The PEs' processes, as the tool sees them. None outlives it.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Signal, set_parent_process_death_signal};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::PE_ARGUMENT;
use super::messages::{Reply, Request, receive, send};

/// The user's settings that the PEs keep. The rest could only keep them off the links.
const KEPT: [&str; 3] =
    ["ROCSHMEM_PLATFORM", "ROCSHMEM_HEAP_ALLOCATOR_TYPE", "ROCSHMEM_DEBUG_LEVEL"];

const SETTINGS: [(&str, &str); 5] = [
    ("ROCSHMEM_HEAP_SIZE", "128M"),
    ("ROCSHMEM_STATS", "1"),
    ("ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME", "lo"),
    // Only the tool's own limit says whose step has hung.
    ("ROCSHMEM_END_DEADLOCKS", "0"),
    ("ROCSHMEM_BOOTSTRAP_TIMEOUT", "0"),
];

/// For a process to end. One that is stuck in a driver may never do so.
const ENDING: Duration = Duration::from_secs(5);

enum Event {
    Reply(usize, Reply),
    HungUp(usize),
    Signal(i32),
}

/// Why the job cannot go on, and the PEs at which that shows.
pub struct Stop {
    pub pes: Vec<usize>,
    pub why: Why,
}

pub enum Why {
    Error(String),
    Death(String),
    Silence(Duration),
}

pub struct Workers {
    all: Vec<(Child, UnixStream)>,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Workers {
    pub fn new() -> io::Result<Workers> {
        let (sender, events) = mpsc::channel();
        let (mut signals, relay) = (Signals::new([SIGINT, SIGTERM])?, sender.clone());
        thread::Builder::new().spawn(move || {
            signals.forever().try_for_each(|it| relay.send(Event::Signal(it)).ok())
        })?;
        Ok(Workers { all: Vec::new(), sender, events })
    }

    /// Starts processes until there are `count`. They are killed when the calling thread ends.
    pub fn grow_to(&mut self, count: usize) -> io::Result<()> {
        for pe in self.all.len()..count {
            let (socket, theirs) = UnixStream::pair()?;
            let mut command = Command::new(env::current_exe()?);
            for (name, _) in env::vars_os() {
                if name
                    .to_str()
                    .is_some_and(|it| it.starts_with("ROCSHMEM_") && !KEPT.contains(&it))
                {
                    command.env_remove(name);
                }
            }
            // In a group of its own it gets no Ctrl-C, which would pass for a crash.
            command.arg(PE_ARGUMENT).envs(SETTINGS).process_group(0);
            command.stdin(OwnedFd::from(theirs)).stdout(io::stderr());
            // If the tool has died before this, the PE finds its socket closed.
            let die_with_tool = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
            // SAFETY: the hook makes one system call, and neither allocates nor takes a lock.
            unsafe { command.pre_exec(die_with_tool) };
            let (replies, sender) = (socket.try_clone()?, self.sender.clone());
            self.all.push((command.spawn()?, socket));
            thread::Builder::new().spawn(move || {
                while let Ok(reply) = receive(&replies) {
                    let _ = sender.send(Event::Reply(pe, reply));
                }
                let _ = sender.send(Event::HungUp(pe));
            })?;
        }
        Ok(())
    }

    /// Gives each of these PEs its request, and waits for their replies, none of which is `Failed`.
    /// If the tool is told to end meanwhile, it does.
    pub fn ask(
        &mut self,
        requests: impl IntoIterator<Item = (usize, Request)>,
        limit: Duration,
    ) -> Result<Vec<(usize, Reply)>, Stop> {
        let (mut silent, mut replies, mut effect) = (Vec::new(), Vec::new(), None);
        for (pe, request) in requests {
            // Its thread reports a PE that has gone.
            let _ = send(&self.all[pe].1, &request);
            silent.push(pe);
        }
        let deadline = Instant::now() + limit;
        while !silent.is_empty() {
            let event =
                self.events.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let (pe, reply) = match event {
                Err(_) => return Err(Stop { pes: silent, why: Why::Silence(limit) }),
                Ok(Event::Reply(pe, reply)) => (pe, reply),
                Ok(Event::HungUp(pe)) => {
                    let status = ended(&mut self.all[pe].0, Instant::now() + ENDING);
                    let status = status
                        .ok()
                        .flatten()
                        .map_or("its status is unknown".into(), |it| it.to_string());
                    return Err(Stop { pes: vec![pe], why: Why::Death(status) });
                }
                Ok(Event::Signal(signal)) => {
                    self.kill();
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                    std::process::exit(128 + signal)
                }
            };
            silent.retain(|&other| other != pe);
            match reply {
                Reply::Failed { error, is_cause } => {
                    let stop = Stop { pes: vec![pe], why: Why::Error(error) };
                    if is_cause {
                        return Err(stop);
                    }
                    effect.get_or_insert(stop);
                }
                reply => replies.push((pe, reply)),
            }
        }
        replies.sort_by_key(|(pe, _)| *pe);
        effect.map_or(Ok(replies), Err)
    }

    /// Lets PEs that have finalized end by themselves.
    pub fn dismiss(&mut self, limit: Duration) -> Result<(), Stop> {
        self.all.iter().for_each(|(_, socket)| _ = socket.shutdown(Shutdown::Both));
        let deadline = Instant::now() + limit;
        for (pe, (child, _)) in self.all.iter_mut().enumerate() {
            let why = match ended(child, deadline) {
                Ok(None) => Why::Silence(limit),
                Ok(Some(status)) if !status.success() => Why::Death(status.to_string()),
                _ => continue,
            };
            return Err(Stop { pes: vec![pe], why });
        }
        self.all.clear();
        Ok(())
    }

    fn kill(&mut self) {
        self.all.iter_mut().for_each(|(child, _)| _ = child.kill());
        let deadline = Instant::now() + ENDING;
        for (mut child, _) in self.all.drain(..) {
            if matches!(ended(&mut child, deadline), Ok(None)) {
                super::say(format_args!(
                    "Process {} is killed, but stuck in the kernel",
                    child.id()
                ));
            }
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.kill();
    }
}

/// It fails where the shell has had SIGCHLD ignored.
fn ended(child: &mut Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    loop {
        match child.try_wait()? {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
            status => return Ok(status),
        }
    }
}
