//! What became of each thing, and the report of that.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::json;

use crate::{Report, text};

/// How many names of a kind the text shows, in a list that asks nothing of the reader.
const NAMES_SHOWN: usize = 10;
const INCOMPLETE: u8 = 2;

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Ledger {
    kinds: Vec<Tally>,
    /// What users will miss unless someone sees to it.
    not_carried: Vec<Remark>,
    /// What belongs to Consul's agents or sessions, and is made anew here.
    left_behind: Vec<Remark>,
    warnings: Vec<Remark>,
}

/// The things of one kind.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Tally {
    kind: &'static str,
    pub(super) new: usize,
    pub(super) overwritten: Vec<Label>,
    pub(super) same: usize,
    pub(super) only_in_legation: Vec<Label>,
}

/// What the report calls a thing. It is no secret.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Label {
    /// What the commands take for it, such as a token's accessor.
    pub(super) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) description: String,
}

impl<T: AsRef<str> + ?Sized> From<&T> for Label {
    fn from(name: &T) -> Self {
        Self { name: name.as_ref().into(), description: String::new() }
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name.as_str(), self.description.as_str()) {
            (name, "") => f.write_str(name),
            ("", description) => write!(f, "({description})"),
            (name, description) => write!(f, "{name} ({description})"),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Remark {
    kind: &'static str,
    #[serde(flatten)]
    label: Label,
    reason: String,
}

impl Remark {
    fn new(kind: &'static str, label: impl Into<Label>, reason: impl Display) -> Self {
        Self { kind, label: label.into(), reason: reason.to_string() }
    }
}

impl Ledger {
    pub(super) fn tally(&mut self, kind: &'static str) -> &mut Tally {
        let place = self.kinds.iter().position(|tally| tally.kind == kind).unwrap_or_else(|| {
            self.kinds.push(Tally { kind, ..Tally::default() });
            self.kinds.len() - 1
        });
        &mut self.kinds[place]
    }

    pub(super) fn refuse(&mut self, kind: &'static str, label: impl Into<Label>, reason: impl Display) {
        self.not_carried.push(Remark::new(kind, label, reason));
    }

    pub(super) fn leave(&mut self, kind: &'static str, label: impl Into<Label>, reason: impl Display) {
        self.left_behind.push(Remark::new(kind, label, reason));
    }

    pub(super) fn warn(&mut self, kind: &'static str, label: impl Into<Label>, reason: impl Display) {
        self.warnings.push(Remark::new(kind, label, reason));
    }

    pub(super) fn has_news(&self) -> bool {
        self.kinds.iter().any(|tally| tally.new > 0 || !tally.overwritten.is_empty())
    }

    pub(super) fn report(&self, is_dry_run: bool) -> Report {
        let mut json = json!(self);
        json["DryRun"] = is_dry_run.into();
        let code = if self.not_carried.is_empty() { 0 } else { INCOMPLETE };
        Report::new(self.text(is_dry_run), json).exit_with(code)
    }

    fn text(&self, is_dry_run: bool) -> String {
        let row = |tally: &Tally| {
            let refused = self.not_carried.iter().filter(|remark| remark.kind == tally.kind).count();
            let counts = [tally.new, tally.overwritten.len(), tally.same, refused, tally.only_in_legation.len()];
            Vec::from_iter([tally.kind.into()].into_iter().chain(counts.map(|count| count.to_string())))
        };
        let header = ["Kind", "New", "Overwritten", "Same", "Not carried", "Only in Legation"];
        let named = |names: fn(&Tally) -> &Vec<Label>| {
            let all =
                self.kinds.iter().flat_map(|tally| names(tally).iter().map(|name| (tally.kind, name.to_string())));
            listed(all.collect(), NAMES_SHOWN)
        };
        let explained = |remarks: &[Remark], most| {
            listed(remarks.iter().map(|it| (it.kind, format!("{}: {}", it.label, it.reason))).collect(), most)
        };
        let sections = [
            (if is_dry_run { "Would be overwritten" } else { "Overwritten" }, named(|tally| &tally.overwritten)),
            ("Only in Legation, and kept", named(|tally| &tally.only_in_legation)),
            ("Left behind", explained(&self.left_behind, NAMES_SHOWN)),
            ("Warnings", explained(&self.warnings, usize::MAX)),
            ("Not carried", explained(&self.not_carried, usize::MAX)),
        ];
        let mut text = text::table(&header, self.kinds.iter().map(row));
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n{title}:\n{}", text::lines(lines));
        }
        text + if is_dry_run { "\nThis was a dry run: nothing was written.\n" } else { "" }
    }
}

/// A line for each of the first few of every kind.
fn listed(things: Vec<(&str, String)>, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in things.chunk_by(|one, next| one.0 == next.0) {
        lines.extend(alike.iter().take(most).map(|(kind, words)| format!("  {kind} {}", words.replace('\n', "; "))));
        lines.extend((alike.len() > most).then(|| format!("  and {} more: see --format json", alike.len() - most)));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_short_unless_it_is_of_losses_and_names_stay_text() {
        let mut ledger = Ledger::default();
        ledger.tally("key").overwritten = Vec::from_iter((0..12).map(|n| Label::from(&format!("k{n}"))));
        (0..12).for_each(|n| ledger.refuse("key", &format!("big{n}\x1b[2J"), "one\ntwo"));
        let text = ledger.text(true);
        assert!(text.contains("\nkey   0    12           0     12           0\n"), "{text}");
        assert!(text.contains("  key k9\n  and 2 more: see --format json\n"), "{text}");
        assert!(
            text.ends_with("  key big11\\u{1b}[2J: one; two\n\nThis was a dry run: nothing was written.\n"),
            "{text}"
        );
    }
}
