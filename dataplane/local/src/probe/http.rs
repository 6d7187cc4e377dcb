//! One HTTP probe, on a connection of its own so that it also tests that the target accepts one.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use http::header::{ACCEPT, CONNECTION, HOST, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use legation_proto::Health;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::{AGENT, Tls, redirect, timed_out};
use crate::definition::HttpTarget;
use crate::health::Verdict;

const MAX_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error("more than {MAX_REDIRECTS} redirects")]
    TooManyRedirects,
}

/// A response, whose connection closes when it is dropped.
pub(super) struct Exchange {
    pub(super) response: Response<Incoming>,
    pub(super) connection: AbortOnDropHandle<hyper::Result<()>>,
}

pub(super) async fn probe(target: &HttpTarget, timeout: Duration, output_bytes: usize, tls: &Tls) -> Verdict {
    let deadline = Instant::now() + timeout;
    let (status, words) = match timeout_at(deadline, fetch(target, tls)).await {
        Ok(Ok(Exchange { response, connection: _open })) => {
            let code = response.status();
            let body = start_of(response.into_body(), output_bytes, deadline).await;
            (health(code, target), format!("{code} Output: {}", String::from_utf8_lossy(&body)))
        }
        Ok(Err(failure)) => (Health::Critical, failure.to_string()),
        Err(_) => (Health::Critical, timed_out(timeout)),
    };
    Verdict::new(status, format!("HTTP {} {}: {words}", target.method, target.url))
}

fn health(code: StatusCode, target: &HttpTarget) -> Health {
    match code.as_u16() {
        200..=299 => Health::Passing,
        300..=399 if target.accept_redirects => Health::Passing,
        429 => Health::Warning,
        _ => Health::Critical,
    }
}

pub(super) async fn fetch(target: &HttpTarget, tls: &Tls) -> Result<Exchange, Failure> {
    let mut target = Cow::Borrowed(target);
    for _ in 0..=MAX_REDIRECTS {
        let Exchange { response, connection } = send(&target, tls).await?;
        let (head, body) = response.into_parts();
        match target.follow_redirects.then(|| redirect::follow(&target, &head)).flatten() {
            Some(next) => target = Cow::Owned(next),
            None => return Ok(Exchange { response: Response::from_parts(head, body), connection }),
        }
    }
    Err(Failure::TooManyRedirects)
}

async fn send(target: &HttpTarget, tls: &Tls) -> Result<Exchange, Failure> {
    let is_https = target.url.scheme_str() == Some("https");
    let host = target.url.host().unwrap_or_default().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, target.url.port_u16().unwrap_or(if is_https { 443 } else { 80 }))).await?;
    stream.set_nodelay(true)?;
    if !is_https {
        return exchange(stream, target).await;
    }
    exchange(tls.connect(stream, host, &target.tls, &[]).await?, target).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    target: &HttpTarget,
) -> Result<Exchange, Failure> {
    // Small servers often match header names only in their usual case.
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    Ok(Exchange { response: sender.send_request(request(target)?).await?, connection })
}

fn request(target: &HttpTarget) -> Result<Request<Full<bytes::Bytes>>, http::Error> {
    let path = target.url.path_and_query().map_or("/", |path| path.as_str());
    let authority = target.url.authority().map_or("", |authority| authority.as_str());
    let mut request = Request::builder().method(&target.method).uri(path).body(Full::new(target.body.clone()))?;
    let headers = request.headers_mut();
    headers.clone_from(&target.headers);
    headers.entry(HOST).or_insert(authority.try_into()?);
    for (name, value) in [(USER_AGENT, AGENT), (ACCEPT, "text/plain, text/*, */*"), (CONNECTION, "close")] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(request)
}

/// As much of a body as the output holds. The status has been given, so a body that stalls or breaks is only cut short.
async fn start_of(mut body: Incoming, limit: usize, deadline: Instant) -> Vec<u8> {
    let mut start = Vec::new();
    while start.len() < limit
        && let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await
    {
        start.extend(frame.data_ref().into_iter().flatten().take(limit - start.len()));
    }
    start
}
