use super::*;
use crate::{
    Access::{self, Deny, Read, Write},
    AclMode, Pattern, Permissions, Resource, Rule,
    Subject::{self, Acl, Intention, Key, Mesh, Node, Operator, Service},
    Tenancy,
};

/// A name that ends in `*` is a prefix.
fn pattern(name: &str) -> Option<Pattern> {
    Some(name.strip_suffix('*').map_or_else(|| Pattern::exact(name), Pattern::prefix))
}

fn rule(subject: Subject, name: &str, access: Access) -> Rule {
    Rule { subject: subject.into(), access: access.into(), name: pattern(name), ..Rule::default() }
}

fn in_mode(mode: AclMode, rules: impl Into<Vec<Rule>>) -> Authorizer {
    let token = Resource { name: "1234".into(), expires_unix_millis: 50, ..Resource::default() };
    Authorizer::new(&Permissions { mode: mode.into(), rules: rules.into(), token: Some(token), imported: Vec::new() })
}

fn holding(rules: impl Into<Vec<Rule>>) -> Authorizer {
    in_mode(AclMode::Deny, rules)
}

fn widest(authorizer: &Authorizer, subject: Subject, name: &str) -> Access {
    [Write, Read].into_iter().find(|&access| authorizer.allows(subject.at(access).of(name))).unwrap_or(Deny)
}

#[test]
fn an_exact_rule_beats_a_prefix_and_a_longer_prefix_a_shorter_one() {
    let keys = holding([rule(Key, "a/*", Read), rule(Key, "a/b/*", Write), rule(Key, "a/b/c", Deny)]);
    let found = ["a/x", "a/b/x", "a/b/c", "a/b/cd", "A/x", "b"].map(|key| widest(&keys, Key, key));
    assert_eq!(found, [Read, Write, Deny, Write, Deny, Deny]);
}

#[test]
fn of_rules_with_one_pattern_deny_wins_and_then_the_widest() {
    let rules = [rule(Key, "a", Read), rule(Key, "a", Write), rule(Key, "b", Write), rule(Key, "b", Deny)];
    assert_eq!(["a", "b"].map(|key| widest(&holding(rules.clone()), Key, key)), [Write, Deny]);
}

#[test]
fn no_spelling_of_a_service_gets_round_its_rule() {
    let services = holding([rule(Service, "*", Write), rule(Service, "Db", Deny), rule(Service, "über*", Read)]);
    assert_eq!(["db", "DB", "Überall"].map(|name| widest(&services, Service, name)), [Deny, Deny, Read]);
}

#[test]
fn a_tree_needs_every_rule_under_it_and_any_name_needs_one() {
    let keys = holding([rule(Key, "a/*", Write), rule(Key, "a/b/c", Read)]);
    assert_eq!(["a/", "a/b", "a/c", ""].map(|tree| keys.allows(Key.write().under(tree))), [false, false, true, false]);
    assert!(keys.allows(Key.write().of_any()) && !keys.allows(Service.read().of_any()));
}

#[test]
fn a_service_rule_implies_reading_its_intentions_and_no_more() {
    let rules = [rule(Service, "*", Write), rule(Service, "db", Read), rule(Intention, "db", Write)];
    assert_eq!(["web", "db"].map(|name| widest(&holding(rules.clone()), Intention, name)), [Read, Write]);
}

#[test]
fn the_mesh_follows_the_operator_unless_it_has_a_rule() {
    assert!(holding([rule(Operator, "*", Write)]).allows(Mesh.write()));
    assert!(!holding([rule(Operator, "*", Write), rule(Mesh, "*", Read)]).allows(Mesh.write()));
}

#[test]
fn allowing_by_default_stops_short_of_rules_and_of_acls_themselves() {
    let open = in_mode(AclMode::Allow, [rule(Key, "secret/*", Deny)]);
    let allowed = [Key.write().of("a"), Key.read().of("secret/a"), Key.write().under(""), Acl.read(), Mesh.write()];
    assert_eq!(allowed.map(|permission| open.allows(permission)), [true, false, false, false, true]);
}

#[test]
fn a_rule_stays_in_its_namespace_unless_its_subject_has_none() {
    let within = |namespace, rule| Rule { namespace: pattern(namespace), ..rule };
    let rules = [
        rule(Key, "own", Write),
        within("*", rule(Key, "*", Read)),
        within("team", rule(Key, "*", Write)),
        rule(Node, "*", Read),
    ];
    let tenancy = |partition: &str, namespace: &str| {
        Some(Tenancy { partition: partition.into(), namespace: namespace.into(), ..Tenancy::default() })
    };
    let places = [None, tenancy("", "Team"), tenancy("", "other"), tenancy("east", "team")];
    let allowed = |permission: Permission<'static>| {
        places.each_ref().map(|place| holding(rules.clone()).allows(permission.within(place)))
    };
    assert_eq!(allowed(Key.write().of("own")), [true, true, false, false]);
    assert_eq!(allowed(Key.read().of("any")), [true, true, true, false]);
    assert_eq!(allowed(Node.read().of("any")), [true, true, true, false]);
}

#[test]
fn a_refusal_names_the_token_and_what_it_lacks() {
    assert_eq!(
        holding([]).require(Service.write().of("web")).unwrap_err().message,
        r#"Permission denied: token with AccessorID '1234' lacks permission 'service:write' on "web""#
    );
    assert_eq!([49, 50].map(|now| holding([]).require_unexpired(now)), [Ok(()), Err(unknown_token())]);
}
