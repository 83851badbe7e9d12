//! The types that a variable can have, and their parsers.

use std::time::Duration;

use super::{Backend, LogFilter, log};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bool,
    Count,
    Integer,
    Bytes,
    Text,
    /// Text that no listing shows.
    Secret,
    /// One of these words, in any case.
    Word(&'static [&'static str]),
    Backend,
    LogLevel,
}

impl Kind {
    pub(super) fn accepts(self, text: &str) -> bool {
        match self {
            Kind::Bool => boolean(text).is_some(),
            Kind::Count => count(text).is_some(),
            Kind::Integer => integer(text).is_some(),
            Kind::Bytes => bytes(text).is_some(),
            Kind::Text | Kind::Secret => true,
            Kind::Word(words) => words.iter().any(|word| word.eq_ignore_ascii_case(text)),
            Kind::Backend => Backend::find_in(text).is_some(),
            Kind::LogLevel => LogFilter::parse(text).is_some(),
        }
    }

    /// How a listing shows a valid value: as upstream does, sizes in bytes and bools as words.
    pub(super) fn display(self, text: &str) -> String {
        let canonical = match self {
            Kind::Bool => boolean(text).map(|value| value.to_string()),
            Kind::Count | Kind::Bytes => bytes(text).map(|value| value.to_string()),
            Kind::Secret if !text.is_empty() => Some("(hidden)".to_owned()),
            _ => None,
        };
        canonical.unwrap_or_else(|| text.to_owned())
    }

    /// The type's name in the documentation.
    pub(super) fn name(self) -> String {
        match self {
            Kind::Bool => "bool".into(),
            Kind::Count => "count".into(),
            Kind::Integer => "integer".into(),
            Kind::Bytes => "size".into(),
            Kind::Text | Kind::Secret => "text".into(),
            Kind::Word(words) => words.join(", "),
            Kind::Backend => Backend::WORDS.join(", "),
            Kind::LogLevel => "log level".into(),
        }
    }

    /// Completes "the value is not ...".
    pub(super) fn expected(self) -> String {
        match self {
            Kind::Bool => "0, 1, true or false".into(),
            Kind::Count => "a whole number of 0 or more".into(),
            Kind::Integer => "a whole number".into(),
            Kind::Bytes => "a size such as 65536, 512M or 4G".into(),
            Kind::Text | Kind::Secret => "text".into(),
            Kind::Word(_) | Kind::Backend => format!("one of {}", self.name()),
            Kind::LogLevel => format!("one of {}", log::LEVELS.join(", ")),
        }
    }
}

pub(super) fn text(text: &str) -> Option<String> {
    Some(text.to_owned())
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    }
}

/// Splits off a number written as in C: decimal, `0x` hexadecimal, or octal with a leading `0`.
fn leading_number(text: &str) -> Option<(usize, &str)> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (radix, text) = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(rest) => (16, rest),
        None if text.starts_with('0') => (8, text),
        None => (10, text),
    };
    let end = text.find(|c: char| !c.is_digit(radix));
    let (digits, rest) = text.split_at(end.unwrap_or(text.len()));
    Some((usize::from_str_radix(digits, radix).ok()?, rest))
}

/// Trailing text is refused: dropping it, as upstream does, would read `1e9` as 1.
pub(super) fn count(text: &str) -> Option<usize> {
    let (number, rest) = leading_number(text)?;
    rest.is_empty().then_some(number)
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    Some(sign * i64::try_from(count(digits)?).ok()?)
}

pub(super) fn bytes(text: &str) -> Option<usize> {
    let (number, suffix) = leading_number(text)?;
    let power = match suffix.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    number.checked_mul(1024_usize.checked_pow(power)?)
}

/// Seconds; the inner `None` is no limit. So is a span too long to be meant as one, which
/// would overflow a deadline.
pub(super) fn time_limit(text: &str) -> Option<Option<Duration>> {
    let seconds = u32::try_from(integer(text)?).ok().filter(|&s| s > 0);
    Some(seconds.map(|s| Duration::from_secs(s.into())))
}
