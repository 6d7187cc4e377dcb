//! What the tests of this crate share.

use std::collections::BTreeMap;

use legation_hcl::{Decode, decode, parse};
use legation_proto::Node;

use crate::definition::{CheckKind, Probe};
use crate::registry::{Edit, Owner, Record, Registry};
use crate::{CheckDefinition, CheckSettings, DEFAULT_SIDECAR_PORTS, Scripts};

pub(crate) fn node() -> Node {
    let id = "00000000-0000-4000-8000-000000000001".into();
    Node { name: "edge".into(), id, address: "127.0.0.1".into(), ..Node::default() }
}

/// Decodes HCL or JSON.
pub(crate) fn read<T: Decode>(text: &str) -> T {
    decode(&parse("f", text.as_bytes()).unwrap()).unwrap().value
}

/// The probe of a check with these keys.
pub(crate) fn probe(keys: &str) -> Probe {
    let check: CheckDefinition = read(&format!(r#"name = "c" {keys}"#));
    let CheckKind::Probe(probe) = check.kind else { panic!("not a probe") };
    probe
}

/// The default settings, with scripts allowed.
pub(crate) fn settings() -> CheckSettings {
    CheckSettings { scripts: Scripts::FromAnywhere, ..CheckSettings::default() }
}

/// A registry as it starts with this config file and these records.
pub(crate) fn restored(config: &str, stored: &BTreeMap<Owner, Record>) -> Edit {
    let mut edit = Edit::new(Registry::new(node().name, DEFAULT_SIDECAR_PORTS, settings()));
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
