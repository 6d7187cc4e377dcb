//! The definition of a check.

use std::time::Duration;

use legation_hcl::{Decode, Fields, Input, format_duration};
use legation_proto::{Credential, Health, LIVENESS_CHECK, Problems, Tenancy};

use super::{Target, fields::bounded_text, token, written_tenancy};
use crate::keys;

pub(crate) const NODE_MAINTENANCE: &str = "_node_maintenance";
const SERVICE_MAINTENANCE_PREFIX: &str = "_service_maintenance:";

const ONE_KIND: &str =
    "a check needs exactly one of `http`, `tcp`, `udp`, `grpc`, `h2ping`, `args`, `os_service`, `ttl` and an alias";

const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for a service to start before its first failures remove it.
const MIN_DEREGISTER_AFTER: Duration = Duration::from_secs(60);
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PROCESS_TIMEOUT: Duration = Duration::from_secs(30);

/// A check of the node or of one of its services.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckDefinition {
    /// As it was written. Once it is [keyed](Self::keyed) there is none, and each id in it is a key.
    pub(crate) tenancy: Option<Tenancy>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) notes: String,
    /// Empty for a check of the whole node.
    pub(crate) service_id: String,
    pub(crate) initial_status: Health,
    /// How long it may stay critical before its service is removed.
    pub(crate) deregister_after: Option<Duration>,
    /// How much of its output to keep, if that is less than the node allows.
    pub(crate) output_bytes: Option<usize>,
    pub(crate) kind: CheckKind,
    /// Its own, or its service's, or that of the request that registered it.
    pub(crate) token: Option<Credential>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CheckKind {
    Probe(Probe),
    Ttl(Duration),
    /// Follows the service of this node that has this id.
    LocalAlias(String),
    /// Follows a node in the catalog and, unless `service` is empty, one of its services.
    RemoteAlias {
        node: String,
        service: String,
    },
    Maintenance,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Probe {
    pub(crate) target: Target,
    pub(crate) interval: Duration,
    pub(crate) timeout: Duration,
    pub(crate) thresholds: Thresholds,
}

/// How many results in a row it takes to change the status. Zero means the same as one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Thresholds {
    pub(crate) passing: u32,
    pub(crate) warning: u32,
    pub(crate) critical: u32,
}

impl CheckKind {
    /// The word for it in the catalog.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Probe(probe) => probe.target.name(),
            Self::Ttl(_) => "ttl",
            Self::LocalAlias(_) | Self::RemoteAlias { .. } => "alias",
            Self::Maintenance => "maintenance",
        }
    }
}

/// The key of the check that holds the service with this key in maintenance.
pub(crate) fn maintenance_id(service: &str) -> String {
    let (namespace, id) = keys::split(service);
    keys::in_namespace(namespace, &format!("{SERVICE_MAINTENANCE_PREFIX}{id}")).into()
}

impl CheckDefinition {
    /// Its id, which is its name unless it was given another.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Takes from `outer` what it leaves unsaid of its namespace and partition.
    pub fn within(self, outer: &Option<Tenancy>) -> Self {
        Self { tenancy: Tenancy::inheriting(self.tenancy, outer.as_ref()), ..self }
    }

    /// Puts its namespace into its ids. A check of the node is in none, though a service that it follows may be.
    pub(crate) fn keyed(mut self) -> Self {
        let tenancy = self.tenancy.take();
        let own = (!self.service_id.is_empty()).then_some(&mut self.id);
        let followed = match &mut self.kind {
            CheckKind::LocalAlias(service) | CheckKind::RemoteAlias { service, .. } => Some(service),
            _ => None,
        };
        for id in own.into_iter().chain(followed).chain([&mut self.service_id]) {
            *id = keys::key(&tenancy, id).into_owned();
        }
        self
    }

    pub(crate) fn new(id: String, name: String, service_id: String, kind: CheckKind) -> Self {
        let (notes, initial_status) = (String::new(), Health::Critical);
        Self {
            tenancy: None,
            id,
            name,
            notes,
            service_id,
            initial_status,
            deregister_after: None,
            output_bytes: None,
            kind,
            token: None,
        }
    }

    /// Takes a token unless it has one, or has no use for one: the node's certificate publishes the node's checks.
    pub(crate) fn inheriting(self, token: Option<&Credential>) -> Self {
        let has_use = !self.service_id.is_empty() || matches!(self.kind, CheckKind::RemoteAlias { .. });
        Self { token: self.token.or_else(|| token.filter(|_| has_use).cloned()), ..self }
    }

    /// Whether it runs a program of its author's choosing.
    pub(crate) fn is_script(&self) -> bool {
        matches!(self.kind, CheckKind::Probe(Probe { target: Target::Script(_) | Target::Docker { .. }, .. }))
    }

