//! An instruction, read from LLVM's text.

use super::{Dpp, Operand, Part, Place, RegisterSet};

/// What becomes of the bits of a destination outside its `Part`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Unused {
    #[default]
    Zero,
    Sign,
    Kept,
}

#[derive(Default)]
pub struct Instruction {
    pub text: String,
    /// Without the suffix that names its encoding.
    pub name: String,
    /// The first four bytes, for the fields that LLVM prints by name.
    pub word: u32,
    pub operands: Vec<Operand>,
    /// The registers that must have arrived from memory before it runs.
    pub needs: RegisterSet,

    pub offset: i64,
    /// Of an LDS access to two places.
    pub offsets: [i64; 2],
    /// gfx90a's `glc` counts as `sc0`.
    pub sc0: bool,
    pub sc1: bool,
    pub is_non_temporal: bool,

    pub clamp: bool,
    pub unused: Unused,
    /// Of a packed instruction, for the low and the high half of its result, with a bit for each
    /// source: whether that gives its high half, and whether it is negated.
    pub select: [u32; 2],
    pub negate: [u32; 2],
    /// Of `v_bitop3`.
    pub truth_table: u8,
    /// With the operand whose lanes it moves.
    pub dpp: Option<Box<(Dpp, Operand)>>,
}

/// The 16-bit instructions that gfx9 added keep the other half of their destination. The older
/// ones clear it.
const KEEP_OTHER_HALF: [&str; 8] =
    ["mad", "fma", "min3", "max3", "med3", "div_fixup", "add_i", "sub_i"];

impl Instruction {
    /// `None` if it has an operand or a modifier that is not simulated.
    pub fn parse(text: &str, word: u32) -> Option<Instruction> {
        let mut words = split(text);
        let mnemonic = words.next()?;
        let suffixes = ["_e32", "_e64", "_sdwa", "_dpp"];
        let name = suffixes.iter().find_map(|end| mnemonic.strip_suffix(end)).unwrap_or(mnemonic);
        let mut parsed =
            Instruction { text: text.into(), name: name.into(), word, ..<_>::default() };
        let is_packed = name.starts_with("v_pk_") || name.starts_with("v_dot");
        parsed.select[1] = if is_packed { 0b111 } else { 0 };
        let mut dpp = mnemonic.ends_with("_dpp").then(Dpp::default);
        for word in words {
            if let Some(operand) = Operand::parse(word) {
                parsed.operands.push(operand);
                continue;
            }
            let (key, value) = word.split_once([':', '(']).unwrap_or((word, ""));
            let for_dpp = || dpp.as_mut()?.set(key, number(value, 2).unwrap_or(0));
            parsed.set_modifier(key, value).or_else(for_dpp)?;
        }
        // Loads of one kind return in order, so one may overwrite another's destination.
        let loads = name.contains("_load_")
            || name.starts_with("ds_read")
            || name.starts_with("global_atomic") && parsed.sc0;
        parsed.operands.iter().skip(loads.into()).for_each(|operand| parsed.needs.add(operand));
        if !parsed.obeys_its_modifiers(is_packed) {
            return None;
        }
        if !is_packed && !name.starts_with("v_fma_mix") {
            parsed.select_halves();
        }
        if let Some(dpp) = dpp {
            let first = parsed.first_source();
            let source = &mut parsed.operands[first];
            let moved = Operand::at(source.place, source.count);
            source.place = Place::Permuted;
            parsed.dpp = Some(Box::new((dpp, moved)));
        }
        Some(parsed)
    }

    fn set_modifier(&mut self, key: &str, value: &str) -> Option<()> {
        let first = self.first_source();
        match key {
            // These are read from `word`.
            "vmcnt" | "expcnt" | "lgkmcnt" | "hwreg" | "sendmsg" | "gpr_idx" => {}
            "offset" if value.starts_with("swizzle") => {}
            // A hint to the L2, and a mode that the operands show.
            "slc" | "offen" => {}
            "nt" => self.is_non_temporal = true,
            "gds" if self.name.starts_with("ds_gws_") => {}
            "offset" => self.offset = number(value, 0)?,
            "offset0" => self.offsets[0] = number(value, 0)?,
            "offset1" => self.offsets[1] = number(value, 0)?,
            "bitop3" => self.truth_table = number(value, 0)? as u8,
            "sc0" | "glc" => self.sc0 = true,
            "sc1" | "scc" => self.sc1 = true,
            "clamp" => self.clamp = true,
            "op_sel" => self.select[0] = number(value, 1)? as u32,
            "op_sel_hi" => self.select[1] = number(value, 1)? as u32,
            "neg_lo" => self.negate[0] = number(value, 1)? as u32,
            "neg_hi" => self.negate[1] = number(value, 1)? as u32,
            "dst_sel" => self.operands[0].part = Part::named(value),
            "src0_sel" => self.operands[first].part = Part::named(value),
            "src1_sel" => self.operands[first + 1].part = Part::named(value),
            "dst_unused" if value == "UNUSED_PAD" => {}
            "dst_unused" if value == "UNUSED_SEXT" => self.unused = Unused::Sign,
            "dst_unused" => self.unused = Unused::Kept,
            _ => return None,
        }
        Some(())
    }

