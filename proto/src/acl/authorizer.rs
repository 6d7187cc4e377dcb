//! Deciding from a token's rules.
//!
//! The most specific rule decides: by partition, then by namespace, then by name. In each, an exact match beats a
//! prefix and a longer prefix a shorter one. Of rules with the same patterns, `deny` wins, and then the widest access.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap};

use super::{
    ANONYMOUS_ID,
    permission::{Names, Permission},
    unknown_token,
};
use crate::{
    Access, AclMode, Pattern, Permissions, Refusal, RefusalCode, Rule, Scope, ServiceName, Subject, Tenancy,
    names::{DEFAULT, WILDCARD, fold},
};

const SUBJECTS: usize = Subject::Session as usize + 1;

/// A token's rules, ready to be asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authorizer {
    mode: AclMode,
    accessor_id: String,
    expires_unix_millis: u64,
    /// By subject, and then with the most specific tenancy first.
    groups: Vec<Group>,
    imported: Vec<ServiceName>,
    unrestricted: bool,
}

/// The rules for one subject in one pattern of tenancies.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Group {
    place: Place,
    /// By name.
    exact: Vec<(String, Access)>,
    /// Longest first.
    prefixes: Vec<(String, Access)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    subject: Subject,
    partition: Pattern,
    namespace: Pattern,
}

impl Authorizer {
    /// The authorizer of a token.
    pub fn new(permissions: &Permissions) -> Self {
        let mut groups = Vec::from_iter(merged(&permissions.rules).into_iter().map(Group::new));
        groups.sort_by_key(|Group { place, .. }| (place.subject, place.partition.rank(), place.namespace.rank()));
        let (mode, token) = (permissions.mode(), permissions.token.as_ref());
        let everywhere = groups.iter().filter(|group| group.covers_everything()).count() == SUBJECTS;
        let writes = groups.iter().flat_map(|group| group.under("")).all(|access| access == Access::Write);
        Self {
            mode,
            accessor_id: token.map(|token| token.name.clone()).unwrap_or_default(),
            expires_unix_millis: token.map_or(0, |token| token.expires_unix_millis),
            unrestricted: mode == AclMode::Off || everywhere && writes,
            groups,
            imported: permissions.imported.clone(),
        }
    }

    /// The cluster's mode.
    pub fn mode(&self) -> AclMode {
        self.mode
    }

    /// The token's public id, which is empty if there is no token.
    pub fn accessor_id(&self) -> &str {
        &self.accessor_id
    }

    /// Whether it allows everything.
    pub fn is_unrestricted(&self) -> bool {
        self.unrestricted
    }

    /// Refuses a token that has expired by this time, and is yet to be deleted.
    pub fn require_unexpired(&self, unix_millis: u64) -> Result<(), Refusal> {
        if (1..=unix_millis).contains(&self.expires_unix_millis) { Err(unknown_token()) } else { Ok(()) }
    }

    /// Refuses what makes sense only with ACLs on.
    pub fn require_acls(&self) -> Result<(), Refusal> {
        if self.mode == AclMode::Off { Err(Refusal::new(RefusalCode::AclsOff, "ACL support disabled")) } else { Ok(()) }
    }

    /// Refuses what it does not allow, and names the permission that is missing.
    pub fn require(&self, permission: Permission) -> Result<(), Refusal> {
        if self.allows(permission) {
            return Ok(());
        }
        let holder = match self.accessor_id.as_str() {
            ANONYMOUS_ID => "anonymous token".into(),
            "" => "a request with no token".into(),
            id => format!("token with AccessorID '{id}'"),
        };
        Err(Refusal::denied(format!("Permission denied: {holder} lacks permission {permission}")))
    }

