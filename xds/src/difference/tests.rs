use legation_resources::mesh::{IntentionAction, IntentionSource};

use super::*;
use crate::generate::tests::{set_endpoints, web};

fn after(before: &ConnectProxy, change: impl FnOnce(&mut ConnectProxy)) -> Difference {
    let mut changed = before.clone();
    change(&mut changed);
    Difference::between(&ConfigSnapshot::ConnectProxy(before.clone()), &ConfigSnapshot::ConnectProxy(changed))
}

#[test]
fn a_change_of_instances_is_one_resource_and_drains_nothing() {
    assert!(after(&web(), |web| web.index += 1).is_empty());
    let expected = Difference {
        before: vec!["db: db in dc1 is served by 127.0.0.2:21000".into()],
        after: vec!["db: db in dc1 is served by no healthy instance".into()],
        resources: vec![(Kind::Endpoints, "db.default.dc1.internal.td.consul".into(), Fate::Changed)],
        drains: Vec::new(),
    };
    assert_eq!(after(&web(), |web| set_endpoints(&mut web.upstreams[1], Vec::new())), expected);
}

#[test]
fn a_listener_drains_if_it_goes_or_its_chain_changes() {
    assert_eq!(
        after(&web(), |web| web.upstreams.truncate(1)).drains,
        ["connections to the listener upstream:127.0.0.1:9192"]
    );
    let http = after(&web(), |web| web.settings.protocol = legation_proto::Protocol::Http);
    assert_eq!(http.drains, ["connections to the listener public_listener:127.0.0.1:21000"]);
}

#[test]
fn only_a_caller_that_was_allowed_by_name_is_cut_off() {
    let source = |name: &str, action: IntentionAction| IntentionSource {
        name: name.into(),
        action: action.into(),
        ..Default::default()
    };
    let mut before = web();
    before.admission.intentions.named.sources =
        vec![source("cron", IntentionAction::Allow), source("*", IntentionAction::Allow)];
    let denied =
        after(&before, |web| web.admission.intentions.named.sources = vec![source("*", IntentionAction::Deny)]);
    assert_eq!((denied.drains, denied.after), (vec!["connections from cron".to_owned()], vec!["denies *".to_owned()]));
}
