//! What holds for proxies that say nothing else.

mod destination;
mod upstreams;

use legation_proto::{
    Access, MutualTlsMode, Problems, Protocol, Proxy, Refusal, Resource, ResourceType, Resources, Scope, Subject,
    Tenancy, acl::Authorizer, free_value::Kind,
};

use super::{
    Mesh, ProxyDefaults, RequestNormalization, ServiceDefaults,
    proxy::overlay,
    routing::{service_name, stand_alone},
    service_id::ServiceId,
};

/// TLS's limit on a server name.
const SERVER_NAME_BYTES: usize = 255;
const ESCAPED_SLASHES_ACTIONS: [&str; 5] = [
    "IMPLEMENTATION_SPECIFIC_DEFAULT",
    "KEEP_UNCHANGED",
    "REJECT_REQUEST",
    "UNESCAPE_AND_REDIRECT",
    "UNESCAPE_AND_FORWARD",
];
const UNDERSCORES_ACTIONS: [&str; 3] = ["ALLOW", "REJECT_REQUEST", "DROP_HEADER"];

/// The entries that bear on the proxies of one service. One that does not exist is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    /// The service's own.
    pub service: ServiceDefaults,
    /// Those of every proxy in its partition.
    pub proxy: ProxyDefaults,
    /// The partition's rules.
    pub mesh: Mesh,
}

impl Defaults {
    /// A registration with all that it leaves unsaid filled in, and the keys of its `config` in lower case.
    pub fn beneath(&self, registered: &Proxy) -> Proxy {
        overlay(overlay(self.proxy.as_proxy(), self.service.as_proxy()), registered.clone())
    }
}

impl ServiceDefaults {
    /// What the service speaks, which is never unspecified.
    pub fn protocol_under(&self, proxies: &ProxyDefaults) -> Protocol {
        let own = Some(self.protocol()).filter(|protocol| *protocol != Protocol::Unspecified);
        own.or_else(|| proxies.protocol()).unwrap_or(Protocol::Tcp)
    }

    /// Only what the service's callers act on.
    pub fn for_callers(self) -> Self {
        let Self { protocol, mesh_gateway, transparent_proxy, external_sni, destination, .. } = self;
        Self { protocol, mesh_gateway, transparent_proxy, external_sni, destination, ..Self::default() }
    }
}

impl ProxyDefaults {
    /// The one name that it may have.
    pub const NAME: &str = "global";

    /// The protocol of the services that name none.
    pub fn protocol(&self) -> Option<Protocol> {
        let (_, value) = self.config.iter().find(|(key, _)| key.eq_ignore_ascii_case("protocol"))?;
        let Some(Kind::Text(text)) = &value.kind else { return None };
        text.parse().ok()
    }
}

impl Mesh {
    /// The one name that it may have.
    pub const NAME: &str = "mesh";

    /// Whether the servers' own traffic with peers goes through mesh gateways.
    pub fn peers_through_gateways(&self) -> bool {
        self.peering.is_some_and(|peering| peering.peer_through_mesh_gateways)
    }
}

/// What a service speaks, by the entries that are stored.
pub fn protocol_of(service: &ServiceId, all: &dyn Resources) -> Protocol {
    let own = stored::<ServiceDefaults>(all, &service.tenancy, &service.name).unwrap_or_default();
    own.protocol_under(&stored(all, &service.tenancy, ProxyDefaults::NAME).unwrap_or_default())
}

/// The entry of this name that holds in a tenancy.
pub fn stored<T: ResourceType>(all: &dyn Resources, tenancy: &Option<Tenancy>, name: &str) -> Option<T> {
    all.find(T::TYPE_NAME, &T::SCOPE.clip(tenancy.as_ref()), name)?.data_as()
}

impl ResourceType for ServiceDefaults {
    const TYPE_NAME: &'static str = "mesh.v1.ServiceDefaults";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        drop_if_empty(&mut self.transparent_proxy);
        drop_if_empty(&mut self.mesh_gateway);
        drop_if_empty(&mut self.expose);
        drop_if_empty(&mut self.destination);
        self.destination.iter_mut().flat_map(|it| &mut it.addresses).for_each(|address| address.make_ascii_lowercase());
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        service_name("Name", name, problems);
        let sni = &self.external_sni;
        problems.require(sni.len() <= SERVER_NAME_BYTES && sni.bytes().all(|byte| byte.is_ascii_graphic()), || {
            format!("ExternalSNI must be at most {SERVER_NAME_BYTES} characters of ASCII, with no space")
        });
        if let Some(upstreams) = &self.upstream_config {
            upstreams.find_problems(problems);
        }
        self.destination.iter().for_each(|destination| destination.find_problems(problems));
        self.find_proxy_problems(problems);
        self.envoy_extensions.iter().for_each(|extension| problems.free_map(&extension.arguments));
    }

    /// An extension is code or a filter in Envoy, and a destination takes over its callers' traffic to any address and
    /// has a gateway dial it. Both are more than a service's owner is trusted with.
    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Service.at(access).within(&resource.tenancy).of(&resource.name))?;
        if data.is_some_and(|data| !data.envoy_extensions.is_empty() || data.destination.is_some()) {
            return authorize_shared(resource, access, caller);
        }
        Ok(())
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        require_consent(resource, self.mutual_tls_mode(), old.map(Self::mutual_tls_mode), all)?;
        stand_alone(resource)
    }
}

