//! A peering token as text, and the calls that its holder makes.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use legation_link::{Channel, Dialer};
use legation_proto::{
    PeerIdentity, PeerProof, PeerRoute, PeeringToken, Refusal, names::peering_server_name,
    peering_client::PeeringClient,
};
use prost::Message;
use tonic::{Request, metadata::MetadataValue};

use crate::{
    dialling::{self, Way},
    server::Server,
};

const FORMAT: u32 = 1;
const PROOF_METADATA: &str = "peer-proof-bin";
/// Room for the largest instance that a cluster can hold.
pub(super) const MESSAGE_BYTES: usize = 2 * legation_proto::limits::CHANGE_BYTES;

pub(super) fn write(identity: PeerIdentity, route: PeerRoute, secret: Bytes) -> String {
    BASE64_STANDARD
        .encode(PeeringToken { format: FORMAT, identity: Some(identity), route: Some(route), secret }.encode_to_vec())
}

/// Takes a token that was wrapped or indented on its way. No message here quotes it.
pub(super) fn read(text: &str) -> Result<(PeerIdentity, PeerRoute, Bytes), Refusal> {
    let bare = String::from_iter(text.chars().filter(|c| !c.is_whitespace() && *c != '\u{feff}'));
    match BASE64_STANDARD.decode(bare).ok().and_then(|bytes| PeeringToken::decode(&bytes[..]).ok()) {
        Some(PeeringToken { format: FORMAT, identity: Some(identity), route: Some(route), secret })
            if !secret.is_empty() =>
        {
            Ok((identity, route, secret))
        }
        Some(PeeringToken { format, .. }) if format > FORMAT => {
            Err(Refusal::invalid("the peering token is from a later release: upgrade this cluster"))
        }
        _ => Err(Refusal::invalid("the peering token is damaged, or is not one that a Legation cluster made")),
    }
}

pub(super) fn proven<T>(message: T, remote: &PeerIdentity, secret: &Bytes) -> Request<T> {
    let (mut request, proof) =
        (Request::new(message), PeerProof { callee: Some(remote.clone()), secret: secret.clone() });
    request.metadata_mut().insert_bin(PROOF_METADATA, MetadataValue::from_bytes(&proof.encode_to_vec()));
    request
}

pub(super) fn proof_of<T>(request: &Request<T>) -> Option<PeerProof> {
    PeerProof::decode(request.metadata().get_bin(PROOF_METADATA)?.to_bytes().ok()?).ok()
}

/// Makes a call on the first of a peer's servers that will take it.
pub(super) async fn call<T, F>(
    server: &Server,
    remote: &PeerIdentity,
    route: &PeerRoute,
    call: impl Fn(PeeringClient<Channel>) -> F,
) -> Result<T, Refusal>
where
    F: Future<Output = Result<T, Refusal>>,
{
    let dialer = Dialer::for_guest(route.ca_pins.iter().filter_map(|pin| pin.parse().ok()).collect());
    let name = peering_server_name(&remote.datacenter, &remote.trust_domain);
    let way = |address| if route.through_gateways { Way::Through(address, name.clone()) } else { Way::Direct(address) };
    let ways = route.addresses.iter().filter_map(|address| address.parse().ok()).map(way).collect();
    let greet = |channel| call(PeeringClient::new(channel).max_decoding_message_size(MESSAGE_BYTES));
    dialling::first(&dialer.with_source(server.peers.source), ways, greet).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1, with a secret that opens nothing.
    const FIXTURE: &str = include_str!("../../fixtures/peering-token-v1");

    #[test]
    fn a_token_of_format_1_is_read_however_it_was_wrapped() {
        let wrapped = format!("\u{feff}  {}\r\n  {}\r\n", &FIXTURE[..20], &FIXTURE[20..]);
        let (identity, route, secret) = read(&wrapped).unwrap();
        assert_eq!([&identity.id, &identity.trust_domain, &identity.datacenter], ["id", "west.consul", "west"]);
        assert_eq!(
            (&route.addresses[0][..], route.through_gateways, &secret[..]),
            ("gateway.test:8443", true, &b"not a secret"[..])
        );
        assert_eq!(write(identity, route, secret), FIXTURE.trim());
    }

    #[test]
    fn a_token_of_a_later_format_says_to_upgrade() {
        let later =
            BASE64_STANDARD.encode(PeeringToken { format: FORMAT + 1, ..PeeringToken::default() }.encode_to_vec());
        assert!(read(&later).unwrap_err().message.ends_with("upgrade this cluster"));
    }
}
