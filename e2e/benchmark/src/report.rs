//! Markdown tables, and the figures in them.

use std::fmt::{self, Display};
use std::time::Duration;

/// What stands for a figure that was not measured.
const NONE: &str = "-";

/// A table whose columns line up as plain text too.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn new(headings: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = Self(Vec::new());
        table.row(headings);
        table
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.0[0].len()).map(width).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            writeln!(f)?;
            row.iter().zip(&widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
            write!(f, "|")?;
        }
        Ok(())
    }
}

/// Each target beside its figure.
pub(crate) struct Targets(Table);

impl Targets {
    pub(crate) fn new() -> Self {
        Self(Table::new(["target", "figure", "verdict"]))
    }

    pub(crate) fn judge(&mut self, target: &str, figure: impl Display, met: bool) {
        self.0.row([target, &figure.to_string(), if met { "met" } else { "**missed**" }]);
    }

    /// Judges a ratio to a peer, if the peer ran.
    pub(crate) fn judge_ratio(&mut self, target: &str, figure: Option<f64>, met: impl Fn(f64) -> bool) {
        match figure {
            Some(figure) => self.judge(target, ratio(Some(figure)), met(figure)),
            None => self.pass_over(target, "needs the peers"),
        }
    }

    pub(crate) fn pass_over(&mut self, target: &str, reason: &str) {
        self.0.row([target, NONE, reason]);
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) fn ratio(ratio: Option<f64>) -> String {
    ratio.map_or(NONE.into(), |ratio| format!("{ratio:.2}x"))
}

pub(crate) fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => three_digits(seconds, "s"),
        seconds @ 1e-3.. => three_digits(seconds * 1e3, "ms"),
        seconds => three_digits(seconds * 1e6, "µs"),
    }
}

/// An amount of memory.
pub(crate) fn size(bytes: u64) -> String {
    match bytes as f64 / 1024.0 {
        kib @ 1024.0.. => three_digits(kib / 1024.0, "MiB"),
        kib => three_digits(kib, "KiB"),
    }
}

/// An amount that was sent.
pub(crate) fn traffic(bytes: u64) -> String {
    match bytes as f64 / 1e3 {
        kilobytes @ 1e3.. => three_digits(kilobytes / 1e3, "MB"),
        kilobytes => three_digits(kilobytes, "kB"),
    }
}

fn three_digits(number: f64, unit: &str) -> String {
    let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
    format!("{number:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_take_the_unit_that_suits_them() {
        let times = [7, 1_234, 56_780, 61_000_000].map(|micros| time(Duration::from_micros(micros)));
        assert_eq!(times, ["7.00 µs", "1.23 ms", "56.8 ms", "61.0 s"]);
        assert_eq!([size(102_400), size(54 << 20), traffic(18_000_000)], ["100 KiB", "54.0 MiB", "18.0 MB"]);
    }

    #[test]
    fn a_target_is_not_judged_without_its_peer() {
        let mut targets = Targets::new();
        for figure in [Some(3.0), Some(2.99), None] {
            targets.judge_ratio("3x", figure, |ratio| ratio >= 3.0);
        }
        let expected = "
| target | figure | verdict         |
| ------ | ------ | --------------- |
| 3x     | 3.00x  | met             |
| 3x     | 2.99x  | **missed**      |
| 3x     | -      | needs the peers |";
        assert_eq!(targets.to_string(), expected);
    }
}
