//! Founds a cluster once enough blank servers have met.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::timeout;

use super::greeting::greet;
use crate::{Failure, ServerId, history::History, member::Card, server::Shared, types::Node};

const PERIOD: Duration = Duration::from_millis(250);

/// Why this server does not found a cluster yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Wait {
    #[error("{0} already belongs to a cluster, whose leader will add this server")]
    HasState(String),
    #[error("{name} has --bootstrap-expect {theirs}, where this server has {ours}")]
    Mismatch { name: String, theirs: u32, ours: u32 },
    #[error("two servers are called {0}")]
    Namesakes(String),
    #[error("{found} of {expected} servers have been found")]
    TooFew { found: usize, expected: u32 },
    #[error("the servers do not all see each other")]
    Unsettled,
    #[error("{0} is to found it")]
    Deferring(String),
}

/// The first voters, if it falls to this server to found the cluster. `others` are the cards of those that answered.
fn founders(own: &Card, others: &[Card]) -> Result<BTreeMap<ServerId, Node>, Wait> {
    let all = || others.iter().chain([own]);
    let name = |card: &Card| card.member.node.name.clone();
    if let Some(card) = all().find(|card| card.history.is_some()) {
        return Err(Wait::HasState(name(card)));
    }
    let ours = own.member.bootstrap_expect;
    let mut voters = BTreeMap::<ServerId, Node>::new();
    for card in all().filter(|card| card.member.bootstrap_expect > 0) {
        if card.member.bootstrap_expect != ours {
            return Err(Wait::Mismatch { name: name(card), theirs: card.member.bootstrap_expect, ours });
        }
        if voters.values().any(|node| node.name.eq_ignore_ascii_case(&card.member.node.name)) {
            return Err(Wait::Namesakes(name(card)));
        }
        voters.insert(card.member.id, card.member.node.clone());
    }
    if voters.len() < ours as usize {
        return Err(Wait::TooFew { found: voters.len(), expected: ours });
    }
    let answered: BTreeSet<_> = all().map(|card| card.member.id).collect();
    if all().any(|card| card.sees != answered) {
        return Err(Wait::Unsettled);
    }
    match voters.first_key_value() {
        Some((&first, node)) if first != own.member.id => Err(Wait::Deferring(node.name.clone())),
        _ => Ok(voters),
    }
}

/// Returns once this server has a history, whether it founded it or was given it.
pub(super) async fn run(server: &Shared) {
    let (mut roster, mut last_wait) = (server.gossip.roster(), None);
    while server.config.bootstrap_expect > 0 && server.storage.identity.history().is_none() {
        let members = roster.borrow_and_update().clone();
        let others = members.values().filter(|member| member.id != server.id);
        let cards = join_all(others.map(|member| greet(server, member.node.address))).await;
        // Two members share an address while a wiped server's old self is still held to be alive.
        let cards: BTreeMap<_, _> = cards.into_iter().flatten().map(|card| (card.member.id, card)).collect();
        let cards: Vec<_> = cards.into_values().filter(|card| card.member.id != server.id).collect();
        match founders(&Card::of(server), &cards) {
            Ok(voters) => return found(server, voters).await.unwrap_or_else(|cause| server.fail(cause)),
            Err(wait) if last_wait.as_ref() != Some(&wait) => {
                tracing::info!("waiting for a cluster: {wait}");
                last_wait = Some(wait);
            }
            Err(_) => {}
        }
        let _ = timeout(PERIOD, roster.changed()).await;
    }
}

async fn found(server: &Shared, voters: BTreeMap<ServerId, Node>) -> Result<(), Failure> {
    // Adopting fails to take if a leader has claimed this server meanwhile.
    if server.storage.identity.adopt(History::found()).map_err(|error| Failure::Raft(error.to_string()))? {
        tracing::info!(servers = voters.len(), "founding a cluster");
        server.raft.initialize(voters).await.map_err(|error| Failure::Raft(error.to_string()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::member::Member;

    /// Blank servers that all see each other, with ids from 1.
    fn cards(expects: &[u32]) -> Vec<Card> {
        let ids = || (1..=expects.len() as u64).map(ServerId);
        let card = |(id, &bootstrap_expect): (ServerId, _)| {
            let node = Node { name: format!("s{}", id.0), ..Node::default() };
            let member = Member { id, node, bootstrap_expect, generation: 0 };
            Card { member, boot: 0, history: None, sees: ids().collect() }
        };
        ids().zip(expects).map(card).collect()
    }

    fn decide(cards: &[Card], own: usize) -> Result<Vec<u64>, Wait> {
        let mut others = cards.to_vec();
        let own = others.remove(own);
        founders(&own, &others).map(|voters| voters.keys().map(|id| id.0).collect())
    }

    #[test]
    fn only_the_lowest_id_founds_the_cluster() {
        let cards = cards(&[3, 3, 3]);
        assert_eq!(decide(&cards, 0), Ok(vec![1, 2, 3]));
        assert_eq!(decide(&cards, 2), Err(Wait::Deferring("s1".into())));
    }

    #[test]
    fn a_server_that_only_joins_is_not_counted() {
        assert_eq!(decide(&cards(&[0, 3, 3]), 1), Err(Wait::TooFew { found: 2, expected: 3 }));
        assert_eq!(decide(&cards(&[0, 1]), 1), Ok(vec![2]));
    }

    #[test]
    fn any_peer_with_state_prevents_it() {
        let mut cards = cards(&[3, 3, 3, 0]);
        cards[3].history = Some(History::found());
        assert_eq!(decide(&cards, 0), Err(Wait::HasState("s4".into())));
    }

    #[test]
    fn all_must_see_the_same_servers_and_all_of_those_must_answer() {
        let mut cards = cards(&[3, 3, 3, 3]);
        assert_eq!(decide(&cards[..3], 0), Err(Wait::Unsettled));
        cards[2].sees.remove(&ServerId(2));
        assert_eq!(decide(&cards, 0), Err(Wait::Unsettled));
    }

    #[test]
    fn differing_expectations_and_repeated_names_are_reported() {
        assert_eq!(decide(&cards(&[3, 5, 3]), 0), Err(Wait::Mismatch { name: "s2".into(), theirs: 5, ours: 3 }));
        let mut cards = cards(&[3, 3, 3]);
        cards[2].member.node.name = "S2".into();
        assert_eq!(decide(&cards, 0), Err(Wait::Namesakes("S2".into())));
    }
}
