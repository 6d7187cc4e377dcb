//! One connection: its TLS, its version of HTTP, and its end.

use std::{
    convert::Infallible,
    future::ready,
    io,
    net::IpAddr,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Semaphore,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    Context, Options, cross_site,
    error::Error,
    limits::{CLOSING_TIME, MAX_STREAMS},
    listener::Stream,
    paced::Paced,
    patience::{PATIENCE, Patient, Turn},
    reply::{Outgoing, Reply},
    routes,
    upload::Upload,
};

/// A request line and its headers.
const HEAD_BYTES: u32 = 64 * 1024;
/// Long enough that no client which calls on a timer finds its connection closing under it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const STREAMS_PER_CONNECTION: u32 = 4096;
/// An HTTP/2 client that stalls inside a head can send no other frame, so a ping finds it out.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How every HTTP/2 connection begins, whether it was agreed by ALPN or known beforehand.
const HTTP2_START: &[u8] = b"PRI ";
/// The type of a TLS handshake record.
const TLS_START: &[u8] = &[0x16];
/// Enough for most requests, so that looking at the start of one costs no extra read.
const PEEK_BYTES: usize = 256;

/// What a connection that was let in is served with.
pub(super) struct Connection {
    /// Absent for a Unix socket.
    pub(super) client: Option<IpAddr>,
    pub(super) context: Arc<Context>,
    pub(super) options: Arc<Options>,
    /// Has a permit for each HTTP/2 request that may yet be taken, on any connection.
    pub(super) streams: Arc<Semaphore>,
    pub(super) stop: CancellationToken,
}

/// A connection that is ready for its first request.
struct Opened {
    stream: BufReader<Patient<Box<dyn Stream>>>,
    turn: Turn,
    speaks: Speaks,
}

#[derive(PartialEq)]
enum Speaks {
    Http1,
    Http2,
    PlainTextToHttps,
}

impl Connection {
    /// Hyper drops a request's future when its client hangs up, and that frees whatever the request watched.
    pub(super) async fn converse(self, stream: Box<dyn Stream>, is_secure: bool) {
        let opening = timeout(PATIENCE, Opened::new(stream, is_secure, &self.options));
        let mut opened = match self.stop.run_until_cancelled(opening).await {
            Some(Ok(Ok(opened))) => opened,
            Some(Ok(Err(error))) => return tracing::debug!(%error, "an HTTP connection could not begin"),
            _ => return,
        };
        // The rarer cases are boxed, so that each of thousands of connections need not have room for them.
        let ended = match opened.speaks {
            Speaks::Http1 => self.speak_http1(&mut opened).await,
            Speaks::Http2 => Box::pin(self.speak_http2(&mut opened)).await,
            Speaks::PlainTextToHttps => {
                Box::pin(opened.refuse(Error::invalid("this port takes HTTPS, not HTTP"), &self.options)).await
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "an HTTP connection ended early");
        }
        self.stop.run_until_cancelled(opened.drain()).await;
    }

    async fn speak_http1(&self, Opened { stream, turn, .. }: &mut Opened) -> hyper::Result<()> {
        let service = service_fn(|request| {
            let (answering, response) = (turn.answering(), self.answer(request));
            async move {
                let _answering = answering;
                Ok::<_, Infallible>(response.await)
            }
        });
        let connection = pin!(http1().serve_connection(TokioIo::new(stream), service));
        self.until_stopped(connection, http1::Connection::graceful_shutdown).await
    }

