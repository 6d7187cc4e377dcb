//! The generated filters decide as the evaluator does, in a model of Envoy that panics at all that it does not know.

mod model;

use std::sync::LazyLock;

use legation_proto::{CaRoots, PeerIdentity};
use legation_resources::mesh::intentions::{Breadth, Intentions, Party, Verdict};
use legation_resources::mesh::request::HttpRequest;
use legation_resources::mesh::{
    HeaderMatch, HttpPermission, IntentionAction, IntentionPermission, IntentionSource, JwtRequirement, RequiredClaim,
    RequiredProvider, ServiceIntentions,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::{option, test_runner::RngSeed};

use super::{connections, requests};
use crate::Peer;
use crate::generate::callers::{Callers, Realms};

static ROOTS: LazyLock<CaRoots> = LazyLock::new(|| roots("dc1"));
static REALMS: LazyLock<Realms> =
    LazyLock::new(|| Realms { own: &ROOTS, partition: "default".into(), peers: Default::default() });

const NAMES: [&str; 8] = ["web", "WEB", "w.b", "(web|db)", "x/svc/web", "Über", "über", "%c3%bcber"];
/// Partitions and namespaces, some of them named like the parts of an id.
const TENANCIES: [(&str, &str); 5] = [("", ""), ("", "default2"), ("", "dc"), ("ns", ""), ("ns", "svc")];
const PROVIDERS: [&str; 2] = ["okta", "dex"];
const WORDS: [&str; 4] = ["a", "A", "ab", "b"];

fn roots(datacenter: &str) -> CaRoots {
    CaRoots { trust_domain: "1234.consul".into(), datacenter: datacenter.into(), ..Default::default() }
}

fn callers() -> impl Iterator<Item = Party> {
    TENANCIES.into_iter().flat_map(|(partition, namespace)| NAMES.map(|name| Party::of(partition, namespace, name)))
}

fn id(caller: &Party) -> String {
    roots("Elsewhere").spiffe_id(caller.tenancy().as_ref(), &caller.name)
}

fn action() -> impl Strategy<Value = i32> {
    select(&[IntentionAction::Allow, IntentionAction::Deny][..]).prop_map(i32::from)
}

fn word() -> impl Strategy<Value = String> {
    select(&WORDS[..]).prop_map(String::from)
}

fn jwt() -> impl Strategy<Value = Option<JwtRequirement>> {
    let claim = (vec(word(), 1..3), word()).prop_map(|(path, value)| RequiredClaim { path, value });
    let provider = (select(&PROVIDERS[..]), vec(claim, 0..2))
        .prop_map(|(name, verify_claims)| RequiredProvider { name: name.to_uppercase(), verify_claims });
    option::weighted(0.25, vec(provider, 0..3).prop_map(|providers| JwtRequirement { providers }))
}

fn header() -> impl Strategy<Value = HeaderMatch> {
    (word(), 0..6, word(), any::<(bool, bool)>()).prop_map(|(name, kind, text, (invert, ignore_case))| {
        let mut header = HeaderMatch { name, invert, ignore_case, ..Default::default() };
        match kind {
            0 => header.exact = text,
            1 => header.prefix = text,
            2 => header.suffix = text,
            3 => header.contains = text,
            4 => header.regex = text + "b?",
            _ => header.present = true,
        }
        header
    })
}

fn permission() -> impl Strategy<Value = IntentionPermission> {
    let methods = subsequence(vec!["GET".to_owned(), "PUT".to_owned()], 0..=2);
    let http = (0..4, word(), vec(header(), 0..2), methods).prop_map(|(kind, word, header, methods)| {
        let path = |wanted| if kind == wanted { format!("/{word}") } else { String::new() };
        HttpPermission {
            path_exact: path(0),
            path_prefix: path(1),
            path_regex: path(2).replace('b', "."),
            header,
            methods,
        }
    });
    (action(), http, jwt()).prop_map(|(action, http, jwt)| IntentionPermission { action, http: Some(http), jwt })
}

fn entry() -> impl Strategy<Value = ServiceIntentions> {
    let breadth = prop_oneof![3 => Just(Breadth::Service), 2 => select(&Breadth::ALL[..])];
    let party = (select(Vec::from_iter(callers())), breadth).prop_map(|(caller, breadth)| caller.widened(breadth));
    let says = prop_oneof![
        action().prop_map(|action| (action, Vec::new())),
        vec(permission(), 1..7).prop_map(|permissions| (0, permissions)),
    ];
    let source = (party, says).prop_map(|(Party { partition, namespace, name, .. }, (action, permissions))| {
        IntentionSource { partition, namespace, name, action, permissions, ..Default::default() }
    });
    (vec(source, 0..7), jwt()).prop_map(|(sources, jwt)| ServiceIntentions { sources, jwt, members: Vec::new() })
}

fn intentions() -> impl Strategy<Value = Intentions> {
    ([entry(), entry(), entry()], any::<bool>()).prop_map(|(entries, allow)| Intentions::new(entries, allow))
}

fn request() -> impl Strategy<Value = HttpRequest> {
    let jwts =
        btree_map(select(&PROVIDERS[..]).prop_map(String::from), btree_map(vec(word(), 1..3), word(), 0..9), 0..3);
    (select(&["GET", "PUT", "POST"][..]), word(), select(&["", "?a", "/b"][..]), vec((word(), word()), 0..4), jwts)
        .prop_map(|(method, word, end, headers, jwts)| HttpRequest {
            method: method.into(),
            path: format!("/{word}{end}"),
            headers,
            jwts,
        })
}

fn allows(intentions: &Intentions, caller: &Party) -> bool {
    intentions.decide(&caller.tenancy(), &caller.name).verdict == Verdict::Allow
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_new_connection_is_judged_as_the_evaluator_does(intentions in intentions()) {
        let settled = Callers::new(&intentions, &REALMS);
        let filter = model::Network::new(&connections::filter("", &settled), &connections::runtime(connections::runtime_keys("", &settled)));
        let handshake = model::Handshake::new(settled.matchers());
        for caller in callers() {
            prop_assert_eq!(filter.admits(&id(&caller)), allows(&intentions, &caller), "{}", caller);
            prop_assert_eq!(handshake.admits(&id(&caller)), allows(&intentions, &caller), "{}", caller);
        }
    }

    #[test]
    fn an_open_connection_is_cut_just_when_its_caller_was_named_and_is_now_denied(
        before in intentions(), after in intentions(),
    ) {
        let [born, now] = [&before, &after].map(|intentions| Callers::new(intentions, &REALMS));
        let filter = model::Network::new(&connections::filter("", &born), &connections::runtime(connections::runtime_keys("", &now)));
        for caller in callers().filter(|caller| allows(&before, caller)) {
            let intention = before.decide(&caller.tenancy(), &caller.name).intention;
            let was_named = intention.is_some_and(|it| it.source.breadth() == Breadth::Service);
            prop_assert_eq!(filter.admits(&id(&caller)), !was_named || allows(&after, &caller), "{}", caller);
        }
    }

    #[test]
    fn a_request_is_judged_as_the_evaluator_does(intentions in intentions(), requests in vec(request(), 6)) {
        let filter = model::Http::new(&requests::filter("", &intentions, &REALMS));
        for caller in callers() {
            for request in &requests {
                let ruling = intentions.decide_request(&caller.tenancy(), &caller.name, request);
                prop_assert_eq!(filter.admits(&id(&caller), request), ruling.allowed, "{} {:?}", caller, request);
            }
        }
    }
}

#[test]
fn the_longest_list_of_permissions_nests_within_what_protobuf_decodes() {
    let permission = |n: usize| IntentionPermission {
        action: [IntentionAction::Allow, IntentionAction::Deny][n % 2].into(),
        http: Some(HttpPermission { path_exact: format!("/{n}"), ..Default::default() }),
        jwt: None,
    };
    let permissions = (0..IntentionSource::MAX_PERMISSIONS).map(permission).collect();
    let sources = vec![IntentionSource { name: "web".into(), permissions, ..Default::default() }];
    let intentions =
        Intentions { named: ServiceIntentions { sources, jwt: None, members: Vec::new() }, ..Default::default() };
    let filter = model::Http::new(&requests::filter("", &intentions, &REALMS));
    for n in 0..IntentionSource::MAX_PERMISSIONS {
        let request = HttpRequest { path: format!("/{n}"), ..Default::default() };
        assert_eq!(filter.admits(&id(&Party::of("", "", "web")), &request), n % 2 == 0);
    }
}

fn peer(trust_domain: &str) -> Peer {
    let identity = PeerIdentity { trust_domain: trust_domain.into(), ..Default::default() };
    Peer { identity, root_pems: Vec::new() }
}

#[test]
fn a_peer_speaks_for_its_own_services_alone_and_only_while_it_is_one() {
    let (east, west) = (peer("east.consul"), peer("west.consul"));
    let realms = Realms { own: &ROOTS, partition: "default".into(), peers: [("east", &east), ("west", &west)].into() };
    let filter = model::Http::new(&requests::filter("", &Intentions::new(Default::default(), true), &realms));
    let admits = |domains: &[&str]| {
        let ids = Vec::from_iter(domains.iter().map(|domain| CaRoots::naming(domain, "dc1").spiffe_id(None, "web")));
        filter.admits(&ids.join(" "), &HttpRequest::default())
    };
    let known = ["1234.consul", "east.consul", "west.consul"];
    for (first, second) in known.into_iter().flat_map(|first| known.map(|second| (first, second))) {
        assert_eq!(admits(&[first, second]), first == second, "{first} and {second}");
    }
    assert!(!admits(&["former.consul"]));
}