    /// Whether it allows this.
    pub fn allows(&self, permission: Permission) -> bool {
        if self.unrestricted {
            return true;
        }
        let Permission { subject, access, names, tenancy } = permission;
        let tenancy = Tenancy::folded(tenancy);
        if !tenancy.peer.is_empty() {
            // A peer's names are not this cluster's, so no rule for a name can be about them.
            let here = Some(Tenancy { peer: String::new(), ..tenancy });
            return access == Access::Read
                && (self.runs_a_service_in(&here) || self.allows(subject.read().within(&here)));
        }
        if let (Subject::Service, Access::Read, Names::One(name)) = (subject, access, names)
            && self.imports(Some(&tenancy), name)
        {
            return true;
        }
        if tenancy.namespace == WILDCARD {
            return self.allows_across_namespaces(permission, tenancy);
        }
        let groups = self.groups.iter().filter(|group| group.place.subject == subject && group.place.holds(&tenancy));
        let suffices = |granted: Access| granted >= access;
        let by_default = || match subject {
            Subject::Mesh | Subject::Peering | Subject::Namespace => self.allows(Subject::Operator.at(access)),
            Subject::Acl => false,
            _ => self.mode == AclMode::Allow,
        };
        match names {
            Names::One(name) => {
                let name = spelt_for(subject, name);
                groups.filter_map(|group| group.deciding(&name)).next().map_or_else(by_default, suffices)
            }
            Names::Under(prefix) => {
                let (rules, cover) = rules_under(groups, &spelt_for(subject, prefix));
                rules.into_iter().all(suffices) && cover.map_or_else(by_default, suffices)
            }
            Names::Any => {
                let (rules, cover) = rules_under(groups, "");
                rules.into_iter().any(suffices) || cover.map_or_else(by_default, suffices)
            }
        }
    }

    /// Whether it may write any service of this tenancy's partition, and so may call what is exported there.
    pub fn runs_a_service_in(&self, tenancy: &Option<Tenancy>) -> bool {
        let anywhere = Tenancy::written(tenancy.as_ref().map_or("", |tenancy| &tenancy.partition), WILDCARD);
        self.allows(Subject::Service.write().of_any().within(&anywhere))
    }

    /// Whether another partition, that of this tenancy, exports anything to its own.
    pub fn imports_from(&self, tenancy: &Option<Tenancy>) -> bool {
        self.imported.iter().any(|imported| Tenancy::partition_in(&imported.tenancy) == Tenancy::partition_in(tenancy))
    }

    /// Whether another partition exports this service to its own.
    pub fn imports(&self, tenancy: Option<&Tenancy>, service: &str) -> bool {
        self.imported.iter().any(|imported| {
            (imported.name == WILDCARD || imported.name == fold(service))
                && imported.tenancy == Tenancy::canonical(tenancy)
        })
    }

    /// For any name, one namespace that allows it will do. Anything else takes them all.
    fn allows_across_namespaces(&self, permission: Permission, tenancy: Tenancy) -> bool {
        // No namespace has a full stop, so these stand for all that each pattern decides for, and for the rest.
        let patterns = self.groups.iter().map(|group| &group.place.namespace);
        let samples = patterns.map(|pattern| format!("{}{}", pattern.text, if pattern.prefix { "." } else { "" }));
        let mut verdicts = samples.chain([".".into()]).filter(|sample| sample != WILDCARD).map(|namespace| {
            self.allows(Permission { tenancy: Some(&Tenancy { namespace, ..tenancy.clone() }), ..permission })
        });
        if matches!(permission.names, Names::Any) {
            verdicts.any(|allows| allows)
        } else {
            verdicts.all(|allows| allows)
        }
    }
}

/// The rules that decide for some name under a prefix, and the one that decides for all its other names.
fn rules_under<'a>(groups: impl Iterator<Item = &'a Group>, prefix: &str) -> (Vec<Access>, Option<Access>) {
    let mut rules = Vec::new();
    for group in groups {
        rules.extend(group.under(prefix));
        if let Some(cover) = group.covering(prefix) {
            return (rules, Some(cover));
        }
    }
    (rules, None)
}

