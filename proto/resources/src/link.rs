//! What the servers keep of the link's join tokens.

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Scope, Subject, acl::Authorizer};
use prost::bytes::Bytes;

messages!("link.v1");

/// More than any overlap of rotations calls for.
const MOST_ENTRIES: usize = 32;
const HASH_BYTES: usize = 32;
/// The length of a [`join_token_id`].
pub const JOIN_ID_DIGITS: usize = 12;

impl JoinSecrets {
    /// The name of its one resource.
    pub const NAME: &str = "global";

    /// Drops those that have expired.
    #[must_use]
    pub fn live_at(mut self, unix_millis: u64) -> Self {
        self.entries.retain(|entry| entry.expires_unix_millis == 0 || entry.expires_unix_millis > unix_millis);
        self
    }

    /// Whether it has the secret with this hash.
    pub fn has(&self, hash: &[u8]) -> bool {
        self.entries.iter().any(|entry| entry.hash == hash)
    }

    /// Adds a secret, unless it is there, and ends the others within the overlap.
    #[must_use]
    pub fn rotated(mut self, hash: Bytes, overlap_millis: u64, unix_millis: u64) -> Self {
        if self.has(&hash) {
            return self;
        }
        let end = unix_millis.saturating_add(overlap_millis);
        for JoinEntry { expires_unix_millis: expiry, .. } in &mut self.entries {
            *expiry = if *expiry == 0 { end } else { end.min(*expiry) };
        }
        self.entries.push(JoinEntry { hash, create_unix_millis: unix_millis, expires_unix_millis: 0 });
        self.live_at(unix_millis)
    }
}

/// What people call the join token whose secret has this hash.
pub fn join_token_id(hash: &[u8]) -> String {
    hex::encode(hash.get(..JOIN_ID_DIGITS / 2).unwrap_or(hash))
}

impl ResourceType for JoinSecrets {
    const TYPE_NAME: &'static str = "link.v1.JoinSecrets";
    const SCOPE: Scope = Scope::Cluster;
    const SURVIVES_RESTORE: bool = true;
    /// A node's certificate counts in every datacenter, wherever it enrolled.
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        problems.require(name == Self::NAME, || format!("its name must be {}", Self::NAME));
        problems.require(self.entries.len() <= MOST_ENTRIES, || {
            format!("at most {MOST_ENTRIES} join tokens may work at once: revoke some, or give no overlap")
        });
        let are_hashes = self.entries.iter().all(|entry| entry.hash.len() == HASH_BYTES);
        problems.require(are_hashes, || format!("a hash must have {HASH_BYTES} bytes"));
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        match access {
            Access::Read => caller.require(Subject::Keyring.read()),
            _ => Err(Refusal::denied("Permission denied: join tokens are changed by `operator join-token`")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(byte: u8) -> Bytes {
        vec![byte; HASH_BYTES].into()
    }

    fn ends(secrets: &JoinSecrets) -> Vec<(u8, u64)> {
        secrets.entries.iter().map(|entry| (entry.hash[0], entry.expires_unix_millis)).collect()
    }

    #[test]
    fn an_overlap_ends_the_earlier_secrets_and_never_extends_one() {
        let secrets = JoinSecrets::default().rotated(hash(1), 0, 10).rotated(hash(2), 50, 20).rotated(hash(3), 99, 30);
        assert_eq!(ends(&secrets), [(1, 70), (2, 129), (3, 0)]);
        assert_eq!(ends(&secrets.clone().live_at(70)), [(2, 129), (3, 0)]);
        assert_eq!(secrets.clone().rotated(hash(3), 0, 40), secrets);
        assert_eq!(ends(&secrets.rotated(hash(4), 0, 40)), [(4, 0)]);
    }
}
