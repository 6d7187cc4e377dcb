//! Which routes a listener takes. The gateway's controller and the routes' both ask here, so they cannot disagree.

use std::collections::BTreeSet;

use legation_proto::{Protocol, Reference, Resource, ResourceId, ResourceType, Resources, Tenancy, names::WILDCARD};
use legation_resources::mesh::{
    ApiGateway, ApiListener, BoundCertificate, BoundRoute, EntryReference, FileSystemCertificate, HttpRoute,
    InlineCertificate, JwtRequirement, TcpRoute, chain::ServiceId, defaults::protocol_of, gateways::shared_hostname,
};
use legation_store::Store;

/// A word for programs, and a sentence for people.
pub(super) type Fault = (&'static str, String);

pub(super) struct Gateway<'a> {
    entry: &'a Resource,
    pub(super) data: ApiGateway,
    /// Those that name it, oldest first.
    routes: Vec<Route<'a>>,
    store: &'a Store,
}

/// A route of either type.
pub(super) struct Route<'a> {
    entry: &'a Resource,
    pub(super) data: HttpRoute,
    /// Why no listener can take it.
    pub(super) fault: Option<Fault>,
}

pub(super) fn route_in(entry: &Resource) -> Option<HttpRoute> {
    entry.data_as().or_else(|| entry.data_as::<TcpRoute>().map(|route| route.as_http()))
}

/// Requests that need its JWTs are refused meanwhile.
pub(super) fn missing_provider<'a>(
    jwts: impl Iterator<Item = &'a JwtRequirement>,
    entry: &'a Resource,
    store: &Store,
) -> Option<Fault> {
    let missing =
        jwts.flat_map(|jwt| jwt.references(&entry.tenancy)).find(|provider| find(provider, store).is_none())?;
    Some(("JWTProviderNotFound", format!("there is no jwt-provider {:?}, so its requests are refused", missing.name)))
}

fn find<'a>(Reference { type_name, tenancy, name }: &Reference, store: &'a Store) -> Option<&'a Resource> {
    store.find(type_name, tenancy, name)
}

impl<'a> Gateway<'a> {
    pub(super) fn new(entry: &'a Resource, data: ApiGateway, store: &'a Store) -> Self {
        let mut routes = Vec::from_iter(store.followers_of(entry).filter_map(|route| Route::new(route, store)));
        routes.sort_by_key(|route| route.entry.create_index);
        Self { entry, data, routes, store }
    }

    pub(super) fn certificates_of(&self, listener: &ApiListener) -> Result<Vec<BoundCertificate>, Fault> {
        let read = |named: &EntryReference| {
            let found = find(&named.target(self.entry)?, self.store)?;
            let label = format!("{}/{}", named.kind, ServiceId::of(found));
            let inline = found.data_as::<InlineCertificate>().map(|it| (it.certificate, it.private_key, false));
            let in_files = found.data_as::<FileSystemCertificate>().map(|it| (it.certificate, it.private_key, true));
            let (certificate, private_key, in_files) = inline.or(in_files)?;
            Some(BoundCertificate { label, certificate, private_key, in_files })
        };
        let missing = |EntryReference { kind, name, .. }: &EntryReference| {
            let listener = &listener.name;
            ("InvalidCertificateRef", format!("the listener {listener:?} is closed, as there is no {kind} {name:?}"))
        };
        listener.certificates().map(|named| read(named).ok_or_else(|| missing(named))).collect()
    }

    /// A TCP listener cannot tell routes apart, so it takes only the oldest.
    pub(super) fn routes_on(&self, listener: &ApiListener) -> impl Iterator<Item = (&Resource, BoundRoute)> {
        let asks = |route: &&Route| route.data.parents.iter().any(|parent| self.is_named_by(parent, route, listener));
        let fitting = self.routes.iter().filter(asks).filter_map(|route| Some((route.entry, route.on(listener).ok()?)));
        fitting.take(if listener.protocol() == Protocol::Tcp { 1 } else { usize::MAX })
    }

