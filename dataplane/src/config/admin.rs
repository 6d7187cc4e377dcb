//! The admin port, and what is served on it.

use http::Uri;
use legation_host::Settings;
use legation_local::NamedProbes;

use super::{Mode, listeners::parse_socket};
use crate::admin::{AdminConfig, MetricsSource};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The admin port, for probes and scrapers. It asks for no token")]
pub(super) struct AdminFlags {
    /// Where to serve /health, /ready, /serving and the files' probes [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    admin: Option<String>,
    /// Also serve the metrics of the dataplane and of its Envoy there, at this path
    #[arg(long, value_name = "PATH")]
    metrics_path: Option<String>,
    /// Add those at http://IP:PORT/PATH, such as the application's; may be repeated
    #[arg(long, value_name = "URL")]
    merge_metrics: Vec<String>,
}

impl AdminFlags {
    pub(super) fn read(&self, settings: &mut Settings, mode: Mode) -> Option<AdminConfig> {
        let probes = settings.files().with("probes", NamedProbes::read);
        let merged = settings.many("merge-metrics", &self.merge_metrics, "merge_metrics");
        let path = settings.one("metrics-path", &self.metrics_path, "metrics_path");
        let path = if merged.is_given() { path.required_because("--merge-metrics needs it") } else { path };
        let admin = settings.one("admin", &self.admin, "admin_addr");
        let is_needed = path.is_given() || probes.is_some();
        let admin = if is_needed { admin.required_because("probes and metrics are served there") } else { admin };
        let (metrics_path, merged) = (path.parse_with(parse_path), merged.parse_all_with(parse_source));
        let address = admin.parse_with(parse_socket)?;
        mode.check_loopback(admin.place(), address, address.ip().is_loopback());
        Some(AdminConfig { address, probes: probes.unwrap_or_default(), metrics_path, merged })
    }
}

fn parse_path(text: &str) -> Result<String, String> {
    match text.parse::<Uri>() {
        _ if NamedProbes::BUILT_IN.contains(&text) => Err(format!("{text} is taken")),
        Ok(url) if text.starts_with('/') && url.path() == text => Ok(text.into()),
        _ => Err(format!("{text:?} is not a path, such as /metrics")),
    }
}

fn parse_source(text: &str) -> Result<MetricsSource, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http"));
    let source = url.and_then(|url| {
        let address = parse_socket(url.authority()?.as_str()).ok()?;
        Some(MetricsSource { address, path: url.path_and_query()?.to_string() })
    });
    source.ok_or("expected a URL such as http://127.0.0.1:8080/metrics")
}
