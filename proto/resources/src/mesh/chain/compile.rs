//! From entries to a chain: the router first, then splitters, then resolvers.

use std::{collections::BTreeMap, time::Duration};

use legation_proto::{MeshGatewayMode, Protocol, Resource, ResourceType, Scope, Tenancy, names::fold};
use prost::Message;

use super::{
    Chain, ChainError, Entries, Next, Resolution, SERVICE_ENTRIES, ServiceId, Share, Target, TargetId,
    limits::{MAX_BYTES, MAX_ENTRIES, MAX_STEPS},
    shares::apportion,
};
use crate::mesh::{
    Failover, HeaderChanges, HttpMatch, LocalityMode, Route, RouteDestination, RouteMatch, SamenessGroup,
    ServiceDefaults, ServiceResolver, TargetReference, routing::WHOLE,
};

/// What each step counts as, beside the text that it copies.
const STEP_BYTES: usize = 128;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// It differs from every datacenter that an entry can name, so a chain that compiles in it compiles in all.
const ANY_DATACENTER: &str = "(any)";

type Result<T> = std::result::Result<T, ChainError>;

/// Which chain is wanted, and what its caller overrides.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// Where the service is.
    pub tenancy: Option<Tenancy>,
    /// The service that is called.
    pub service: String,
    /// The datacenter of the targets that name none.
    pub datacenter: String,
    /// Replaces the chain's. With `tcp`, routers and splitters are passed by.
    pub protocol: Option<Protocol>,
    /// Replaces that of every target.
    pub connect_timeout: Option<Duration>,
    /// Replaces that of every target, if it is specified.
    pub mesh_gateway: MeshGatewayMode,
}

/// Requires that a service's chain compiles for every caller, given all the entries that it reads.
pub fn check(service: &ServiceId, read: &[&Resource]) -> Result<()> {
    if read.len() > MAX_ENTRIES {
        return Err(ChainError::TooLarge);
    }
    let steers = |type_name: &str| type_name != ServiceDefaults::TYPE_NAME && SERVICE_ENTRIES.contains(&type_name);
    if !read.iter().any(|entry| steers(&entry.type_name)) {
        return Ok(());
    }
    let entries = read.iter().copied().collect();
    let ServiceId { tenancy, name } = service.clone();
    let request = Request { tenancy, service: name, datacenter: ANY_DATACENTER.into(), ..Request::default() };
    compile(&entries, &request)?;
    // A caller that asks for TCP reaches the service's resolver, even if its splitter sends no one there.
    compile(&entries, &Request { protocol: Some(Protocol::Tcp), ..request }).map(drop)
}

/// Works out where the calls to a service end up.
pub fn compile(entries: &Entries, request: &Request) -> Result<Chain> {
    let overridden = request.protocol.filter(|protocol| *protocol != Protocol::Unspecified);
    let mut compiler = Compiler {
        entries,
        request,
        sees_requests: overridden.is_none_or(Protocol::is_http),
        speaker: None,
        splits: BTreeMap::new(),
        splitting: Vec::new(),
        resolutions: BTreeMap::new(),
        targets: BTreeMap::new(),
        bytes_left: MAX_BYTES,
    };
    let service = ServiceId::new(&request.tenancy, &request.service);
    let mut routes = compiler.routes(&service)?;
    let next = compiler.next(&service, "")?;
    if let Some(own) = &mut routes {
        own.push((route_for_the_rest(&service), next.clone()));
    }
    let root = compiler.target(&service, "");
    let Compiler { speaker, splits, resolutions, targets, .. } = compiler;
    let (speaker, protocol) = speaker.unwrap_or((service, Protocol::Tcp));
    if !protocol.is_http() && (routes.is_some() || !splits.is_empty()) {
        return Err(ChainError::NeedsHttp(speaker));
    }
    let (protocol, routes) = (overridden.unwrap_or(protocol), routes.unwrap_or_default());
    Ok(Chain { service: root, protocol, routes, next, resolutions, targets })
}

