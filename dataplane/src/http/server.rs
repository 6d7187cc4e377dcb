//! Connections: accepting, limiting and closing them.

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{self, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Context, error::Error, patience::Patient, reply::Reply, routes};

const MAX_CONNECTIONS: usize = 16 * 1024;
/// How many connections beyond the limit are kept just long enough to be told of it.
const MAX_TURNED_AWAY: usize = 64;
/// The open files that are left to the link, DNS, checks and the disk.
const RESERVED_FILES: u64 = 256;
/// A request line and its headers.
const HEAD_BYTES: usize = 64 * 1024;
/// Long enough that no client which calls on a timer finds its connection closing under it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How long a closing connection is given to finish.
const CLOSING_TIME: Duration = Duration::from_secs(2);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves the API until `stop`. Blocked queries are then answered at once, and other requests get a moment to finish.
pub async fn serve(listener: TcpListener, context: Context, stop: CancellationToken) {
    let (context, limit) = (Arc::new(context), connection_limit(getrlimit(Resource::Nofile).current));
    let (mut served, mut turned_away) = (JoinSet::new(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = served.join_next() => continue,
            Some(_) = turned_away.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            // Each connection has its own token, so that thousands of them do not contend for one.
            Ok((stream, _)) if served.len() < limit => {
                drop(served.spawn(converse(stream, context.clone(), stop.child_token())))
            }
            Ok((stream, _)) if turned_away.len() < MAX_TURNED_AWAY => drop(turned_away.spawn(turn_away(stream, limit))),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept an HTTP connection");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(CLOSING_TIME, async { while served.join_next().await.is_some() {} }).await;
}

fn connection_limit(open_files: Option<u64>) -> usize {
    let spare = open_files.map(|files| files.saturating_sub(RESERVED_FILES).max(files / 2));
    spare.and_then(|spare| usize::try_from(spare).ok()).map_or(MAX_CONNECTIONS, |spare| spare.min(MAX_CONNECTIONS))
}

fn protocol() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .title_case_headers(true);
    builder
}

/// Hyper drops a request's future when its client hangs up, and that frees whatever the request watched.
async fn converse(mut stream: TcpStream, context: Arc<Context>, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let (patient, turn) = Patient::new(&mut stream);
    let service = service_fn(|request| {
        let (answering, reply) = (turn.answering(), routes::answer(request, context.clone(), stop.clone()));
        async move {
            let _answering = answering;
            Ok::<_, Infallible>(reply.await.into_response())
        }
    });
    let mut connection = protocol().serve_connection(TokioIo::new(patient), service);
    let ended = match stop.run_until_cancelled(&mut connection).await {
        Some(ended) => ended,
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    drop(connection);
    if let Err(error) = ended {
        tracing::debug!(%error, "an HTTP connection ended early");
    }
    stop.run_until_cancelled(drain(stream)).await;
}

async fn turn_away(mut stream: TcpStream, limit: usize) {
    let refuse = |_| async move { Ok::<_, Infallible>(Reply::from(Error::TooManyConnections(limit)).into_response()) };
    let connection = protocol().keep_alive(false).serve_connection(TokioIo::new(&mut stream), service_fn(refuse));
    let _ = timeout(CLOSING_TIME, connection).await;
    drain(stream).await;
}

/// Closing a socket with unread input resets it, and a client that is still sending would then never read its refusal.
async fn drain(mut stream: TcpStream) {
    let _ = timeout(CLOSING_TIME, async {
        stream.shutdown().await?;
        io::copy(&mut stream, &mut io::sink()).await
    })
    .await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_leave_open_files_for_the_rest_of_the_dataplane() {
        let limits = [Some(256), Some(1024), Some(1 << 20), None].map(connection_limit);
        assert_eq!(limits, [128, 768, MAX_CONNECTIONS, MAX_CONNECTIONS]);
    }
}
