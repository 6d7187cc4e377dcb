//! The admin port, whose `/ready` passes while the server can serve current data.

use std::{
    future::ready,
    sync::{Arc, OnceLock, Weak},
};

use legation_host::{
    Readiness,
    admin::{self, Page},
    prometheus,
};
use tokio::net::TcpListener;

use crate::{metrics, server::Server};

/// The server, once it has started. The probes are answered before that.
pub(crate) type Measured = Arc<OnceLock<Weak<Server>>>;

pub(crate) async fn serve_forever(listener: TcpListener, readiness: Readiness, measured: Measured) {
    admin::serve_forever(listener, readiness, move |path| ready(page(&path, &measured))).await;
}

fn page(path: &str, measured: &Measured) -> Page {
    match (path, measured.get().and_then(Weak::upgrade)) {
        ("/metrics", Some(server)) => Page::Metrics(prometheus::exposition(&metrics::measure(&server))),
        ("/metrics", None) => Page::Unwell("the server is not running yet".into()),
        _ => Page::Absent("a server has /health, /ready and /metrics: the API is on the dataplanes"),
    }
}
