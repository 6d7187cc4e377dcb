//! The way in: who connects, whose connections are cut, and which requests arrive.
//!
//! A caller's Envoy passes bytes, so the callee's gets each request just as the test wrote it.

mod jwt;
mod web;

use legation_proto::Protocol;
use legation_resources::mesh::IntentionAction::{self, Allow, Deny, Unspecified};
use legation_resources::mesh::intentions::{Party, Verdict};
use legation_resources::mesh::request::HttpRequest;
use legation_resources::mesh::{
    HeaderMatch, HttpPermission, IntentionPermission, IntentionSource, MeshHttp, MeshIncomingHttp, RequestNormalization,
};

use self::web::{Client, mirror};
use crate::harness::{Connection, application, ask, eventually};
use crate::mesh::{Authority, Workload};

const UNDISTURBED: &str = "update_rejected|listener_modified|listener_in_place_updated";

fn party(text: &str) -> Party {
    Party::parse(text, &None).unwrap()
}

fn sources(rules: &[(&str, IntentionAction)]) -> Vec<IntentionSource> {
    Vec::from_iter(rules.iter().map(|&(text, action)| {
        let Party { partition, namespace, name, .. } = party(text);
        IntentionSource { partition, namespace, name, action: action.into(), ..Default::default() }
    }))
}

fn permitting(permissions: Vec<IntentionPermission>) -> Vec<IntentionSource> {
    vec![IntentionSource { permissions, ..sources(&[("web", Unspecified)]).remove(0) }]
}

fn permission(action: IntentionAction, http: HttpPermission) -> IntentionPermission {
    IntentionPermission { action: action.into(), http: Some(http), jwt: None }
}

fn under(prefix: &str) -> HttpPermission {
    HttpPermission { path_prefix: prefix.into(), ..Default::default() }
}

async fn caller(name: &str, of: &Workload, authority: &Authority) -> Workload {
    let mut caller = Workload::start(name, &["api"], authority).await;
    caller.route_to(vec![of.endpoint(1)]).await;
    caller
}

/// `api`, which speaks HTTP and answers with the request that it got, and `web`.
async fn http_pair(authority: &Authority) -> (Workload, Workload) {
    let mut api =
        Workload::start_with("api", &[], authority, |api| api.defaults.service.set_protocol(Protocol::Http)).await;
    api.proxy().local_service_port = mirror().await.port().into();
    api.publish().await;
    let web = caller("web", &api, authority).await;
    eventually("web reaches api", async || Client::open(web.upstream(0)).await.get("/", &[]).await == 200).await;
    (api, web)
}

#[tokio::test]
async fn namesakes_in_other_namespaces_and_partitions_are_other_callers_in_the_handshake() {
    let authority = Authority::new("root");
    let mut api = Workload::start("api", &[], &authority).await;
    api.proxy().local_service_port = application(b"!").await.port().into();
    let mut web = caller("web", &api, &authority).await;
    let upstream = web.upstream(0);
    let policies = [
        (false, vec![("team/Web", Allow)], vec![]),
        (false, vec![("team/*", Allow), ("east/*/*", Allow)], vec![]),
        (false, vec![("team/web", Deny), ("east/team/*", Deny)], vec![("*/*", Allow), ("east/*/*", Allow)]),
        (true, vec![("*", Deny), ("east/team/web", Deny)], vec![("web", Allow)]),
    ];
    for caller in ["web", "team/web", "east/default/web", "east/team/web"].map(party) {
        web.pose_as(&caller, &authority).await;
        for (default_allow, named, everywhere) in &policies {
            api.intentions.default_allow = *default_allow;
            (api.intentions.named.sources, api.intentions.everywhere.sources) = (sources(named), sources(everywhere));
            api.publish().await;
            let allowed = api.intentions.decide(&caller.tenancy(), &caller.name).verdict == Verdict::Allow;
            let case = format!("{caller} under {named:?}");
            let agrees = async || {
                let mut connection = Connection::open(upstream).await.unwrap();
                connection.listen().await.is_some() == allowed && connection.ask().await.is_some() == allowed
            };
            eventually(&case, agrees).await;
        }
    }
    assert_eq!(api.envoy.stat(UNDISTURBED).await, 0);
}

#[tokio::test]
async fn denying_a_caller_that_was_allowed_by_name_cuts_its_connections_and_no_others() {
    let authority = Authority::new("root");
    let mut api = Workload::start("api", &[], &authority).await;
    api.intentions.named.sources = sources(&[("web", Allow), ("batch", Allow), ("*", Allow)]);
    api.publish().await;
    let mut client = caller("web", &api, &authority).await;
    let mut open = Vec::new();
    for name in ["web", "batch", "team/web", "cron"] {
        client.pose_as(&party(name), &authority).await;
        eventually("it is served", async || ask(client.upstream(0)).await.is_some()).await;
        open.push(Connection::open(client.upstream(0)).await.unwrap());
        assert!(open.last_mut().unwrap().ask().await.is_some());
    }
    let open = tokio::sync::Mutex::new(open);

    for (rules, default_allow, survivors) in [
        // Another intention allows each of them now.
        (vec![("*", Allow)], false, [true, true, true, true]),
        (vec![("web", Deny)], true, [false, true, true, true]),
        // `cron` came in by a wildcard, so its connection outlives its denial.
        (vec![("cron", Deny)], false, [false, false, true, true]),
    ] {
        (api.intentions.named.sources, api.intentions.default_allow) = (sources(&rules), default_allow);
        api.publish().await;
        let are_as_expected = async || {
            let mut alive = Vec::new();
            for connection in open.lock().await.iter_mut() {
                alive.push(connection.ask().await.is_some());
            }
            alive == survivors
        };
        eventually(&format!("{survivors:?} live under {rules:?}"), are_as_expected).await;
    }
    assert_eq!(api.envoy.stat(UNDISTURBED).await, 0);
}

