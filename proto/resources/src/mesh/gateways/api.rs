//! `api-gateway`, and what a controller makes of one.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{
    Access, Problems, Protocol, Reference, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy,
    acl::Authorizer, names::WILDCARD,
};

use super::{MAX_HOSTS, MAX_LISTENERS};
use crate::mesh::{
    ApiGateway, ApiListener, ApiTls, BoundApiGateway, EntryReference, FileSystemCertificate, InlineCertificate,
    JwtProvider, JwtRequirement, TlsSettings,
    defaults::drop_if_empty,
    exports::kept_by_servers,
    proxy::TlsPolicy,
    routing::{at_most, port, service_name},
    service_id::ServiceId,
};

/// The kinds of entry that another can refer to, and their types.
const KINDS: [(&str, &str); 3] = [
    ("api-gateway", ApiGateway::TYPE_NAME),
    ("inline-certificate", InlineCertificate::TYPE_NAME),
    ("file-system-certificate", FileSystemCertificate::TYPE_NAME),
];

impl ResourceType for ApiGateway {
    const TYPE_NAME: &'static str = "mesh.v1.ApiGateway";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        for listener in &mut self.listeners {
            listener.hostname.make_ascii_lowercase();
            drop_if_empty(&mut listener.tls);
            if listener.protocol() == Protocol::Unspecified {
                listener.set_protocol(Protocol::Tcp);
            }
            let certificates = listener.tls.iter_mut().flat_map(|tls| &mut tls.certificates);
            certificates.for_each(|certificate| certificate.default_to(KINDS[1].0));
        }
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        service_name("Name", name, problems);
        problems.require((1..=MAX_LISTENERS).contains(&self.listeners.len()), || {
            format!("a gateway needs 1 to {MAX_LISTENERS} Listeners")
        });
        let (mut names, mut by_port) = (BTreeSet::new(), BTreeMap::<_, Vec<&ApiListener>>::new());
        for (number, listener) in self.listeners.iter().take(MAX_LISTENERS).enumerate() {
            listener.find_problems(&format!("Listeners[{number}]"), problems);
            problems.require(names.insert(&listener.name), || format!("two listeners are named {:?}", listener.name));
            let earlier = by_port.entry(listener.port).or_default();
            if let Some(other) = earlier.iter().find(|other| !listener.can_share_a_port_with(other)) {
                problems.require(false, || {
                    format!(
                        "the listeners {:?} and {:?} conflict on the port {}: to share one they must be http, with \
                         different hostnames and the same TLS settings",
                        other.name, listener.name, listener.port
                    )
                });
            }
            earlier.push(listener);
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        super::stay_within(resource, self.listeners.iter().flat_map(ApiListener::certificates).map(|it| &it.partition))
    }

    fn references(&self, resource: &Resource) -> Vec<Reference> {
        let certificates =
            self.listeners.iter().flat_map(ApiListener::certificates).filter_map(|it| it.target(resource));
        let jwts = self.listeners.iter().flat_map(ApiListener::jwts);
        certificates.chain(jwts.flat_map(|jwt| jwt.references(&resource.tenancy))).collect()
    }
}

impl ApiListener {
    /// Those that it serves TLS with.
    pub fn certificates(&self) -> impl Iterator<Item = &EntryReference> {
        self.tls.iter().flat_map(|tls| &tls.certificates)
    }

