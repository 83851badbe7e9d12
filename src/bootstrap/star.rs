//! The sockets from every PE to PE 0, which carry what shared memory cannot: descriptors, and
//! whatever is said before that memory exists.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::net::{SocketFlags, accept_with};

use super::id::PROTOCOL;
use super::{Seat, socket};
use crate::config::Config;
use crate::error::{During, Error, Result};
use crate::interrupt;
use crate::platform::Export;

/// The first byte of every message after the greeting.
const GOOD: u8 = 0;
const FAILED: u8 = 1;

const TIMEOUT_HINT: &str = "ROCSHMEM_BOOTSTRAP_TIMEOUT sets the limit";

pub struct Star {
    rank: usize,
    size: usize,
    hosts: Vec<usize>,
    /// On PE 0, the sockets of PEs 1 and up. Elsewhere, the one to PE 0.
    links: Vec<OwnedFd>,
}

fn message(tag: u8, bytes: &[u8], file: Option<OwnedFd>) -> Export {
    let bytes = [&[tag], bytes].concat();
    Export { bytes, file }
}

fn failure(text: impl ToString) -> Export {
    message(FAILED, text.to_string().as_bytes(), None)
}

/// A message without its tag, or the failure that it reports.
fn open(mut message: Export) -> std::result::Result<Export, String> {
    match message.bytes.remove(0) {
        GOOD => Ok(message),
        _ => Err(String::from_utf8_lossy(&message.bytes).into_owned()),
    }
}

fn greeting_prefix(seat: &Seat) -> Vec<u8> {
    [&PROTOCOL[..], &seat.id.secret.to_le_bytes()].concat()
}

impl Star {
    /// Returns once every PE has come.
    pub fn connect(seat: &Seat, config: &Config) -> Result<Star> {
        let deadline =
            config.bootstrap_timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let links = match (seat.rank, seat.size) {
            (_, 1) => Vec::new(),
            (0, _) => Lobby::new(seat).gather(deadline)?,
            _ => vec![join(seat, deadline)?],
        };
        let Seat { rank, size, .. } = *seat;
        Ok(Star { rank, size, hosts: vec![0; size], links })
    }

    /// For each PE, the lowest PE of its host.
    pub fn hosts(&self) -> &[usize] {
        &self.hosts
    }

    /// Gives `mine[pe]`, of at most 64 bytes, to each PE, and returns what each gave this one. If
    /// any PE brings an error, all get one.
    pub fn deal(&self, mine: Result<Vec<Vec<u8>>>) -> Result<Vec<Vec<u8>>> {
        let mut received = Vec::new();
        for (pe, bytes) in self.agree(mine)?.into_iter().enumerate() {
            let all = self.share(Ok(Export { bytes, file: None }))?;
            if pe == self.rank {
                received = all.into_iter().map(|message| message.bytes).collect();
            }
        }
        Ok(received)
    }

    /// Gives every PE the message of every PE, by rank. If any PE brings an error, all get one.
    pub fn share(&self, mine: Result<Export>) -> Result<Vec<Export>> {
        let (outgoing, own_error) = match mine {
            Ok(Export { bytes, file }) => (message(GOOD, &bytes, file), None),
            Err(error) => (failure(&error), Some(error)),
        };
        let all = match self.rank {
            0 => Ok(self.relay(outgoing)),
            _ => self.trade(&outgoing).during("reach PE 0"),
        };
        if let Some(error) = own_error {
            return Err(error);
        }
        let named = |(pe, message)| {
            open(message).map_err(|why| Error::other(format!("PE {pe} failed: {why}")))
        };
        all?.into_iter().enumerate().map(named).collect()
    }

    /// Passes `outcome` through if it is a success on every PE.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        Ok(self.share_with(outcome.map(|value| (value, Export::default())))?.0)
    }

    /// As `share`, for a message that comes with a value to keep.
    pub fn share_with<T>(&self, outcome: Result<(T, Export)>) -> Result<(T, Vec<Export>)> {
        match outcome {
            Ok((value, mine)) => Ok((value, self.share(Ok(mine))?)),
            Err(error) => {
                Err(self.share(Err(error)).err().expect("an error is returned to its PE"))
            }
        }
    }

    fn trade(&self, outgoing: &Export) -> io::Result<Vec<Export>> {
        socket::send(&self.links[0], outgoing)?;
        (0..self.size).map(|_| socket::receive(&self.links[0])).collect()
    }

    fn relay(&self, own: Export) -> Vec<Export> {
        let receive = |link| {
            socket::receive(link)
                .unwrap_or_else(|why| failure(format!("it has left the job ({why})")))
        };
        let all: Vec<Export> = [own].into_iter().chain(self.links.iter().map(receive)).collect();
        for link in &self.links {
            if all.iter().try_for_each(|message| socket::send(link, message)).is_err() {
                // Ends that PE's wait, should it still be there.
                let _ = rustix::net::shutdown(link, rustix::net::Shutdown::Both);
            }
        }
        all
    }
}

/// Waits until one of `files` is ready. False once `deadline` has passed.
fn await_arrivals(files: &mut [PollFd], deadline: Option<Instant>) -> Result<bool> {
    loop {
        let pause = Instant::now() + interrupt::INTERVAL;
        let until = deadline.map_or(pause, |deadline| deadline.min(pause));
        let ready = socket::poll_until(files, Some(until)).during("wait for PEs")?;
        if ready || until < pause {
            return Ok(ready);
        }
        interrupt::check()?;
    }
}

