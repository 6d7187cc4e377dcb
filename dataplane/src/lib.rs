//! The Legation dataplane: Consul's HTTP API and DNS, and an Envoy's control plane.

pub mod http;
pub mod mesh;
