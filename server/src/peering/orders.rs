//! An operator's two orders: to make a token, and to spend one.

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use futures_util::stream;
use legation_link::ServerName;
use legation_proto::{
    Bearer, Change, Op, PeeringReply, PeeringRequest, Problems, Redemption, Refusal, RefusalCode, Resource,
    ResourceType, Resources, Scope, TokenOrder, Verb, command::Kind, peering_request,
};
use legation_resources::peering::{Peering, PeeringState};
use legation_store::Store;

use super::{identity, route_here, token};
use crate::{
    caller::unknown,
    server::Server,
    stamps::{command, unix_millis},
};

/// Fewer would make a secret that could be guessed.
const LEAST_ATTEMPT_BYTES: usize = 16;

/// One order, and the peering that it finds.
struct Order<'a> {
    server: &'a Server,
    store: Store,
    /// With the uid and the index that it has, or will have.
    resource: Resource,
    old: Peering,
    secret: Bytes,
}

pub(crate) async fn obey(server: &Server, request: PeeringRequest) -> Result<PeeringReply, Refusal> {
    let PeeringRequest { tenancy, name, meta, attempt, kind } = request;
    if attempt.len() < LEAST_ATTEMPT_BYTES {
        return Err(Refusal::invalid(format!("the order needs an attempt of {LEAST_ATTEMPT_BYTES} random bytes")));
    }
    let (store, tenancy) = (server.current_store().await?, Scope::Partition.clip(tenancy.as_ref()));
    let [secret, uid] = [&b"secret"[..], b"uid"].map(|purpose| hash(&[purpose, &attempt].concat()));
    let resource = store.find(Peering::TYPE_NAME, &tenancy, &name).cloned().unwrap_or_else(|| {
        let uid = uuid::Builder::from_random_bytes(std::array::from_fn(|at| uid[at])).into_uuid().to_string();
        Resource { tenancy, uid, ..Resource::new(&name, &Peering::default()) }
    });
    // One that has ended keeps only its name.
    let old = resource.data_as().filter(|old: &Peering| old.state() != PeeringState::Terminated).unwrap_or_default();
    let order = Order { server, store, resource: Resource { metadata: meta, ..resource }, old, secret };
    match kind.ok_or_else(unknown)? {
        peering_request::Kind::GenerateToken(wanted) => Ok(PeeringReply { token: order.generate_token(wanted).await? }),
        peering_request::Kind::Establish(token) => order.establish(&token).await.map(|()| PeeringReply::default()),
    }
}

pub(super) fn hash(secret: &[u8]) -> Bytes {
    Bytes::copy_from_slice(digest(&SHA256, secret).as_ref())
}

impl Order<'_> {
    async fn generate_token(self, TokenOrder { addresses }: TokenOrder) -> Result<String, Refusal> {
        let mut problems = Problems::default();
        for fault in addresses.iter().filter_map(|address| address.parse::<ServerName>().err()) {
            problems.require(false, || fault);
        }
        let route = route_here(self.server, &self.store, &self.resource.tenancy, &addresses);
        problems.require(!route.addresses.is_empty(), || {
            "the mesh entry has PeerThroughMeshGateways, and no mesh gateway is registered".into()
        });
        problems.into_result()?;
        self.require(self.old.route.is_none(), "was established with the other cluster's token")?;
        let token_digest = hash(&self.secret);
        // An order that is sent again must not make its token good again.
        if self.old.token_digest != token_digest {
            let state = if self.old.stands() { self.old.state } else { PeeringState::Pending.into() };
            let new =
                Peering { state, token_digest, token_spent: false, external_addresses: addresses, ..self.old.clone() };
            self.server.commit(command(Kind::Change(self.storing(Verb::Cas, &new)))).await?.accepted()?;
        }
        Ok(token::write(identity(&self.store, &self.resource.id()), route, self.secret))
    }

    async fn establish(self, text: &str) -> Result<(), Refusal> {
        let ((remote, route, token_secret), own) = (token::read(text)?, identity(&self.store, &self.resource.id()));
        if remote.trust_domain == own.trust_domain {
            return Err(Refusal::invalid(
                "the peering token is from this cluster, or from one that is federated with it",
            ));
        }
        self.require(self.old.token_digest.is_empty(), "has made a token of its own")?;
        let (state, secret) = (PeeringState::Establishing.into(), self.secret.clone());
        let new =
            Peering { state, remote: Some(remote.clone()), route: Some(route.clone()), secret, ..Peering::default() };
        // Whatever can be refused here is refused before the token is spent.
        let change = self.storing(Verb::Set, &new);
        self.store.rehearse(change.clone(), &self.store.grant(&Bearer::server()), unix_millis()).accepted()?;

        let redemption = Redemption { secret_digest: hash(&self.secret), identity: Some(own) };
        let redeem = |mut client: legation_proto::peering_client::PeeringClient<_>| {
            let request = token::proven(stream::iter([redemption.clone()]), &remote, &token_secret);
            async move { Ok(client.redeem(request).await.map(drop)?) }
        };
        token::call(self.server, &remote, &route, redeem).await.map_err(|refusal| match refusal.code() {
            RefusalCode::Unavailable => Refusal::unavailable(format!("the other cluster is out of reach: {refusal}")),
            _ => Refusal::invalid(format!("the other cluster refuses the peering token: {refusal}")),
        })?;
        self.server.commit(command(Kind::Change(change))).await?.accepted().map(drop)
    }

    fn require(&self, holds: bool, otherwise: &str) -> Result<(), Refusal> {
        let message =
            || format!("the peering {:?} {otherwise}: delete it first, or use another name", self.resource.name);
        holds.then_some(()).ok_or_else(|| Refusal::invalid(message()))
    }

    fn storing(&self, verb: Verb, peering: &Peering) -> Change {
        Change::new([Op::resource(verb, Resource { data: Resource::new("", peering).data, ..self.resource.clone() })])
    }
}
