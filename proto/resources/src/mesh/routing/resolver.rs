//! `service-resolver`.

use legation_filter::Filter;
use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, acl::Authorizer, names};

use super::{Link, Stage, Steering, fields};
use crate::mesh::{
    Failover, HashField, HashPolicy, LoadBalancer, LoadBalancerPolicy, RingHashConfig, ServiceResolver,
    TargetReference, service_id::ServiceId,
};

const MAX_SUBSETS: usize = 256;
/// The places that one subset fails over to.
const MAX_FALLBACKS: usize = 64;
const MAX_HASH_POLICIES: usize = 32;
/// Envoy's default for the least size of a ring, and its default and limit for the greatest.
const RING_SIZES: [u64; 2] = [1024, 8 * 1024 * 1024];

impl ResourceType for ServiceResolver {
    const TYPE_NAME: &'static str = "mesh.v1.ServiceResolver";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        fields::service_name("Name", name, problems);
        if !fields::at_most("Subsets", self.subsets.len(), MAX_SUBSETS, problems)
            || !fields::at_most("Failover", self.failover.len(), MAX_SUBSETS + 1, problems)
        {
            return;
        }
        for (subset, definition) in &self.subsets {
            fields::subset_name(&format!("the subset {subset:?}"), subset, problems);
            // Only a dataplane knows the fields of an instance, so here any name will do.
            if let (false, Err(error)) = (definition.filter.is_empty(), Filter::parse(&definition.filter, &())) {
                problems.require(false, || format!("Subsets[{subset:?}].Filter is not valid {error}"));
            }
        }
        self.require_subset("DefaultSubset", &self.default_subset, problems);
        if let Some(redirect) = &self.redirect {
            problems.require(self.failover.is_empty(), || "Redirect and Failover cannot both be given".into());
            problems.require(!redirect.service.is_empty() || redirect.service_subset.is_empty(), || {
                "Redirect.ServiceSubset needs Redirect.Service".into()
            });
            self.validate_reference("Redirect", name, redirect, problems);
        }
        for (subset, failover) in &self.failover {
            let at = format!("Failover[{subset:?}]");
            problems.require(subset == Failover::ANY || self.subsets.contains_key(subset), || {
                format!("{at} must be for one of Subsets, or for {:?}", Failover::ANY)
            });
            self.validate_failover(&at, name, failover, problems);
        }
        fields::duration("ConnectTimeout", self.connect_timeout, problems);
        fields::duration("RequestTimeout", self.request_timeout, problems);
        if let Some(balancer) = &self.load_balancer {
            validate_balancer(balancer, problems);
        }
    }

    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, data, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let home = ServiceId::of(resource);
        let mut references = self.redirect.iter().chain(self.failover.values().flat_map(|failover| &failover.targets));
        let is_narrowed = |to: &&TargetReference| !to.service_subset.is_empty() || !to.datacenter.is_empty();
        match references.find(|to| !home.is_in_partition(&to.partition) && is_narrowed(to)) {
            Some(to) => Err(Refusal::invalid(format!(
                "Partition {:?} is another one, so it takes no ServiceSubset or Datacenter",
                to.partition
            ))),
            None => super::stand_alone(resource),
        }
    }
}

impl Steering for ServiceResolver {
    fn links(&self) -> Vec<Link<'_>> {
        fn link(TargetReference { service, namespace, partition, .. }: &TargetReference, stage: Stage) -> Link<'_> {
            Link { service, namespace, partition, stage }
        }
        let is_here = |to: &&TargetReference| to.peer.is_empty();
        let mut links = Vec::from_iter(self.redirect.iter().filter(is_here).map(|to| link(to, Stage::Resolver)));
        for Failover { service, namespace, targets, .. } in self.failover.values() {
            links.push(Link { service, namespace, partition: "", stage: Stage::Fallback });
            links.extend(targets.iter().filter(is_here).map(|target| link(target, Stage::Fallback)));
        }
        links
    }
}

impl ServiceResolver {
    fn require_subset(&self, at: &str, subset: &str, problems: &mut Problems) {
        problems.require(subset.is_empty() || self.subsets.contains_key(subset), || {
            format!("{at} {subset:?} is not one of Subsets")
        });
    }

    fn validate_reference(&self, at: &str, name: &str, to: &TargetReference, problems: &mut Problems) {
        problems.require(*to != TargetReference::default(), || format!("{at} is empty"));
        fields::reference(at, [&to.service, &to.service_subset, &to.namespace], problems);
        if !to.datacenter.is_empty() {
            fields::datacenter(at, &to.datacenter, problems);
        }
        let places = [("Partition", &to.partition), ("Peer", &to.peer), ("SamenessGroup", &to.sameness_group)];
        places.iter().for_each(|(key, name)| fields::label(&format!("{at}.{key}"), name, problems));
        let given = places.iter().map(|(_, name)| *name).chain([&to.datacenter, &to.service_subset]);
        let is_foreign = !to.peer.is_empty() || !to.sameness_group.is_empty();
        problems.require(!is_foreign || given.filter(|name| !name.is_empty()).count() == 1, || {
            format!("{at}: a Peer or a SamenessGroup takes only Service and Namespace beside it")
        });
        if to.namespace.is_empty() && (to.service.is_empty() || names::same(&to.service, name)) {
            self.require_subset(&format!("{at}.ServiceSubset"), &to.service_subset, problems);
        }
    }