impl ResourceType for ProxyDefaults {
    const TYPE_NAME: &'static str = "mesh.v1.ProxyDefaults";
    const SCOPE: Scope = Scope::Partition;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        drop_if_empty(&mut self.transparent_proxy);
        drop_if_empty(&mut self.mesh_gateway);
        drop_if_empty(&mut self.expose);
        drop_if_empty(&mut self.access_logs);
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        problems.require(name == Self::NAME, || format!("Name must be {:?}", Self::NAME));
        problems.free_map(&self.config);
        let protocols = self.config.keys().filter(|key| key.eq_ignore_ascii_case("protocol")).count();
        problems.require(protocols == usize::from(self.protocol().is_some()), || {
            "Config.protocol must be one of tcp, http, http2 and grpc".into()
        });
        super::proxy::find_problems(&self.as_proxy(), problems);
        self.envoy_extensions.iter().for_each(|extension| problems.free_map(&extension.arguments));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize_shared(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        require_consent(resource, self.mutual_tls_mode(), old.map(Self::mutual_tls_mode), all)?;
        stand_alone(resource)
    }
}

impl ResourceType for Mesh {
    const TYPE_NAME: &'static str = "mesh.v1.Mesh";
    const SCOPE: Scope = Scope::Partition;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        drop_if_empty(&mut self.transparent_proxy);
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        problems.require(name == Self::NAME, || format!("Name must be {:?}", Self::NAME));
        let incoming = self.http.as_ref().and_then(|http| http.incoming.as_ref());
        if let Some(normalization) = incoming.and_then(|incoming| incoming.request_normalization.as_ref()) {
            normalization.find_problems(problems);
        }
        let tls = self.tls.iter().flat_map(|tls| [("Incoming", &tls.incoming), ("Outgoing", &tls.outgoing)]);
        for (direction, fault) in tls.filter_map(|(direction, it)| Some((direction, it.as_ref()?.policy().err()?))) {
            problems.require(false, || format!("TLS.{direction}: {fault}"));
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize_shared(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        stand_alone(resource)
    }
}

impl RequestNormalization {
    fn find_problems(&self, problems: &mut Problems) {
        for (field, action, known) in [
            ("PathWithEscapedSlashesAction", &self.path_with_escaped_slashes_action, &ESCAPED_SLASHES_ACTIONS[..]),
            ("HeadersWithUnderscoresAction", &self.headers_with_underscores_action, &UNDERSCORES_ACTIONS),
        ] {
            problems.require(action.is_empty() || known.contains(&action.as_str()), || {
                format!("HTTP.Incoming.RequestNormalization.{field} must be one of {}", known.join(", "))
            });
        }
    }
}

/// Go clients send these blocks whether or not anything is set in them.
pub(super) fn drop_if_empty<T: Default + PartialEq>(block: &mut Option<T>) {
    block.take_if(|block| *block == T::default());
}

/// Only the change to permissive needs the mesh's consent, so taking that back leaves a migration able to finish.
fn require_consent(
    entry: &Resource,
    mode: MutualTlsMode,
    old: Option<MutualTlsMode>,
    all: &dyn Resources,
) -> Result<(), Refusal> {
    if mode != MutualTlsMode::Permissive || old == Some(mode) {
        return Ok(());
    }
    let mesh = all.find(Mesh::TYPE_NAME, &Scope::Partition.clip(entry.tenancy.as_ref()), Mesh::NAME);
    if mesh.and_then(Resource::data_as::<Mesh>).is_some_and(|mesh| mesh.allow_enabling_permissive_mutual_tls) {
        return Ok(());
    }
    Err(Refusal::invalid(
        "MutualTLSMode can become permissive only if the mesh entry has AllowEnablingPermissiveMutualTLS",
    ))
}

/// Every proxy needs these entries, so anyone may read them.
pub(super) fn authorize_shared(resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
    match access {
        Access::Read => Ok(()),
        _ => caller.require(Subject::Mesh.at(access).within(&resource.tenancy)),
    }
}