fn join(seat: &Seat, deadline: Option<Instant>) -> Result<OwnedFd> {
    let mut pause = Duration::from_micros(100);
    let link = loop {
        match socket::connect(seat.id.name).during("connect to PE 0")? {
            Some(link) => break link,
            None if deadline.is_some_and(|deadline| Instant::now() > deadline) => {
                return Err(Error::other(format!("timed out waiting for PE 0; {TIMEOUT_HINT}")));
            }
            None => std::thread::sleep(pause),
        }
        interrupt::check()?;
        pause = (pause * 2).min(Duration::from_millis(10));
    };
    if !socket::is_same_user(&link) {
        return Err(Error::other("the job's socket belongs to another user"));
    }
    let place = [seat.rank as u32, seat.size as u32].map(u32::to_le_bytes);
    let bytes = [&greeting_prefix(seat), place.as_flattened()].concat();
    socket::send(&link, &Export { bytes, file: None }).during("greet PE 0")?;
    // PE 0 keeps the time from here on, because it knows who is missing.
    await_arrivals(&mut [PollFd::new(&link, PollFlags::IN)], None)?;
    let verdict = socket::receive(&link).during("join the job: PE 0 left or refused this id")?;
    open(verdict).map_err(Error::other)?;
    Ok(link)
}

/// PE 0's view while the others arrive.
struct Lobby<'a> {
    seat: &'a Seat,
    /// By rank; entry 0 stays empty.
    seated: Vec<Option<OwnedFd>>,
    /// Connected, but not yet known to belong to the job.
    strangers: Vec<OwnedFd>,
}

impl<'a> Lobby<'a> {
    fn new(seat: &'a Seat) -> Lobby<'a> {
        Lobby { seat, seated: (0..seat.size).map(|_| None).collect(), strangers: Vec::new() }
    }

    fn gather(mut self, deadline: Option<Instant>) -> Result<Vec<OwnedFd>> {
        let listener = socket::listen(self.seat.id.name)
            .during("listen as PE 0 (do two PEs have rank = 0?)")?;
        let outcome = self.fill(&listener, deadline);
        // Closed before anyone goes on, so that a PE's next init cannot reach this lobby.
        drop(listener);
        let verdict = match &outcome {
            Ok(()) => message(GOOD, &[], None),
            Err(error) => failure(error),
        };
        let links: Vec<OwnedFd> = self.seated.into_iter().flatten().collect();
        for link in &links {
            // A PE that has just left is found by the first `share`.
            let _ = socket::send(link, &verdict);
        }
        outcome.map(|()| links)
    }

    fn missing(&self) -> Vec<usize> {
        (1..self.seat.size).filter(|&pe| self.seated[pe].is_none()).collect()
    }

    fn fill(&mut self, listener: &OwnedFd, deadline: Option<Instant>) -> Result<()> {
        while !self.missing().is_empty() {
            let seated = self.seated.iter().enumerate();
            let (ranks, links): (Vec<usize>, Vec<&OwnedFd>) =
                seated.filter_map(|(pe, link)| Some((pe, link.as_ref()?))).unzip();
            let watched = links.into_iter().chain(&self.strangers).chain([listener]);
            let mut files: Vec<PollFd> =
                watched.map(|file| PollFd::new(file, PollFlags::IN)).collect();
            if !await_arrivals(&mut files, deadline)? {
                let missing = self.missing();
                return Err(Error::other(format!(
                    "timed out waiting for PEs {missing:?}; {TIMEOUT_HINT}"
                )));
            }
            let ready =
                files.iter().position(|file| !file.revents().is_empty()).unwrap_or_default();
            if let Some(pe) = ranks.get(ready) {
                return Err(Error::other(format!("PE {pe} left before all PEs had come")));
            } else if ready - ranks.len() < self.strangers.len() {
                let link = self.strangers.swap_remove(ready - ranks.len());
                self.admit(link)?;
            } else {
                let link = accept_with(listener, SocketFlags::CLOEXEC).during("accept a PE")?;
                self.strangers.extend(Some(link).filter(|link| socket::is_same_user(link)));
            }
        }
        Ok(())
    }

    /// Seats a PE. Anyone without the secret is dropped without a word.
    fn admit(&mut self, link: OwnedFd) -> Result<()> {
        let greeting = socket::receive(&link).unwrap_or_default().bytes;
        let place = greeting.strip_prefix(&greeting_prefix(self.seat)[..]);
        let Some((&[rank, size], [])) = place.map(<[u8]>::as_chunks::<4>) else {
            return Ok(());
        };
        let [rank, size] = [rank, size].map(|field| u32::from_le_bytes(field) as usize);
        let ours = self.seat.size;
        let error = match self.seated.get_mut(rank) {
            Some(seat @ None) if size == ours && rank != 0 => {
                *seat = Some(link);
                return Ok(());
            }
            _ if size == ours => Error::argument("rank", rank, "is claimed by two PEs"),
            _ => Error::argument("nranks", size, format!("on PE {rank}, but {ours} on PE 0")),
        };
        let _ = socket::send(&link, &failure(&error));
        Err(error)
    }
}
