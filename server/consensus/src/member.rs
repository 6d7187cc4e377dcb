//! What servers tell each other about themselves.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::{
    Config, ServerId, Swimmer,
    history::History,
    next_generation,
    server::Shared,
    types::Node,
    wire::{Malformed, Wire, pb},
};

/// The servers that gossip holds to be alive, this one included.
pub(crate) type Roster = BTreeMap<ServerId, Member>;

/// A server's identity in gossip. It travels as protobuf inside foca's packets, so that it can gain fields.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(into = "Vec<u8>", try_from = "Vec<u8>")]
pub(crate) struct Member {
    pub id: ServerId,
    pub node: Node,
    pub bootstrap_expect: u32,
    pub generation: u64,
}

impl Member {
    pub(crate) fn new(id: ServerId, config: &Config) -> Self {
        Self { id, node: config.node(), bootstrap_expect: config.bootstrap_expect, generation: next_generation(0) }
    }
}

impl Swimmer for Member {
    fn log(&self, is_up: bool) {
        let Self { id, node, .. } = self;
        tracing::info!(name = node.name, address = %node.address, %id, "a server is {}", if is_up { "up" } else { "down" });
    }
}

/// Nothing else changes within a generation, and an older release may have relayed it without some fields.
impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.generation) == (other.id, other.generation)
    }
}

impl Eq for Member {}

impl foca::Identity for Member {
    /// By id, so that a server which moves is the same member and a wiped one is not.
    type Addr = ServerId;

    fn renew(&self) -> Option<Self> {
        Some(Self { generation: next_generation(self.generation), ..self.clone() })
    }

    fn addr(&self) -> ServerId {
        self.id
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.generation > other.generation
    }
}

impl Wire for Member {
    type Message = pb::Member;

    fn to_wire(&self) -> pb::Member {
        let Self { id, node, bootstrap_expect, generation } = self;
        pb::Member {
            id: id.0,
            node: Some(node.to_wire()),
            generation: *generation,
            bootstrap_expect: *bootstrap_expect,
        }
    }

    fn from_wire(pb::Member { id, node, generation, bootstrap_expect }: pb::Member) -> Result<Self, Malformed> {
        Ok(Self { id: ServerId(id), node: Wire::required(node, "node")?, bootstrap_expect, generation })
    }
}

impl From<Member> for Vec<u8> {
    fn from(member: Member) -> Self {
        member.to_wire().encode_to_vec()
    }
}

impl TryFrom<Vec<u8>> for Member {
    type Error = Malformed;

    fn try_from(bytes: Vec<u8>) -> Result<Self, Malformed> {
        Self::required(Message::decode(bytes.as_slice()).ok(), "member")
    }
}

/// What a server says of itself when it greets another, or is greeted.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub member: Member,
    pub boot: u64,
    pub history: Option<History>,
    pub sees: BTreeSet<ServerId>,
}

impl Card {
    pub(crate) fn of(server: &Shared) -> Self {
        let roster = server.gossip.roster().borrow().clone();
        Self {
            member: roster[&server.id].clone(),
            boot: server.gossip.boot,
            history: server.storage.identity.history(),
            sees: roster.into_keys().collect(),
        }
    }
}

impl Wire for Card {
    type Message = pb::Card;

    fn to_wire(&self) -> pb::Card {
        let sees = self.sees.iter().map(|id| id.0).collect();
        pb::Card { member: Some(self.member.to_wire()), boot: self.boot, history: self.history, sees }
    }

    fn from_wire(card: pb::Card) -> Result<Self, Malformed> {
        let sees = card.sees.into_iter().map(ServerId).collect();
        Ok(Self { member: Wire::required(card.member, "member")?, boot: card.boot, history: card.history, sees })
    }
}
