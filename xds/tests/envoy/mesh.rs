//! Workloads and their certificates.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use legation_proto::{CaRoot, CaRoots, FreeValue, Proxy, Service, ServiceKind, Upstream, free_value};
use legation_resources::mesh::chain::{self, Entries, TargetId};
use legation_resources::mesh::{
    defaults::Defaults,
    intentions::{Intentions, Party},
};
use legation_xds::{Admission, Base, ConfigSnapshot, ConnectProxy, Destination, Endpoint, Identity, Sidecar};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};

use crate::harness::{Envoy, Server, application, eventually, own_ip};

const PUBLIC_PORT: u16 = 21000;

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(
            CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
                .unwrap(),
        )
    }
}

/// Trusts all the authorities, with a leaf from the first.
fn identity(service: &str, datacenter: &str, authorities: &[&Authority]) -> Identity {
    identity_of(&Party::new(&None, service), datacenter, authorities)
}

fn identity_of(service: &Party, datacenter: &str, authorities: &[&Authority]) -> Identity {
    let roots = authorities.iter().map(|root| CaRoot { certificate_pem: root.0.pem(), ..Default::default() }).collect();
    let roots = CaRoots { trust_domain: "test.consul".into(), datacenter: "dc1".into(), roots, ..Default::default() };
    let (mut params, key) =
        (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let home = CaRoots { datacenter: datacenter.into(), ..roots.clone() };
    params.subject_alt_names =
        vec![SanType::URI(home.spiffe_id(service.tenancy().as_ref(), &service.name).try_into().unwrap())];
    Identity::new(roots, params.signed_by(&key, &authorities[0].0).unwrap().pem(), key.serialize_pem()).unwrap()
}

/// An application and its Envoy. Changes to the fields reach Envoy by [`Self::publish`].
pub(crate) struct Workload {
    pub(crate) application: SocketAddr,
    pub(crate) server: Server,
    pub(crate) envoy: Envoy,
    pub(crate) intentions: Intentions,
    pub(crate) defaults: Defaults,
    /// What its upstreams' chains are compiled from.
    pub(crate) entries: Entries,
    /// The endpoints of targets, by names such as `api` or `v1.api`.
    pub(crate) targets: BTreeMap<String, Vec<Endpoint>>,
    /// Those of every other target.
    pub(crate) endpoints: Vec<Endpoint>,
    registration: Service,
    identity: Identity,
    index: u64,
}

impl Workload {
    pub(crate) async fn start(service: &str, upstreams: &[&str], authority: &Authority) -> Self {
        Self::start_with(service, upstreams, authority, |_| {}).await
    }

    /// The same, with changes that Envoy has from the first.
    pub(crate) async fn start_with(
        service: &str,
        upstreams: &[&str],
        authority: &Authority,
        adjust: impl FnOnce(&mut Self),
    ) -> Self {
        let (ip, application) = (own_ip(), application(b"").await);
        let upstreams = upstreams.iter().zip(9191..).map(|(&name, local_bind_port)| Upstream {
            destination_name: name.into(),
            local_bind_address: ip.to_string(),
            local_bind_port,
            ..Default::default()
        });
        let proxy = Proxy {
            destination_service_name: service.into(),
            local_service_port: application.port().into(),
            upstreams: upstreams.collect(),
            ..Default::default()
        };
        let server = Server::start(SocketAddr::new(ip, 8502)).await;
        let mut workload = Self {
            application,
            envoy: Envoy::start(&server),
            server,
            intentions: Intentions { default_allow: true, ..Default::default() },
            defaults: Defaults::default(),
            entries: Entries::default(),
            targets: BTreeMap::new(),
            endpoints: Vec::new(),
            registration: Service {
                kind: ServiceKind::ConnectProxy.into(),
                address: ip.to_string(),
                port: PUBLIC_PORT.into(),
                proxy: Some(Box::new(proxy)),
                ..Default::default()
            },
            identity: identity(service, "dc1", &[authority]),
            index: 0,
        };
        adjust(&mut workload);
        workload.publish().await;
        eventually("Envoy is live", async || workload.envoy.is_live().await).await;
        workload
    }

    pub(crate) fn public(&self) -> SocketAddr {
        SocketAddr::new(self.registration.address.parse().unwrap(), PUBLIC_PORT)
    }

    pub(crate) fn upstream(&self, n: usize) -> SocketAddr {
        let port = self.registration.proxy.as_ref().unwrap().upstreams[n].local_bind_port;
        SocketAddr::new(self.public().ip(), port.try_into().unwrap())
    }

    pub(crate) fn endpoint(&self, weight: u32) -> Endpoint {
        Endpoint { address: self.registration.address.clone(), port: PUBLIC_PORT.into(), weight, ..Default::default() }
    }

    pub(crate) fn proxy(&mut self) -> &mut Proxy {
        self.registration.proxy.as_mut().unwrap()
    }

    pub(crate) fn add_upstream(&mut self, name: &str) {
        let (destination_name, local_bind_address) = (name.into(), self.registration.address.clone());
        let upstreams = &mut self.proxy().upstreams;
        let local_bind_port = 9191 + upstreams.len() as u32;
        upstreams.push(Upstream { destination_name, local_bind_address, local_bind_port, ..Default::default() });
    }

    /// Changes the first upstream's cluster, and nothing else.
    pub(crate) fn set_connect_timeout(&mut self, millis: i64) {
        let value = FreeValue { kind: Some(free_value::Kind::Integer(millis)) };
        self.proxy().upstreams[0].config.insert("connect_timeout_ms".into(), value);
    }

    pub(crate) async fn route_to(&mut self, endpoints: Vec<Endpoint>) {
        self.endpoints = endpoints;
        self.publish().await;
    }

    pub(crate) async fn trust(&mut self, authorities: &[&Authority]) {
        self.identity = identity(&self.proxy().destination_service_name, "dc1", authorities);
        self.publish().await;
    }

    /// Takes a leaf of another datacenter, and keeps its upstreams in this one.
    pub(crate) async fn move_to(&mut self, datacenter: &str, authority: &Authority) {
        self.identity = identity(&self.proxy().destination_service_name, datacenter, &[authority]);
        self.publish().await;
    }

    /// Takes the leaf of another service.
    pub(crate) async fn pose_as(&mut self, service: &Party, authority: &Authority) {
        self.identity = identity_of(service, "dc1", &[authority]);
        self.publish().await;
    }

    /// Offers the configuration, and waits until Envoy has accepted all of it.
    pub(crate) async fn publish(&mut self) {
        self.offer();
        let report = self.server.report(|r| r.accepted_index == Some(self.index) || !r.rejections.is_empty()).await;
        assert_eq!(report.rejections, []);
    }

    pub(crate) fn offer(&mut self) {
        self.index += 1;
        let sidecar = Arc::new(Sidecar::read(&self.registration, self.public().ip()).unwrap());
        let (identity, intentions) = (self.identity.clone(), self.intentions.clone());
        let upstreams = sidecar.destinations().iter().map(|destination| self.follow(destination)).collect();
        let mut base = Base::new(sidecar, identity, self.defaults.clone());
        (base.index, base.upstreams) = (self.index, upstreams);
        let proxy = ConnectProxy::new(base, Admission { intentions, ..Default::default() });
        self.server.offer(ConfigSnapshot::ConnectProxy(proxy));
    }

    fn follow(&self, destination: &Destination) -> legation_xds::Upstream {
        let request = destination.chain_request(&None, &self.defaults, "dc1");
        let chain = Arc::new(chain::compile(&self.entries, &request).unwrap());
        let endpoints_of = |id: &TargetId| {
            let own = self.targets.get(format!("{}.{}", id.subset, id.service).trim_start_matches('.'));
            (id.clone(), Arc::new(own.unwrap_or(&self.endpoints).clone()))
        };
        let endpoints = chain.targets.keys().map(endpoints_of).collect();
        legation_xds::Upstream { destination: destination.clone(), chain, endpoints, warnings: Vec::new() }
    }
}