struct Compiler<'a> {
    entries: &'a Entries,
    request: &'a Request,
    sees_requests: bool,
    /// The first service that was met, whose protocol the others must share.
    speaker: Option<(ServiceId, Protocol)>,
    /// The splitters that have been flattened.
    splits: BTreeMap<ServiceId, Vec<Share>>,
    /// Those that are being, outermost first.
    splitting: Vec<ServiceId>,
    resolutions: BTreeMap<TargetId, Resolution>,
    targets: BTreeMap<TargetId, Target>,
    bytes_left: usize,
}

/// Where redirects end.
struct Located<'a> {
    target: TargetId,
    resolver: Option<&'a ServiceResolver>,
    /// The other members of a sameness group that calls were redirected to.
    spares: Vec<TargetId>,
}

impl<'a> Compiler<'a> {
    fn routes(&mut self, service: &ServiceId) -> Result<Option<Vec<(Route, Next)>>> {
        let entries = self.entries;
        let Some(router) = entries.routers.get(service).filter(|_| self.sees_requests) else { return Ok(None) };
        self.meet(service)?;
        let onward = RouteDestination::default();
        let routes = router.routes.iter().map(|route| {
            let to = route.destination.as_ref().unwrap_or(&onward);
            Ok((route.clone(), self.next(&service.naming(&to.service, &to.namespace), &to.service_subset)?))
        });
        routes.collect::<Result<_>>().map(Some)
    }

    /// Calls to a subset pass its service's splitter by.
    fn next(&mut self, service: &ServiceId, subset: &str) -> Result<Next> {
        let target = self.target(service, subset);
        let shares = if subset.is_empty() { self.shares(service)? } else { None };
        Ok(match shares {
            Some(shares) => Next::Split(target, shares),
            None => Next::Target(self.resolve(target)?),
        })
    }

    fn shares(&mut self, service: &ServiceId) -> Result<Option<Vec<Share>>> {
        let entries = self.entries;
        let Some(splitter) = entries.splitters.get(service).filter(|_| self.sees_requests) else { return Ok(None) };
        if let Some(shares) = self.splits.get(service).cloned() {
            self.spend(shares.iter().map(size_of_share).sum())?;
            return Ok(Some(shares));
        }
        let is_circular = self.splitting.contains(service);
        self.splitting.push(service.clone());
        if is_circular {
            return Err(ChainError::SplitCycle(self.splitting.clone()));
        } else if self.splitting.len() > MAX_STEPS {
            return Err(ChainError::TooDeep);
        }
        let mut shares = Vec::new();
        for split in &splitter.splits {
            let to = service.naming(&split.service, &split.namespace);
            let next = if to == *service {
                Next::Target(self.resolve(self.target(&to, &split.service_subset))?)
            } else {
                self.next(&to, &split.service_subset)?
            };
            for inner in next.into_shares() {
                let share = inner.within(split);
                self.spend(size_of_share(&share))?;
                shares.push(share);
            }
        }
        apportion(&mut shares).ok_or_else(|| ChainError::NoWeight(service.clone()))?;
        self.splitting.pop();
        self.splits.insert(service.clone(), shares.clone());
        Ok(Some(shares))
    }

    /// Finds the target that a name stands for, and what it fails over to.
    fn resolve(&mut self, named: TargetId) -> Result<TargetId> {
        let Located { target, resolver, mut spares } = self.locate(named)?;
        if self.resolutions.contains_key(&target) {
            return Ok(target);
        }
        let mut resolution = Resolution { is_default: true, ..Resolution::default() };
        if let Some(resolver) = resolver {
            self.spend(resolver.load_balancer.as_ref().map_or(0, Message::encoded_len))?;
            resolution.is_default = *resolver == ServiceResolver::default();
            resolution.request_timeout = positive(resolver.request_timeout);
            resolution.load_balancer.clone_from(&resolver.load_balancer);
            let failover = resolver.failover.get(&target.subset).or_else(|| resolver.failover.get(Failover::ANY));
            for reference in failover.map(Failover::references).unwrap_or_default() {
                spares.extend(self.meant_by(&target, &reference)?);
            }
        }
        if spares.is_empty() && !self.is_foreign(&target) && self.targets[&target].external_sni.is_empty() {
            let usual = self.entries.groups.values().find(|group| group.default_for_failover);
            spares.extend(usual.into_iter().flat_map(|group| target.in_each_of(group)));
        }
        for named in spares.into_iter().filter(|named| *named != target) {
            self.spend(0)?;
            resolution.failover.push(self.locate(named)?.target);
        }
        self.resolutions.insert(target.clone(), resolution);
        Ok(target)
    }

