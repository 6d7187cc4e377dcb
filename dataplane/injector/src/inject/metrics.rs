//! The sidecar's admin port, and the metrics on it.

use std::num::NonZeroU16;

use http::Uri;
use legation_local::NamedProbes;

use super::{
    annotations::{Annotations, SCRAPE_PORT},
    pod::Pod,
    ports,
};

const MERGING: &str = "enable-metrics-merging";
const DEFAULT_PATH: &str = "/metrics";

pub(super) struct Metrics {
    pub(super) admin_port: u16,
    /// Without one, no metrics are served.
    pub(super) path: Option<String>,
    /// The URL of the application's.
    pub(super) merged: Option<String>,
}

impl Metrics {
    pub(super) fn read(annotations: &mut Annotations, pod: &Pod, service_port: Option<u16>) -> Self {
        let admin_port =
            annotations.number(SCRAPE_PORT, "a port from 1 to 65535").map_or(ports::ADMIN, NonZeroU16::get);
        let path = annotations.with("prometheus-scrape-path", scrape_path).unwrap_or(DEFAULT_PATH.into());
        let their_path = annotations.with("service-metrics-path", target).unwrap_or(DEFAULT_PATH.into());
        let their_port = annotations.with("service-metrics-port", |text| pod.port(text)).or(service_port);

        let is_merging = annotations.switch(MERGING).unwrap_or(false);
        let is_on = annotations.switch("enable-metrics").unwrap_or(is_merging);
        if is_merging && their_port.is_none() && annotations.is_on_pod(MERGING) {
            annotations.fault(MERGING, "the service has no port, so give a service-metrics-port");
        }
        if !is_on && is_merging {
            annotations.ignore(MERGING, "enable-metrics is false");
        }
        let merged =
            their_port.filter(|_| is_on && is_merging).map(|port| format!("http://127.0.0.1:{port}{their_path}"));
        Self { admin_port, path: is_on.then_some(path), merged }
    }

    /// The annotations that a Prometheus finds its targets by.
    pub(super) fn for_prometheus(&self) -> impl Iterator<Item = (String, String)> {
        let pairs = |path| [("scrape", "true".into()), ("port", self.admin_port.to_string()), ("path", path)];
        self.path.clone().into_iter().flat_map(pairs).map(|(name, value)| (format!("prometheus.io/{name}"), value))
    }
}

/// A path, with any query.
fn target(text: &str) -> Result<String, String> {
    let is_target = text.starts_with('/') && text.parse::<Uri>().is_ok_and(|url| url == text);
    is_target.then(|| text.into()).ok_or_else(|| format!("{text:?} is not a path, such as {DEFAULT_PATH}"))
}

fn scrape_path(text: &str) -> Result<String, String> {
    if NamedProbes::BUILT_IN.contains(&text) || text.starts_with(NamedProbes::PATH) || text.contains('?') {
        return Err(format!("{text:?} has a query, or is the path of a probe"));
    }
    target(text)
}
