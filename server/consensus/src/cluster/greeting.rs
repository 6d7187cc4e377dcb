//! Two servers swap cards, and learn whether they can be in one cluster.

use std::{net::SocketAddr, time::Duration};

use tokio::time::timeout;

use crate::{Failure, history::Kinship, member::Card, net::Target, server::Shared, wire::Wire};

/// Bounds a DNS lookup, and a greeting with its dial.
pub(super) const TIMEOUT: Duration = Duration::from_secs(6);

/// Swaps cards with whoever is at `address`.
pub(super) async fn greet(server: &Shared, address: SocketAddr) -> Result<Card, String> {
    let own = Card::of(server).to_wire();
    let call = server.peers.call(Target::whoever_is_at(address), |mut client| async move { client.hello(own).await });
    let card = timeout(TIMEOUT, call).await.map_err(|_| "no answer")?.map_err(|status| status.message().to_owned())?;
    let card = Card::from_wire(card).map_err(|error| error.to_string())?;
    meet(server, &card)?;
    Ok(card)
}

/// Acts on another server's card, or says why the two cannot be in one cluster.
pub(crate) fn meet(server: &Shared, card: &Card) -> Result<(), String> {
    let (name, address) = (&card.member.node.name, card.member.node.address);
    if card.member.id == server.id {
        // A join address may well lead back here.
        let is_copy = card.boot != server.gossip.boot;
        return if is_copy { Err(format!("{name} runs on a copy of this data directory: wipe it")) } else { Ok(()) };
    }
    server.peers.saw_boot(address, card.boot);
    match Kinship::of(card.history, server.storage.identity.history()) {
        Kinship::Compatible => {
            server.gossip.introduce(card.member.clone());
            Ok(())
        }
        Kinship::Newer => {
            server.fail(Failure::Superseded { by: name.clone() });
            Err(format!("{name} was recovered from this server's cluster"))
        }
        Kinship::Older => Err(format!("{name} is from before this cluster's recovery: wipe its data directory")),
        Kinship::Foreign => {
            Err(format!("{name} belongs to another cluster: wipe the data directory of one of the two"))
        }
    }
}
