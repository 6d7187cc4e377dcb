//! What a caller needs in order to change a registry.
//!
//! It is judged by what an edit has touched and not by what was asked for, so that no id, such as that of another
//! service's check or of a sidecar, leads to something that the caller may not write.

use std::sync::Arc;

use legation_proto::acl::Authorizer;
use legation_proto::{Access, Refusal, Service, ServiceKind, Subject};
use legation_resources::mesh::proxy::reaches_the_host;

use super::{Edit, Owner, Registry};
use crate::definition::sidecar_id;

impl Registry {
    /// Refuses a caller who lacks this access to a service and its checks or, for the empty id, to the node's checks.
    pub(crate) fn require(&self, caller: &Authorizer, access: Access, service_id: &str) -> Result<(), Refusal> {
        match self.services.get(service_id).map(|entry| &*entry.service) {
            Some(Service { name, tenancy, .. }) => caller.require(Subject::Service.at(access).of(name).within(tenancy)),
            None => caller.require(Subject::Node.at(access).of(&self.node).within(&self.partition)),
        }
    }
}

impl Edit {
    /// Refuses a caller who may not make this edit to the registry `before`.
    pub(crate) fn require_permitted(&self, caller: &Authorizer, before: &Registry) -> Result<(), Refusal> {
        self.owners.iter().try_for_each(|owner| match owner {
            Owner::NodeCheck(_) => before.require(caller, Access::Write, ""),
            Owner::Service(id) if self.left_with_its_parent(id) => Ok(()),
            Owner::Service(id) => self.require_writable(caller, before, id),
        })
    }

    fn require_writable(&self, caller: &Authorizer, before: &Registry, id: &str) -> Result<(), Refusal> {
        let mut holders = [&self.registry, before].into_iter().filter(|registry| registry.services.contains_key(id));
        holders.try_for_each(|registry| registry.require(caller, Access::Write, id))?;

        let [new, old] = [&self.registry, before].map(|registry| registry.services.get(id).map(|entry| &entry.service));
        let Some(service) = new.filter(|new| old.is_none_or(|old| !Arc::ptr_eq(old, new))) else { return Ok(()) };
        // A mesh gateway is sent the calls of every service that leaves the datacenter.
        if service.kind() == ServiceKind::MeshGateway || service.proxy.as_deref().is_some_and(reaches_the_host) {
            caller.require(Subject::Mesh.write().within(&service.tenancy))?;
        }
        // A proxy speaks as its destination.
        caller.require(Subject::Service.write().of(service.identity()).within(&service.tenancy))
    }

    fn left_with_its_parent(&self, id: &str) -> bool {
        let is_parent = |owner: &Owner| matches!(owner, Owner::Service(parent) if sidecar_id(parent) == id);
        !self.registry.services.contains_key(id) && self.owners.iter().any(is_parent)
    }
}

#[cfg(test)]
mod tests {
    use legation_proto::{Pattern, Permissions, Rule};

    use super::*;
    use crate::Error;
    use crate::registry::Origin;
    use crate::testing::{configured, read};

    const NODE: &str = r#"service { name = "web" connect { sidecar_service {} } }
        service { name = "db" check { ttl = "1h" } } check { name = "disk" ttl = "1h" }"#;

    /// What a caller who may write `web` alone lacks for an edit.
    fn lacks(change: impl FnOnce(&mut Edit) -> Result<(), Error>) -> Option<String> {
        let (subject, access, name) = (Subject::Service.into(), Access::Write.into(), Some(Pattern::exact("web")));
        let rules = vec![Rule { subject, access, name, ..Rule::default() }];
        let before = configured(NODE).registry;
        let mut edit = Edit::new(before.clone());
        change(&mut edit).unwrap();
        let refusal =
            edit.require_permitted(&Authorizer::new(&Permissions { rules, ..Permissions::default() }), &before);
        Some(refusal.err()?.message.split_once("lacks permission ")?.1.replace('"', ""))
    }

    #[test]
    fn a_registration_takes_write_on_all_that_it_adds_replaces_or_speaks_as() {
        let (db, node) = (Some("'service:write' on db"), Some("'node:write' on edge"));
        for (keys, expected) in [
            (r#"check { ttl = "1h" }"#, None),
            (r#"id = "db""#, db),
            (r#"check { id = "service:db" ttl = "1h" }"#, db),
            (r#"check { id = "disk" ttl = "1h" }"#, node),
            (r#"id = "p" kind = "connect-proxy" port = 1 proxy { destination_service_name = "db" }"#, db),
            (
                r#"kind = "connect-proxy" port = 1
                    proxy { destination_service_name = "web" access_logs { type = "file" path = "log" } }"#,
                Some("'mesh:write'"),
            ),
            (r#"kind = "ingress-gateway""#, None),
            (r#"kind = "mesh-gateway" port = 1"#, Some("'mesh:write'")),
            ("connect { sidecar_service {} }", Some("'service:write' on web-sidecar-proxy")),
        ] {
            let register = |edit: &mut Edit| edit.register_service(read(&format!(r#"name = "web" {keys}"#)), false);
            assert_eq!(lacks(register).as_deref(), expected, "{keys}");
        }
    }

    #[test]
    fn a_check_takes_write_on_its_service_or_else_on_the_node() {
        let register = |keys: &str| {
            lacks(|edit| edit.register_check(read(&format!(r#"name = "c" ttl = "1h" {keys}"#)), Origin::Api)).is_none()
        };
        assert_eq!([r#"service_id = "web""#, r#"service_id = "db""#, ""].map(register), [true, false, false]);
        let end_maintenance = |id| lacks(|edit| edit.set_maintenance(id, None, None)).is_none();
        assert_eq!([Some("web"), Some("db"), None].map(end_maintenance), [true, false, false]);
    }

    #[test]
    fn a_sidecar_leaves_with_its_service_and_by_itself_takes_a_permission_of_its_own() {
        let deregister = |id| lacks(|edit| edit.deregister_service(id)).is_none();
        assert_eq!(["web", "web-sidecar-proxy", "db"].map(deregister), [true, false, false]);
    }
}