    fn validate_failover(&self, at: &str, name: &str, failover: &Failover, problems: &mut Problems) {
        let Failover { datacenters, targets, .. } = failover;
        if !fields::at_most(at, datacenters.len() + targets.len(), MAX_FALLBACKS, problems) {
            return;
        }
        let has_more = *failover != Failover { targets: targets.clone(), ..Failover::default() };
        problems.require(targets.is_empty() || !has_more, || format!("{at} takes nothing beside Targets"));
        problems.require(failover.sameness_group.is_empty() || datacenters.is_empty(), || {
            format!("{at} takes only one of SamenessGroup and Datacenters")
        });
        for (number, target) in targets.iter().enumerate() {
            problems.require(target.sameness_group.is_empty(), || format!("{at}.Targets takes no SamenessGroup"));
            self.validate_reference(&format!("{at}.Targets[{number}]"), name, target, problems);
        }
        for datacenter in datacenters {
            fields::datacenter(&format!("{at}.Datacenters"), datacenter, problems);
        }
        let service = failover.in_datacenter("");
        if targets.is_empty() && (datacenters.is_empty() || service != TargetReference::default()) {
            self.validate_reference(at, name, &service, problems);
        }
    }
}

impl Failover {
    /// The key of the failover for each subset that has none of its own.
    pub const ANY: &str = "*";

    /// Where it sends calls, in order.
    pub(crate) fn references(&self) -> Vec<TargetReference> {
        match (&self.targets[..], &self.datacenters[..]) {
            ([], []) => vec![self.in_datacenter("")],
            ([], datacenters) => datacenters.iter().map(|datacenter| self.in_datacenter(datacenter)).collect(),
            (targets, _) => targets.to_vec(),
        }
    }

    fn in_datacenter(&self, datacenter: &str) -> TargetReference {
        TargetReference {
            service: self.service.clone(),
            service_subset: self.service_subset.clone(),
            namespace: self.namespace.clone(),
            datacenter: datacenter.into(),
            sameness_group: self.sameness_group.clone(),
            ..TargetReference::default()
        }
    }
}

fn validate_balancer(balancer: &LoadBalancer, problems: &mut Problems) {
    use LoadBalancerPolicy::{LeastRequest, Maglev, RingHash};
    let LoadBalancer { ring_hash_config, least_request_config, hash_policies, .. } = balancer;
    for (field, is_given, fits, policies) in [
        ("RingHashConfig", ring_hash_config.is_some(), &[RingHash][..], "ring_hash"),
        ("LeastRequestConfig", least_request_config.is_some(), &[LeastRequest], "least_request"),
        ("HashPolicies", !hash_policies.is_empty(), &[RingHash, Maglev], "ring_hash or maglev"),
    ] {
        problems.require(!is_given || fits.contains(&balancer.policy()), || {
            format!("LoadBalancer.{field} needs the Policy {policies}")
        });
    }
    if let Some(RingHashConfig { minimum_ring_size, maximum_ring_size }) = *ring_hash_config {
        let ([least, most], or) = (RING_SIZES, |size, default| if size == 0 { default } else { size });
        problems.require([or(minimum_ring_size, least), or(maximum_ring_size, most), most].is_sorted(), || {
            format!(
                "LoadBalancer.RingHashConfig needs a MaximumRingSize from MinimumRingSize, which is {least} unless it \
                 is given, to {most}"
            )
        });
    }
    problems.require(least_request_config.is_none_or(|config| config.choice_count != 1), || {
        "LoadBalancer.LeastRequestConfig.ChoiceCount must be at least 2".into()
    });
    if fields::at_most("LoadBalancer.HashPolicies", hash_policies.len(), MAX_HASH_POLICIES, problems) {
        for (number, policy) in hash_policies.iter().enumerate() {
            validate_hash(&format!("LoadBalancer.HashPolicies[{number}]"), policy, problems);
        }
    }
}

fn validate_hash(at: &str, policy: &HashPolicy, problems: &mut Problems) {
    let (field, value, at_value) = (policy.field(), &policy.field_value, format!("{at}.FieldValue"));
    problems.require(policy.source_ip == (field == HashField::Unspecified), || {
        format!("{at} needs exactly one of Field and SourceIP")
    });
    match field {
        HashField::Unspecified => problems.require(value.is_empty(), || format!("{at_value} needs a Field")),
        HashField::Header => fields::header_name(&at_value, value, problems),
        HashField::Cookie => {
            problems.require(fields::is_token(value), || format!("{at_value} must be a cookie's name"))
        }
        HashField::QueryParameter => problems.name(&at_value, value),
    }
    let Some(cookie) = &policy.cookie_config else { return };
    problems.require(field == HashField::Cookie, || format!("{at}.CookieConfig needs the Field cookie"));
    problems.require(!cookie.session || cookie.ttl.is_none_or(|ttl| ttl == Default::default()), || {
        format!("{at}.CookieConfig takes only one of Session and TTL")
    });
    fields::duration(&format!("{at}.CookieConfig.TTL"), cookie.ttl, problems);
    fields::header_text(&format!("{at}.CookieConfig.Path"), &cookie.path, problems);
}
