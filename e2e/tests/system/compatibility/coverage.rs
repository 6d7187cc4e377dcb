//! Whatever can be stored is in some fixture. Other tests open the fixtures, and check their values.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use legation_proto::Resource;
use legation_resources::{REGISTRY, hooks_of};
use prost::Message;
use protox::prost_reflect::{DynamicMessage, MessageDescriptor};

use super::{protobuf, tree};

const ADVICE: &str = "add a fixture that has them, as docs/upgrades.md describes";
/// The extension of a file of commands, each after its length.
const COMMANDS: &str = "commands";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const SNAPSHOT_MAGIC: &[u8] = b"LEGSTORE";

/// Every fixture's path and bytes, unzipped if it is a backup.
fn fixtures() -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let is_fixture = |file: &PathBuf| {
        file.strip_prefix(tree::root()).is_ok_and(|path| path.iter().any(|folder| folder == "fixtures"))
    };
    tree::files(tree::root()).into_iter().filter(is_fixture).map(|file| {
        let mut bytes = fs::read(&file).expect("a fixture is readable");
        if bytes.starts_with(GZIP_MAGIC) {
            let zipped = std::mem::take(&mut bytes);
            GzDecoder::new(&zipped[..]).read_to_end(&mut bytes).expect("a backup is whole");
        }
        (file, bytes)
    })
}

fn message(name: &str) -> MessageDescriptor {
    protobuf::PROJECT.get_message_by_name(name).unwrap_or_else(|| panic!("there is no message {name}"))
}

/// Takes a message that follows its length.
fn take(name: &str, rest: &mut &[u8]) -> DynamicMessage {
    let mut next = DynamicMessage::new(message(name));
    next.merge_length_delimited(rest).expect("a fixture is whole");
    next
}

/// The frames of the store's snapshot, wherever in a file that is.
fn frames(file: &[u8]) -> Vec<DynamicMessage> {
    let Some(start) = file.windows(SNAPSHOT_MAGIC.len()).position(|window| window == SNAPSHOT_MAGIC) else {
        return Vec::new();
    };
    let mut rest = &file[start + SNAPSHOT_MAGIC.len()..];
    take("legation.store.v1.Header", &mut rest);
    let mut frames = Vec::new();
    while !frames.last().is_some_and(|last: &DynamicMessage| last.has_field_by_name("end")) {
        frames.push(take("legation.store.v1.Frame", &mut rest));
    }
    frames
}

/// The frames of every snapshot and backup. A log may hold pieces of one, which are no rows yet.
fn all_frames() -> impl Iterator<Item = DynamicMessage> {
    let is_log = |path: &Path| path.extension().is_some_and(|extension| extension == "wal" || extension == COMMANDS);
    fixtures().filter(move |(path, _)| !is_log(path)).flat_map(|(_, bytes)| frames(&bytes))
}

/// The kinds that messages of a type can be, and that none of these is.
fn kinds_not_among(name: &str, messages: &[DynamicMessage]) -> Vec<String> {
    let kinds = message(name).oneofs().find(|oneof| oneof.name() == "kind").unwrap();
    let missing = kinds.fields().filter(|kind| !messages.iter().any(|message| message.has_field(kind)));
    missing.map(|kind| kind.full_name().to_owned()).collect()
}

fn field_of(message: &DynamicMessage, name: &str) -> Option<DynamicMessage> {
    message.get_field_by_name(name).filter(|_| message.has_field_by_name(name))?.as_message().cloned()
}

#[test]
fn every_kind_of_row_is_in_a_fixture() {
    let missing = kinds_not_among("legation.store.v1.Frame", &Vec::from_iter(all_frames()));
    assert!(missing.is_empty(), "no snapshot or backup among the fixtures has {missing:?}: {ADVICE}");
}

#[test]
fn every_type_of_resource_is_in_a_fixture_and_is_still_valid() {
    let mut missing = BTreeSet::from_iter(REGISTRY.iter().map(|hooks| hooks.type_name()));
    for stored in all_frames().filter_map(|frame| field_of(&frame, "resource")) {
        let resource: Resource = stored.transcode_to().unwrap();
        let verdict = hooks_of(&resource.type_name).and_then(|hooks| hooks.validate(&resource));
        assert_eq!(
            verdict,
            Ok(()),
            "a fixture's {} {:?} could not be written again",
            resource.type_name,
            resource.name
        );
        missing.remove(resource.type_name.as_str());
    }
    assert!(missing.is_empty(), "no snapshot or backup among the fixtures has {missing:?}: {ADVICE}");
}

#[test]
fn every_kind_of_command_and_operation_is_in_a_fixture() {
    let (mut commands, mut ops) = (Vec::new(), Vec::new());
    for (_, log) in fixtures().filter(|(path, _)| path.extension().is_some_and(|extension| extension == COMMANDS)) {
        let mut rest = &log[..];
        while !rest.is_empty() {
            commands.push(take("legation.v1.Command", &mut rest));
        }
    }
    for change in commands.iter().filter_map(|command| field_of(command, "change")) {
        let listed = change.get_field_by_name("ops").unwrap();
        ops.extend(listed.as_list().unwrap().iter().filter_map(|op| op.as_message().cloned()));
    }
    let missing = [kinds_not_among("legation.v1.Command", &commands), kinds_not_among("legation.v1.Op", &ops)].concat();
    assert!(missing.is_empty(), "no .{COMMANDS} file among the fixtures has {missing:?}: {ADVICE}");
}

/// The tag and the version of each `Format` that a file declares outside its tests.
fn declared_formats(source: &str) -> Vec<(String, u32)> {
    let declarations = source.split("mod tests {").take(1).flat_map(|code| code.split(": Format =").skip(1));
    let read = |declaration: &str| {
        let (tag, rest) = declaration.split_once(';')?.0.split_once("*b\"")?.1.split_once('"')?;
        Some((tag.to_owned(), rest.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()?))
    };
    declarations.map(|text| read(text).expect("a format is declared with a literal tag and version")).collect()
}

#[test]
fn every_version_of_every_kind_of_file_has_a_fixture() {
    let sources = tree::files_ending(tree::root(), "rs").into_iter().filter(|file| !file.ends_with(file!()));
    let formats = Vec::from_iter(sources.flat_map(|file| declared_formats(&fs::read_to_string(file).unwrap())));
    assert!(formats.iter().any(|(tag, _)| tag == "LGTNiden"), "the declarations are not recognised: {formats:?}");

    let fixtures = Vec::from_iter(fixtures());
    let versions = formats.iter().flat_map(|(tag, newest)| (1..=*newest).map(move |version| (tag, version)));
    let missing = Vec::from_iter(versions.filter(|(tag, version)| {
        let header = [tag.as_bytes(), &version.to_le_bytes()].concat();
        !fixtures.iter().any(|(_, bytes)| bytes.starts_with(&header))
    }));
    assert!(missing.is_empty(), "no fixture has the tag and version of {missing:?}: {ADVICE}");
}
