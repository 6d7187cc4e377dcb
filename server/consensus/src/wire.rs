//! Conversions between openraft's types and their protobuf forms, for the network and the disk alike.

use std::{collections::BTreeMap, io};

use openraft::raft::{
    AppendEntriesRequest, StreamAppendError, StreamAppendResult, TransferLeaderRequest, VoteRequest, VoteResponse,
};

use self::pb::{append_reply::Outcome, payload::Kind};
use crate::types::{Command, Entry, LeaderId, LogId, Membership, Node, Payload, ServerId, Types, Vote};

#[allow(unreachable_pub, clippy::all, reason = "generated")]
pub(crate) mod pb {
    include!(concat!(env!("OUT_DIR"), "/legation.consensus.v1.rs"));
}

/// A message that decodes, but lacks something that this release needs.
#[derive(Debug, thiserror::Error)]
#[error("missing or unknown {0}, perhaps written by a newer release")]
pub(crate) struct Malformed(pub &'static str);

impl From<Malformed> for io::Error {
    fn from(error: Malformed) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// A type with a protobuf form.
pub(crate) trait Wire: Sized {
    type Message: prost::Message + Default;

    fn to_wire(&self) -> Self::Message;

    fn from_wire(message: Self::Message) -> Result<Self, Malformed>;

    fn required(message: Option<Self::Message>, field: &'static str) -> Result<Self, Malformed> {
        Self::from_wire(message.ok_or(Malformed(field))?)
    }

    fn optional(message: Option<Self::Message>) -> Result<Option<Self>, Malformed> {
        message.map(Self::from_wire).transpose()
    }
}

impl Wire for LogId {
    type Message = pb::LogId;

    fn to_wire(&self) -> pb::LogId {
        pb::LogId { term: self.leader_id.term, leader: self.leader_id.node_id.0, index: self.index }
    }

    fn from_wire(id: pb::LogId) -> Result<Self, Malformed> {
        Ok(Self::new(LeaderId { term: id.term, node_id: ServerId(id.leader) }, id.index))
    }
}

impl Wire for Vote {
    type Message = pb::Vote;

    fn to_wire(&self) -> pb::Vote {
        pb::Vote { term: self.leader_id.term, candidate: self.leader_id.node_id.0, committed: self.committed }
    }

    fn from_wire(vote: pb::Vote) -> Result<Self, Malformed> {
        let leader_id = LeaderId { term: vote.term, node_id: ServerId(vote.candidate) };
        Ok(Self { leader_id, committed: vote.committed })
    }
}

impl Wire for Node {
    type Message = pb::Node;

    fn to_wire(&self) -> pb::Node {
        pb::Node {
            name: self.name.clone(),
            address: self.address.to_string(),
            version: self.version,
            release: self.release.clone(),
        }
    }

    fn from_wire(node: pb::Node) -> Result<Self, Malformed> {
        let address = node.address.parse().map_err(|_| Malformed("form of address"))?;
        Ok(Self { name: node.name, address, version: node.version, release: node.release })
    }
}

impl Wire for Membership {
    type Message = pb::Membership;

    fn to_wire(&self) -> pb::Membership {
        let sets = self.get_joint_config().iter();
        pb::Membership {
            voters: sets.map(|ids| pb::membership::Voters { ids: ids.iter().map(|id| id.0).collect() }).collect(),
            nodes: self.nodes().map(|(id, node)| (id.0, node.to_wire())).collect(),
        }
    }

    fn from_wire(membership: pb::Membership) -> Result<Self, Malformed> {
        let voters = membership.voters.into_iter().map(|set| set.ids.into_iter().map(ServerId).collect()).collect();
        let nodes = membership.nodes.into_iter().map(|(id, node)| Ok((ServerId(id), Node::from_wire(node)?)));
        Self::new(voters, nodes.collect::<Result<BTreeMap<_, _>, Malformed>>()?).map_err(|_| Malformed("voter"))
    }
}

impl Wire for Payload {
    type Message = pb::Payload;

    fn to_wire(&self) -> pb::Payload {
        let kind = match self {
            Self::Blank => Kind::Blank(pb::Empty {}),
            Self::Normal(Command::Machine(command)) => Kind::Command(command.clone()),
            Self::Normal(Command::Autopilot(change)) => Kind::Autopilot(*change),
            Self::Membership(membership) => Kind::Membership(membership.to_wire()),
        };
        pb::Payload { kind: Some(kind) }
    }

    fn from_wire(payload: pb::Payload) -> Result<Self, Malformed> {
        Ok(match payload.kind.ok_or(Malformed("kind of log entry"))? {
            Kind::Blank(_) => Self::Blank,
            Kind::Command(command) => Self::Normal(Command::Machine(command)),
            Kind::Autopilot(change) => Self::Normal(Command::Autopilot(change)),
            Kind::Membership(membership) => Self::Membership(Membership::from_wire(membership)?),
        })
    }
}

impl Wire for Entry {
    type Message = pb::Entry;

    fn to_wire(&self) -> pb::Entry {
        pb::Entry { id: Some(self.log_id.to_wire()), payload: Some(self.payload.to_wire()) }
    }

    fn from_wire(entry: pb::Entry) -> Result<Self, Malformed> {
        Ok(Self { log_id: Wire::required(entry.id, "log id")?, payload: Wire::required(entry.payload, "payload")? })
    }
}

impl Wire for AppendEntriesRequest<Types> {
    type Message = pb::AppendRequest;

    fn to_wire(&self) -> pb::AppendRequest {
        pb::AppendRequest {
            vote: Some(self.vote.to_wire()),
            previous: self.prev_log_id.as_ref().map(Wire::to_wire),
            entries: self.entries.iter().map(Wire::to_wire).collect(),
            committed: self.leader_commit.as_ref().map(Wire::to_wire),
            quorum_age_micros: None,
        }
    }

    fn from_wire(request: pb::AppendRequest) -> Result<Self, Malformed> {
        Ok(Self {
            vote: Wire::required(request.vote, "vote")?,
            prev_log_id: Wire::optional(request.previous)?,
            entries: request.entries.into_iter().map(Wire::from_wire).collect::<Result<_, _>>()?,
            leader_commit: Wire::optional(request.committed)?,
        })
    }
}

impl Wire for StreamAppendResult<Types> {
    type Message = pb::AppendReply;

    fn to_wire(&self) -> pb::AppendReply {
        let outcome = match self {
            Ok(last) => Outcome::Accepted(pb::append_reply::Accepted { last: last.as_ref().map(Wire::to_wire) }),
            Err(StreamAppendError::Conflict(id)) => Outcome::Conflict(id.to_wire()),
            Err(StreamAppendError::HigherVote(vote)) => Outcome::HigherVote(vote.to_wire()),
        };
        pb::AppendReply { outcome: Some(outcome) }
    }

    fn from_wire(reply: pb::AppendReply) -> Result<Self, Malformed> {
        Ok(match reply.outcome.ok_or(Malformed("outcome"))? {
            Outcome::Accepted(accepted) => Ok(Wire::optional(accepted.last)?),
            Outcome::Conflict(id) => Err(StreamAppendError::Conflict(Wire::from_wire(id)?)),
            Outcome::HigherVote(vote) => Err(StreamAppendError::HigherVote(Wire::from_wire(vote)?)),
        })
    }
}

impl Wire for VoteRequest<Types> {
    type Message = pb::VoteRequest;

    fn to_wire(&self) -> pb::VoteRequest {
        pb::VoteRequest {
            vote: Some(self.vote.to_wire()),
            last: self.last_log_id.as_ref().map(Wire::to_wire),
            leadership_transfer: self.leadership_transfer,
        }
    }

    fn from_wire(request: pb::VoteRequest) -> Result<Self, Malformed> {
        Ok(Self {
            vote: Wire::required(request.vote, "vote")?,
            last_log_id: Wire::optional(request.last)?,
            leadership_transfer: request.leadership_transfer,
        })
    }
}

impl Wire for VoteResponse<Types> {
    type Message = pb::VoteReply;

    fn to_wire(&self) -> pb::VoteReply {
        let last = self.last_log_id.as_ref().map(Wire::to_wire);
        pb::VoteReply { vote: Some(self.vote.to_wire()), last, granted: self.vote_granted }
    }

    fn from_wire(reply: pb::VoteReply) -> Result<Self, Malformed> {
        Ok(Self::new(Vote::required(reply.vote, "vote")?, Wire::optional(reply.last)?, reply.granted))
    }
}

impl Wire for TransferLeaderRequest<Types> {
    type Message = pb::TransferRequest;

    fn to_wire(&self) -> pb::TransferRequest {
        let last = self.last_log_id().map(Wire::to_wire);
        pb::TransferRequest { from: Some(self.from_leader().to_wire()), to: self.to_node_id().0, last }
    }

    fn from_wire(request: pb::TransferRequest) -> Result<Self, Malformed> {
        Ok(Self::new(Wire::required(request.from, "vote")?, ServerId(request.to), Wire::optional(request.last)?))
    }
}
