//! Accepts connections, up to a limit in all and for each client.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream};
use rustix::process::{Resource, getrlimit};
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Context, Listener, LiveOptions,
    connection::{Connection, turn_away},
    error::Error,
    limits::{CLOSING_TIME, MAX_CONNECTIONS, MAX_STREAMS},
    listener::Accepted,
};

/// How many connections beyond the limit are kept just long enough to be told of it.
const MAX_TURNED_AWAY: usize = 64;
/// The open files that are left to the link, DNS, checks and the disk.
const RESERVED_FILES: u64 = 256;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves the API until `stop`. Blocked queries are then answered at once, and other requests get a moment to finish.
pub async fn serve(listeners: Vec<Listener>, options: LiveOptions, context: Context, stop: CancellationToken) {
    let (context, streams) = (Arc::new(context), Arc::new(Semaphore::new(MAX_STREAMS)));
    let arrivals = listeners.into_iter().map(|listener| stream::poll_fn(move |cx| listener.poll_accept(cx).map(Some)));
    let mut arrivals = stream::select_all(arrivals);
    let mut headcount = Headcount::new(connection_limit(getrlimit(Resource::Nofile).current));
    let (mut served, mut turned_away) = (JoinSet::new(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(ended) = served.join_next() => {
                headcount.leave(ended.unwrap_or(None));
                continue;
            }
            Some(_) = turned_away.join_next() => continue,
            Some(accepted) = arrivals.next() => accepted,
        };
        let Ok(Accepted { stream, is_secure, client }) =
            accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept an HTTP connection"))
        else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let options = options.current();
        match headcount.enter(client, options.connections_per_client) {
            Ok(()) => {
                // Each connection has its own token, so that thousands of them do not contend for one.
                let (context, streams, stop) = (context.clone(), streams.clone(), stop.child_token());
                let connection = Connection { client, context, options, streams, stop };
                served.spawn(connection.converse(stream, is_secure).map(move |()| client));
            }
            Err(refusal) if turned_away.len() < MAX_TURNED_AWAY => {
                turned_away.spawn(turn_away(stream, is_secure, options, refusal));
            }
            Err(_) => {}
        }
    }
    drop(arrivals);
    let _ = timeout(CLOSING_TIME, async { while served.join_next().await.is_some() {} }).await;
}

fn connection_limit(open_files: Option<u64>) -> usize {
    let spare = open_files.map(|files| files.saturating_sub(RESERVED_FILES).max(files / 2));
    spare.and_then(|spare| usize::try_from(spare).ok()).map_or(MAX_CONNECTIONS, |spare| spare.min(MAX_CONNECTIONS))
}

/// The open connections.
struct Headcount {
    limit: usize,
    total: usize,
    by_client: HashMap<IpAddr, usize>,
}

impl Headcount {
    fn new(limit: usize) -> Self {
        Self { limit, total: 0, by_client: HashMap::new() }
    }

    fn enter(&mut self, client: Option<IpAddr>, client_limit: Option<usize>) -> Result<(), Error> {
        if self.total >= self.limit {
            return Err(Error::TooManyConnections(self.limit));
        }
        if let Some(client) = client {
            let held = self.by_client.get(&client).copied().unwrap_or_default();
            if client_limit.is_some_and(|limit| held >= limit) {
                let cause = format!("{client} already has {held} connections: see limits.http_max_conns_per_client");
                return Err(Error::Busy(cause));
            }
            self.by_client.insert(client, held + 1);
        }
        self.total += 1;
        Ok(())
    }

    fn leave(&mut self, client: Option<IpAddr>) {
        self.total -= 1;
        if let Some(Entry::Occupied(mut held)) = client.map(|client| self.by_client.entry(client)) {
            *held.get_mut() -= 1;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_leave_open_files_for_the_rest_of_the_dataplane() {
        let limits = [Some(256), Some(1024), Some(1 << 20), None].map(connection_limit);
        assert_eq!(limits, [128, 768, MAX_CONNECTIONS, MAX_CONNECTIONS]);
    }

    #[test]
    fn a_client_has_a_limit_of_its_own_within_the_whole() {
        let [one, other] = [1, 2].map(|host| Some(IpAddr::from([127, 0, 0, host])));
        let mut headcount = Headcount::new(4);
        let admitted = [one, one, other, None, None, None].map(|client| headcount.enter(client, Some(1)).is_ok());
        assert_eq!(admitted, [true, false, true, true, true, false]);
        headcount.leave(one);
        assert_eq!(Vec::from_iter(headcount.by_client.keys().copied().map(Some)), [other]);
        assert!(headcount.enter(one, Some(1)).is_ok());
    }
}
