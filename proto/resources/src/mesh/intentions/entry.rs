//! The `service-intentions` entry: what it must meet, by itself and beside other entries.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use legation_proto::{
    Access, Fate, Problems, Reference, Refusal, Resource, ResourceType, Resources, Scope,
    acl::Authorizer,
    limits::{META_KEY_BYTES, META_PAIRS, META_VALUE_BYTES},
    names::{self, DEFAULT, WILDCARD},
};
use prost::Message;
use prost_types::Timestamp;
use uuid::Uuid;

use super::{Breadth, Origin, Party, party::EVERYWHERE};
use crate::mesh::{
    HttpPermission, IntentionAction, IntentionPermission, IntentionSource, JwtProvider, JwtRequirement,
    ServiceIntentions,
    defaults::{protocol_of, stored},
    routing::validate_match,
    service_id::ServiceId,
};

const MAX_SOURCES: usize = 4096;
const DESCRIPTION_BYTES: usize = 512;

impl ResourceType for ServiceIntentions {
    const TYPE_NAME: &'static str = "mesh.v1.ServiceIntentions";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        self.sources.sort_by_key(IntentionSource::breadth);
        self.jwt.take_if(|jwt| jwt.providers.is_empty());
        for permission in self.sources.iter_mut().flat_map(|source| &mut source.permissions) {
            permission.jwt.take_if(|jwt| jwt.providers.is_empty());
            let methods = permission.http.iter_mut().flat_map(|http| &mut http.methods);
            methods.for_each(|method| method.make_ascii_uppercase());
        }
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        let destination = Party::destination_of(&Resource { name: name.into(), ..Resource::default() });
        destination.validate("the destination", problems);
        problems.require(destination.breadth() == Breadth::Service || !self.judges_requests(), || {
            "Permissions and JWT need a named destination, whose protocol is known".into()
        });
        problems.require((1..=MAX_SOURCES).contains(&self.sources.len()), || {
            format!("Sources needs at least one source, and at most {MAX_SOURCES}")
        });
        self.sources.iter().take(MAX_SOURCES).for_each(|source| source.validate(problems));
        self.requirements().for_each(|jwt| jwt.find_problems(problems));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        Party::destination_of(resource).authorize(access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        let (destination, mut problems) = (Party::destination_of(resource), Problems::default());
        problems.require(resource.name != EVERYWHERE || destination.namespace == WILDCARD, || {
            format!("the entry {EVERYWHERE} is for a whole partition, so it belongs in the default namespace")
        });
        problems.require(resource.alias.is_none(), || "intentions take no alias".into());
        let now = Timestamp::from(UNIX_EPOCH + Duration::from_millis(all.unix_millis()));
        let (mut parties, mut ids) = (BTreeSet::new(), BTreeSet::new());
        for source in &mut self.sources {
            let party = source.place(&destination);
            problems.require(parties.insert(party.clone().folded()), || {
                format!("the source {:?} is listed twice", party.to_string())
            });
            problems.require(source.legacy_id.is_empty() || ids.insert(source.legacy_id.clone()), || {
                format!("two sources have the id {}", source.legacy_id)
            });
            problems.require(party.origin == Origin::Here || party.partition == destination.partition, || {
                format!("the source {:?} is in another cluster, so it takes no Partition", source.name)
            });
            source.stamp(old, now);
        }
        self.list_members(all);
        problems.into_result()
    }

    fn references(&self, _: &Resource) -> Vec<Reference> {
        self.sources.iter().filter_map(IntentionSource::group).collect()
    }

    fn follow(&mut self, all: &dyn Resources) -> Fate {
        self.list_members(all);
        Fate::Stays
    }
}

impl ServiceIntentions {
    /// Whether any of it is about single requests.
    pub fn judges_requests(&self) -> bool {
        self.requirements().next().is_some() || self.sources.iter().any(|source| !source.permissions.is_empty())
    }

    /// Refuses other entries that would leave some of this one without effect. `entry` is the resource that holds it.
    pub fn require_support(&self, entry: &Resource, all: &dyn Resources) -> Result<(), Refusal> {
        let mut groups = self.sources.iter().filter_map(IntentionSource::group);
        if let Some(group) = groups.find(|group| all.find(group.type_name, &group.tenancy, &group.name).is_none()) {
            let (destination, group) = (&entry.name, group.name);
            return Err(Refusal::invalid(format!(
                "the intentions of {destination:?} need the sameness-group {group:?}, which would not exist"
            )));
        }
        if !self.judges_requests() {
            return Ok(());
        }
        let (tenancy, destination) = (&entry.tenancy, Party::destination_of(entry).to_string());
        let protocol = protocol_of(&ServiceId::of(entry), all);
        let mut problems = Problems::default();
        problems.require(protocol.is_http(), || {
            format!(
                "the intentions of {destination:?} have Permissions or a JWT, which need the protocol http, http2 or \
                 grpc in its service-defaults, and it would be {protocol}"
            )
        });
        for name in self.provider_names() {
            problems.require(stored::<JwtProvider>(all, tenancy, &name).is_some(), || {
                format!("the intentions of {destination:?} need the jwt-provider {name:?}, which would not exist")
            });
        }
        problems.into_result()
    }

