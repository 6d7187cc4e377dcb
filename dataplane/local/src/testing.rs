//! What the tests of this crate share.

use std::collections::BTreeMap;

use legation_hcl::{Decode, decode, parse};
use legation_proto::Node;

use crate::DEFAULT_SIDECAR_PORTS;
use crate::registry::{Edit, Owner, Record, Registry};

pub(crate) fn node() -> Node {
    let id = "00000000-0000-4000-8000-000000000001".into();
    Node { name: "edge".into(), id, address: "127.0.0.1".into(), ..Node::default() }
}

/// Decodes HCL or JSON.
pub(crate) fn read<T: Decode>(text: &str) -> T {
    decode(&parse("f", text.as_bytes()).unwrap()).unwrap().value
}

/// A registry as it starts with this config file and these records.
pub(crate) fn restored(config: &str, stored: &BTreeMap<Owner, Record>) -> Edit {
    let mut edit = Edit::new(Registry::new(node().name, DEFAULT_SIDECAR_PORTS));
    edit.restore(read(config), stored).unwrap();
    edit
}

pub(crate) fn configured(config: &str) -> Edit {
    restored(config, &BTreeMap::new())
}

/// What the disk would hold after this edit.
pub(crate) fn records(edit: &Edit) -> BTreeMap<Owner, Record> {
    edit.owners.iter().filter_map(|owner| Some((owner.clone(), edit.registry.record(owner)?))).collect()
}
