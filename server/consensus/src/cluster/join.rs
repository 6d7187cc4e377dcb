//! Greets every server that this one has heard of, for as long as it runs. That is how it joins, how a partition
//! heals, and how servers that all moved find each other again.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Card, bootstrap};
use crate::{Failure, history::Kinship, net::Target, server::Shared, wire::Wire};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Bounds a DNS lookup, and a greeting with its dial.
const TIMEOUT: Duration = Duration::from_secs(6);

/// What went wrong in a round, by the address or name that it went wrong with.
type Troubles = BTreeMap<String, String>;

/// Joins the cluster or founds it, and keeps in touch.
pub(crate) async fn form(server: &Shared) {
    // A server that may found a cluster by itself must first have looked for an existing one.
    let mut troubles = round(server, &Troubles::new()).await;
    let keep_greeting = async {
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            troubles = round(server, &troubles).await;
        }
    };
    tokio::join!(bootstrap::run(server), keep_greeting);
}

/// Greets everyone once, and logs the troubles that are new.
async fn round(server: &Shared, known: &Troubles) -> Troubles {
    let mut troubles = Troubles::new();
    let mut addresses: BTreeSet<_> = server.current_status().servers.iter().map(|server| server.address).collect();
    addresses.extend(server.gossip.roster().borrow().values().map(|member| member.node.address));
    let lookups = server.config.join.iter().map(|name| timeout(TIMEOUT, name.resolve()));
    for (name, found) in server.config.join.iter().zip(join_all(lookups).await) {
        match found.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(found) => addresses.extend(found),
            Err(error) => drop(troubles.insert(name.to_string(), error.to_string())),
        }
    }
    addresses.remove(&server.config.address);
    let greetings = join_all(addresses.iter().map(|address| greet(server, *address))).await;
    troubles.extend(addresses.iter().zip(greetings).filter_map(|(to, card)| Some((to.to_string(), card.err()?))));
    for (address, trouble) in troubles.iter().filter(|(address, trouble)| known.get(*address) != Some(trouble)) {
        tracing::warn!(address, "cannot join a server, and will keep trying: {trouble}");
    }
    troubles
}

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
