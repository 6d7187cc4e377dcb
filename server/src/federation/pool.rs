//! The gossip pool of every datacenter's servers: who is alive, and how far off each datacenter is.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::join_all;
use legation_consensus::{Swimmer, next_generation};
use legation_proto::{Bearer, Refusal, Subject, WanMember, WanMembers, WanPacket, federation_client::FederationClient};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{sleep, timeout};

use super::{Federation, PROBE_PERIOD, state};
use crate::{acl, dialling::Way, server::Server};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// Round trips that differ by less count as the same, so that the order of the datacenters holds still.
const DISTANCE_STEP: Duration = Duration::from_millis(5);

/// The shortest round trip to each datacenter so far.
type Distances = Mutex<BTreeMap<String, Duration>>;

/// It travels as protobuf inside foca's packets, so that it can gain fields.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(into = "Vec<u8>", try_from = "Vec<u8>")]
pub(super) struct Member(pub(super) WanMember);

pub(super) async fn run_forever(server: &Server, federation: &Federation) {
    let distances = Distances::default();
    let timed = async |to: Member, packet| {
        let started = Instant::now();
        send(server, federation, &to.0, packet).await?;
        let mut distances = distances.lock();
        let shortest = distances.entry(to.0.datacenter).or_insert(Duration::MAX);
        *shortest = started.elapsed().min(*shortest);
        Some(())
    };
    tokio::join!(
        federation.pool.run(timed),
        greet_forever(server, federation),
        rank_forever(server, federation, &distances)
    );
}

pub(super) async fn leave(server: &Server, federation: &Federation) {
    federation.pool.leave(async |to: Member, packet| send(server, federation, &to.0, packet).await).await;
}

async fn send(server: &Server, federation: &Federation, to: &WanMember, data: Bytes) -> Option<()> {
    let line = federation.line_to_member(&server.store(), to).await.ok()?;
    FederationClient::new(line).gossip(WanPacket { data }).await.ok().map(drop)
}

/// The servers whose names the caller may read.
pub(crate) fn members(server: &Server, bearer: &Bearer) -> WanMembers {
    let grant = server.store().grant(bearer);
    let (mut alive, mut failed) = match &server.federation {
        Some(it) => (it.pool.roster().borrow().values().map(|member| member.0.clone()).collect(), unheard(server, it)),
        None => state::own_servers(server).into_iter().partition(|member| state::is_alive(server, member)),
    };
    for members in [&mut alive, &mut failed] {
        Vec::retain(members, |member: &WanMember| grant.require(Subject::Node.read().of(&member.name)).is_ok());
    }
    WanMembers { alive, failed }
}

/// The servers that the federation's states and this cluster list, and that gossip does not hear.
fn unheard(server: &Server, federation: &Federation) -> Vec<WanMember> {
    let store = server.store();
    let others =
        state::all(&store).filter(|(name, _)| *name != federation.own.datacenter).flat_map(|(_, it)| it.servers);
    let roster = federation.pool.roster().borrow().clone();
    others.chain(state::own_servers(server)).filter(|member| !roster.contains_key(&member.id)).collect()
}

