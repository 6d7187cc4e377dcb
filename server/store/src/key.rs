//! Keys, whose byte order is the order of answers.

use std::{cmp::Ordering, ops::Deref};

use bytes::Bytes;
use imbl::OrdMap;
use legation_proto::{Query, Scope, Tenancy, names::fold};
use prost::Message;
use triomphe::ThinArc;

/// What a key names, which is its first byte. Snapshots hold keys of `Kv` and `Query`, so those numbers are fixed.
#[derive(Clone, Copy)]
pub(crate) enum Space {
    Query = 0,
    Kv = 1,
    // A node's contents are answered in the order of these three.
    Node,
    Service,
    Check,
    Summary,
    Session,
    Resource,
    Authority,
    Member,
    Renewal,
    LockDelay,
    ChecksOf,
    SessionsOn,
    HeldBy,
    Event,
    KnownAs,
    Following,
    Expiring,
    Term,
    LeadingTo,
    VirtualIp,
    VirtualIpCounter,
    HolderOf,
    Admitting,
    GatewayService,
    Fronting,
    Transition,
}

/// A space, a folded tenancy and a list of names. The key of a shorter list is a prefix of the longer one's.
///
/// It is one word wide, since an instance is in a dozen lists, and each entry of those is two keys.
#[derive(Clone, Debug)]
pub(crate) struct Key(ThinArc<(), u8>);

impl Key {
    pub(crate) fn new(space: Space, tenancy: &Option<Tenancy>, names: &[&str]) -> Self {
        Self::from(&encode(space, tenancy, names)[..])
    }

    /// The prefix of a whole space, in every tenancy.
    pub(crate) fn space(space: Space) -> Self {
        Self::from(&[space as u8][..])
    }

    /// The key of what a node has one of, or the prefix of what it has many of, in every namespace.
    pub(crate) fn of_node(space: Space, tenancy: &Option<Tenancy>, node: &str) -> Self {
        Self::new(space, &Scope::Partition.clip(tenancy.as_ref()), &[&fold(node)])
    }

    /// The key of something on a node. Ids that differ in case are different, though they sort together.
    ///
    /// Its namespace comes last, so that one prefix finds all that is on a node.
    pub(crate) fn on_node(space: Space, tenancy: &Option<Tenancy>, node: &str, id: &str) -> Self {
        let namespace = Tenancy::folded(tenancy.as_ref()).namespace;
        let names: [&str; 4] = [&fold(node), &fold(id), id, &namespace];
        Self::new(space, &Scope::Partition.clip(tenancy.as_ref()), &names[..if namespace.is_empty() { 3 } else { 4 }])
    }

    /// The key of a KV entry, which is also the prefix of those that start with it.
    pub(crate) fn kv(tenancy: &Option<Tenancy>, key: &str) -> Self {
        Self::from(&[&encode(Space::Kv, tenancy, &[]), key.as_bytes()].concat()[..])
    }

    /// The key of a canonical query.
    pub(crate) fn query(query: &Query) -> Self {
        Self::from(&[&[Space::Query as u8], query.encode_to_vec().as_slice()].concat()[..])
    }

    pub(crate) fn is_in(&self, space: Space) -> bool {
        self.first() == Some(&(space as u8))
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self)
    }
}

impl From<&[u8]> for Key {
    fn from(bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice((), bytes))
    }
}

/// Below every other key.
impl Default for Key {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(&**other)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Key {}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.slice
    }
}

/// Ends each name with a 0, and escapes the 0s inside it in a way that keeps their order.
fn encode(space: Space, tenancy: &Option<Tenancy>, names: &[&str]) -> Vec<u8> {
    let Tenancy { partition, namespace, peer } = Tenancy::folded(tenancy.as_ref());
    let mut key = Vec::with_capacity(64);
    key.push(space as u8);
    for name in [partition.as_str(), &namespace, &peer].iter().chain(names) {
        for byte in name.bytes() {
            match byte {
                0 | 1 => key.extend([1, byte + 1]),
                _ => key.push(byte),
            }
        }
        key.push(0);
    }
    key
}

/// The entries of a map whose keys start with the prefix.
pub(crate) fn under<V>(map: &OrdMap<Key, V>, prefix: Key) -> impl Iterator<Item = (&Key, &V)> {
    map.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix))
}

/// The number of bytes at the start that both have.
pub(crate) fn shared_len(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_lists_of_names_do() {
        let lists: [&[&str]; 6] = [&["a"], &["a", ""], &["a", "z"], &["a\0"], &["a\u{1}"], &["a-"]];
        let keys = lists.map(|names| Key::new(Space::Service, &None, names));
        assert!(keys.is_sorted_by(|one, next| one < next));
    }

    #[test]
    fn a_name_cannot_reach_into_the_next() {
        let key = |names| Key::new(Space::Service, &None, names);
        assert!(key(&["a", "b"]).starts_with(&key(&["a"])));
        assert!(!key(&["a", "b"]).starts_with(&key(&["a\0b"])));
    }
}
