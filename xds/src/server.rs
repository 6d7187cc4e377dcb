//! The gRPC shell around [`Session`].

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer, SERVICE_NAME,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use futures_util::FutureExt;
use futures_util::stream::{self, Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, body::Body, codegen::http, service::Routes};
use tower::{ServiceExt, service_fn};
use tracing::{Instrument, debug, error, info_span, warn};

use crate::bootstrap::TOKEN_HEADER;
use crate::generate::Generator;
use crate::retry::Retry;
use crate::session::Session;
use crate::{ConfigSnapshot, Kind, Report, Uptake};

/// How long a new stream may take to say which proxy it is.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a silent connection is pinged, so that a vanished Envoy's session ends.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long a stop waits for connections to close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause after a failed `accept`, which mostly means that file descriptors ran out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How many streams there have been.
static STREAMS: AtomicU64 = AtomicU64::new(0);

/// The Envoy at the other end of a stream, by its own account.
#[derive(Clone, PartialEq, Eq)]
pub struct Caller {
    /// Envoy's node id, which is the id of a proxy service.
    pub proxy_id: String,
    /// The token in its bootstrap.
    pub token: Option<String>,
    /// Tells its stream from every other.
    pub stream: u64,
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("proxy_id", &self.proxy_id).finish_non_exhaustive()
    }
}

/// Why a caller gets no configuration. Its stream is ended: Envoy logs the text, keeps what it has, and tries again.
///
/// But an Envoy that is no longer a proxy must not go on with the intentions of the past. It loses all that it has,
/// and keeps its stream for the snapshots that may follow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No service has the caller's id.
    #[error("no service with the id {0:?} is registered with this dataplane; Envoy's node id must be a proxy's id")]
    UnknownProxy(String),
    /// The service with the caller's id is not a proxy.
    #[error("the service {0:?} is not a proxy; Envoy's node id must be the id of its sidecar")]
    NotAProxy(String),
    /// The caller's token does not allow it.
    #[error("{0}; give Envoy's bootstrap a token that may write the proxy's service")]
    Denied(String),
    /// The proxy cannot be served for the moment.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownProxy(_) => Self::not_found(refusal.to_string()),
            Refusal::NotAProxy(_) => Self::failed_precondition(refusal.to_string()),
            Refusal::Denied(_) => Self::permission_denied(refusal.to_string()),
            Refusal::Unavailable(reason) => Self::unavailable(reason),
        }
    }
}

/// Where the server gets configuration, and tells what became of it.
pub trait Proxies: Send + Sync + 'static {
    /// The caller's configuration: as soon as it is complete, and again after each change.
    fn snapshots<'a>(&'a self, caller: &'a Caller) -> impl Stream<Item = Result<ConfigSnapshot, Refusal>> + Send;

    /// Called when a stream's report changes, and with an empty report when the stream ends.
    fn report(&self, caller: &Caller, report: &Report);

    /// Called when Envoy has dealt with more of the stream's snapshots.
    fn uptake(&self, _caller: &Caller, _uptake: &Uptake) {}
}

/// The xDS server stopped by itself.
#[derive(Debug, thiserror::Error)]
#[error("the xDS server failed: {0}")]
pub struct ServeError(#[from] tonic::transport::Error);

/// Serves delta ADS on `listener` until `stop` is cancelled.
///
/// `others` makes the services that share the port, once the first call for one of them arrives.
pub async fn serve(
    listener: TcpListener,
    proxies: impl Proxies,
    others: impl FnOnce() -> Routes + Send + 'static,
    stop: CancellationToken,
) -> Result<(), ServeError> {
    let ads = AggregatedDiscoveryServiceServer::new(Ads { proxies: Arc::new(proxies), stop: stop.clone() });
    let others = Arc::new(LazyLock::new(others));
    let service = service_fn(move |call: http::Request<Body>| match call.uri().path().split('/').nth(1) {
        Some(SERVICE_NAME) => ads.clone().oneshot(call).left_future(),
        _ => Routes::clone(&others).oneshot(call).right_future(),
    });
    let connections = stream::unfold(listener, async |listener| Some((accept(&listener).await, listener)));
    let connections = connections.map(io::Result::Ok);
    let server = tonic::transport::Server::builder().http2_keepalive_interval(Some(KEEPALIVE));
    tokio::select! {
        served = server.serve_with_incoming_shutdown(service, connections, stop.cancelled()) => Ok(served?),
        () = stop.cancelled().then(|()| tokio::time::sleep(CLOSE_TIMEOUT)) => Ok(()),
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await.and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket)) {
            Ok(socket) => return socket,
            Err(error) => warn!(%error, "cannot accept an xDS connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

struct Ads<P> {
    proxies: Arc<P>,
    stop: CancellationToken,
}

type Responses = mpsc::Sender<Result<DeltaDiscoveryResponse, Status>>;

#[tonic::async_trait]
impl<P: Proxies> AggregatedDiscoveryService for Ads<P> {
    type StreamAggregatedResourcesStream = stream::Empty<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = ReceiverStream<Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        _: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented("only delta xDS is served: set api_type to DELTA_GRPC in the bootstrap's ads_config"))
    }

    async fn delta_aggregated_resources(
        &self,
        request: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        let token = request.metadata().get(TOKEN_HEADER).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let (responses, outgoing) = mpsc::channel(1);
        let proxies = self.proxies.clone();
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            if let Err(status) = run(&*proxies, token, request.into_inner(), &responses).await {
                warn!("ending an xDS stream: {}", status.message());
                responses.send(Err(status)).await.ok();
            }
        }));
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}