/// Greets whoever is known of and not heard. That is how a server joins, and how a partition heals.
async fn greet_forever(server: &Server, federation: &Federation) {
    let (mut pause, mut known) = (FIRST_PAUSE, BTreeSet::new());
    loop {
        let troubles = BTreeSet::from_iter(greet(server, federation).await);
        troubles.difference(&known).for_each(|it| tracing::warn!("cannot join the federation's {it}; still trying"));
        known = troubles;
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

async fn greet(server: &Server, federation: &Federation) -> Vec<String> {
    let (store, roster) = (server.store(), federation.pool.roster().borrow().clone());
    let meet = async |line: Result<_, Refusal>| {
        let mut client = FederationClient::new(line?);
        let met = timeout(PROBE_PERIOD, client.meet(federation.card())).await;
        federation.admit(server, met.map_err(|_| Refusal::unavailable("no answer"))??.into_inner())
    };
    let trouble =
        |whom: String, outcome: Result<(), Refusal>| outcome.err().map(|refusal| format!("{whom}: {refusal}"));
    let listed = unheard(server, federation).into_iter().map(async |member| {
        trouble(
            format!("server {}.{}", member.name, member.datacenter),
            meet(federation.line_to_member(&store, &member).await).await,
        )
    });
    let is_new = |seed: &&legation_link::ServerName| roster.values().all(|it| it.0.address != seed.to_string());
    let seeds = federation.config.join.iter().filter(is_new).map(async |seed| {
        let met = federation.lines.meet(federation.card(), vec![Way::Direct(seed.clone())]).await;
        trouble(format!("server at {seed}"), met.and_then(|(_, member)| federation.admit(server, member)))
    });
    let primary = async {
        let is_needed =
            !federation.config.primary_gateways.is_empty() && state::of(&store, federation.primary()).is_none();
        is_needed.then_some(())?;
        trouble("primary datacenter".into(), meet(federation.line_to(&store, federation.primary()).await).await)
    };
    let (listed, seeds, primary) = tokio::join!(join_all(listed), join_all(seeds), primary);
    listed.into_iter().chain(seeds).chain([primary]).flatten().collect()
}

/// Keeps the list of the other datacenters. One that has a state stays in it while it is out of reach.
async fn rank_forever(server: &Server, federation: &Federation, distances: &Distances) {
    let mut roster = federation.pool.roster();
    let states = server.published.watches.watch(&[state::TYPE_NAME]);
    loop {
        states.take();
        let mut names = BTreeSet::from_iter(state::all(&server.store()).map(|(name, _)| name));
        names.extend(roster.borrow_and_update().values().map(|member| member.0.datacenter.clone()));
        names.insert(federation.primary().into());
        names.remove(&federation.own.datacenter);
        let mut ranked = Vec::from_iter(names);
        ranked.sort_by_key(|name| {
            distances.lock().get(name).unwrap_or(&Duration::MAX).as_nanos() / DISTANCE_STEP.as_nanos()
        });
        federation.datacenters.send_if_modified(|old| std::mem::replace(old, ranked) != *old);
        tokio::select! {
            _ = roster.changed() => {}
            () = states.arrived() => {}
            () = sleep(PROBE_PERIOD) => {}
        }
    }
}

impl Federation {
    /// What this server says of itself, in its present generation.
    pub(super) fn card(&self) -> WanMember {
        self.pool.roster().borrow().get(&self.own.id).map_or(&self.own, |member| &member.0).clone()
    }

    /// Takes a server into the pool, or says why the two cannot be in one.
    pub(super) fn admit(&self, server: &Server, other: WanMember) -> Result<(), Refusal> {
        let (own, name) = (&self.own, format!("{}.{}", other.name, other.datacenter));
        let differ = |flag: &str, theirs: &str, ours: &str| {
            Err(Refusal::invalid(format!("{name} has {flag} {theirs}, and {}.{} has {ours}", own.name, own.datacenter)))
        };
        if other.primary_datacenter != own.primary_datacenter {
            return differ("--primary-datacenter", &other.primary_datacenter, &own.primary_datacenter);
        } else if other.acl_mode != own.acl_mode {
            return differ("--acl", acl::word(other.acl_mode()), acl::word(own.acl_mode()));
        } else if other.id == own.id {
            return Ok(());
        } else if other.datacenter == own.datacenter && state::own_servers(server).iter().all(|it| it.id != other.id) {
            return Err(Refusal::invalid(format!(
                "{name} is not one of this cluster's servers, and no other may have its datacenter's name"
            )));
        }
        self.pool.introduce(Member(other));
        Ok(())
    }
}

impl Swimmer for Member {
    fn log(&self, is_up: bool) {
        let WanMember { name, datacenter, address, .. } = &self.0;
        tracing::info!(
            name,
            datacenter,
            address,
            "a server of the federation is {}",
            if is_up { "up" } else { "down" }
        );
    }
}

impl foca::Identity for Member {
    type Addr = String;

    fn renew(&self) -> Option<Self> {
        Some(Self(WanMember { generation: next_generation(self.0.generation), ..self.0.clone() }))
    }

    fn addr(&self) -> String {
        self.0.id.clone()
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.0.generation > other.0.generation
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.id, self.0.generation) == (&other.0.id, other.0.generation)
    }
}

impl Eq for Member {}

impl From<Member> for Vec<u8> {
    fn from(member: Member) -> Self {
        member.0.encode_to_vec()
    }
}

impl TryFrom<Vec<u8>> for Member {
    type Error = prost::DecodeError;

    fn try_from(bytes: Vec<u8>) -> Result<Self, prost::DecodeError> {
        WanMember::decode(&bytes[..]).map(Self)
    }
}
