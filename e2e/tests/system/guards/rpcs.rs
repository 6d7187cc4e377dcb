//! Every RPC of every `.proto` file, and who may call it. The link's own tests show that a caller with no
//! certificate reaches only enrolment.

use std::collections::BTreeSet;
use std::path::Path;

use legation_e2e::Cluster;
use legation_link::Channel;
use legation_proto::{All, Credential, acl::CREDENTIAL_METADATA};
use prost::Message;
use tonic::{Code, Request, metadata::MetadataValue};

use super::{in_project, token_with};
use crate::secrets::node_limits::enrolled;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    /// A join secret or a JWT in the request, which `secrets` and `login` try.
    Voucher,
    Node,
    /// The caller's own certificate in the request, which the link's tests try.
    Renewer,
    Server,
    /// A peering's secret, which `clusters` tries.
    Peer,
    /// A node's certificate, and `acl:write`.
    Management,
    /// It is a dataplane's, and `resource_api` tries each method with each token.
    Dataplane,
    /// Only the link's own tests serve it.
    Unserved,
}

const SERVICES: &[(&str, &str, Guard)] = &[
    ("link.v1.Enrolment", "Enrol", Guard::Voucher),
    ("link.v1.Renewal", "Renew", Guard::Renewer),
    ("v1.Feed", "Open", Guard::Node),
    ("v1.Backup", "Save Restore", Guard::Management),
    ("v1.Inquiries", "Forward", Guard::Server),
    ("v1.Presence", "Report", Guard::Server),
    ("v1.Federation", "Meet Gossip Forward Delegate Replication", Guard::Server),
    ("v1.Peering", "Redeem Exchange", Guard::Peer),
    ("v1.Custody", "Describe ResetAdminToken", Guard::Server),
    ("consensus.v1.Consensus", "Ping Hello Probe Gossip Append PreVote RequestVote InstallSnapshot", Guard::Server),
    ("consensus.v1.Consensus", "TransferLeader Propose ReadIndex Operate", Guard::Server),
    ("resource.v1.ResourceService", "Read Write WriteStatus List ListByOwner Delete WatchList", Guard::Dataplane),
    ("link.probe.Probe", "Identify Echo", Guard::Unserved),
];

fn table() -> impl Iterator<Item = (String, Guard)> {
    SERVICES.iter().flat_map(|&(service, methods, guard)| {
        methods.split(' ').map(move |method| (format!("/legation.{service}/{method}"), guard))
    })
}

fn declared_in(path: &Path, rpcs: &mut BTreeSet<String>) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| declared_in(&entry.unwrap().path(), rpcs));
    }
    let text = path.extension().is_some_and(|it| it == "proto").then(|| std::fs::read_to_string(path).unwrap());
    let (mut package, mut service) = ("", "");
    for line in text.iter().flat_map(|text| text.lines()) {
        match Vec::from_iter(line.trim().split([' ', '(', ';']))[..] {
            ["package", name, ..] => package = name,
            ["service", name, ..] => service = name,
            ["rpc", name, ..] => _ = rpcs.insert(format!("/{package}.{service}/{name}")),
            _ => {}
        }
    }
}

#[test]
fn the_table_has_every_rpc() {
    let mut declared = BTreeSet::new();
    ["proto", "server", "dataplane", "xds"].iter().for_each(|folder| declared_in(&in_project(folder), &mut declared));
    assert_eq!(declared, table().map(|(rpc, _)| rpc).collect());
}

/// Whether a call with an empty request is turned away for who makes it.
async fn is_denied(channel: &Channel, rpc: &str, token: &str) -> bool {
    let (mut client, mut request) = (tonic::client::Grpc::new(channel.clone()), Request::new(All {}));
    let credential = MetadataValue::from_bytes(&Credential::token(token).encode_to_vec());
    request.metadata_mut().insert_bin(CREDENTIAL_METADATA, credential);
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<All, All>::default();
    let refusal = client.server_streaming(request, rpc.parse().unwrap(), codec).await.err();
    refusal.is_some_and(|status| [Code::PermissionDenied, Code::Unauthenticated].contains(&status.code()))
}

#[tokio::test]
async fn every_rpc_of_a_server_takes_what_the_table_says_and_no_less() {
    let cluster = Cluster::secure(1);
    let (edge, right) = (cluster.dataplane().start(), cluster.admin_token());
    let wrong = token_with(&edge.http().with_token(&right), r#"acl = "read" operator = "write""#).0;
    let node = enrolled(&cluster, "server1").await.1;
    for (rpc, guard) in
        table().filter(|(_, guard)| ![Guard::Voucher, Guard::Dataplane, Guard::Unserved].contains(guard))
    {
        let mut denied = Vec::new();
        for token in ["", &wrong, &right] {
            denied.push(is_denied(&node, &rpc, token).await);
        }
        let expected = match guard {
            Guard::Node => [false; 3],
            Guard::Management => [true, true, false],
            _ => [true; 3],
        };
        assert_eq!(denied, expected, "{rpc} with a node's certificate");
    }
}
