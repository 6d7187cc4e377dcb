//! The webhook's HTTPS.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::{api::DynamicObject, core::admission::AdmissionReview};
use rustls::ServerConfig;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use super::review::Reviewer;

const CONNECTIONS: usize = 1024;
/// An API server takes objects of up to 3 MiB.
const BODY_BYTES: usize = 4 << 20;
/// For a handshake, and for a request's body.
const DEADLINE: Duration = Duration::from_secs(10);
/// Longer than an API server keeps an idle connection, so that it never sends on one that is being closed.
const IDLE: Duration = Duration::from_secs(120);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn serve_forever(
    listener: TcpListener,
    tls: watch::Receiver<Option<Arc<ServerConfig>>>,
    reviewer: Arc<Reviewer>,
) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (Some(tls), reviewer) = (tls.borrow().clone(), reviewer.clone()) else { continue };
        tokio::spawn(async move {
            serve(stream, tls, &reviewer).await.unwrap_or_else(|error| debug!(%peer, "a connection failed: {error}"));
            drop(place);
        });
    }
}

async fn serve(
    stream: TcpStream,
    tls: Arc<ServerConfig>,
    reviewer: &Reviewer,
) -> Result<(), Box<dyn std::error::Error>> {
    stream.set_nodelay(true)?;
    let stream = timeout(DEADLINE, TlsAcceptor::from(tls).accept(stream)).await??;
    let service = service_fn(|request| async {
        let (status, content_type, body) = match answer(request, reviewer).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, reason)) => (status, "text/plain; charset=utf-8", reason),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(request: Request<Incoming>, reviewer: &Reviewer) -> Result<String, (StatusCode, String)> {
    let is_opted_in = match (request.method(), request.uri().path()) {
        (&Method::POST, "/mutate") => false,
        (&Method::POST, "/mutate/all") => true,
        _ => return Err((StatusCode::NOT_FOUND, "POST an AdmissionReview to /mutate or /mutate/all".into())),
    };
    let bad = |cause: String| (StatusCode::BAD_REQUEST, format!("this is not an AdmissionReview: {cause}"));
    let body = timeout(DEADLINE, Limited::new(request.into_body(), BODY_BYTES).collect()).await;
    let body = body.map_err(|error| bad(error.to_string()))?.map_err(|error| bad(error.to_string()))?.to_bytes();
    let review: AdmissionReview<DynamicObject> =
        serde_json::from_slice(&body).map_err(|error| bad(error.to_string()))?;
    let request = review.try_into().map_err(|_| bad("it has no request".into()))?;
    Ok(json!(reviewer.review(request, is_opted_in).await.into_review()).to_string())
}
