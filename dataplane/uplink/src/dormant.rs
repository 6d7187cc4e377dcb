//! The last run's answers, which wait for their credentials to be presented again.

use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use legation_proto::{Bearer, Credential, Query};
use prost::Message;

use crate::{Answer, Question};

/// Saved answers by their credentials' fingerprints, each with when it was last known to be current.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dormant(pub(crate) BTreeMap<(Bytes, Query), (Answer, SystemTime)>);

impl Dormant {
    pub(crate) fn insert(&mut self, fingerprint: Bytes, query: Query, answer: Answer, current_at: SystemTime) {
        self.0.insert((fingerprint, query), (answer, current_at));
    }

    pub(crate) fn take(&mut self, Question { credential, query }: &Question) -> Option<(Answer, Instant)> {
        self.0.first_key_value()?;
        let (answer, current_at) = self.0.remove(&(fingerprint(credential), query.clone()))?;
        Some((answer, Instant::now().checked_sub(current_at.elapsed().unwrap_or_default())?))
    }

    pub(crate) fn queries_of(&self, credential: &Credential) -> Vec<Query> {
        let wanted = fingerprint(credential);
        self.0.keys().filter(|(found, _)| *found == wanted).map(|(_, query)| query.clone()).collect()
    }
}

/// Empty for the anonymous token.
pub(crate) fn fingerprint(credential: &Credential) -> Bytes {
    Bearer::node("own", "").presenting(Some(credential.clone())).encode_to_vec().into()
}
