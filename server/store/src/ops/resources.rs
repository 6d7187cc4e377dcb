//! The writing of resources, through the hooks of their types.

use legation_proto::{Access, Problems, Refusal, Resource, ResourceOp, Session, Verb, names::fold};
use legation_resources::{REGISTRY, hooks_of, mesh::exports::kept_by_servers};

use super::{
    Report, conflict, not_found, operand, owners, status, verb,
    verbs::{self, Entity, identified},
};
use crate::{
    Grant,
    draft::Draft,
    key::{Key, Space},
    record::Stored,
    tables::{Tables, lists},
};

pub(super) fn run(draft: &mut Draft, op: ResourceOp, report: &mut Report) -> Result<(), Refusal> {
    let (verb, mut resource) = (verb(op.verb)?, identified(operand(op.resource)?)?);
    let current = draft.get::<Resource>(&resource.key());
    if !op.status_key.is_empty() {
        status::authorize(&resource, current.as_deref(), draft, report.grant)?;
        let current = current.ok_or_else(|| not_found(resource.describe()))?;
        require_uid(&current, &op.expected_uid)?;
        return status::write(draft, verb, &current, op.status_key, resource, report);
    }
    if !op.expected_uid.is_empty() {
        resource.authorize(verb, current.as_deref(), draft, report.grant)?;
        let wanted = || format!("{} with the uid {:?}", resource.describe(), op.expected_uid);
        match &current {
            Some(current) if verb == Verb::Get => {
                require_uid(current, &op.expected_uid).map_err(|_| not_found(wanted()))?
            }
            Some(current) => require_uid(current, &op.expected_uid)?,
            None if verb.stores() => return Err(conflict(format!("{} does not exist", wanted()))),
            None => {}
        }
    }
    // Such a write leaves the status alone, so a controller's answer to its writer is no conflict.
    if let Some(current) = current.filter(|current| current.written_index > 0)
        && (current.written_index..current.modify_index).contains(&resource.modify_index)
    {
        resource.modify_index = current.modify_index;
    }
    verbs::run(draft, verb, resource, report)
}

fn require_uid(current: &Resource, expected: &str) -> Result<(), Refusal> {
    if expected.is_empty() || expected.eq_ignore_ascii_case(&current.uid) {
        return Ok(());
    }
    Err(conflict(format!("{} has the uid {:?}, not {expected:?}", current.describe(), current.uid)))
}

fn require_free_names(resource: &Resource, draft: &Draft) -> Result<(), Refusal> {
    for name in [&resource.name].into_iter().chain(&resource.alias) {
        let holders = draft.listed::<Resource>(lists::known_as(&resource.tenancy, &resource.type_name, name));
        if let Some(holder) = holders.iter().find(|holder| holder.key() != resource.key()) {
            return Err(conflict(format!("the name {name:?} is taken by {}", holder.describe())));
        }
    }
    Ok(())
}

impl Entity for Resource {
    fn identify(&mut self, problems: &mut Problems) {
        match hooks_of(&self.type_name) {
            Ok(hooks) => self.tenancy = hooks.scope().clip(self.tenancy.as_ref()),
            Err(unknown) => problems.require(false, || unknown.message),
        }
        problems.tenancy(self.tenancy.as_ref());
        problems.name("the resource's name", &self.name);
    }

    fn describe(&self) -> String {
        format!("the {} {:?}", self.type_name, self.name)
    }

    fn authorize(&self, verb: Verb, current: Option<&Self>, draft: &Draft, grant: &Grant) -> Result<(), Refusal> {
        let (hooks, access) =
            (hooks_of(&self.type_name)?, if verb == Verb::Get { Access::Read } else { Access::Write });
        grant.ask(&self.type_name, |caller| {
            let mut values = current.into_iter().chain(verb.stores().then_some(self)).peekable();
            match values.peek() {
                Some(_) => values.try_for_each(|value| {
                    hooks.authorize(value, access, caller)?;
                    if access == Access::Write { hooks.authorize_effects(value, caller, draft) } else { Ok(()) }
                })?,
                None => hooks.authorize_name(self, access, caller)?,
            }
            if !verb.stores() {
                return Ok(());
            }
            if hooks.is_written_by_servers() {
                return Err(kept_by_servers(self));
            }
            // A query by name finds an alias too.
            if let Some(alias) = self.alias.as_ref().filter(|alias| !alias.is_empty()) {
                hooks.authorize_name(&Self { name: alias.clone(), ..self.clone() }, access, caller)?;
            }
            if current.is_none() { owners::authorize(self, caller) } else { Ok(()) }
        })
    }

