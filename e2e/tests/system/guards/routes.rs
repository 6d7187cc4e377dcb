//! Tries each line of `routes.table`, which must have every route.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use legation_e2e::{Cluster, Http, Node, PATIENCE, port};
use serde_json::json;

use super::{in_project, token_with};

const PRIZE: &str = "prize";
const UNKNOWN: &str = "00000000-0000-4000-8000-00000000dead";
/// A wrong token reads all of these, and falls one step short of one permission that the right one has.
const SUBJECTS: [&str; 11] =
    ["acl", "agent", "event", "key", "keyring", "mesh", "node", "operator", "query", "service", "session"];

struct Line {
    route: &'static str,
    name: &'static str,
    body: &'static str,
    guard: &'static str,
    permissions: Vec<(&'static str, &'static str)>,
    status: Option<u16>,
}

fn table() -> Vec<Line> {
    let line = |text: &'static str| {
        let [route, name, body, guard] = Vec::from_iter(text.split('|').map(str::trim))[..] else { panic!("{text}") };
        let (guard, status) = guard.split_once(" => ").map_or((guard, None), |(guard, n)| (guard, n.parse().ok()));
        let mut words = guard.split(' ');
        let guard = words.next().unwrap();
        Line {
            route,
            name,
            body,
            guard,
            permissions: words.map(|word| word.split_once(':').unwrap()).collect(),
            status,
        }
    };
    include_str!("routes.table").lines().filter(|text| !text.is_empty() && !text.starts_with('#')).map(line).collect()
}

#[test]
fn the_table_has_every_route() {
    let source = std::fs::read_to_string(in_project("dataplane/src/http/routes.rs")).unwrap();
    let listed = source.split_once("= routes! {").unwrap().1.split_once("\n};").unwrap().0;
    let route = |line: &str| Vec::from_iter(line.split('"').map(str::trim)).get(..2).map(|parts| parts.join(" "));
    let served = BTreeSet::from_iter(listed.lines().filter_map(route));
    let tried = BTreeSet::from_iter(table().iter().map(|line| line.route.to_owned()));
    assert_eq!(Vec::from_iter(served.symmetric_difference(&tried)), [] as [&String; 0]);
}

#[test]
fn every_route_takes_what_the_table_says_and_no_less() {
    let cluster = Cluster::secure(1);
    let edge = cluster.dataplane_named(PRIZE).start();
    let admin = edge.http().with_token(&cluster.admin_token());
    let mut trial = Trial { edge: &edge, ids: prizes(&admin), admin, tokens: BTreeMap::new(), faults: Vec::new() };
    table().iter().for_each(|line| trial.run(line));
    assert!(trial.faults.is_empty(), "{}", trial.faults.join("\n"));
}

/// Makes what the table names by id.
fn prizes(admin: &Http) -> Vec<(&'static str, String)> {
    let key = rcgen::KeyPair::generate().unwrap().public_key_pem();
    let method = json!({ "Name": PRIZE, "Type": "jwt", "Config": { "JWTValidationPubKeys": [key] } });
    admin.put("/v1/acl/auth-method", &method).ok();
    let made = [
        ("<session>", "PUT", "/v1/session/create", json!({}), "ID"),
        ("<query>", "POST", "/v1/query", json!({ "Name": PRIZE, "Service": { "Service": "web" } }), "ID"),
        (
            "<intention>",
            "POST",
            "/v1/connect/intentions",
            json!({ "SourceName": PRIZE, "DestinationName": PRIZE, "Action": "allow" }),
            "ID",
        ),
        ("<policy>", "PUT", "/v1/acl/policy", json!({ "Name": PRIZE }), "ID"),
        ("<role>", "PUT", "/v1/acl/role", json!({ "Name": PRIZE }), "ID"),
        ("<token>", "PUT", "/v1/acl/token", json!({}), "AccessorID"),
        (
            "<rule>",
            "PUT",
            "/v1/acl/binding-rule",
            json!({ "AuthMethod": PRIZE, "BindType": "role", "BindName": "a" }),
            "ID",
        ),
    ];
    let ids = made.map(|(placeholder, method, path, body, key)| {
        (placeholder, admin.send(method, path, body.to_string()).json()[key].as_str().unwrap().to_owned())
    });
    ids.into_iter().chain([("<method>", method.to_string())]).collect()
}