    async fn speak_http2(&self, Opened { stream, turn, .. }: &mut Opened) -> hyper::Result<()> {
        // Frames come between requests too, so pings time the heads here.
        let _answering = turn.answering();
        let stalled = CancellationToken::new();
        let service = service_fn(|request| {
            let (permit, stalled) = (self.streams.clone().try_acquire_owned().ok(), stalled.clone());
            let (response, options) = (self.answer(request), self.options.clone());
            async move {
                let response = match permit {
                    Some(_) => response.await,
                    None => respond(Error::TooManyStreams(MAX_STREAMS).into(), &options),
                };
                Ok::<_, Infallible>(response.map(|body| Paced::new(body, permit, stalled)))
            }
        });
        let connection = pin!(http2().serve_connection(TokioIo::new(stream), service));
        let serving = self.until_stopped(connection, http2::Connection::graceful_shutdown);
        stalled.run_until_cancelled(serving).await.unwrap_or(Ok(()))
    }

    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response<Outgoing>> + use<> {
        let options = self.options.clone();
        let admitted = options.guard.admit(request.method(), request.uri().path(), self.client);
        let acl_mode = || self.context.uplink.acl_mode();
        let admitted =
            admitted.and_then(|()| cross_site::admit(&request, self.client, &options.response_headers, acl_mode));
        routes::answer(Upload::of(request), admitted, self.context.clone(), self.stop.clone())
            .map(move |reply| respond(reply, &options))
    }

    async fn until_stopped<C: Future>(&self, mut connection: Pin<&mut C>, wind_down: fn(Pin<&mut C>)) -> C::Output {
        if let Some(ended) = self.stop.run_until_cancelled(connection.as_mut()).await {
            return ended;
        }
        wind_down(connection.as_mut());
        connection.await
    }
}

/// Tells a client why its connection is not let in.
pub(super) async fn turn_away(stream: Box<dyn Stream>, is_secure: bool, options: Arc<Options>, refusal: Error) {
    if let Ok(Ok(mut opened)) = timeout(CLOSING_TIME, Opened::new(stream, is_secure, &options)).await {
        let _ = opened.refuse(refusal, &options).await;
        opened.drain().await;
    }
}

impl Opened {
    async fn new(mut stream: Box<dyn Stream>, is_secure: bool, options: &Options) -> io::Result<Self> {
        let mut speaks = Speaks::Http1;
        if is_secure {
            let tls = options.tls.as_ref().ok_or_else(|| io::Error::other("HTTPS has no certificate"))?;
            let mut peeked = BufReader::with_capacity(PEEK_BYTES, stream);
            stream = if peeked.fill_buf().await?.starts_with(TLS_START) {
                Box::new(Box::pin(tls.acceptor().accept(peeked)).await?)
            } else {
                speaks = Speaks::PlainTextToHttps;
                Box::new(peeked)
            };
        }
        let (patient, turn) = Patient::new(stream);
        let mut stream = BufReader::with_capacity(PEEK_BYTES, patient);
        if speaks == Speaks::Http1 && stream.fill_buf().await?.starts_with(HTTP2_START) {
            speaks = Speaks::Http2;
        }
        Ok(Self { stream, turn, speaks })
    }

    /// Answers whatever is asked with a refusal, for a moment.
    async fn refuse(&mut self, refusal: Error, options: &Options) -> hyper::Result<()> {
        let reply = || Reply::text(refusal.to_string()).status(refusal.status());
        let service = service_fn(|_| ready(Ok::<_, Infallible>(respond(reply(), options))));
        let stream = TokioIo::new(&mut self.stream);
        let ended = if self.speaks == Speaks::Http2 {
            timeout(CLOSING_TIME, http2().serve_connection(stream, service)).await
        } else {
            timeout(CLOSING_TIME, http1().keep_alive(false).serve_connection(stream, service)).await
        };
        ended.unwrap_or(Ok(()))
    }

    /// Closing a socket with unread input resets it, and a client that is still sending would never read its refusal.
    async fn drain(mut self) {
        let _ = timeout(CLOSING_TIME, async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        })
        .await;
    }
}

fn respond(reply: Reply, options: &Options) -> Response<Outgoing> {
    let mut response = reply.into_response();
    for (name, value) in &options.response_headers {
        response.headers_mut().entry(name).or_insert_with(|| value.clone());
    }
    response
}

fn http1() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(HEAD_BYTES as usize)
        .title_case_headers(true);
    builder
}

fn http2() -> http2::Builder<TokioExecutor> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PATIENCE - PING_INTERVAL)
        .max_header_list_size(HEAD_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        // A client that cancels all its blocking queries at once is no flood.
        .max_pending_accept_reset_streams(STREAMS_PER_CONNECTION as usize);
    builder
}
