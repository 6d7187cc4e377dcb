//! Says whom a call is meant for, so that whoever else is found at that address refuses it.

use legation_link::Peer;
use prost::Message;
use tonic::{Request, Status, metadata::MetadataValue, service::Interceptor};

use crate::{
    ServerId,
    history::{History, Kinship},
    storage::Identity,
    wire::pb,
};

const HEADER: &str = "legation-envelope-bin";

/// Puts an envelope on each call of a client.
#[derive(Clone)]
pub(crate) struct Stamp(pb::Envelope);

impl Stamp {
    pub(super) fn new(from: &Identity, to: Option<ServerId>) -> Self {
        Self(pb::Envelope { datacenter: from.datacenter.clone(), to: to.map_or(0, |id| id.0), history: from.history() })
    }
}

impl Interceptor for Stamp {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert_bin(HEADER, MetadataValue::from_bytes(&self.0.encode_to_vec()));
        Ok(request)
    }
}

/// Admits a call from any server of this datacenter.
pub(crate) fn from_neighbour<T>(own: &Identity, request: &Request<T>) -> Result<pb::Envelope, Status> {
    Peer::require_server(request)?;
    let bytes = request.metadata().get_bin(HEADER).and_then(|value| value.to_bytes().ok());
    let envelope = bytes.and_then(|bytes| pb::Envelope::decode(bytes).ok());
    let envelope = envelope.ok_or_else(|| Status::invalid_argument("the call has no envelope"))?;
    if envelope.datacenter != own.datacenter {
        let (own, other) = (&own.datacenter, &envelope.datacenter);
        return Err(Status::failed_precondition(format!("that server is in the datacenter {own:?}, not {other:?}")));
    }
    Ok(envelope)
}

/// Admits a call that is addressed to this server, from one whose history does not conflict. Returns that history.
pub(crate) fn from_peer<T>(own: &Identity, request: &Request<T>) -> Result<Option<History>, Status> {
    let envelope = from_neighbour(own, request)?;
    if envelope.to != own.id.0 {
        let (own, wanted) = (own.id, ServerId(envelope.to));
        return Err(Status::failed_precondition(format!("the server at that address is {own}, not {wanted}")));
    }
    match Kinship::of(envelope.history, own.history()) {
        Kinship::Compatible => Ok(envelope.history),
        _ => Err(other_history()),
    }
}

/// Admits a call that may change Raft's state. The first one binds a blank server to the caller's history.
pub(crate) fn from_member<T>(own: &Identity, request: &Request<T>) -> Result<(), Status> {
    let history = from_peer(own, request)?.ok_or_else(other_history)?;
    match own.adopt(history) {
        Ok(true) => Ok(()),
        Ok(false) => Err(other_history()),
        Err(error) => {
            tracing::error!("cannot join the cluster: {error}");
            Err(Status::unavailable(error.to_string()))
        }
    }
}

fn other_history() -> Status {
    Status::failed_precondition("that server's log has another history")
}
