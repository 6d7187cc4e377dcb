//! What Envoy says of itself.

use std::net::SocketAddr;

use crate::Http;

/// The arguments that make Envoy refuse deprecated fields, which it would otherwise only warn of.
pub const STRICT_ENVOY: [&str; 2] = [
    "--config-yaml",
    "layered_runtime: {layers: [{name: strict, static_layer: {envoy.features.fail_on_any_deprecated_feature: true}}]}",
];

/// A client of Envoy's admin interface.
pub struct EnvoyAdmin(Http);

impl EnvoyAdmin {
    /// A client of the interface at `address`.
    pub fn new(address: SocketAddr) -> Self {
        Self(Http::new(address))
    }

    /// The sum of the counters and gauges whose names end in `suffix`.
    #[track_caller]
    pub fn stat(&self, suffix: &str) -> u64 {
        let stats = self.0.get("/stats").ok().text();
        let stats = stats.lines().filter_map(|line| line.rsplit_once(": ")).filter(|(name, _)| name.ends_with(suffix));
        stats.filter_map(|(_, value)| value.parse::<u64>().ok()).sum()
    }

    /// Checks that Envoy got its listeners by xDS and rejected no update, while deprecated fields were fatal.
    #[track_caller]
    pub fn assert_accepted_everything(&self) {
        let runtime = self.0.get("/runtime").json();
        assert_eq!(runtime["entries"]["envoy.features.fail_on_any_deprecated_feature"]["final_value"], "true");
        assert!(self.stat("lds.update_success") > 0, "Envoy got no listeners");
        assert_eq!(self.stat(".update_rejected"), 0, "Envoy rejected an update");
    }
}
