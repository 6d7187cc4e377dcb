//! Finding one server of another cluster that answers, among several ways to them.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use legation_link::{Channel, Dialer, ServerName};
use legation_proto::{Refusal, RefusalCode};
use rand::seq::SliceRandom;
use tokio::time::{sleep, timeout};

/// How long one way is tried alone before the next joins it.
const HEAD_START: Duration = Duration::from_millis(500);
/// For the lookup, the handshake and the first call together.
const DEADLINE: Duration = Duration::from_secs(5);

/// How to get to a server.
#[derive(Clone, Debug)]
pub(crate) enum Way {
    Direct(ServerName),
    /// A mesh gateway, and the server name to ask it for.
    Through(ServerName, String),
}

/// What comes of `greet` on the first connection where it is not unavailable.
pub(crate) async fn first<T, F>(dialer: &Dialer, mut ways: Vec<Way>, greet: impl Fn(Channel) -> F) -> Result<T, Refusal>
where
    F: Future<Output = Result<T, Refusal>>,
{
    ways.shuffle(&mut rand::rng());
    let greet = &greet;
    let attempt = |way: Way| async move { greet(way.connect(dialer).await?).await };
    let (mut open, mut fault) = (FuturesUnordered::new(), None);
    let search = async {
        loop {
            open.extend(ways.pop().map(attempt));
            tokio::select! {
                () = sleep(HEAD_START), if !ways.is_empty() => {}
                outcome = open.next() => match outcome? {
                    Err(refusal) if refusal.code() == RefusalCode::Unavailable => fault = Some(refusal),
                    answer => return Some(answer),
                },
            }
        }
    };
    let answer = timeout(DEADLINE, search).await.ok().flatten();
    answer.unwrap_or_else(|| Err(fault.unwrap_or_else(|| Refusal::unavailable("no server answered"))))
}

impl Way {
    async fn connect(self, dialer: &Dialer) -> Result<Channel, Refusal> {
        let (Self::Direct(host) | Self::Through(host, _)) = &self;
        let mut found =
            host.resolve().await.map_err(|error| Refusal::unavailable(format!("cannot look up {host}: {error}")))?;
        found.shuffle(&mut rand::rng());
        let mut fault = format!("{host} has no address");
        for address in found {
            let connected = match &self {
                Self::Direct(_) => dialer.connect(address).await,
                Self::Through(_, name) => dialer.connect_through(address, name).await,
            };
            match connected {
                Ok(channel) => return Ok(channel),
                Err(error) => fault = error.to_string(),
            }
        }
        Err(Refusal::unavailable(fault))
    }
}
