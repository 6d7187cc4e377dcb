//! A sidecar's way in, which leads to its application.

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;

use super::door::Door;
use super::{INBOUND_STAT_PREFIX, clusters, listeners, local, permissive, rbac};
use crate::ConnectProxy;
use crate::resources::Resources;

pub(super) fn add(proxy: &ConnectProxy, resources: &mut Resources) {
    let application = clusters::speaking(proxy.protocol(), local::application(proxy));
    let door = Door { proxy, scope: "", stat_prefix: INBOUND_STAT_PREFIX, protocol: proxy.protocol() };
    let keys = door.guard(&proxy.admission, resources);
    resources.set_runtime(rbac::connections::runtime(keys));
    let chain = door.chain(&application.name, Default::default());
    let mut listener =
        listeners::listener(INBOUND_STAT_PREFIX, proxy.settings().public, TrafficDirection::Inbound, chain);
    permissive::add_to(&mut listener, proxy, &application.name, resources);
    listeners::add(proxy, listener, resources);
    resources.add_cluster(application);
}
