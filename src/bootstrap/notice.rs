//! What a PE tells those on other hosts while the job runs. Each notice is one word.

/// How a PE has left. The numbers are those of `State`, which counts the last as a death.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Finalized = 1,
    Exited,
    Died,
    OutOfReach,
}

impl Fate {
    pub fn of(number: u8) -> Option<Fate> {
        use Fate::*;
        [Finalized, Exited, Died, OutOfReach].into_iter().find(|&fate| fate as u8 == number)
    }

    /// Completes "PE 3 has ...".
    pub fn participle(self) -> &'static str {
        match self {
            Fate::Finalized => "called rocshmem_finalize",
            Fate::Exited => "exited",
            Fate::Died => "died",
            Fate::OutOfReach => "been out of reach for too long (ROCSHMEM_LINK_TIMEOUT)",
        }
    }
}

/// How a job was ended early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub pe: usize,
    pub status: i32,
    /// False for `global_exit`.
    pub failed: bool,
    /// A PE that had left, which may be why it failed.
    pub(super) after: Option<(usize, Fate)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    Finalized,
    /// Its exit hook has run, so the end of its link will not be a death.
    Exiting,
    Exited,
    /// More of the reason for the ending that follows, filled up with zeros.
    Words([u8; 7]),
    /// Every PE repeats it before it leaves, so that none takes that for a death.
    Ended(Ending),
}

const PE_MASK: u64 = 0xfff;
const _: () = assert!(super::MAX_PES as u64 <= PE_MASK + 1);

impl Notice {
    pub fn words_of(text: &[u8]) -> impl Iterator<Item = Notice> + use<> {
        let filled = |part: &[u8]| std::array::from_fn(|i| part.get(i).copied().unwrap_or(0));
        text.chunks(7).map(filled).map(Notice::Words).collect::<Vec<_>>().into_iter()
    }

    /// Never 0.
    pub fn encode(self) -> u64 {
        match self {
            Notice::Finalized => 1,
            Notice::Exiting => 2,
            Notice::Exited => 3,
            Notice::Words([a, b, c, d, e, f, g]) => u64::from_le_bytes([a, b, c, d, e, f, g, 1]),
            Notice::Ended(Ending { pe, status, failed, after }) => {
                let after = after.map_or(0, |(pe, fate)| (fate as u64) << 12 | pe as u64);
                let high = 1 << 31 | u64::from(failed) << 30 | after << 12 | pe as u64;
                high << 32 | u64::from(status as u32)
            }
        }
    }

    /// `None` unless it is a notice that a job of `size` could send.
    pub fn decode(word: u64, size: usize) -> Option<Notice> {
        let pe = |shift: u32| Some((word >> shift & PE_MASK) as usize).filter(|&pe| pe < size);
        let notice = match word {
            1 => Notice::Finalized,
            2 => Notice::Exiting,
            3 => Notice::Exited,
            _ if word >> 56 == 1 => Notice::Words(*word.to_le_bytes().first_chunk()?),
            _ => Notice::Ended(Ending {
                pe: pe(32)?,
                status: word as i32,
                failed: word >> 62 & 1 != 0,
                after: pe(44).zip(Fate::of((word >> 56 & 7) as u8)),
            }),
        };
        (notice.encode() == word).then_some(notice)
    }
}
