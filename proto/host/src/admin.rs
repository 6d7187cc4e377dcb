//! Plain HTTP for probes and scrapers: `/health` while the process runs, `/ready`, and the process's own pages.

use std::{collections::HashMap, convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{Readiness, prometheus};

const CONNECTIONS: usize = 256;
/// One caller that held them all could fail the probes, and so have the process killed.
const CONNECTIONS_OF_A_CALLER: usize = 32;
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// A page may wait for an application.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(60);
/// An accept fails for want of file descriptors, which takes a while to mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The answer for a path.
pub enum Page {
    /// A 200, with a line of text.
    Well(&'static str),
    /// A 503, with the reason.
    Unwell(String),
    /// An exposition for Prometheus.
    Metrics(String),
    /// A 404, with where else to look.
    Absent(&'static str),
}

/// Answers `/health` and `/ready`, and asks `pages` about any other path.
pub async fn serve_forever<P, F>(listener: TcpListener, readiness: Readiness, pages: P)
where
    P: Fn(String) -> F + Send + Sync + 'static,
    F: Future<Output = Page> + Send,
{
    let (places, shared) = (Arc::new(Semaphore::new(CONNECTIONS)), Arc::new((readiness, pages)));
    let mut callers = HashMap::<IpAddr, Arc<Semaphore>>::new();
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, caller)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        callers.retain(|_, places| places.available_permits() < CONNECTIONS_OF_A_CALLER);
        let own = callers.entry(caller.ip()).or_insert_with(|| Semaphore::new(CONNECTIONS_OF_A_CALLER).into());
        let Ok(own_place) = own.clone().try_acquire_owned() else { continue };
        let shared = shared.clone();
        tokio::spawn(async move {
            let (readiness, pages) = &*shared;
            let service = service_fn(|request| {
                let path = request.uri().path().to_owned();
                async move {
                    let page = match (path.as_str(), readiness.pending()) {
                        ("/health", _) => Page::Well("alive"),
                        ("/ready", pending) if pending.is_empty() => Page::Well("ready"),
                        ("/ready", pending) => Page::Unwell(pending.join("\n")),
                        _ => pages(path).await,
                    };
                    Ok::<_, Infallible>(page.into_response())
                }
            });
            let mut http = http1::Builder::new();
            http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(REQUEST_DEADLINE);
            let _ = timeout(CONNECTION_DEADLINE, http.serve_connection(TokioIo::new(stream), service)).await;
            drop((place, own_place));
        });
    }
}

impl Page {
    fn into_response(self) -> Response<String> {
        let line = |status, text: &str| (status, "text/plain; charset=utf-8", format!("{text}\n"));
        let (status, content_type, body) = match self {
            Self::Well(text) => line(StatusCode::OK, text),
            Self::Unwell(text) => line(StatusCode::SERVICE_UNAVAILABLE, &text),
            Self::Absent(text) => line(StatusCode::NOT_FOUND, text),
            Self::Metrics(exposition) => (StatusCode::OK, prometheus::CONTENT_TYPE, exposition),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpSocket,
    };

    use super::*;

    #[tokio::test]
    async fn a_caller_that_holds_its_share_keeps_no_other_out() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_forever(listener, Readiness::default(), |_| async { Page::Absent("") }));
        let connect = async |from: &str| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(from.parse().unwrap()).unwrap();
            socket.connect(address).await.unwrap()
        };
        let ask = async |from| {
            let (mut stream, mut answer) = (connect(from).await, String::new());
            let _ = stream.write_all(b"GET /health HTTP/1.0\r\n\r\n").await;
            let _ = stream.read_to_string(&mut answer).await;
            answer.ends_with("alive\n")
        };
        let mut held = Vec::new();
        for _ in 0..CONNECTIONS_OF_A_CALLER {
            held.push(connect("127.0.0.2:0").await);
        }
        assert_eq!([ask("127.0.0.2:0").await, ask("127.0.0.3:0").await], [false, true]);
    }
}
