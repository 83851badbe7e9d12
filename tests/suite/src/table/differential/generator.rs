//! Writes the source of random kernels.

use std::fmt::Write;

use fastrand::Rng;

use super::forms::{CONDITIONS, FLOAT_CONDITIONS, INTEGER_CONDITIONS, STATEMENTS, TYPES, Type};

/// The variables of each function. All are compared, so a mismatch names one line.
const RESULTS: usize = 32;
/// Of each kind, as in `random.hpp`.
const INPUT_WORDS: usize = 3;

const INTEGERS: [i64; 12] = [0, 1, 2, 3, 8, 16, 24, 64, -1, -16, 0xff, 0xffff];
const REALS: [f64; 12] =
    [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -4.0, 3.0, 0.1, 1e-6, 65504.0, 0.159_154_943_091_895_32];

struct Variable {
    of: Type,
    is_uniform: bool,
}

struct Generator {
    random: Rng,
    variables: Vec<Variable>,
    /// The line being written uses only what is the same in all threads of a block.
    is_uniform: bool,
}

pub fn program(seed: u64, functions: usize) -> String {
    let mut generator =
        Generator { random: Rng::with_seed(seed), variables: Vec::new(), is_uniform: false };
    let mut text = format!("#define SEED {seed}ull\n#define RESULTS {RESULTS}\n");
    text += "#include \"random.hpp\"\n";
    let mut calls = String::new();
    for n in 0..functions {
        let body = generator.body();
        let _ = writeln!(
            text,
            "\nBOTH void function{n}(const Inputs &own, const Inputs &same, u64 *out) {{"
        );
        let _ = writeln!(text, "{body}}}");
        let _ = writeln!(calls, "  compare<function{n}>(\"function{n}\");");
    }
    text + &format!("\nint main() {{\n  srand48(SEED);\n{calls}  puts(\"all agree\");\n}}\n")
}

impl Generator {
    fn body(&mut self) -> String {
        self.variables.clear();
        (0..RESULTS).map(|n| self.line(n)).collect()
    }

    fn line(&mut self, n: usize) -> String {
        // Most code is on scalars, and so are most instructions.
        let may_be_vector = self.random.bool();
        let of = self.any_type(|it| may_be_vector || it.lanes == 1).expect("there are scalars");
        self.is_uniform = !of.is_float() && self.random.u8(..3) == 0;
        let depth = self.random.u32(1..=2);
        let mut line = format!("  {} v{n} = {};", of.name(), self.operation(of, depth));
        self.variables.push(Variable { of, is_uniform: self.is_uniform });
        if self.random.u8(..8) == 0 {
            let form = self.pick(STATEMENTS);
            line += &format!(" {}", self.expand(form, of, 1).replace('X', &format!("v{n}")));
        }
        format!("{line} put(out, {n}, {}, v{n});\n", of.kind())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn any_type(&mut self, fits: impl Fn(&Type) -> bool) -> Option<Type> {
        self.random.choice(TYPES.into_iter().filter(fits).collect::<Vec<_>>())
    }

    fn expression(&mut self, of: Type, depth: u32) -> String {
        if depth > 0 && self.random.u8(..3) == 0 {
            return self.operation(of, depth);
        }
        let usable = |it: &Variable| it.of == of && (it.is_uniform || !self.is_uniform);
        let variable = (0..self.variables.len()).rfind(|&n| usable(&self.variables[n]));
        let (roll, word) = (self.random.u8(..10), self.random.usize(..INPUT_WORDS));
        let inputs = if self.is_uniform || roll == 9 { "same" } else { "own" };
        match (roll, variable) {
            (0, _) => self.constant(of),
            (1..=2, Some(n)) => format!("v{n}"),
            _ => format!("{inputs}.get<{}>({}, {word})", of.name(), of.kind()),
        }
    }

    fn operation(&mut self, of: Type, depth: u32) -> String {
        let form = self.pick(&of.forms());
        format!("{}({})", of.name(), self.expand(form, of, depth - 1))
    }

    fn condition(&mut self, depth: u32) -> String {
        let of = self.any_type(|it| it.lanes == 1).expect("there are scalars");
        let own = if of.is_float() { FLOAT_CONDITIONS } else { INTEGER_CONDITIONS };
        let form = self.pick(&[CONDITIONS, own].concat());
        format!("bool({})", self.expand(form, of, depth.saturating_sub(1)))
    }

    fn constant(&mut self, of: Type) -> String {
        let element = |generator: &mut Generator| {
            let any = generator.random.i64(..) >> generator.random.u32(1..64);
            let value = match (of.is_float(), generator.random.u8(..3)) {
                (true, _) => format!("{:?}", generator.pick(&REALS)),
                (false, 0) => format!("{any}ll"),
                (false, _) => generator.pick(&INTEGERS).to_string(),
            };
            format!("{}({value})", of.element().name())
        };
        match (of.lanes, self.random.bool()) {
            (1, _) => element(self),
            (_, true) => format!("{}({})", of.name(), element(self)),
            (lanes, false) => {
                let elements: Vec<_> = (0..lanes).map(|_| element(self)).collect();
                format!("{}{{{}}}", of.name(), elements.join(", "))
            }
        }
    }

    /// `None` if no type fits.
    fn of_any(&mut self, depth: u32, fits: impl Fn(&Type) -> bool) -> Option<String> {
        let of = self.any_type(fits)?;
        Some(self.expression(of, depth))
    }

    /// A form that needs a type that does not exist gives way to a plain expression.
    fn expand(&mut self, form: &str, of: Type, depth: u32) -> String {
        let text: Option<String> =
            form.chars().map(|letter| self.fill(letter, of, depth)).collect();
        text.unwrap_or_else(|| self.expression(of, depth))
    }

    fn fill(&mut self, letter: char, of: Type, depth: u32) -> Option<String> {
        let is_scalar = of.lanes == 1;
        Some(match letter {
            '@' => "__builtin_elementwise_".into(),
            'T' => of.name(),
            'W' => of.bits.to_string(),
            'A' => self.expression(of, depth),
            'K' => self.constant(of),
            'E' => self.expression(of.element(), depth),
            'C' => self.condition(depth),
            'J' => format!("(u32({}) % 8)", self.fill('I', of, 0)?),
            'I' => self.of_any(depth, |it| !it.is_float() && it.lanes == 1)?,
            'F' => self.of_any(depth, |it| it.is_float() && it.lanes == 1)?,
            'B' => self.of_any(depth, |it| !it.is_float() && it.size() == of.size())?,
            'R' => self.of_any(depth, |it| it.is_float() && it.lanes == 1 && it.bits == of.bits)?,
            'P' => self.of_any(depth, |it| it.lanes > 1 && it.element() == of)?,
            'V' => self.of_any(depth, |it| {
                !it.is_float() && it.lanes > 1 && (is_scalar || it.lanes == of.lanes)
            })?,
            other => other.into(),
        })
    }
}
