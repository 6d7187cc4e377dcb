//! The file that Envoy starts from.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde_json::{Value, json};

use crate::resources::RUNTIME_LAYER;

/// The gRPC header in which Envoy presents a token.
pub(crate) const TOKEN_HEADER: &str = "x-consul-token";
const XDS_CLUSTER: &str = "local_dataplane";
/// Envoy's own admin interface, to which a listener can pass requests for its metrics.
pub(crate) const ADMIN_CLUSTER: &str = "self_admin";

/// The labels that are cut out of statistics' names, as dashboards for Consul know them. The first group of each regex
/// is what goes, and the second is the label's value. A cluster's name is
/// `[SUBSET.]SERVICE.NAMESPACE.DATACENTER.internal.DOMAIN`, or has a partition before its datacenter and `internal-v1`.
///
/// Each regex for clusters takes Envoy about a millisecond for each of them, so there are no more than these.
const LABELS: [(&str, &str); 5] = [
    ("consul.destination.full_target", r"^cluster\.((.+\.internal(?:-v1)?\.[^.]+\.consul)\.)"),
    (
        "consul.destination.service",
        r"^cluster\.(?:[^.]+\.)??(([^.]+)\.)(?:[^.]+\.){2}(?:internal|[^.]+\.internal-v1)\.",
    ),
    ("consul.upstream.service", r"^tcp\.upstream\.(([^.]+)\.)"),
    ("consul.upstream.service", r"^http\.upstream\.(([^.]+)\.)"),
    ("consul.upstream.service", r"^listener\.upstream\.http\.upstream\.(([^.]+)\.)"),
];

/// What an Envoy needs to know in order to fetch the rest.
#[derive(Clone, Copy)]
pub struct Bootstrap<'a> {
    /// The id of the proxy service that this Envoy is.
    pub proxy_id: &'a str,
    /// The name of the service that it stands for.
    pub service: &'a str,
    /// Where Envoy finds the xDS server.
    pub xds: SocketAddr,
    /// Where Envoy serves its admin interface.
    pub admin: SocketAddr,
    /// What Envoy presents to the xDS server.
    pub token: Option<&'a str>,
}

impl Bootstrap<'_> {
    /// The bootstrap as JSON, for Envoy's `--config-path`.
    pub fn to_json(&self) -> String {
        let metadata = Vec::from_iter(self.token.map(|token| json!({ "key": TOKEN_HEADER, "value": token })));
        // With a timeout, Envoy would give up waiting and call itself ready with nothing to serve.
        let from_ads = json!({ "ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s" });
        let bootstrap = json!({
            "node": { "id": self.proxy_id, "cluster": self.service },
            "admin": { "address": address(self.admin), "ignore_global_conn_limit": true },
            "static_resources": { "clusters": [self.xds_cluster(), self.admin_cluster()] },
            "stats_config": { "stats_tags": self.labels() },
            "dynamic_resources": {
                "ads_config": {
                    "api_type": "DELTA_GRPC",
                    "transport_api_version": "V3",
                    "set_node_on_first_message_only": true,
                    "grpc_services": [{
                        "envoy_grpc": {
                            "cluster_name": XDS_CLUSTER,
                            // The default backs off to 30 s, which is long to wait for a neighbour's restart.
                            "retry_policy": { "retry_back_off": { "base_interval": "0.1s", "max_interval": "2s" } },
                        },
                        "initial_metadata": metadata,
                    }],
                },
                "cds_config": from_ads,
                "lds_config": from_ads,
            },
            "layered_runtime": {
                "layers": [
                    // By default Envoy takes only tiny regexes, and one for a caller's id is larger.
                    { "name": "base", "static_layer": { "re2.max_program_size.error_level": 1 << 20 } },
                    { "name": RUNTIME_LAYER, "rtds_layer": { "name": RUNTIME_LAYER, "rtds_config": from_ads } },
                ],
            },
            // Envoy warns at every start unless some limit is set. The clusters' limits bite long before this one.
            "overload_manager": {
                "resource_monitors": [{
                    "name": "envoy.resource_monitors.global_downstream_max_connections",
                    "typed_config": {
                        "@type": "type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
                        "max_active_downstream_connections": i32::MAX,
                    },
                }],
            },
        });
        format!("{bootstrap:#}\n")
    }

    fn labels(&self) -> Vec<Value> {
        let own = ["local_cluster", "consul.source.service"]
            .map(|name| json!({ "tag_name": name, "fixed_value": self.service }));
        own.into_iter().chain(LABELS.map(|(name, regex)| json!({ "tag_name": name, "regex": regex }))).collect()
    }

    fn admin_cluster(&self) -> Value {
        let ip = match self.admin.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        static_cluster(ADMIN_CLUSTER, SocketAddr::new(ip, self.admin.port()))
    }

    fn xds_cluster(&self) -> Value {
        const HTTP_OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        let mut cluster = static_cluster(XDS_CLUSTER, self.xds);
        cluster["typed_extension_protocol_options"] = json!({
            HTTP_OPTIONS: {
                "@type": format!("type.googleapis.com/{HTTP_OPTIONS}"),
                "explicit_http_config": {
                    "http2_protocol_options": { "connection_keepalive": { "interval": "30s", "timeout": "30s" } },
                },
            },
        });
        cluster
    }
}

fn static_cluster(name: &str, member: SocketAddr) -> Value {
    json!({
        "name": name,
        "type": "STATIC",
        "connect_timeout": "5s",
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{ "lb_endpoints": [{ "endpoint": { "address": address(member) } }] }],
        },
    })
}

fn address(address: SocketAddr) -> Value {
    json!({ "socket_address": { "address": address.ip().to_string(), "port_value": address.port() } })
}
