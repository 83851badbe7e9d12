//! The links that carry what shared memory cannot: descriptors, whatever is said before that
//! memory exists, and whatever is said between hosts.
//!
//! Each PE has a link up to the lowest PE of its host, and each of those to PE 0. A round gathers
//! one entry from every PE at PE 0, and sends the result back down.

use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustix::event::{EventfdFlags, eventfd};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Placement;
use super::net::link::{Link, malformed};
use super::net::socket;
use super::net::wire::{self, Dealt, Entry, Failure, MAX_DEALT, MAX_ENTRY, MAX_SHARED, Message};
use super::roster::{Roster, link_error};
use crate::config::Config;
use crate::error::{During, Error, ErrorKind, FILES_HINT, Result, is_out_of_files};
use crate::platform::Export;

pub struct Rounds {
    pub(super) placement: Placement,
    pub(super) config: Config,
    pub roster: Arc<Roster>,
    /// An address of this machine that another has been connected to.
    pub(super) own_address: Option<IpAddr>,
    pub(super) up: Option<Link>,
    pub(super) down: Vec<Branch>,
    /// Once set, no round can be completed.
    abort: OnceLock<Failure>,
}

pub(super) struct Branch {
    pub link: Link,
    /// All that are reached through it, in rising order.
    pub pes: Vec<usize>,
}

/// An entry, and its descriptor if that has reached this PE.
type Item = (Entry, Option<OwnedFd>);

/// By rank. A PE other than PE 0 may have only those at or below it.
type Items = Vec<Option<Item>>;

impl Rounds {
    pub(super) fn new(
        placement: &Placement,
        config: &Config,
        roster: Roster,
        up: Option<Link>,
        down: Vec<Link>,
    ) -> Rounds {
        let down = down.into_iter().map(|link| Branch { pes: vec![link.pe], link }).collect();
        let (placement, config, roster) = (*placement, config.clone(), Arc::new(roster));
        Rounds { placement, config, roster, own_address: None, up, down, abort: OnceLock::new() }
    }

    /// For each PE, the lowest PE of its host.
    pub fn hosts(&self) -> &[usize] {
        &self.roster.hosts
    }

    /// Gives every PE the value of every PE, by rank. If any PE brings an error, all get one.
    pub fn share<T: Serialize + DeserializeOwned>(&self, own: Result<T>) -> Result<Vec<T>> {
        Ok(self.share_with(own.map(|value| ((), value)))?.1)
    }

    /// As `share`, for a value that comes with something to keep.
    pub fn share_with<K, T: Serialize + DeserializeOwned>(
        &self,
        own: Result<(K, T)>,
    ) -> Result<(K, Vec<T>)> {
        let export = |(kept, value)| (kept, Export { bytes: wire::encode(&value), file: None });
        let (kept, all) = self.share_exports(own.map(export))?;
        let decode = |(pe, export): (usize, &Export)| {
            wire::decode(&export.bytes).ok_or_else(|| {
                Error::state(format!("{} is in another step of start-up", self.roster.describe(pe)))
            })
        };
        Ok((kept, all.iter().enumerate().map(decode).collect::<Result<_>>()?))
    }