    /// What its two policies ask for.
    pub fn jwts(&self) -> impl Iterator<Item = &JwtRequirement> {
        [&self.r#override, &self.default].into_iter().flatten().filter_map(|policy| policy.jwt.as_ref())
    }

    fn can_share_a_port_with(&self, other: &Self) -> bool {
        let policy = |listener: &Self| listener.tls.as_ref().map(ApiTls::policy);
        [self.protocol(), other.protocol()] == [Protocol::Http; 2]
            && self.hostname != other.hostname
            && policy(self) == policy(other)
    }

    fn find_problems(&self, at: &str, problems: &mut Problems) {
        problems.require(self.name.is_empty() || super::is_hostname(&self.name), || {
            format!("{at}.Name may have only letters, digits, dashes, underscores and dots")
        });
        port(&format!("{at}.Port"), self.port, problems);
        let is_http = self.protocol() == Protocol::Http;
        problems.require(is_http || self.protocol() == Protocol::Tcp, || format!("{at}.Protocol must be http or tcp"));
        problems.require(is_http || self.hostname.is_empty() && self.jwts().next().is_none(), || {
            format!("{at}: a Hostname or a JWT needs the Protocol http")
        });
        if !self.hostname.is_empty() {
            super::host_pattern(&format!("{at}.Hostname"), &self.hostname, problems);
        }
        self.jwts().for_each(|jwt| jwt.find_problems(problems));
        let Some(tls) = &self.tls else { return };
        problems.require(!tls.certificates.is_empty(), || format!("{at}.TLS needs Certificates"));
        at_most(&format!("{at}.TLS.Certificates"), tls.certificates.len(), MAX_HOSTS, problems);
        for (number, certificate) in tls.certificates.iter().take(MAX_HOSTS).enumerate() {
            certificate.find_problems(&format!("{at}.TLS.Certificates[{number}]"), &KINDS[1..], problems);
        }
        if let Err(fault) = tls.policy() {
            problems.require(false, || format!("{at}.TLS: {fault}"));
        }
    }
}

impl ApiTls {
    /// What it asks for, or why no handshake could succeed under it.
    pub fn policy(&self) -> Result<TlsPolicy, String> {
        let Self { min_version, max_version, cipher_suites, .. } = self.clone();
        TlsSettings { tls_min_version: min_version, tls_max_version: max_version, cipher_suites }.policy_for_any_key()
    }
}

impl EntryReference {
    /// The resource that it means, in the entry `holder`.
    pub fn target(&self, holder: &Resource) -> Option<Reference> {
        let (_, type_name) = KINDS.iter().find(|(kind, _)| *kind == self.kind)?;
        let ServiceId { tenancy, name } = ServiceId::of(holder).naming(&self.name, &self.namespace);
        Some(Reference { type_name, tenancy, name })
    }

    pub(super) fn default_to_gateway(&mut self) {
        self.default_to(KINDS[0].0);
    }

    pub(super) fn require_gateway(&self, at: &str, problems: &mut Problems) {
        self.find_problems(at, &KINDS[..1], problems);
    }

    fn default_to(&mut self, kind: &str) {
        self.kind = if self.kind.is_empty() { kind.into() } else { self.kind.to_ascii_lowercase() };
    }

    fn find_problems(&self, at: &str, kinds: &[(&str, &str)], problems: &mut Problems) {
        let kinds = Vec::from_iter(kinds.iter().map(|(kind, _)| *kind));
        problems.require(kinds.contains(&self.kind.as_str()), || format!("{at}.Kind must be {}", kinds.join(" or ")));
        super::reference(at, &self.name, &self.namespace, problems);
    }
}

impl JwtRequirement {
    /// The providers that it names, for an entry in this tenancy.
    pub fn references<'a>(&'a self, tenancy: &'a Option<Tenancy>) -> impl Iterator<Item = Reference> {
        self.providers.iter().map(|provider| Reference {
            type_name: JwtProvider::TYPE_NAME,
            tenancy: Tenancy::partition_in(tenancy),
            name: provider.name.clone(),
        })
    }
}

/// The narrower of two hostnames, if one covers the other. Each may be `*`, or start with `*.`.
pub fn shared_hostname<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let covers = |wide: &str, narrow: &str| {
        wide == narrow || wide.strip_prefix(WILDCARD).is_some_and(|suffix| narrow.ends_with(suffix))
    };
    covers(one, other).then_some(other).or(covers(other, one).then_some(one))
}

impl ResourceType for BoundApiGateway {
    const TYPE_NAME: &'static str = "mesh.v1.BoundApiGateway";
    const SCOPE: Scope = Scope::Namespace;

    fn validate(&self, _: &str, _: &mut Problems) {}

    /// It holds private keys, so it is for the gateway itself.
    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        match access {
            Access::Read => caller.require(Subject::Service.write().of(&resource.name).within(&resource.tenancy)),
            _ => Err(kept_by_servers(resource)),
        }
    }
}