async fn run(
    proxies: &impl Proxies,
    token: Option<String>,
    mut requests: Streaming<DeltaDiscoveryRequest>,
    responses: &Responses,
) -> Result<(), Status> {
    let greeting = tokio::time::timeout(GREETING_TIMEOUT, requests.message()).await;
    let Some(first) = greeting.map_err(|_| Status::deadline_exceeded("no request arrived"))?? else { return Ok(()) };
    let proxy_id = first.node.as_ref().map(|node| node.id.clone()).filter(|id| !id.is_empty());
    let proxy_id = proxy_id.ok_or_else(|| Status::invalid_argument("the first request has no node id"))?;
    let caller = Caller { proxy_id, token, stream: STREAMS.fetch_add(1, Ordering::Relaxed) };

    let requests = stream::iter([Ok(first)]).chain(requests);
    let span = info_span!("xds", proxy = caller.proxy_id);
    let outcome = converse(proxies, &caller, requests, responses).instrument(span).await;
    proxies.report(&caller, &Report::default());
    outcome
}

async fn converse(
    proxies: &impl Proxies,
    caller: &Caller,
    mut requests: impl Stream<Item = Result<DeltaDiscoveryRequest, Status>> + Unpin,
    responses: &Responses,
) -> Result<(), Status> {
    let mut snapshots = pin!(proxies.snapshots(caller));
    let (mut session, mut reported, mut warned) = (Session::default(), Report::default(), BTreeSet::new());
    let (mut generator, mut retry, mut uptake) = (Generator::default(), Retry::default(), Uptake::default());
    loop {
        tokio::select! {
            request = requests.next() => {
                let Some(Ok(request)) = request else { return Ok(()) };
                session.handle_request(request).map_err(|error| Status::resource_exhausted(error.to_string()))?;
            }
            snapshot = snapshots.next() => match snapshot {
                Some(Ok(snapshot)) => {
                    let resources = generator.resources_for(snapshot);
                    resources.warnings.difference(&warned).for_each(|warning| warn!("{warning}"));
                    warned.clone_from(&resources.warnings);
                    session.handle_resources(resources);
                }
                Some(Err(Refusal::UnknownProxy(_) | Refusal::NotAProxy(_))) if session.has_served() => {
                    warn!("the proxy is no longer registered; closing Envoy's listeners until it is");
                    session.withdraw();
                }
                Some(Err(refusal)) => return Err(refusal.into()),
                None => return Ok(()),
            },
            () = retry.due() => session.retry_listeners(),
        }
        while let Some(response) = session.poll_response() {
            let (updated, removed) = (response.resources.len(), response.removed_resources.len());
            debug!(r#type = response.type_url, updated, removed, "sending resources");
            if responses.send(Ok(response)).await.is_err() {
                return Ok(());
            }
        }
        if uptake != *session.uptake() {
            uptake.clone_from(session.uptake());
            proxies.uptake(caller, &uptake);
        }
        let report = session.report();
        retry.set_needed(report.rejections.iter().any(|rejection| rejection.kind == Kind::Listener));
        if report != reported {
            report.rejections.iter().filter(|new| !reported.rejections.contains(new)).for_each(|new| error!("{new}"));
            proxies.report(caller, &report);
            reported = report;
        }
    }
}
