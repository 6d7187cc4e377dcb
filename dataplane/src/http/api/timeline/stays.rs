//! When a service was on which node, so that a node's failure is in the history of the services that it took down.

use std::{collections::BTreeMap, ops::RangeInclusive};

use legation_proto::{Service, Standing, Tenancy, Transition, TransitionKind, names::fold};

/// For each node, by its folded name, the indexes through which it had an instance.
pub(super) struct Stays(BTreeMap<String, Vec<RangeInclusive<u64>>>);

impl Stays {
    /// `history` is oldest first, and may have been read a little before or after `current`.
    pub(super) fn of<'a>(
        current: impl Iterator<Item = &'a Service>,
        history: impl Iterator<Item = &'a Transition>,
    ) -> Self {
        let key = |tenancy: &'a Option<Tenancy>, node: &str, id: &'a str| {
            (fold(node), tenancy.as_ref().map(|tenancy| tenancy.namespace.as_str()), id)
        };
        let mut starts = BTreeMap::from_iter(current.map(|it| (key(&it.tenancy, &it.node, &it.id), it.create_index)));
        let mut stays = BTreeMap::<_, Vec<_>>::new();
        for change in history.filter(|it| it.kind() == TransitionKind::Service) {
            let key = key(&change.tenancy, &change.node, &change.service_id);
            // A start after this change is a later instance's, and this one's is older than the timeline.
            let known = starts.remove(&key).filter(|&start| start <= change.index).unwrap_or_default();
            let start = if change.from() == Standing::Absent { change.index } else { known };
            if change.to() == Standing::Absent {
                stays.entry(key.0).or_default().push(start..=change.index);
            } else {
                starts.insert(key, start);
            }
        }
        for ((node, ..), start) in starts {
            stays.entry(node).or_default().push(start..=u64::MAX);
        }
        Self(stays)
    }

    /// Whether the service was on this entry's node at its time.
    pub(super) fn span(&self, entry: &Transition) -> bool {
        self.0.get(&fold(&entry.node)).is_some_and(|stays| stays.iter().any(|stay| stay.contains(&entry.index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stay_may_have_begun_before_the_timeline() {
        let instance = |node: &str, create_index| Service {
            node: node.into(),
            id: "web".into(),
            create_index,
            ..Service::default()
        };
        let at = |node: &str, index| Transition { node: node.into(), index, ..Transition::default() };
        let change = |index, from: Standing, to: Standing| Transition {
            kind: TransitionKind::Service.into(),
            service_id: "web".into(),
            from: from.into(),
            to: to.into(),
            ..at("Back", index)
        };
        let history = [change(3, Standing::Present, Standing::Absent), change(6, Standing::Absent, Standing::Present)];
        let current = [instance("back", 6), instance("quiet", 2)];
        let stays = Stays::of(current.iter(), history.iter());
        let spanned = |node| Vec::from_iter((1..8).filter(|&index| stays.span(&at(node, index))));
        assert_eq!(["back", "quiet", "other"].map(spanned), [vec![1, 2, 3, 6, 7], vec![2, 3, 4, 5, 6, 7], vec![]]);
    }
}