fn spelt_for(subject: Subject, name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if subject.folds() && !is_folded { fold(name).into() } else { name.into() }
}

/// One access for each pattern. A service's rule lets its intentions be read, unless a rule says more about them.
fn merged(rules: &[Rule]) -> BTreeMap<Place, BTreeMap<Pattern, Access>> {
    let mut places = BTreeMap::<_, BTreeMap<_, _>>::new();
    for rule in rules {
        let Pattern { text, prefix } = rule.name.clone().unwrap_or_default();
        let name = Pattern { text: spelt_for(rule.subject(), &text).into(), prefix };
        let (held, access) = (places.entry(Place::of(rule)).or_default().entry(name), rule.access());
        held.and_modify(|held: &mut Access| *held = held.merged(access)).or_insert(access);
    }
    for (place, names) in places.clone().into_iter().filter(|(place, _)| place.subject == Subject::Service) {
        let intentions = places.entry(Place { subject: Subject::Intention, ..place }).or_default();
        for (name, access) in names {
            intentions.entry(name).or_insert(access.min(Access::Read));
        }
    }
    places
}

impl Access {
    fn merged(self, other: Self) -> Self {
        if self.min(other) == Self::Deny { Self::Deny } else { self.max(other) }
    }
}

impl Pattern {
    /// Matches this name alone.
    pub fn exact(name: &str) -> Self {
        Self { text: name.into(), prefix: false }
    }

    /// Matches every name that starts with this.
    pub fn prefix(start: &str) -> Self {
        Self { text: start.into(), prefix: true }
    }

    fn matches_tenant(&self, name: &str) -> bool {
        let name = if name.is_empty() { DEFAULT } else { name };
        if self.prefix { name.starts_with(&self.text) } else { name == self.text }
    }

    /// The more specific is the lower.
    fn rank(&self) -> (bool, Reverse<usize>) {
        (self.prefix, Reverse(self.text.len()))
    }

    fn is_everything(&self) -> bool {
        self.prefix && self.text.is_empty()
    }
}

impl Place {
    fn of(rule: &Rule) -> Self {
        let tenants = |pattern: &Option<Pattern>, scope| match pattern {
            _ if rule.subject().scope() < scope => Pattern::prefix(""),
            Some(pattern) => Pattern { text: fold(&pattern.text), prefix: pattern.prefix },
            None => Pattern::exact(DEFAULT),
        };
        Self {
            subject: rule.subject(),
            partition: tenants(&rule.partition, Scope::Partition),
            namespace: tenants(&rule.namespace, Scope::Namespace),
        }
    }

    fn holds(&self, tenancy: &Tenancy) -> bool {
        self.partition.matches_tenant(&tenancy.partition) && self.namespace.matches_tenant(&tenancy.namespace)
    }
}

impl Group {
    fn new((place, names): (Place, BTreeMap<Pattern, Access>)) -> Self {
        let mut group = Self { place, exact: Vec::new(), prefixes: Vec::new() };
        for (Pattern { text, prefix }, access) in names {
            if prefix { &mut group.prefixes } else { &mut group.exact }.push((text, access));
        }
        group.prefixes.sort_by_key(|(text, _)| Reverse(text.len()));
        group
    }

    fn deciding(&self, name: &str) -> Option<Access> {
        let exact = self.exact.binary_search_by(|(text, _)| text.as_str().cmp(name));
        exact.map_or_else(|_| self.covering(name), |found| Some(self.exact[found].1))
    }

    fn covering(&self, name: &str) -> Option<Access> {
        self.prefixes.iter().find(|(text, _)| name.starts_with(text)).map(|&(_, access)| access)
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = Access> {
        let rules = self.exact.iter().chain(&self.prefixes);
        rules.filter(move |(text, _)| text.starts_with(prefix)).map(|&(_, access)| access)
    }

    fn covers_everything(&self) -> bool {
        self.place.partition.is_everything() && self.place.namespace.is_everything() && self.covering("").is_some()
    }
}