fn rule(subject: &str, access: &str) -> String {
    match subject {
        "acl" | "operator" | "keyring" | "mesh" | "peering" => format!("{subject} = {access:?}\n"),
        "intention" => format!("service {PRIZE:?} {{ policy = \"read\" intentions = {access:?} }}\n"),
        _ => format!("{subject} {PRIZE:?} {{ policy = {access:?} }}\n"),
    }
}

struct Trial<'a> {
    edge: &'a Node,
    admin: Http,
    ids: Vec<(&'static str, String)>,
    /// By their rules.
    tokens: BTreeMap<String, String>,
    faults: Vec<String>,
}

impl Trial<'_> {
    fn run(&mut self, line: &Line) {
        let is_served = |status: u16| line.status.map_or(status < 300, |expected| status == expected);
        if line.guard == "open" {
            return self.expect(line, "no token", "", |status, _| is_served(status));
        }
        let is_kept_out = |subject: &str, status: u16, body: &str| match line.guard {
            // A transaction lists its refusals in a 409.
            "needs" => [403, 409].contains(&status) && body.contains(&format!("lacks permission '{subject}")),
            _ => status == 404 || status == 200 && !body.contains(PRIZE),
        };
        self.expect(line, "no token", "", |status, body| is_kept_out("", status, body));
        self.expect(line, "an unknown token", UNKNOWN, |status, body| (status, body) == (403, "ACL not found"));
        for &(lacking, access) in &line.permissions {
            let (reads, less) =
                (SUBJECTS.map(|subject| (subject, "read")), if access == "read" { "deny" } else { "read" });
            let wrong =
                self.token(reads.into_iter().chain(line.permissions.clone()).chain([(lacking, less)]).collect());
            self.expect(line, &format!("no {lacking}:{access}"), &wrong, |status, body| {
                is_kept_out(lacking, status, body)
            });
        }
        let right = self.token(line.permissions.iter().copied().collect());
        self.expect(line, "the right token", &right, |status, body| {
            is_served(status) && (line.guard == "needs" || body.contains(PRIZE))
        });
    }

    fn token(&mut self, permissions: BTreeMap<&str, &str>) -> String {
        let rules = String::from_iter(permissions.into_iter().map(|(subject, access)| rule(subject, access)));
        self.tokens.entry(rules).or_insert_with_key(|rules| token_with(&self.admin, rules).0).clone()
    }

    fn expect(&mut self, line: &Line, who: &str, token: &str, is_right: impl Fn(u16, &str) -> bool) {
        let fill = |text: &str| self.ids.iter().fold(text.to_owned(), |text, (name, id)| text.replace(name, id));
        let target = format!("{}{}", line.route.split('{').next().unwrap(), fill(line.name));
        let (status, body) = send(self.edge, &target, token, &fill(line.body));
        if !is_right(status, &body) {
            self.faults.push(format!("{target} with {who}: {status} {body:.200}"));
        }
    }
}

/// The status and the body or, of a stream, its first event.
fn send(edge: &Node, method_and_path: &str, token: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(edge.at(port::HTTP)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("{method_and_path} HTTP/1.0\r\nX-Consul-Token: {token}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut reader = BufReader::new(stream);
    let mut paragraph =
        || Vec::from_iter((&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    let head = paragraph();
    let status = head[0].split(' ').nth(1).unwrap().parse().unwrap();
    if head.iter().any(|header| header.ends_with("text/event-stream")) {
        return (status, paragraph().concat());
    }
    let mut body = Vec::new();
    if head.iter().any(|header| header.starts_with("Content-Length")) {
        reader.read_to_end(&mut body).unwrap();
    }
    (status, String::from_utf8_lossy(&body).into())
}