    /// The targets that a reference leads to from this one, which are several only for a sameness group.
    fn meant_by(&self, from: &TargetId, reference: &TargetReference) -> Result<Vec<TargetId>> {
        let (named, group) = (from.rewritten(reference), &reference.sameness_group);
        if group.is_empty() {
            return Ok(vec![named]);
        }
        let found = self.entries.groups.get(&fold(group)).ok_or_else(|| ChainError::MissingGroup(group.clone()))?;
        Ok(named.in_each_of(found))
    }

    /// Whether it is in a peer or in another partition, of whose entries nothing is known.
    fn is_foreign(&self, target: &TargetId) -> bool {
        Scope::Partition.clip(target.tenancy.as_ref()) != Tenancy::partition_in(&self.request.tenancy)
    }

    /// Follows redirects and the default subset, and notes how to reach the target where they end.
    fn locate(&mut self, mut target: TargetId) -> Result<Located<'a>> {
        let (entries, mut path, mut spares) = (self.entries, Vec::new(), Vec::new());
        loop {
            let service = target.service_id();
            if !self.is_foreign(&target) {
                self.meet(&service)?;
            }
            let resolver = entries.resolvers.get(&service);
            let redirect = resolver.and_then(|resolver| resolver.redirect.as_ref());
            let mut redirected = redirect.map_or(Ok(Vec::new()), |to| self.meant_by(&target, to))?.into_iter();
            let next = redirected.next().filter(|next| *next != target);
            if redirected.len() > 0 {
                spares = redirected.collect();
            }
            let Some(next) = next else {
                if let Some(resolver) = resolver.filter(|_| target.subset.is_empty()) {
                    target.subset.clone_from(&resolver.default_subset);
                }
                if !self.targets.contains_key(&target) {
                    self.describe(&target, resolver)?;
                }
                return Ok(Located { target, resolver, spares });
            };
            // A redirect within one service, to a subset or a datacenter, is taken only once.
            let is_circular = next.service_id() != service && path.contains(&next.service_id());
            path.push(service);
            if is_circular {
                path.push(next.service_id());
                return Err(ChainError::RedirectCycle(path));
            } else if path.len() > MAX_STEPS {
                return Err(ChainError::TooDeep);
            }
            target = next;
        }
    }

    fn describe(&mut self, id: &TargetId, resolver: Option<&ServiceResolver>) -> Result<()> {
        let (service, silent, proxies) = (id.service_id(), ServiceResolver::default(), &self.entries.proxies);
        let (resolver, defaults) = (resolver.unwrap_or(&silent), self.entries.defaults.get(&service));
        let subset = match resolver.subsets.get(&id.subset) {
            None if !id.subset.is_empty() => return Err(ChainError::MissingSubset(service, id.subset.clone())),
            subset => subset.cloned().unwrap_or_default(),
        };
        let external_sni = defaults.map(|defaults| defaults.external_sni.clone()).unwrap_or_default();
        let picks = resolver.redirect.is_some() || !resolver.subsets.is_empty() || !resolver.failover.is_empty();
        if picks && !external_sni.is_empty() {
            return Err(ChainError::External(service));
        }
        let gateways = [defaults.and_then(|defaults| defaults.mesh_gateway), proxies.mesh_gateway];
        let mut gateways = [self.request.mesh_gateway].into_iter().chain(gateways.iter().flatten().map(|it| it.mode()));
        let localities = [resolver.prioritize_by_locality, proxies.prioritize_by_locality];
        let locality = localities.iter().flatten().map(|it| it.mode()).find(|mode| *mode != LocalityMode::Unspecified);
        let overridden = self.request.connect_timeout.filter(|timeout| !timeout.is_zero());
        let target = Target {
            connect_timeout: overridden.or(positive(resolver.connect_timeout)).unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            prefers_local: locality == Some(LocalityMode::Failover),
            mesh_gateway: gateways
                .find(|mode| *mode != MeshGatewayMode::Unspecified && external_sni.is_empty())
                .unwrap_or_default(),
            subset,
            external_sni,
            destination: defaults.and_then(|defaults| defaults.destination.clone()),
            provenance: None,
        };
        self.spend(target.subset.filter.len() + target.external_sni.len())?;
        self.targets.insert(id.clone(), target);
        Ok(())
    }

    /// Requires a service to speak what the others do.
    fn meet(&mut self, service: &ServiceId) -> Result<()> {
        self.spend(service.name.len())?;
        let (silent, Entries { defaults, proxies, .. }) = (ServiceDefaults::default(), self.entries);
        let protocol = defaults.get(service).unwrap_or(&silent).protocol_under(proxies);
        let first = self.speaker.get_or_insert_with(|| (service.clone(), protocol));
        if first.1 != protocol {
            return Err(ChainError::MixedProtocols(vec![first.clone(), (service.clone(), protocol)]));
        }
        Ok(())
    }

    fn target(&self, ServiceId { tenancy, name }: &ServiceId, subset: &str) -> TargetId {
        let datacenter = fold(&self.request.datacenter);
        TargetId { tenancy: tenancy.clone(), service: name.clone(), subset: subset.into(), datacenter }
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes + STEP_BYTES).ok_or(ChainError::TooLarge)?;
        Ok(())
    }
}

