//! Itanium C++ name mangling, as far as functions of `namespace rocshmem` need it.

/// A C++ type with its aliases resolved.
#[derive(Clone, PartialEq)]
pub enum Abi {
    /// A fundamental type, by its one-letter code.
    Builtin(char),
    /// A class or enum of the global namespace.
    Global(&'static str),
    /// A class or enum of `namespace rocshmem`.
    Namespaced(&'static str),
    /// `std::array<uint8_t, N>`.
    ByteArray(usize),
    Pointer(Box<Abi>),
    Const(Box<Abi>),
}

/// The symbol of `rocshmem::name(params...)`.
pub fn function(name: &str, params: impl IntoIterator<Item = Abi>) -> String {
    let mut mangler = Mangler::default();
    let params: String = params.into_iter().map(|ty| mangler.encode(&ty)).collect();
    let params = if params.is_empty() { "v" } else { &params };
    format!("_ZN8rocshmem{}E{params}", source_name(name))
}

fn source_name(name: &str) -> String {
    format!("{}{name}", name.len())
}

/// Something that is spelled out once and referred to by number afterwards.
#[derive(PartialEq)]
enum Candidate {
    Type(Abi),
    ArrayTemplate,
}

/// Holds the candidates that follow the namespace, which is always the first (`S_`).
#[derive(Default)]
struct Mangler {
    seen: Vec<Candidate>,
}

impl Mangler {
    fn encode(&mut self, ty: &Abi) -> String {
        if let Abi::Builtin(code) = ty {
            return code.to_string();
        }
        self.once(Candidate::Type(ty.clone()), |this| match ty {
            Abi::Builtin(_) => unreachable!("builtins are not candidates"),
            Abi::Global(name) => source_name(name),
            Abi::Namespaced(name) => format!("NS_{}E", source_name(name)),
            Abi::ByteArray(length) => {
                let template = this.once(Candidate::ArrayTemplate, |_| "St5array".into());
                format!("{template}IhLm{length}EE")
            }
            Abi::Pointer(pointee) => format!("P{}", this.encode(pointee)),
            Abi::Const(inner) => format!("K{}", this.encode(inner)),
        })
    }

    fn once(&mut self, candidate: Candidate, spell: impl FnOnce(&mut Self) -> String) -> String {
        if let Some(index) = self.seen.iter().position(|seen| *seen == candidate) {
            let digit = char::from_digit(index as u32, 36).expect("at most 36 candidates");
            return format!("S{}_", digit.to_ascii_uppercase());
        }
        // Inner types take their numbers first.
        let spelling = spell(self);
        self.seen.push(candidate);
        spelling
    }
}
