//! Queries over TCP.

use std::{io, pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    responder::{Responder, Response},
    tally,
    transport::{Transport, write_message},
};

/// More clients than this wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 1024;
/// How long a client has to send a whole query, or to take a reply.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many queries of one connection may be unanswered. Replies go out as they are ready, as RFC 7766 advises.
const PIPELINE_DEPTH: usize = 64;
/// Far above any real query, and small enough that idle connections hold little memory.
const MAX_QUERY_BYTES: u16 = 4096;
/// The pause after a failure to accept, which is most often a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn serve(listener: TcpListener, responder: &Arc<Responder>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((connection, _)) => drop(connections.spawn(converse(connection, responder.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a DNS connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}

async fn converse(connection: TcpStream, responder: Arc<Responder>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let (reader, mut writer) = connection.into_split();
    let queries = stream::unfold(reader, |mut reader| async move {
        let query = timeout(IDLE_TIMEOUT, read_query(&mut reader)).await.ok()??;
        Some((query, reader))
    });
    let mut replies =
        pin!(queries.map(move |query| respond(responder.clone(), query)).buffer_unordered(PIPELINE_DEPTH));
    while let Some(Some(reply)) = replies.next().await {
        tally::count(&reply);
        timeout(IDLE_TIMEOUT, write_message(&mut writer, &reply)).await??;
    }
    Ok(())
}

async fn read_query(reader: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let length = reader.read_u16().await.ok().filter(|&length| length <= MAX_QUERY_BYTES)?;
    let mut query = vec![0; length.into()];
    reader.read_exact(&mut query).await.ok()?;
    Some(query)
}

async fn respond(responder: Arc<Responder>, query: Vec<u8>) -> Option<Vec<u8>> {
    match responder.respond(&query, Transport::Tcp) {
        Response::Now(reply) => reply,
        Response::Later(waiting) => waiting.reply().await,
    }
}