    /// Reads what a check has whether it stands alone or inside a service. The id and name may be left empty.
    pub(super) fn decode_unnamed(input: &Input) -> Option<Self> {
        let mut tenancy = None;
        let check = input.fields(|fields| {
            tenancy = written_tenancy(fields);
            let token = token(fields, "token");
            let id = fields.or_default(["id", "check_id"]);
            let name = fields.with("name", bounded_text).unwrap_or_default();
            let notes = fields.with("notes", bounded_text).unwrap_or_default();
            let service_id = fields.or_default("service_id");
            let initial_status = fields.with("status", status).unwrap_or(Health::Critical);
            let deregister_after = span(fields, "deregister_critical_service_after", MIN_DEREGISTER_AFTER);
            let output_bytes = fields.optional("output_max_size").filter(|&bytes| bytes > 0);
            let kind = KindKeys::read(fields);
            (id, name, notes, service_id, initial_status, deregister_after, output_bytes, kind, token)
        });
        let (id, name, notes, service_id, initial_status, deregister_after, output_bytes, kind, token) = check?;
        Some(Self {
            tenancy,
            id,
            name,
            notes,
            service_id,
            initial_status,
            deregister_after,
            output_bytes,
            kind: kind.choose(input)?,
            token,
        })
    }

    /// What is wrong with its id.
    pub(super) fn problems(&self) -> Vec<String> {
        let id = self.id.as_str();
        let reserved = [LIVENESS_CHECK, NODE_MAINTENANCE].iter().any(|kept| kept.eq_ignore_ascii_case(id))
            || id.starts_with(SERVICE_MAINTENANCE_PREFIX);
        let mut problems = Problems::default();
        problems.name("the check's id", id);
        let is_printable = !self.service_id.contains(char::is_control);
        problems.require(is_printable, || "the check's service_id has a control character".into());
        problems.require(!reserved, || format!("the check id {id:?} is reserved"));
        problems.into_messages()
    }
}

impl Decode for CheckDefinition {
    fn decode(input: &Input) -> Option<Self> {
        let mut check = Self::decode_unnamed(input)?;
        if check.name.is_empty() {
            return input.fail("a check needs a `name`");
        }
        if check.id.is_empty() {
            check.id = check.name.clone();
        }
        if check.service_id.is_empty() && check.deregister_after.is_some() {
            input.at("deregister_critical_service_after").warn("has no effect on a check with no `service_id`");
        }
        let problems = check.problems();
        problems.iter().for_each(|problem| input.fault(problem));
        problems.is_empty().then_some(check)
    }
}

/// Reads a check's status. The empty string is critical.
pub fn status(input: &Input) -> Option<Health> {
    if input.text()?.is_empty() { Some(Health::Critical) } else { input.parse() }
}

/// Reads a duration that is absent when zero, and raises it to `floor`.
fn span(fields: &mut Fields, key: &'static str, floor: Duration) -> Option<Duration> {
    let input = fields.get(key)?;
    let span = input.decode().filter(|span: &Duration| !span.is_zero())?;
    if span < Duration::from_millis(1) {
        return input.fail("is under 1ms. A bare number is nanoseconds: write a unit, as in \"10s\"");
    }
    if span < floor {
        input.warn(format!("is raised to the minimum of {}", format_duration(floor)));
    }
    Some(span.max(floor))
}

/// The keys that decide a check's kind, before it is known whether they fit together.
struct KindKeys {
    targets: Vec<Target>,
    ttl: Option<Duration>,
    alias_node: String,
    alias_service: String,
    interval: Option<Duration>,
    timeout: Option<Duration>,
    thresholds: Thresholds,
}

impl KindKeys {
    fn read(fields: &mut Fields) -> Self {
        let critical = fields.or_default("failures_before_critical");
        let warning = fields.optional("failures_before_warning").filter(|&count| count > 0).unwrap_or(critical);
        Self {
            targets: Target::read_all(fields),
            ttl: span(fields, "ttl", Duration::ZERO),
            alias_node: fields.or_default("alias_node"),
            alias_service: fields.or_default("alias_service"),
            interval: span(fields, "interval", MIN_INTERVAL),
            timeout: span(fields, "timeout", Duration::ZERO),
            thresholds: Thresholds { passing: fields.or_default("success_before_passing"), warning, critical },
        }
    }

    fn choose(mut self, input: &Input) -> Option<CheckKind> {
        let alias = match (self.alias_node, self.alias_service) {
            (node, service) if !node.is_empty() => Some(CheckKind::RemoteAlias { node, service }),
            (_, service) => (!service.is_empty()).then_some(CheckKind::LocalAlias(service)),
        };
        let target = match (self.targets.pop(), self.ttl.map(CheckKind::Ttl), alias) {
            (Some(target), None, None) if self.targets.is_empty() => target,
            (None, Some(kind), None) | (None, None, Some(kind)) => return unprobed(kind, input),
            _ => return input.fail(ONE_KIND),
        };
        let Some(interval) = self.interval else {
            return input.fail(format!("a check of the type {} needs an `interval`", target.name()));
        };
        if self.thresholds.warning > self.thresholds.critical.max(1) {
            return input.at("failures_before_warning").fail("cannot be more than `failures_before_critical`");
        }
        let timeout =
            self.timeout.unwrap_or(if target.starts_a_process() { DEFAULT_PROCESS_TIMEOUT } else { DEFAULT_TIMEOUT });
        Some(CheckKind::Probe(Probe { target, interval, timeout, thresholds: self.thresholds }))
    }
}

fn unprobed(kind: CheckKind, input: &Input) -> Option<CheckKind> {
    let probe_keys = ["timeout", "success_before_passing", "failures_before_warning", "failures_before_critical"];
    for given in probe_keys.map(|key| input.at(key)).iter().filter(|given| !given.is_zero()) {
        given.warn("has no effect on a TTL or alias check");
    }
    let interval = input.at("interval");
    if interval.is_zero() { Some(kind) } else { interval.fail("a TTL or alias check has no interval") }
}