    pub(super) fn provider_names(&self) -> BTreeSet<String> {
        self.requirements().flat_map(|jwt| &jwt.providers).map(|provider| names::fold(&provider.name)).collect()
    }

    fn requirements(&self) -> impl Iterator<Item = &JwtRequirement> {
        let permissions = self.sources.iter().flat_map(|source| &source.permissions);
        self.jwt.iter().chain(permissions.filter_map(|permission| permission.jwt.as_ref()))
    }
}

impl IntentionSource {
    /// How many permissions one source may have.
    pub const MAX_PERMISSIONS: usize = 256;

    fn validate(&self, problems: &mut Problems) {
        self.party().validate("the source", problems);
        let at = format!("the source {:?}", self.name);
        problems.require(self.peer.is_empty() || self.sameness_group.is_empty(), || {
            format!("{at} has both a Peer and a SamenessGroup")
        });
        let has_permissions = !self.permissions.is_empty();
        problems.require(has_permissions || decides(self.action), || {
            format!("{at} needs an Action, allow or deny, or else Permissions")
        });
        problems.require(!has_permissions || self.action == 0, || format!("{at} has both an Action and Permissions"));
        problems.require(self.permissions.len() <= Self::MAX_PERMISSIONS, || {
            format!("{at} has over {} Permissions", Self::MAX_PERMISSIONS)
        });
        for (number, permission) in self.permissions.iter().take(Self::MAX_PERMISSIONS).enumerate() {
            permission.validate(&format!("{at}: Permissions[{number}]"), problems);
        }
        problems.require(self.description.len() <= DESCRIPTION_BYTES, || {
            format!("{at} has a Description of over {DESCRIPTION_BYTES} bytes")
        });
        let is_uuid = Uuid::try_parse(&self.legacy_id).is_ok_and(|id| id.to_string() == self.legacy_id);
        problems.require(self.legacy_id.is_empty() || is_uuid, || format!("{at} has an id that is not a UUID"));
        let fits = |(key, value): (&String, &String)| key.len() <= META_KEY_BYTES && value.len() <= META_VALUE_BYTES;
        problems.require(self.legacy_meta.len() <= META_PAIRS && self.legacy_meta.iter().all(fits), || {
            format!("{at} may have {META_PAIRS} pairs of Meta, of up to {META_KEY_BYTES} and {META_VALUE_BYTES} bytes")
        });
    }

    /// Gives its tenancy the stored form, which means the same to those who know its destination and those who do not.
    fn place(&mut self, destination: &Party) -> Party {
        let party = destination.beside(&self.partition, &self.namespace, &self.name);
        let stored = |own: &str, around: &str| {
            if own == DEFAULT && [DEFAULT, WILDCARD].contains(&around) { String::new() } else { own.to_owned() }
        };
        self.partition = stored(&party.partition, &destination.partition);
        self.namespace = stored(&party.namespace, &destination.namespace);
        self.party()
    }

    fn stamp(&mut self, old: Option<&ServiceIntentions>, now: Timestamp) {
        if self.legacy_id.is_empty() {
            (self.legacy_create_time, self.legacy_update_time) = (None, None);
            return;
        }
        let before = old.and_then(|old| old.sources.iter().find(|source| source.legacy_id == self.legacy_id));
        self.legacy_create_time = before.and_then(|before| before.legacy_create_time).or(Some(now));
        self.legacy_update_time = before.and_then(|before| before.legacy_update_time);
        if before != Some(&*self) {
            self.legacy_update_time = Some(now);
        }
    }
}

impl JwtRequirement {
    pub(in crate::mesh) fn find_problems(&self, problems: &mut Problems) {
        for provider in &self.providers {
            problems.name("the Name of a JWT's provider", &provider.name);
            let has_path = |path: &[String]| !path.is_empty() && path.iter().all(|key| !key.is_empty());
            problems.require(provider.verify_claims.iter().all(|claim| has_path(&claim.path)), || {
                format!("each of the VerifyClaims of {:?} needs a Path, with no empty key", provider.name)
            });
        }
    }
}

impl IntentionPermission {
    fn validate(&self, at: &str, problems: &mut Problems) {
        problems.require(decides(self.action), || format!("{at} needs an Action: allow or deny"));
        let http = self.http.clone().unwrap_or_default();
        problems.require(http != HttpPermission::default() || self.jwt.is_some(), || {
            format!("{at} needs something to match, in HTTP or JWT")
        });
        validate_match(&format!("{at}.HTTP"), &http.into(), problems);
    }
}

fn decides(action: i32) -> bool {
    [IntentionAction::Allow.into(), IntentionAction::Deny.into()].contains(&action)
}

/// An entry with only the sources whose own intentions the caller may read, if it has any.
pub fn seen_from_sources(entry: &Resource, caller: &Authorizer) -> Option<Resource> {
    let mut data = entry.data_as::<ServiceIntentions>()?;
    let is_readable = |party: Party| party.origin == Origin::Here && party.authorize(Access::Read, caller).is_ok();
    data.sources.retain(|source| is_readable(source.party()));
    data.members.retain(|source| is_readable(source.party()));
    data.callers().next().is_some().then(|| Resource { data: data.encode_to_vec().into(), ..entry.clone() })
}