    fn set(mut self, draft: &mut Draft) -> Result<(), Refusal> {
        let old = draft.get::<Self>(&self.key());
        if let Some(old) = &old {
            self.uid.clone_from(&old.uid);
        }
        self.status = old.as_ref().map(|old| old.status.clone()).unwrap_or_default();
        let mut problems = Problems::default();
        problems.name("the resource's uid", &self.uid);
        problems.metadata(&self.metadata);
        if let Some(alias) = self.alias.as_ref().filter(|alias| !alias.is_empty()) {
            problems.name("the resource's alias", alias);
        }
        self.session = fold(&self.session);
        let session = draft.get::<Session>(&Key::new(Space::Session, &self.tenancy, &[&self.session]));
        problems.require(self.session.is_empty() || session.is_some(), || {
            format!("the session {:?} does not exist", self.session)
        });
        problems.into_result()?;
        self.owner = owners::settle(&self, old.as_deref(), draft)?;
        hooks_of(&self.type_name)?.admit(&mut self, old.as_deref(), draft)?;
        require_free_names(&self, draft)?;
        draft.put_resource(self.clone(), old.as_deref());
        draft.furnish(&self);
        draft.settle_imports(&self);
        draft.tell_followers_of(&self);
        draft.show_endpoints(old.as_deref(), &self)
    }

    fn permit_delete(&self, draft: &Draft) -> Result<(), Refusal> {
        hooks_of(&self.type_name)?.permit_delete(self, draft)
    }

    /// What it owns goes in the same change, so no change of leader can leave any of it behind.
    fn delete(&self, draft: &mut Draft) {
        let mut doomed = vec![self.key()];
        while let Some(key) = doomed.pop() {
            let Some(resource) = draft.get::<Self>(&key) else { continue };
            draft.remove(&key);
            draft.tell_followers_of(&resource);
            draft.hide_endpoints(&resource);
            draft.evict(&resource);
            draft.settle_imports(&resource);
            doomed.extend(draft.tables().listed::<Self>(lists::owned_by(&resource.uid)).map(|owned| owned.key()));
        }
    }
}

impl Draft {
    pub(super) fn put_resource(&mut self, resource: Resource, old: Option<&Resource>) {
        let generation = old.filter(|old| old.data == resource.data).map_or(self.index, |old| old.generation);
        self.put_written(Resource { generation, ..resource }, old);
    }

    /// Stores a change of anything but the status.
    fn put_written(&mut self, resource: Resource, old: Option<&Resource>) {
        let is_same = |old: &&Resource| {
            let Resource { create_index, modify_index, written_index, .. } = **old;
            Resource { create_index, modify_index, written_index, ..resource.clone() } == **old
        };
        let written_index = old.filter(is_same).map_or(0, |old| old.written_index);
        self.put(Resource { written_index, ..resource });
    }

    /// A copy is left alone: it follows in the primary, which has all that it refers to.
    pub(super) fn tell_followers_of(&mut self, resource: &Resource) {
        let Resource { tenancy, type_name, name, .. } = resource;
        for listed in self.listed::<Resource>(lists::following(tenancy, type_name, name)) {
            // Telling an earlier one may have changed or deleted it.
            let Some(follower) = self.get::<Resource>(&listed.key()).filter(|it| it.origin_index == 0) else {
                continue;
            };
            match hooks_of(&follower.type_name).ok().and_then(|hooks| hooks.followed(&follower, self)) {
                Some(followed) => self.put_written(followed, Some(&follower)),
                None => follower.delete(self),
            }
        }
    }

    /// Gives a restored backup the resources that describe this installation, from the tables that it replaces.
    pub(crate) fn keep_installation_of(&mut self, live: &Tables) {
        for hooks in REGISTRY.iter().filter(|hooks| hooks.survives_restore()) {
            let all = Key::new(Space::Resource, &None, &[hooks.type_name()]);
            self.under::<Resource>(all.clone()).iter().for_each(|restored| self.remove(&restored.key()));
            live.under::<Resource>(all).for_each(|resource| self.put(Resource::clone(resource)));
        }
    }
}
