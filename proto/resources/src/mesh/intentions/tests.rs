use legation_proto::{Problems, ResourceType};

use super::*;
use crate::mesh::{
    HeaderMatch, HttpPermission,
    IntentionAction::{Allow, Deny, Unspecified},
    IntentionPermission, RequiredClaim, RequiredProvider,
    request::HttpRequest,
};

fn party(text: &str) -> Party {
    Party::parse(text, &None).unwrap()
}

fn entry(sources: &[(&str, IntentionAction)]) -> ServiceIntentions {
    let source = |&(text, action): &(&str, IntentionAction)| {
        let Party { partition, namespace, name, .. } = party(text);
        IntentionSource { partition, namespace, name, action: action.into(), ..IntentionSource::default() }
    };
    ServiceIntentions { sources: sources.iter().map(source).collect(), jwt: None, members: Vec::new() }
}

fn permission(action: IntentionAction, http: HttpPermission) -> IntentionPermission {
    IntentionPermission { action: action.into(), http: Some(http), jwt: None }
}

fn under(prefix: &str) -> HttpPermission {
    HttpPermission { path_prefix: prefix.into(), ..HttpPermission::default() }
}

fn problems_of(mut entry: ServiceIntentions, name: &str) -> Vec<String> {
    let mut problems = Problems::default();
    entry.mutate();
    entry.validate(name, &mut problems);
    problems.into_messages()
}

#[test]
fn the_narrowest_destination_decides_and_then_the_narrowest_source() {
    let intentions = Intentions::new(
        [
            entry(&[("east/*/*", Allow), ("east/a/*", Deny), ("east/a/Web", Allow)]),
            entry(&[("east/b/web", Deny), ("west/*/*", Deny), ("west/a/*", Allow), ("west/a/web", Deny)]),
            entry(&[("*/*", Deny), ("a/*", Allow), ("a/web", Deny)]),
        ],
        true,
    );
    for (caller, expected) in [
        ("east/a/WEB", (Verdict::Allow, Some(9))),
        ("east/a/db", (Verdict::Deny, Some(8))),
        ("east/b/web", (Verdict::Allow, Some(7))),
        ("west/a/web", (Verdict::Deny, Some(6))),
        ("west/a/db", (Verdict::Allow, Some(5))),
        ("west/b/db", (Verdict::Deny, Some(4))),
        ("a/web", (Verdict::Deny, Some(3))),
        ("a/db", (Verdict::Allow, Some(2))),
        ("web", (Verdict::Deny, Some(1))),
        ("north/a/web", (Verdict::Allow, None)),
    ] {
        let caller = party(caller);
        let Decision { verdict, intention } = intentions.decide(&caller.tenancy(), &caller.name);
        assert_eq!((verdict, intention.map(|it| it.precedence())), expected, "{caller}");
    }
}

#[test]
fn the_first_permission_that_matches_decides_and_with_none_the_default() {
    let header = vec![HeaderMatch { name: "X-Team".into(), exact: "a".into(), invert: true, ..HeaderMatch::default() }];
    let mut named = entry(&[("web", Unspecified)]);
    named.sources[0].permissions = vec![
        permission(Deny, HttpPermission { path_exact: "/a/secret".into(), ..HttpPermission::default() }),
        permission(Deny, HttpPermission { header, ..under("/a") }),
        permission(Allow, HttpPermission { methods: vec!["GET".into()], ..under("/a") }),
    ];
    let intentions = Intentions { named, wildcard: entry(&[("*", Allow)]), ..Intentions::default() };
    assert_eq!(intentions.decide(&None, "web").verdict, Verdict::ByRequest);
    for (method, path, team, expected) in [
        ("GET", "/a/secret?x", None, (false, Some(0))),
        ("GET", "/a", Some("b"), (false, Some(1))),
        ("GET", "/a", Some("a"), (true, Some(2))),
        ("GET", "/a", None, (true, Some(2))),
        ("PUT", "/a", None, (false, None)),
    ] {
        let headers = Vec::from_iter(team.map(|team| ("x-team".into(), team.into())));
        let request = HttpRequest { method: method.into(), path: path.into(), headers, ..HttpRequest::default() };
        let ruling = intentions.decide_request(&None, "web", &request);
        assert_eq!((ruling.allowed, ruling.permission), expected, "{request:?}");
    }
}

#[test]
fn an_entrys_jwt_is_asked_of_its_sources_whatever_the_default() {
    let verify_claims = vec![RequiredClaim { path: vec!["role".into()], value: "admin".into() }];
    let jwt = Some(JwtRequirement { providers: vec![RequiredProvider { name: "Okta".into(), verify_claims }] });
    let named = ServiceIntentions { jwt, ..entry(&[("web", Allow)]) };
    let intentions = Intentions { named, default_allow: true, ..Intentions::default() };
    let is_allowed = |role: Option<&str>| {
        let jwts = BTreeMap::from_iter(role.map(|role| ("okta".into(), [(vec!["role".into()], role.into())].into())));
        intentions.decide_request(&None, "web", &HttpRequest { jwts, ..HttpRequest::default() }).allowed
    };
    assert_eq!([None, Some("guest"), Some("admin")].map(is_allowed), [false, false, true]);
}

#[test]
fn a_party_reads_back_as_it_is_shown() {
    for text in ["web", "*", "team/*", "*/*", "east/default/web", "default/default/a/b"] {
        assert_eq!(party(text).to_string(), text);
    }
    assert!(["", "*/web", "*/*/*", "a.b/web", "we*"].iter().all(|text| Party::parse(text, &None).is_err()));
}

#[test]
fn a_party_reads_back_from_its_spiffe_id() {
    let roots =
        legation_proto::CaRoots { trust_domain: "a.consul".into(), datacenter: "dc1".into(), ..Default::default() };
    let read_back = |it: &Party| Party::of_spiffe_id(&roots.spiffe_id(it.tenancy().as_ref(), &it.name));
    for named in ["web", "team/Web", "east/default/a/b c"].map(party) {
        assert_eq!(read_back(&named), Some(named));
    }
    assert_eq!(read_back(&party("*")), None);
    assert_eq!(Party::of_spiffe_id("spiffe://a.consul/ns/default/dc/dc1/svc/a/b"), None);
}

#[test]
fn every_fault_of_an_entry_is_listed() {
    let mut faulty = entry(&[("web", Allow), ("db", Unspecified), ("cron", Allow)]);
    faulty.sources[0].name = "a*".into();
    faulty.sources[2].permissions = vec![
        permission(Unspecified, HttpPermission { path_regex: "(".into(), ..under("v1") }),
        permission(Allow, HttpPermission { methods: vec!["get".into(), "FETCH".into()], ..HttpPermission::default() }),
        permission(Allow, HttpPermission::default()),
    ];
    let problems = problems_of(faulty, "*").join("\n");
    for expected in [
        r#"the source "a*" is partly a wildcard"#,
        r#"the source "db" needs an Action"#,
        r#"the source "cron" has both an Action and Permissions"#,
        "Permissions[0] needs an Action",
        "Permissions[0].HTTP takes only one of PathExact",
        "Permissions[0].HTTP.PathPrefix must start with /",
        "Permissions[0].HTTP.PathRegex",
        r#"Permissions[1].HTTP.Methods: "FETCH""#,
        "Permissions[2] needs something to match",
        "Permissions and JWT need a named destination",
    ] {
        assert!(problems.contains(expected), "{expected:?} is missing from:\n{problems}");
    }
    assert!(!problems.contains("GET\""), "{problems}");
}
