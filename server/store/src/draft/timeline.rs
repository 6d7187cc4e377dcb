//! Notes in the timeline what a command came to. What it did and undid again is no part of that.

use std::collections::BTreeSet;

use legation_proto::{
    Check, Health, Node, Resource, ResourceType, Service, Standing, Tenancy, Transition, TransitionKind,
    limits::TIMELINE_OUTPUT_BYTES, names::same,
};
use legation_resources::{
    mesh::{BoundApiGateway, ComputedExports},
    tenancy::require_existing,
};

use super::Draft;
use crate::{
    key::{Key, Space},
    record::{Record, Stored},
};

const SPACES: [Space; 4] = [Space::Node, Space::Service, Space::Check, Space::Resource];

impl Draft {
    pub(super) fn extend_timeline(&mut self) {
        let mut seen = BTreeSet::new();
        let firsts =
            self.replaced.iter().filter(|(key, _)| SPACES.iter().any(|&space| key.is_in(space)) && seen.insert(key));
        let transitions = firsts.flat_map(|(key, old)| self.transitions(old.as_ref(), self.tables.record(key)));
        // A peer's catalog has its history there, and a tenancy's goes with it.
        let is_ours = |it: &Transition| {
            it.tenancy.is_none()
                || Tenancy::peer_in(&it.tenancy).is_none() && require_existing(&it.tenancy, self).is_ok()
        };
        for transition in Vec::from_iter(transitions.filter(is_ours)) {
            let sequence = self.tables.last_transition().map_or(1, |last| last.sequence.saturating_add(1));
            self.insert(Transition { sequence, index: self.index, unix_millis: self.unix_millis, ..transition });
            while let Some(oldest) = self.tables.surplus_transition() {
                self.remove(&oldest);
            }
        }
    }

    /// Keeps a tenancy's history from whoever has its name next.
    pub(crate) fn forget_timeline_of(&mut self, tenancy: &Option<Tenancy>) {
        let all = self.under::<Transition>(Key::space(Space::Transition));
        all.iter().filter(|it| it.tenancy == *tenancy).for_each(|it| self.remove(&it.key()));
    }

    fn transitions(&self, old: Option<&Record>, new: Option<&Record>) -> Vec<Transition> {
        let presence = |record: Option<&Record>| record.map_or(Standing::Absent, |_| Standing::Present).into();
        let between = |old, new, about| Transition { from: presence(old), to: presence(new), ..about };
        match (old, new, new.or(old)) {
            (Some(Record::Service(was)), Some(Record::Service(is)), _) if !same(&was.name, &is.name) => {
                vec![between(old, None, about_service(was)), between(None, new, about_service(is))]
            }
            (Some(Record::Resource(was)), Some(Record::Resource(is)), _)
                if (&was.data, &was.metadata) == (&is.data, &is.metadata) =>
            {
                Vec::new()
            }
            (.., Some(Record::Node(node))) => vec![between(old, new, about_node(node))],
            (.., Some(Record::Service(service))) => vec![between(old, new, about_service(service))],
            (.., Some(Record::Resource(entry))) if is_config_entry(entry) => {
                vec![between(old, new, about_entry(entry))]
            }
            (.., Some(Record::Check(check))) => Vec::from_iter(self.of_health(status(old), status(new), check)),
            _ => Vec::new(),
        }
    }

    /// A check that comes or goes counts only if that changes the health of something that is there.
    fn of_health(&self, from: Standing, to: Standing, check: &Check) -> Option<Transition> {
        let Check { tenancy, node, service_id, output, .. } = check;
        let is_well = |standing| matches!(standing, Standing::Absent | Standing::Passing);
        let subject = || match service_id.as_str() {
            "" => Key::of_node(Space::Node, tenancy, node),
            id => Key::on_node(Space::Service, tenancy, node, id),
        };
        if from == to || is_well(from) && is_well(to) || self.tables.record(&subject()).is_none() {
            return None;
        }
        let output_bytes = if to == Standing::Absent { 0 } else { TIMELINE_OUTPUT_BYTES };
        Some(Transition {
            from: from.into(),
            to: to.into(),
            service_name: check.service_name.clone(),
            service_id: service_id.clone(),
            check_id: check.id.clone(),
            output: output[..output.floor_char_boundary(output_bytes)].into(),
            ..about(TransitionKind::Health, tenancy, node)
        })
    }
}

fn status(record: Option<&Record>) -> Standing {
    match record.and_then(Check::in_record).map(|check| check.status()) {
        None => Standing::Absent,
        Some(Health::Passing) => Standing::Passing,
        Some(Health::Warning) => Standing::Warning,
        Some(Health::Critical) => Standing::Critical,
    }
}

/// The mesh's resources are config entries, but for those that controllers work out from them.
fn is_config_entry(Resource { type_name, .. }: &Resource) -> bool {
    type_name.starts_with("mesh.")
        && ![BoundApiGateway::TYPE_NAME, ComputedExports::TYPE_NAME].contains(&type_name.as_str())
}

fn about(kind: TransitionKind, tenancy: &Option<Tenancy>, node: &str) -> Transition {
    Transition { kind: kind.into(), tenancy: tenancy.clone(), node: node.into(), ..Transition::default() }
}

fn about_node(node: &Node) -> Transition {
    about(TransitionKind::Node, &node.tenancy, &node.name)
}

fn about_service(Service { tenancy, node, id, name, .. }: &Service) -> Transition {
    Transition { service_name: name.clone(), service_id: id.clone(), ..about(TransitionKind::Service, tenancy, node) }
}

fn about_entry(Resource { tenancy, type_name, name, .. }: &Resource) -> Transition {
    Transition { type_name: type_name.clone(), name: name.clone(), ..about(TransitionKind::Config, tenancy, "") }
}
