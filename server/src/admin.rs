//! Plain HTTP for probes: `/health` while the process runs, and `/ready` while it can serve current data.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use legation_host::Readiness;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

const CONNECTIONS: usize = 64;
const CONNECTION_DEADLINE: Duration = Duration::from_secs(5);
/// An accept fails for want of file descriptors, which takes a while to mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn serve_forever(listener: TcpListener, readiness: Readiness) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let readiness = readiness.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, &readiness))));
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _ = timeout(CONNECTION_DEADLINE, connection).await;
            drop(place);
        });
    }
}

fn respond<B>(request: &Request<B>, readiness: &Readiness) -> Response<String> {
    let (status, text) = match (request.uri().path(), readiness.pending()) {
        ("/health", _) => (StatusCode::OK, "alive".into()),
        ("/ready", pending) if pending.is_empty() => (StatusCode::OK, "ready".into()),
        ("/ready", pending) => (StatusCode::SERVICE_UNAVAILABLE, pending.join("\n")),
        _ => (StatusCode::NOT_FOUND, "a server has only /health and /ready: the API is on the dataplanes".into()),
    };
    let mut response = Response::new(text + "\n");
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
