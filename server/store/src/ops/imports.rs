//! What peers export: rows of the catalog, in a tenancy that names the peer, which no operation can write.

use legation_proto::{Check, Import, Instance, Node, Resource, ResourceType, Scope, Service, Tenancy};
use legation_resources::peering::Peering;

use super::verbs::Entity;
use crate::{
    draft::Draft,
    key::{Key, Space},
    record::Stored,
    tables::lists,
};

impl Draft {
    pub(crate) fn import(&mut self, Import { peering, gone, instances }: &Import) {
        let named = Resource::from(peering.clone().unwrap_or_default());
        let Some(peering) = self.standing_peering(&named).filter(|peering| peering.uid == named.uid) else { return };
        let place = |service: &Service| {
            let namespace = service.tenancy.as_ref().map_or("", |tenancy| &tenancy.namespace);
            let partition = peering.tenancy.as_ref().map_or("", |tenancy| &tenancy.partition);
            Tenancy::of_peer(&Tenancy::canonical(Tenancy::written(partition, namespace).as_ref()), &peering.name)
        };
        for service in gone {
            let service = Service { tenancy: place(service), ..service.clone() };
            service.delete(self);
            let on_node = Key::of_node(Space::Service, &service.tenancy, &service.node);
            if self.tables().under::<Service>(on_node).next().is_none() {
                self.remove(&Key::of_node(Space::Node, &service.tenancy, &service.node));
            }
        }
        for Instance { node, service, checks } in instances {
            let (Some(node), Some(service)) = (node, service) else { continue };
            let tenancy = place(service);
            self.put(Node { tenancy: Scope::Partition.clip(tenancy.as_ref()), ..node.clone() });
            self.put(Service { tenancy: tenancy.clone(), ..service.clone() });
            for old in self.listed::<Check>(lists::checks_of(&tenancy, &service.node, &service.id)) {
                if checks.iter().all(|check| check.id != old.id) {
                    self.remove(&old.key());
                }
            }
            checks.iter().for_each(|check| self.put(Check { tenancy: tenancy.clone(), ..check.clone() }));
        }
    }

    /// Follows a write or a delete of any resource. A peering that no longer stands loses all that it brought.
    pub(super) fn settle_imports(&mut self, resource: &Resource) {
        if resource.type_name != Peering::TYPE_NAME || self.standing_peering(resource).is_some() {
            return;
        }
        let imported = Tenancy::of_peer(&resource.tenancy, &resource.name);
        self.under::<Node>(Key::new(Space::Node, &imported, &[])).iter().for_each(|node| node.delete(self));
        self.listed::<Resource>(lists::owned_by(&resource.uid)).iter().for_each(|owned| owned.delete(self));
    }

    fn standing_peering(&self, named: &Resource) -> Option<std::sync::Arc<Resource>> {
        self.get::<Resource>(&named.key()).filter(|stored| stored.data_as::<Peering>().is_some_and(|it| it.stands()))
    }
}
