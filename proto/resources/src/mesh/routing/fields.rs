//! The rules for values that several entries hold. Each takes `at`, the place of the value in its entry.

use std::time::Duration;

use http::HeaderName;
use legation_proto::{
    Problems,
    names::{WILDCARD, parse_datacenter},
};

use crate::mesh::HeaderChanges;

/// Envoy's limit on a header's name, and on its value.
const HEADER_BYTES: usize = 16 * 1024;
const HEADER_CHANGES: usize = 256;
const LABEL_BYTES: usize = 63;
/// Envoy counts in milliseconds, and takes none of them to mean no limit.
const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

const HOSTNAME_BYTES: usize = 253;

/// Requires the name of one service.
pub(crate) fn service_name(at: &str, name: &str, problems: &mut Problems) {
    problems.name(at, name);
    problems.require(name != WILDCARD, || format!("{at} must name one service, and not be {WILDCARD}"));
}

/// Requires the parts of a reference to a service, each of which may be left out.
pub(super) fn reference(at: &str, [service, subset, namespace]: [&str; 3], problems: &mut Problems) {
    if !service.is_empty() {
        service_name(&format!("{at}.Service"), service, problems);
    }
    if !subset.is_empty() {
        subset_name(&format!("{at}.ServiceSubset"), subset, problems);
    }
    problems.require(namespace.is_empty() || is_label(namespace), || format!("{at}.Namespace is no namespace's name"));
}

/// A subset's name is a label of its server name.
pub(super) fn subset_name(at: &str, name: &str, problems: &mut Problems) {
    problems.require(is_label(name) && !name.contains(char::is_uppercase), || {
        format!("{at} must be 1 to {LABEL_BYTES} lower-case letters and digits, with dashes between them")
    });
}

/// Requires the name of a namespace, a partition, a peer or a group, unless it is left out.
pub(crate) fn label(at: &str, name: &str, problems: &mut Problems) {
    problems.require(name.is_empty() || is_label(name), || {
        format!("{at} must be 1 to {LABEL_BYTES} letters and digits, with dashes between them")
    });
}

fn is_label(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_plain && (1..=LABEL_BYTES).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-')
}

pub(super) fn datacenter(at: &str, name: &str, problems: &mut Problems) {
    if let Err(refusal) = parse_datacenter(name) {
        problems.require(false, || format!("{at}: {refusal}"));
    }
}

/// Requires a duration that Envoy can keep, or zero.
pub(crate) fn duration(at: &str, duration: Option<prost_types::Duration>, problems: &mut Problems) {
    let Some(written) = duration else { return };
    let is_normal = written.seconds >= 0 && (0..1_000_000_000).contains(&written.nanos);
    let fits = |duration: Duration| duration.is_zero() || (SHORTEST..=LONGEST).contains(&duration);
    problems.require(is_normal && Duration::try_from(written).is_ok_and(fits), || {
        format!("{at} must be from 1ms to 100 years; a number with no unit is nanoseconds")
    });
}

/// Requires that a list is short enough, and says whether it is.
pub(crate) fn at_most(at: &str, count: usize, limit: usize, problems: &mut Problems) -> bool {
    problems.require(count <= limit, || format!("{at} has over {limit} items"));
    count <= limit
}

/// Requires the name of a header to look at, which may be a pseudo-header such as `:authority`.
pub(super) fn header_name(at: &str, name: &str, problems: &mut Problems) {
    problems.require(is_token(name.strip_prefix(':').unwrap_or(name)), || format!("{at} must be a header's name"));
}

pub(super) fn is_token(name: &str) -> bool {
    name.len() <= HEADER_BYTES && HeaderName::from_bytes(name.as_bytes()).is_ok()
}

/// Requires text that can be part of a request's head.
pub(super) fn header_text(at: &str, text: &str, problems: &mut Problems) {
    problems.require(text.len() <= HEADER_BYTES && !text.contains(|c: char| c.is_ascii_control() && c != '\t'), || {
        format!("{at} must be at most {HEADER_BYTES} bytes, with no control character")
    });
}

pub(crate) fn header_changes(at: &str, changes: [&Option<HeaderChanges>; 2], problems: &mut Problems) {
    for (field, changes) in ["RequestHeaders", "ResponseHeaders"].into_iter().zip(changes) {
        let (Some(HeaderChanges { add, set, remove }), at) = (changes, format!("{at}.{field}")) else { continue };
        if !at_most(&at, add.len() + set.len() + remove.len(), HEADER_CHANGES, problems) {
            continue;
        }
        for name in add.keys().chain(set.keys()).chain(remove) {
            let is_reserved = name.starts_with(':') || name.eq_ignore_ascii_case("host");
            problems.require(!is_reserved, || format!("{at}: Envoy lets no route change the header {name:?}"));
            problems.require(is_reserved || is_token(name), || format!("{at}: {name:?} is not a header's name"));
        }
        for (name, value) in add.iter().chain(set) {
            header_text(&format!("{at}: the value of {name:?}"), value, problems);
        }
    }
}

/// Whether it is a DNS name, in ASCII and with no final dot.
pub(in crate::mesh) fn is_hostname(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.len() <= HOSTNAME_BYTES
        && name.split('.').all(|part| (1..=63).contains(&part.len()) && part.bytes().all(is_plain))
}

pub(in crate::mesh) fn port(at: &str, port: u32, problems: &mut Problems) {
    problems.require((1..=65535).contains(&port), || format!("{at} must be from 1 to 65535"));
}
