//! The record of every protobuf item that has been promised, which may only grow.

mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use protox::prost_reflect::DescriptorPool;

use super::{protobuf, tree};

const RECORD: &str = "e2e/tests/system/compatibility/protobuf.record";
const HEADING: &str =
    "# Every protobuf item that later releases keep. No line is edited or removed: see docs/upgrades.md.";
const ADD_COMMAND: &str = "LEGATION_RECORD=add e2e/run the_protobuf_record";

#[derive(Clone, Copy)]
enum Additions {
    Report,
    Record,
}

#[test]
fn the_protobuf_record_is_kept() {
    let adds = env::var_os("LEGATION_RECORD").is_some_and(|order| order == "add");
    let additions = if adds { Additions::Record } else { Additions::Report };
    if let Err(report) = check(&tree::root().join(RECORD), &protobuf::PROJECT, additions) {
        panic!("{report}");
    }
}

/// Compares the `.proto` files with the record. It is written only if all that it holds still stands.
fn check(record: &Path, pool: &DescriptorPool, additions: Additions) -> Result<(), String> {
    let text = fs::read_to_string(record).map_err(|error| format!("cannot read {}: {error}", record.display()))?;
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (recorded, present) = (BTreeSet::from_iter(lines.map(String::from)), protobuf::describe(pool));
    let new = Vec::from_iter(present.difference(&recorded).map(String::as_str));

    let broken = Vec::from_iter(recorded.difference(&present).filter_map(|line| describe_break(line, &new, pool)));
    if !broken.is_empty() {
        return Err(format!(
            "stored data and other programs depend on these items, so put them back and add new ones beside them:\n{}",
            broken.join("\n")
        ));
    }
    match additions {
        _ if new.is_empty() => Ok(()),
        Additions::Report => Err(format!("these items are new; record them with `{ADD_COMMAND}`:\n{}", new.join("\n"))),
        Additions::Record => {
            let lines = Vec::from_iter(recorded.union(&present).map(String::as_str));
            fs::write(record, format!("{HEADING}\n{}\n", lines.join("\n")))
                .map_err(|error| format!("cannot write {}: {error}", record.display()))
        }
    }
}

/// What became of an item that is not as recorded, unless it was retired. Its line stays, and so must the reservation.
fn describe_break(recorded: &str, new: &[&str], pool: &DescriptorPool) -> Option<String> {
    let (name, before) = recorded.split_once(' ').unwrap_or((recorded, ""));
    let now = new.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    // Only fields and an enum's values have numbers.
    let number = before.split(' ').nth(1).and_then(|word| word.parse().ok());
    let fate = match (now, number) {
        (Some(now), _) => format!("is now `{now}`"),
        (None, Some(number)) if protobuf::is_reserved(pool, name, number) => return None,
        (None, Some(_)) => "is gone without `reserved` for both its number and its name".into(),
        (None, None) => "is gone".into(),
    };
    Some(format!("{name} was `{before}`, and {fate}"))
}