#[tokio::test]
async fn each_request_on_one_connection_is_judged_by_the_intentions_of_the_moment() {
    let authority = Authority::new("root");
    let (mut api, web) = http_pair(&authority).await;
    let client = Client::open(web.upstream(0)).await;
    for (rules, status) in [
        (vec![("Web", Deny)], 403),
        (vec![("team/web", Deny), ("east/*/*", Deny)], 200),
        (vec![("team/web", Allow), ("*/*", Deny)], 403),
        (vec![("*", Allow), ("*/*", Deny)], 200),
    ] {
        api.intentions.named.sources = sources(&rules);
        api.publish().await;
        eventually(&format!("{status} under {rules:?}"), async || client.get("/", &[]).await == status).await;
    }

    let test = |adjust: fn(&mut HeaderMatch), prefix| {
        let mut header = HeaderMatch { name: "X-Team".into(), ..Default::default() };
        adjust(&mut header);
        permission(Deny, HttpPermission { header: vec![header], ..under(prefix) })
    };
    let mut permissions = vec![
        permission(Allow, HttpPermission { path_exact: "/secret/door".into(), ..Default::default() }),
        permission(Deny, under("/secret")),
        permission(Deny, HttpPermission { path_regex: r"/v\d{1,200}".into(), ..Default::default() }),
        test(|it| it.present = true, "/a"),
        test(|it| (it.present, it.invert) = (true, true), "/b"),
        test(|it| (it.exact, it.invert) = ("red".into(), true), "/c"),
        test(|it| (it.prefix, it.ignore_case) = ("RE".into(), true), "/d"),
        test(|it| it.suffix = "ed".into(), "/e"),
        test(|it| it.contains = ",".into(), "/f"),
        test(|it| (it.regex, it.ignore_case) = ("r.d".into(), true), "/g"),
        permission(Allow, HttpPermission { methods: vec!["GET".into(), "PUT".into()], ..Default::default() }),
    ];
    let filler = (permissions.len()..IntentionSource::MAX_PERMISSIONS).map(|n| ([Allow, Deny][n % 2], format!("/{n}")));
    permissions.extend(filler.map(|(action, prefix)| permission(action, under(&prefix))));
    (api.intentions.named.sources, api.intentions.default_allow) = (permitting(permissions), false);
    api.publish().await;
    eventually("the permissions hold", async || client.get("/secret", &[]).await == 403).await;
    let paths =
        ["/secret/door?a", "/secret/a", "/v12", "/v1/a", "/a", "/b", "/c", "/d", "/e", "/f", "/g", "/254", "/255"];
    for (method, path) in paths.into_iter().flat_map(|path| [("GET", path), ("POST", path)]) {
        for teams in [&[][..], &["red"], &["RED"], &["red", "blue"]] {
            let headers = Vec::from_iter(teams.iter().map(|&team| ("x-team".to_owned(), team.to_owned())));
            let request = HttpRequest { method: method.into(), path: path.into(), headers, ..Default::default() };
            let allowed = api.intentions.decide_request(&None, "web", &request).allowed;
            assert_eq!(client.send(&request).await.0, if allowed { 200 } else { 403 }, "{request:?}");
        }
    }
    assert_eq!(api.envoy.stat(UNDISTURBED).await, 0);
}

#[tokio::test]
async fn the_mesh_entry_says_how_requests_are_normalised_and_whether_they_name_their_caller() {
    let authority = Authority::new("root");
    let (mut api, web) = http_pair(&authority).await;
    api.intentions.named.sources = permitting(vec![permission(Deny, under("/secret"))]);
    api.publish().await;
    let probe = async || {
        let client = Client::open(web.upstream(0)).await;
        let forged = client.seen("/", &[("x-forwarded-client-cert", "URI=forged"), ("a_b", "c")]).await;
        let named = forged.lines().find_map(|line| line.strip_prefix("x-forwarded-client-cert: "));
        let named = named.map(|all| all.starts_with("URI=forged,") && all.ends_with("/ns/default/dc/dc1/svc/web"));
        let mut statuses = Vec::new();
        for path in ["/open/../secret", "//secret", "/%2fsecret"] {
            statuses.push(client.get(path, &[]).await);
        }
        (named, forged.contains("a_b"), statuses)
    };
    eventually("the defaults hold", async || probe().await == (Some(true), true, vec![403, 200, 200])).await;

    let request_normalization = Some(RequestNormalization {
        insecure_disable_path_normalization: true,
        merge_slashes: true,
        path_with_escaped_slashes_action: "UNESCAPE_AND_FORWARD".into(),
        headers_with_underscores_action: "DROP_HEADER".into(),
    });
    let incoming = Some(MeshIncomingHttp { request_normalization });
    api.defaults.mesh.http = Some(MeshHttp { sanitize_x_forwarded_client_cert: true, incoming });
    api.publish().await;
    eventually("the entry holds", async || probe().await == (None, false, vec![200, 403, 403])).await;
}
