//! What a proxy would make of going from one snapshot to another.

mod outline;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use legation_resources::mesh::intentions::{Breadth, Verdict};
use prost::encoding::{DecodeContext, decode_key, skip_field};

use self::outline::outline;
use crate::generate::generate;
use crate::resources::Resource;
use crate::{ConfigSnapshot, ConnectProxy, Kind};

/// The fields of a listener that Envoy can add to in place: `filter_chains` and `default_filter_chain`.
const CHAIN_FIELDS: [u32; 2] = [3, 25];
/// `filter_chain_matcher`, which it replaces in place.
const MATCHER_FIELD: u32 = 32;

/// How two configurations of one proxy differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// What holds only before, in words.
    pub before: Vec<String>,
    /// What holds only after.
    pub after: Vec<String>,
    /// Each Envoy resource that differs, with its name.
    pub resources: Vec<(Kind, String, Fate)>,
    /// The open connections that would be closed, in words.
    pub drains: Vec<String>,
}

/// What becomes of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It is new.
    Added,
    /// It is replaced.
    Changed,
    /// It goes.
    Removed,
}

impl Difference {
    /// Generates both, as for a real Envoy.
    pub fn between(before: &ConfigSnapshot, after: &ConfigSnapshot) -> Self {
        let (old, new, mut difference) = (generate(before), generate(after), Self::default());
        for kind in Kind::ALL {
            for name in BTreeSet::from_iter(old.of(kind).keys().chain(new.of(kind).keys())) {
                let (old, new) = (old.of(kind).get(name), new.of(kind).get(name));
                let fate = match (old, new) {
                    (None, _) => Fate::Added,
                    (_, None) => Fate::Removed,
                    (Some(old), Some(new)) if old.body != new.body => Fate::Changed,
                    _ => continue,
                };
                difference.resources.push((kind, name.clone(), fate));
                if kind == Kind::Listener && old.is_some_and(|old| new.is_none_or(|new| drains(old, new))) {
                    difference.drains.push(format!("connections to the listener {name}"));
                }
            }
        }
        if let (ConfigSnapshot::ConnectProxy(before), ConfigSnapshot::ConnectProxy(after)) = (before, after) {
            difference.drains.extend(cut_off(before, after));
        }
        let [old, new] = [(before, &old), (after, &new)].map(|(proxy, made)| outline(proxy, &made.warnings));
        let only_in = |one: &[String], other: &[String]| {
            let other = BTreeSet::from_iter(other);
            one.iter().filter(|line| !other.contains(line)).cloned().collect()
        };
        Self { before: only_in(&old, &new), after: only_in(&new, &old), ..difference }
    }

    /// Whether Envoy would be sent nothing, and no one be warned of anything new.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Envoy keeps a connection if its chain is as it was, and all of the listener around the chains.
fn drains(old: &Resource, new: &Resource) -> bool {
    let split = |listener| -> (Vec<_>, Vec<_>) {
        fields(listener).filter(|(tag, _)| *tag != MATCHER_FIELD).partition(|(tag, _)| CHAIN_FIELDS.contains(tag))
    };
    let ((old_chains, old_rest), (new_chains, new_rest)) = (split(old), split(new));
    old_rest != new_rest || old_chains.iter().any(|chain| !new_chains.contains(chain))
}

/// Each field's tag and bytes. Decoding them would bring all of Envoy's decoders into the binary.
fn fields(resource: &Resource) -> impl Iterator<Item = (u32, &[u8])> {
    let mut rest = &resource.body.value[..];
    std::iter::from_fn(move || {
        let (whole, (tag, wire_type)) = (rest, decode_key(&mut rest).ok()?);
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).ok()?;
        Some((tag, &whole[..whole.len() - rest.len()]))
    })
}

/// The callers that were allowed by name over TCP, and no longer are.
fn cut_off(before: &ConnectProxy, after: &ConnectProxy) -> Vec<String> {
    let named = before.admission.intentions.settled().into_iter().filter(|(party, decision)| {
        !before.protocol().is_http() && party.breadth() == Breadth::Service && decision.verdict == Verdict::Allow
    });
    let denied = named.filter(|(party, _)| {
        after.admission.intentions.decide(&party.tenancy(), &party.name).verdict != Verdict::Allow
    });
    denied.map(|(party, _)| format!("connections from {party}")).collect()
}
