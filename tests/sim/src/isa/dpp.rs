//! Data-parallel primitives: an instruction's first source comes from another lane.

/// Rows have 16 lanes, and banks 4.
pub struct Dpp {
    /// For each lane, the one that it reads, if there is one.
    pub sources: [Option<u8>; 64],
    /// The lanes of the rows and banks that are written.
    pub enabled: u64,
    /// A lane with no source reads 0. Otherwise it is left alone.
    pub reads_zero: bool,
}

impl Default for Dpp {
    fn default() -> Dpp {
        Dpp { sources: [None; 64], enabled: u64::MAX, reads_zero: false }
    }
}

impl Dpp {
    /// Takes in one modifier. A list such as `quad_perm`'s comes with two bits for each item.
    pub fn set(&mut self, name: &str, n: i64) -> Option<()> {
        let lanes =
            |on: &dyn Fn(i64) -> bool| (0..64).filter(|&l| on(l)).map(|l| 1 << l).sum::<u64>();
        match name {
            "row_mask" => self.enabled &= lanes(&|lane| n >> (lane / 16) & 1 == 1),
            "bank_mask" => self.enabled &= lanes(&|lane| n >> (lane / 4 % 4) & 1 == 1),
            "bound_ctrl" => self.reads_zero = true,
            _ => {
                for lane in 0..64 {
                    let from = source(name, n, lane)?;
                    self.sources[lane as usize] = (0..64).contains(&from).then_some(from as u8);
                }
            }
        }
        Some(())
    }
}

/// The lane that `lane` reads, which is out of range if there is none.
fn source(control: &str, n: i64, lane: i64) -> Option<i64> {
    let (row, place) = (lane & !15, lane & 15);
    let in_row = |place| if (0..16).contains(&place) { row + place } else { -1 };
    Some(match control {
        "quad_perm" => lane & !3 | n >> (2 * (lane & 3)) & 3,
        "row_shl" => in_row(place + n),
        "row_shr" => in_row(place - n),
        "row_ror" => in_row((place - n) & 15),
        "wave_shl" => lane + 1,
        "wave_shr" => lane - 1,
        "wave_rol" => (lane + 1) & 63,
        "wave_ror" => (lane - 1) & 63,
        "row_mirror" => lane ^ 15,
        "row_half_mirror" => lane ^ 7,
        "row_bcast" if n == 15 => row - 1,
        "row_bcast" => (lane & 32) - 1,
        "row_newbcast" => row + n,
        _ => return None,
    })
}
