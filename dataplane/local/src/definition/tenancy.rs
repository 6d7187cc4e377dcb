//! The keys that name a namespace and a partition.

use legation_hcl::Fields;
use legation_proto::{Tenancy, names};

/// Reads the keys `namespace` and `partition`. What they leave unsaid is empty, for the request or the node to fill in.
pub fn written_tenancy(fields: &mut Fields) -> Option<Tenancy> {
    under_keys(fields, "partition", "namespace")
}

/// Reads the same keys for something that has no tenancy, and refuses any but the default ones.
pub fn tenancy(fields: &mut Fields) {
    only_default(fields, "namespace", names::DEFAULT, "only the default namespace is supported here");
    only_default(fields, "partition", names::DEFAULT, "only the default partition is supported here");
}

pub(super) fn under_keys(fields: &mut Fields, partition: &'static str, namespace: &'static str) -> Option<Tenancy> {
    let [partition, namespace] = [("partition", partition), ("namespace", namespace)].map(|(what, key)| {
        let input = fields.nonzero(key)?;
        let name = input.text()?;
        input.accept(Tenancy::require_name(what, name)).map(|()| name)
    });
    Tenancy::written(partition.unwrap_or_default(), namespace.unwrap_or_default())
}

/// What is wrong with a definition that names another partition than its node's.
pub(crate) fn other_partition(written: &Option<Tenancy>, own: &Option<Tenancy>) -> Option<String> {
    let (named, own) = (&written.as_ref()?.partition, own.as_ref().map_or(names::DEFAULT, Tenancy::partition_name));
    (!named.is_empty() && !names::same(named, own))
        .then(|| format!("this node is in the partition {own:?}, so nothing on it can be in {named:?}"))
}

fn only_default(fields: &mut Fields, key: &'static str, default: &str, reason: &str) {
    if let Some(input) = fields.nonzero(key)
        && input.text().is_some_and(|text| !names::same(text, default))
    {
        input.fault(reason);
    }
}