    /// Passes `outcome` through if it is a success on every PE.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        Ok(self.share_exports(outcome.map(|value| (value, Export::default())))?.0)
    }

    /// As `share_with`, for plain bytes and a descriptor, which reaches only the PEs of its host.
    pub fn share_exports<K>(&self, own: Result<(K, Export)>) -> Result<(K, Vec<Export>)> {
        let own = own.and_then(|own| check_length(&own.1.bytes, MAX_SHARED).map(|()| own));
        let (kept, offer) = match own {
            Ok((kept, export)) => (Ok(kept), Ok(export)),
            Err(error) => {
                let (rank, error) = (self.placement.rank, self.diagnosed(error));
                let failure = Failure::on_pe(rank, format_args!("PE {rank}"), &error);
                (Err(error), Err(failure))
            }
        };
        let all = self.circulate(offer)?;
        let open = |(Entry { failure, bytes, .. }, file): Item| match failure {
            None => Ok(Export { bytes, file }),
            Some(failure) => Err(failure.into()),
        };
        Ok((kept?, all.into_iter().flatten().map(open).collect::<Result<_>>()?))
    }

    fn circulate(&self, offer: std::result::Result<Export, Failure>) -> Result<Items> {
        let own = match offer {
            Ok(Export { bytes, file }) => self.item(None, bytes, file),
            Err(failure) => self.item(Some(failure), Vec::new(), None),
        };
        let everyone: Vec<usize> = (0..self.placement.size).collect();
        let all = self.gather(own, &everyone, MAX_ENTRY)?;
        if self.up.is_none() && all.iter().flatten().any(|(entry, _)| entry.failure.is_some()) {
            // A PE may have died since it sent its entry, and so have made another's step fail.
            self.listen_until(&[], Some(Instant::now()))?;
        }
        let message = encode(&all, &everyone);
        for Branch { link, .. } in &self.down {
            link.send(&message, &self.files(link, &all, &everyone));
        }
        Ok(all)
    }

    /// Fails unless this PE can take a descriptor from each PE of its host. A `share` that finds
    /// no room for them breaks the links for good.
    pub fn check_room(&self) -> Result<()> {
        let near = (0..self.placement.size).filter(|&pe| self.is_on_this_host(pe)).count();
        try_to_open(near).during("take the descriptors of the other PEs")
    }

    /// A GPU's driver that gets no descriptor reports something else, such as a lack of memory.
    fn diagnosed(&self, error: Error) -> Error {
        // The failed step has closed a few again.
        let is_short = try_to_open(self.placement.size + 8).is_err_and(|why| is_out_of_files(&why));
        match is_short && error.kind() != ErrorKind::Exhausted {
            true => Error::exhausted(format!("{error}; few descriptors are left, so {FILES_HINT}")),
            false => error,
        }
    }

    /// Gives each PE what `message_for` makes for it, of at most 64 bytes, and returns what each
    /// gave this one. If that fails on any PE, all get an error.
    pub fn deal(&self, message_for: impl FnMut(usize) -> Result<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let Placement { rank, size, .. } = self.placement;
        let packed = (0..size).map(message_for).collect::<Result<Vec<_>>>().and_then(|messages| {
            messages.iter().try_for_each(|message| check_length(message, MAX_DEALT))?;
            Ok(wire::encode(&Dealt(messages.iter().map(Vec::as_slice).collect())))
        });
        // This also means that nobody is sent a long message before it is there to read it.
        let own = self.item(None, self.agree(packed)?, None);
        let mut all = self.gather(own, &self.at_or_below(), MAX_ENTRY + size * (MAX_DEALT + 1))?;
        let unreadable = || self.abandon(Error::system("a PE dealt malformed messages"));
        if rank == 0 {
            all = transpose(&all).ok_or_else(unreadable)?;
        }
        self.down.iter().for_each(|Branch { link, pes }| link.send(&encode(&all, pes), &[]));
        let own = all[rank].as_ref().and_then(|(entry, _)| Dealt::decode(&entry.bytes, size));
        Ok(own.ok_or_else(unreadable)?.into_iter().map(Vec::from).collect())
    }

    fn item(&self, failure: Option<Failure>, bytes: Vec<u8>, file: Option<OwnedFd>) -> Item {
        (Entry { pe: self.placement.rank, has_file: file.is_some(), failure, bytes }, file)
    }

    fn at_or_below(&self) -> Vec<usize> {
        let below = self.down.iter().flat_map(|branch| &branch.pes).copied();
        let mut pes: Vec<usize> = below.chain([self.placement.rank]).collect();
        pes.sort_unstable();
        pes
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Link> {
        self.down.iter().map(|branch| &branch.link).chain(&self.up)
    }

    fn is_on_this_host(&self, pe: usize) -> bool {
        self.hosts()[pe] == self.hosts()[self.placement.rank]
    }

    fn carries_files(&self, link: &Link) -> bool {
        link.is_unix && self.is_on_this_host(link.pe)
    }

    fn files<'a>(&self, link: &Link, items: &'a Items, pes: &[usize]) -> Vec<BorrowedFd<'a>> {
        let pes = if self.carries_files(link) { pes } else { &[] };
        pes.iter().filter_map(|&pe| Some(items[pe].as_ref()?.1.as_ref()?.as_fd())).collect()
    }

    /// Collects the entries from below and passes them up. On PE 0 it returns them all; elsewhere
    /// the reply, which holds those of `wanted`. An entry takes at most `limit` bytes.
    fn gather(&self, own: Item, wanted: &[usize], limit: usize) -> Result<Items> {
        if let Some(failure) = self.abort.get() {
            return Err(failure.clone().into());
        }
        let mut items: Items = (0..self.placement.size).map(|_| None).collect();
        items[self.placement.rank] = Some(own);
        let mut awaited = vec![true; self.down.len()];
        while awaited.contains(&true) {
            for index in self.listen(&awaited)? {
                let Branch { link, pes } = &self.down[index];
                self.receive(link, pes, limit, &mut items)?;
                awaited[index] = false;
            }
        }
        if let Some(up) = &self.up {
            let pes = self.at_or_below();
            up.send(&encode(&items, &pes), &self.files(up, &items, &pes));
            awaited.push(true);
            self.listen(&awaited)?;
            self.receive(up, wanted, limit, &mut items)?;
        }
        Ok(items)
    }

    /// Waits for a message on any of the `links` that `awaited` marks, and returns their indices.
    /// It watches the rest too, so that a slow PE does not hide the death of another.
    fn listen(&self, awaited: &[bool]) -> Result<Vec<usize>> {
        self.listen_until(awaited, None)
    }

    fn listen_until(&self, awaited: &[bool], deadline: Option<Instant>) -> Result<Vec<usize>> {
        let is_awaited = |index| awaited.get(index) == Some(&true);
        let watch = |(index, link)| {
            if is_awaited(index) { Link::readable(link) } else { Link::closed(link) }
        };
        let ready = socket::poll_until(self.links().enumerate().map(watch).collect(), deadline);
        let ready = ready.during("wait").map_err(|error| self.abandon(error))?;
        let ready = self.links().enumerate().filter(|&(index, _)| ready[index]);
        ready
            .map(
                |(index, link)| if is_awaited(index) { Ok(index) } else { Err(self.ask_why(link)) },
            )
            .collect()
    }

    fn receive(&self, link: &Link, pes: &[usize], limit: usize, items: &mut Items) -> Result<()> {
        let (entries, files) = self.next_round(link, pes.len() * limit)?;
        if !entries.iter().map(|entry| entry.pe).eq(pes.iter().copied()) {
            return Err(self.broken(link, &malformed()));
        }
        let mut files = files.into_iter();
        for entry in entries {
            let pe = entry.pe;
            let file = match self.carries_files(link) {
                true => {
                    (entry.has_file && self.is_on_this_host(pe)).then(|| files.next()).flatten()
                }
                // Those of this host never left it.
                false => items[pe].take().and_then(|(_, file)| file),
            };
            items[pe] = Some((entry, file));
        }
        Ok(())
    }

    fn next_round(&self, link: &Link, limit: usize) -> Result<(Vec<Entry>, Vec<OwnedFd>)> {
        match link.receive(limit) {
            Ok((Message::Round(entries), files)) => Ok((entries, files)),
            Ok((Message::Abort(failure), _)) => Err(self.spread(failure)),
            Ok(_) => Err(self.broken(link, &malformed())),
            Err(error) => Err(self.broken(link, &error)),
        }
    }

    /// Reads a link that has closed to its end, where the reason is.
    pub(super) fn ask_why(&self, link: &Link) -> Error {
        loop {
            if let Err(error) = self.next_round(link, self.placement.size * MAX_ENTRY) {
                return error;
            }
        }
    }

    fn broken(&self, link: &Link, error: &std::io::Error) -> Error {
        let name = self.roster.describe(link.pe);
        self.spread((&link_error(self.placement.rank, link.pe, &name, error)).into())
    }

    /// Fails every PE's present or next round, for an `error` that cannot wait for one.
    pub(super) fn abandon(&self, error: Error) -> Error {
        let rank = self.placement.rank;
        self.spread(Failure::on_pe(rank, self.roster.describe(rank), &error));
        error
    }

    fn spread(&self, failure: Failure) -> Error {
        if self.abort.set(failure.clone()).is_ok() {
            self.links().for_each(|link| link.abort(&failure));
        }
        failure.into()
    }
}

