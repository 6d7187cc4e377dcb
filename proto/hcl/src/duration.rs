//! Durations as Go reads and prints them: `1h30m`, `1.5s`, `100ms`.

use std::time::Duration;

use crate::fault::excerpt;

const MICROSECOND: u128 = 1_000;
const MILLISECOND: u128 = 1_000 * MICROSECOND;
const SECOND: u128 = 1_000 * MILLISECOND;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;

/// Why some text is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// It is not a run of numbers with units.
    #[error(
        "\"{0}\" is not a duration: write a number and a unit (ns, us, ms, s, m or h), such as \"10s\" or \"1m30s\""
    )]
    Malformed(String),
    /// It is below zero.
    #[error("a duration cannot be negative")]
    Negative,
    /// It does not fit the signed 64 bits of nanoseconds that clients hold it in.
    #[error("a duration cannot be longer than 292 years")]
    TooLong,
}

/// Reads a duration such as `1m30s`. Every number but a lone `0` needs a unit.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = 0i128;
    loop {
        let nanos = take_term(&mut rest).ok_or_else(|| DurationError::Malformed(excerpt(text)))?;
        total = total.saturating_add_unsigned(nanos);
        if rest.is_empty() {
            return from_nanos(if text.starts_with('-') { -total } else { total });
        }
    }
}

pub(crate) fn from_nanos(nanos: i128) -> Result<Duration, DurationError> {
    if nanos < 0 {
        return Err(DurationError::Negative);
    }
    let nanos = i64::try_from(nanos).map_err(|_| DurationError::TooLong)?;
    Ok(Duration::from_nanos(nanos.unsigned_abs()))
}

/// Takes one number and its unit, and gives them in nanoseconds.
fn take_term(rest: &mut &str) -> Option<u128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
    let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
    *rest = tail;
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0u128, |sum, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let fraction = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

/// Prints a duration as Go does: `0s`, `1.5ms`, `1m30s`, `1h0m0s`.
pub fn format_duration(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let seconds = || decimal(nanos % MINUTE, SECOND);
    match nanos {
        0 => "0s".to_owned(),
        1..MICROSECOND => format!("{nanos}ns"),
        MICROSECOND..MILLISECOND => format!("{}\u{b5}s", decimal(nanos, MICROSECOND)),
        MILLISECOND..SECOND => format!("{}ms", decimal(nanos, MILLISECOND)),
        SECOND..MINUTE => format!("{}s", seconds()),
        MINUTE..HOUR => format!("{}m{}s", nanos / MINUTE, seconds()),
        _ => format!("{}h{}m{}s", nanos / HOUR, nanos % HOUR / MINUTE, seconds()),
    }
}

fn decimal(nanos: u128, unit: u128) -> String {
    let text = format!("{}.{:0width$}", nanos / unit, nanos % unit, width = unit.ilog10() as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_printed_as_go_does() {
        for (text, printed) in [
            ("0", "0s"),
            ("-0s", "0s"),
            ("+90s", "1m30s"),
            ("15.0s", "15s"),
            (".5h", "30m0s"),
            ("1h", "1h0m0s"),
            ("1m1h1.s", "1h1m1s"),
            ("1500us", "1.5ms"),
            ("100ms", "100ms"),
            ("2\u{3bc}s", "2\u{b5}s"),
            ("7ns", "7ns"),
            ("1.8528251647949219s", "1.852825164s"),
        ] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), printed, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_duration_says_why() {
        for text in ["", "5", "s", ".s", "1.2.3s", "1d", "10 s", "1m30", "soon", "--1s"] {
            assert_eq!(parse_duration(text), Err(DurationError::Malformed(text.into())));
        }
        assert_eq!(parse_duration("-1s"), Err(DurationError::Negative));
        assert_eq!(parse_duration("2562048h"), Err(DurationError::TooLong));
        assert_eq!(parse_duration(&format!("{}h", "9".repeat(80))), Err(DurationError::TooLong));
    }
}
