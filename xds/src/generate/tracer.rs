//! Tracing: a span for each request, sent to a collector.

use std::time::Duration;

use envoy_types::pb::envoy::config::trace::v3::{
    OpenTelemetryConfig, ZipkinConfig,
    tracing::{Http, http::ConfigType},
    zipkin_config::CollectorEndpointVersion,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::pb::google::protobuf::BoolValue;
use envoy_types::util::pack_any;
use legation_proto::Protocol;

use super::{clusters, local, parts};
use crate::Base;
use crate::resources::Resources;
use crate::settings::{Collector, CollectorApi};

const CLUSTER: &str = "tracing_collector";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn add_cluster(proxy: &Base, resources: &mut Resources) {
    if let Some(Collector { api, host, port, .. }) = &proxy.settings().collector {
        let protocol = if *api == CollectorApi::OpenTelemetry { Protocol::Grpc } else { Protocol::Http };
        resources
            .add_cluster(clusters::speaking(protocol, local::cluster(CLUSTER, host, Some(*port), CONNECT_TIMEOUT)));
    }
}

pub(super) fn tracing(proxy: &Base) -> Option<Tracing> {
    let collector = proxy.settings().collector.as_ref()?;
    let (name, config) = match collector.api {
        CollectorApi::OpenTelemetry => {
            let grpc_service = Some(parts::grpc_service(CLUSTER.into(), collector.host.clone()));
            let service_name = proxy.sidecar.service.clone();
            ("opentelemetry", pack_any(OpenTelemetryConfig { grpc_service, service_name, ..Default::default() }))
        }
        CollectorApi::Zipkin => {
            let zipkin = ZipkinConfig {
                collector_cluster: CLUSTER.into(),
                collector_hostname: collector.host.clone(),
                collector_endpoint: "/api/v2/spans".into(),
                collector_endpoint_version: CollectorEndpointVersion::HttpJson.into(),
                trace_id_128bit: true,
                // Collectors that only speak Zipkin's format take two spans with one id for a mistake.
                shared_span_context: Some(BoolValue { value: false }),
                ..Default::default()
            };
            ("zipkin", pack_any(zipkin))
        }
    };
    Some(Tracing {
        provider: Some(Http {
            name: format!("envoy.tracers.{name}"),
            config_type: Some(ConfigType::TypedConfig(config)),
        }),
        random_sampling: Some(Percent { value: collector.sample_percent }),
        ..Default::default()
    })
}