impl TargetId {
    /// The service that it is some instances of.
    pub fn service_id(&self) -> ServiceId {
        ServiceId { tenancy: self.tenancy.clone(), name: self.service.clone() }
    }

    /// This, with the parts that a reference gives. A subset is not carried over to a service of another name.
    fn rewritten(&self, to: &TargetReference) -> Self {
        let ServiceId { tenancy, name } = self.service_id().naming(&to.service, &to.namespace);
        let keeps_subset = to.service_subset.is_empty() && name == self.service;
        let mut place = Tenancy { peer: to.peer.clone(), ..tenancy.clone().unwrap_or_default() };
        if !to.partition.is_empty() {
            place.partition.clone_from(&to.partition);
        }
        let here = Self {
            tenancy,
            service: name,
            subset: if keeps_subset { &self.subset } else { &to.service_subset }.clone(),
            datacenter: if to.datacenter.is_empty() { self.datacenter.clone() } else { fold(&to.datacenter) },
        };
        here.moved_to(Tenancy::canonical(Some(&place)))
    }

    fn in_each_of(&self, group: &SamenessGroup) -> Vec<Self> {
        group.places(&self.tenancy).into_iter().map(|place| self.clone().moved_to(place)).collect()
    }

    /// A subset is defined by this partition's resolver, so it means nothing elsewhere.
    fn moved_to(self, tenancy: Option<Tenancy>) -> Self {
        if tenancy == self.tenancy { self } else { Self { tenancy, subset: String::new(), ..self } }
    }
}

impl Next {
    fn into_shares(self) -> Vec<Share> {
        let [request_headers, response_headers]: [HeaderChanges; 2] = Default::default();
        match self {
            Self::Split(_, shares) => shares,
            Self::Target(target) => vec![Share { weight: WHOLE, target, request_headers, response_headers }],
        }
    }
}

fn route_for_the_rest(service: &ServiceId) -> Route {
    let namespace = Tenancy::folded(service.tenancy.as_ref()).namespace_name().into();
    Route {
        r#match: Some(RouteMatch { http: Some(HttpMatch { path_prefix: "/".into(), ..HttpMatch::default() }) }),
        destination: Some(RouteDestination { service: service.name.clone(), namespace, ..RouteDestination::default() }),
    }
}

fn size_of_share(Share { target, request_headers, response_headers, .. }: &Share) -> usize {
    STEP_BYTES + target.service.len() + request_headers.encoded_len() + response_headers.encoded_len()
}

fn positive(duration: Option<prost_types::Duration>) -> Option<Duration> {
    Duration::try_from(duration?).ok().filter(|duration| !duration.is_zero())
}
