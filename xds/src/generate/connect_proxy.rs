//! A sidecar: one way in to its application, and a way out for each upstream.

use super::{exposed, extensions, inbound, outbound, transparent};
use crate::ConnectProxy;
use crate::resources::Resources;

pub(super) fn add(proxy: &ConnectProxy, resources: &mut Resources) {
    exposed::add(proxy, resources);
    extensions::add_clusters(proxy, resources);
    inbound::add(proxy, resources);
    for upstream in &proxy.upstreams {
        outbound::add(proxy, upstream, resources);
    }
    transparent::add(proxy, resources);
}
