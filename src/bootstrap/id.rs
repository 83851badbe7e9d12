//! The identity of a job: where its PEs meet, and the secret that admits them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

use crate::error::{Error, Result};

pub const UNIQUE_ID_BYTES: usize = 128;

/// Changes whenever two versions of the library could not share a job.
pub const PROTOCOL: &[u8; 8] = b"rocshm\0\x02";

#[derive(Clone, Copy)]
pub struct JobId {
    /// Names the socket, so every user of the machine can read it.
    pub name: u128,
    pub secret: u128,
}

fn digest(salt: u8, value: &impl Hash) -> u128 {
    let half = |part: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, part, value).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    half(0) << 64 | half(1)
}

impl JobId {
    pub fn random() -> Result<JobId> {
        let draw = || {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes)
                .map_err(|why| Error::other(format!("no randomness: {why}")))?;
            Ok::<_, Error>(u128::from_ne_bytes(bytes))
        };
        Ok(JobId { name: draw()?, secret: draw()? })
    }

    /// The id on which all PEs agree who know the same facts about their launch.
    pub fn derived(facts: &[String]) -> JobId {
        let facts = (facts, rustix::process::geteuid().as_raw());
        JobId { name: digest(0, &facts), secret: digest(1, &facts) }
    }
}

/// What `rocshmem_get_uniqueid` hands out.
pub struct UniqueId {
    job: JobId,
    host: u128,
}

/// Tells apart the places between which an abstract socket does not reach.
fn this_host(given: Option<&str>) -> u128 {
    if let Some(given) = given {
        return digest(2, &given);
    }
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let network = std::fs::metadata("/proc/self/ns/net").ok().map(|entry| entry.ino());
    digest(2, &(boot, network))
}

impl UniqueId {
    pub fn new(host_id: Option<&str>) -> Result<UniqueId> {
        Ok(UniqueId { job: JobId::random()?, host: this_host(host_id) })
    }

    pub fn encode(&self) -> [u8; UNIQUE_ID_BYTES] {
        let fields = [self.job.name, self.job.secret, self.host].map(u128::to_le_bytes);
        let mut bytes = [0; UNIQUE_ID_BYTES];
        bytes[..8].copy_from_slice(PROTOCOL);
        bytes[8..56].copy_from_slice(fields.as_flattened());
        bytes
    }

    pub fn decode(bytes: &[u8; UNIQUE_ID_BYTES]) -> Result<UniqueId> {
        if !bytes.starts_with(PROTOCOL) {
            let start = format!("{:02x?}...", &bytes[..4]);
            let problem = "was not made by rocshmem_get_uniqueid in this version of the library";
            return Err(Error::argument("uid", start, problem));
        }
        let (fields, _) = bytes[8..].as_chunks::<16>();
        let [name, secret, host] = [0, 1, 2].map(|i| u128::from_le_bytes(fields[i]));
        Ok(UniqueId { job: JobId { name, secret }, host })
    }

    /// The job, if this process can reach it.
    pub fn job(&self, host_id: Option<&str>) -> Result<JobId> {
        if self.host != this_host(host_id) {
            return Err(Error::other(
                "the unique id was made on another host or in another network namespace, and this \
                 library serves the PEs of one machine",
            ));
        }
        Ok(self.job)
    }
}
