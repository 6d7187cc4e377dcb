//! Greets every server that this one has heard of, for as long as it runs. That is how it joins, how a partition
//! heals, and how servers that all moved find each other again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{
    bootstrap,
    greeting::{TIMEOUT, greet},
};
use crate::server::Shared;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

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