    fn is_named_by(&self, parent: &EntryReference, route: &Route, listener: &ApiListener) -> bool {
        let is_this = |named: Reference| ServiceId::new(&named.tenancy, &named.name) == ServiceId::of(self.entry);
        parent.target(route.entry).is_some_and(is_this) && ["", &listener.name].contains(&parent.section_name.as_str())
    }

    /// Whether a listener that the route asks for serves it.
    fn serves(&self, route: &Route, listener: &ApiListener) -> Result<(), Fault> {
        route.on(listener)?;
        self.certificates_of(listener)?;
        match self.routes_on(listener).next() {
            Some((other, _)) if listener.protocol() == Protocol::Tcp && other.uid != route.entry.uid => Err((
                "RouteConflict",
                format!("the tcp listener {:?} takes one route, and has the older {:?}", listener.name, other.name),
            )),
            _ => Ok(()),
        }
    }
}

impl<'a> Route<'a> {
    pub(super) fn new(entry: &'a Resource, store: &Store) -> Option<Self> {
        let (mut data, home, mut fault) = (route_in(entry)?, ServiceId::of(entry), None);
        let is_http = entry.type_name == HttpRoute::TYPE_NAME;
        for backend in data.rules.iter_mut().flat_map(|rule| &mut rule.services) {
            let service = home.naming(&backend.name, &backend.namespace);
            backend.namespace = Tenancy::folded(service.tenancy.as_ref()).namespace_name().into();
            let spoken = protocol_of(&service, store);
            if spoken.is_http() != is_http {
                let message = format!("the service {service} speaks {spoken}: set Protocol in its service-defaults");
                fault.get_or_insert(("InvalidDiscoveryChain", message));
            }
        }
        Some(Self { entry, data, fault })
    }

    /// Why a parent does not serve it, if so, and the gateway that the parent names.
    pub(super) fn fate_under(&self, parent: &EntryReference, store: &Store) -> (Option<Fault>, Option<ResourceId>) {
        let named = parent.target(self.entry);
        let id = named.clone().map(|Reference { type_name, tenancy, name }| ResourceId {
            tenancy,
            type_name: type_name.into(),
            name,
            uid: String::new(),
        });
        let found = named.and_then(|named| find(&named, store));
        let Some(gateway) = found.and_then(|entry| Some(Gateway::new(entry, entry.data_as()?, store))) else {
            return (Some(("GatewayNotFound", format!("there is no api-gateway {:?}", parent.name))), id);
        };
        let asked = gateway.data.listeners.iter().filter(|listener| gateway.is_named_by(parent, self, listener));
        // One listener that takes it will do, and one of its own protocol gives the more telling reason.
        let rank = |fate: &Result<(), Fault>| fate.as_ref().err().map(|(reason, _)| *reason == "NotAllowedByListeners");
        let fate = asked.map(|listener| gateway.serves(self, listener)).min_by_key(rank).unwrap_or_else(|| {
            Err((
                "NoMatchingParent",
                format!("the gateway {:?} has no listener {:?}", parent.name, parent.section_name),
            ))
        });
        (fate.err(), id)
    }

    fn on(&self, listener: &ApiListener) -> Result<BoundRoute, Fault> {
        let (name, protocol) = (&listener.name, listener.protocol());
        if protocol.is_http() != (self.entry.type_name == HttpRoute::TYPE_NAME) {
            return Err(("NotAllowedByListeners", format!("the listener {name:?} is for {protocol}")));
        }
        self.fault.clone().map_or(Ok(()), Err)?;
        let served = if listener.hostname.is_empty() { WILDCARD } else { &listener.hostname };
        let wanted =
            self.data.hostnames.iter().map(String::as_str).chain(self.data.hostnames.is_empty().then_some(WILDCARD));
        let shared = BTreeSet::from_iter(wanted.filter_map(|hostname| shared_hostname(hostname, served)));
        if shared.is_empty() {
            let message = format!("the listener {name:?} is for {served}, which none of its Hostnames fits");
            return Err(("NoMatchingListenerHostname", message));
        }
        Ok(BoundRoute { hostnames: shared.into_iter().map(str::to_owned).collect(), rules: self.data.rules.clone() })
    }
}