    /// The encodings have room for modifiers that mean nothing sure on some instructions.
    fn obeys_its_modifiers(&self, is_packed: bool) -> bool {
        let (negates, is_float) = (self.negate != [0, 0], self.name.contains("_f"));
        match is_packed {
            true if self.operands.iter().any(Operand::has_modifiers) => false,
            true if is_float => true,
            true if self.name.starts_with("v_dot") => !negates && self.select == [0, 0b111],
            true => !negates,
            false => !negates && (self.select[0] == 0 || is_float || self.name.ends_with("16")),
        }
    }

    /// After the destination and any carry.
    fn first_source(&self) -> usize {
        1 + usize::from(self.name.contains("_co_"))
    }

    /// `op_sel` has a bit for each source, and then one for the destination.
    fn select_halves(&mut self) {
        let Some((dest, sources)) = self.operands.split_first_mut() else { return };
        for (index, source) in sources.iter_mut().enumerate() {
            if self.select[0] >> index & 1 == 1 {
                source.part = Some(Part::HIGH);
            }
        }
        let is_high = self.select[0] >> sources.len() & 1 == 1;
        let stem = self.name.strip_prefix("v_").and_then(|name| name.strip_suffix("16"));
        let stem = stem.map(|stem| [stem, stem.trim_end_matches(['f', 'i', 'u'])]);
        let is_listed = |stem: &str| KEEP_OTHER_HALF.contains(&stem.trim_end_matches('_'));
        let packs_bytes = self.name.ends_with("8_f32") && self.name != "v_cvt_pk_u8_f32";
        if is_high || packs_bytes || stem.is_some_and(|forms| forms.into_iter().any(is_listed)) {
            dest.part = Some(if is_high { Part::HIGH } else { Part::LOW });
            self.unused = Unused::Kept;
        }
    }

    /// The constant in the low half of `word`.
    pub fn immediate(&self) -> i16 {
        self.word as i16
    }

    /// The operand after `index` others that follow the destination. An accumulating form names
    /// one source less, and reads its destination for it.
    pub fn source(&self, index: usize) -> &Operand {
        self.operands.get(1 + index).unwrap_or(&self.operands[0])
    }
}

/// At spaces and commas that are not within brackets.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = text.split(move |next| {
        depth += i32::from(matches!(next, '[' | '(')) - i32::from(matches!(next, ']' | ')'));
        depth == 0 && matches!(next, ' ' | '\t' | ',')
    });
    parts.filter(|word| !word.is_empty())
}

/// A list such as `[1,0,1]` gives `bits` bits for each item, the first lowest.
fn number(text: &str, bits: u32) -> Option<i64> {
    if let Some(list) = text.strip_prefix('[') {
        let mut items = list.trim_end_matches(']').rsplit(',');
        return items.try_fold(0, |all, item| Some(all << bits | item.parse::<i64>().ok()?));
    }
    match Operand::parse(text)?.place {
        Place::Integer(value) => Some(value),
        Place::Literal(value) => Some(value.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Instruction {
        Instruction::parse(text, 0).expect(text)
    }

    #[test]
    fn reads_operands_and_modifiers() {
        let load = parse("global_load_dwordx4 v[4:7], v2, s[0:1] offset:-16 sc0 sc1");
        assert_eq!(load.operands[0], Operand::at(Place::Vector(4), 4));
        assert_eq!((load.offset, load.sc0, load.sc1), (-16, true, true));
        let fma = parse("v_fma_f32 v0, -|v1|, -0.5, 0x3f000001 clamp");
        assert!(fma.source(0).negated && fma.source(0).absolute);
        assert_eq!(fma.source(1).place, Place::Real(-0.5));
        assert_eq!((fma.source(2).place, fma.clamp), (Place::Literal(0x3f00_0001), true));
    }

    #[test]
    fn only_the_newer_16_bit_forms_keep_the_other_half() {
        let keeps = |text| parse(text).unused == Unused::Kept;
        assert!(keeps("v_mad_u16 v0, v1, v2, v3") && keeps("v_add_i16 v0, v1, v2"));
        assert!(!keeps("v_mad_legacy_u16 v0, v1, v2, v3") && !keeps("v_add_u16_e32 v0, v1, v2"));
        assert!(!keeps("v_mad_u32_u16 v0, v1, v2, v3"));
    }

    #[test]
    fn refuses_a_modifier_that_is_not_simulated() {
        for text in [
            "buffer_load_dword v0, v1, s[0:3], 0 idxen",
            "v_add_f32_e64 v0, v1, v2 mul:2",
            "v_dot2_i32_i16 v0, v1, v2, v3 op_sel:[1,0,0]",
            "v_pk_add_u16 v0, v1, v2 neg_lo:[1,0]",
            "v_alignbit_b32 v0, v1, v2, v3 op_sel:[1,0,0,0]",
        ] {
            assert!(Instruction::parse(text, 0).is_none(), "{text}");
        }
    }
}
