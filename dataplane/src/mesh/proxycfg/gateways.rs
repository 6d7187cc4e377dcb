//! What the configuration of each kind of gateway is made of.

pub(super) mod api;
pub(super) mod ingress;
pub(super) mod mesh;
pub(super) mod terminating;

use legation_proto::{GatewayService, Query, query::Kind};
use legation_xds::Sidecar;

use super::answers::Answers;

/// The services that an ingress or a terminating gateway stands in front of, as far as its token may see them.
fn links_of(gateway: &Sidecar, answers: &mut dyn Answers) -> Option<Vec<GatewayService>> {
    let links = answers.ask(Query::new(Kind::GatewayServices(gateway.service.clone())).within(&gateway.tenancy))?;
    Some(links.rows::<GatewayService>().filter(|link| link.gateway_kind() == gateway.kind).cloned().collect())
}