fn try_to_open(descriptors: usize) -> std::io::Result<()> {
    let opened = (0..descriptors).map(|_| eventfd(0, EventfdFlags::CLOEXEC));
    Ok(opened.collect::<rustix::io::Result<Vec<_>>>().map(drop)?)
}

fn check_length(bytes: &[u8], limit: usize) -> Result<()> {
    match bytes.len() {
        length if length <= limit => Ok(()),
        length => Err(Error::exhausted(format!(
            "a start-up message has {length} bytes, and the limit is {limit}"
        ))),
    }
}

fn encode(items: &Items, pes: &[usize]) -> Vec<u8> {
    let entry = |&pe: &usize| &items[pe].as_ref().expect("the round has brought this entry").0;
    wire::encode(&Message::Round(pes.iter().map(entry).collect()))
}

/// Turns what each PE gives into what each gets.
fn transpose(all: &Items) -> Option<Items> {
    let given = all.iter().map(|item| Dealt::decode(&item.as_ref()?.0.bytes, all.len()));
    let given: Vec<Vec<&[u8]>> = given.collect::<Option<_>>()?;
    let got = |pe: usize| {
        let bytes = wire::encode(&Dealt(given.iter().map(|messages| messages[pe]).collect()));
        Some((Entry { pe, has_file: false, failure: None, bytes }, None))
    };
    Some((0..all.len()).map(got).collect())
}

#[test]
fn a_death_after_its_entry_explains_the_failure_of_the_round() {
    let rounds = |rank, up, down| {
        let member = |pe| {
            let host_name = "here".to_owned();
            wire::Member { host: pe, machine: 0, came_by_unix: true, host_name }
        };
        let roster = Roster::of(vec![member(0), member(1)], 2).unwrap();
        Rounds::new(&Placement::unnamed(rank, 2).unwrap(), &Config::default(), roster, up, down)
    };
    for (dies, expected) in [(false, "no answer"), (true, "PE 1 on here has died")] {
        let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
        let root = rounds(0, None, vec![Link::new(near.into(), true, 1).unwrap()]);
        let other = rounds(1, Link::new(far.into(), true, 0).ok(), Vec::new());
        let entries = vec![None, Some(other.item(None, Vec::new(), None))];
        other.links().for_each(|up| up.send(&encode(&entries, &[1]), &[]));
        let _alive = (!dies).then_some(other);
        let error = root.agree::<()>(Err(Error::system("no answer"))).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
