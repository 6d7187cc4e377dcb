//! The connections to the federation's other servers, dialled on demand, directly or through mesh gateways.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use legation_link::{Channel, Dialer, ServerName};
use legation_proto::{Refusal, RefusalCode, WanMember, federation_client::FederationClient, names::wan_server_name};
use legation_store::Store;
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::{Response, Status};

use super::{Federation, state};
use crate::dialling::{self, Way};

/// Within a dataplane's own deadline, so that it hears which datacenter did not answer.
const CALL_DEADLINE: Duration = Duration::from_secs(6);
/// How long a failed dial is remembered, so that its callers do not each dial again.
const REST: Duration = Duration::from_millis(250);
/// Room for the largest results of a change.
const REPLY_BYTES: usize = 2 * legation_proto::limits::RESULT_BYTES;

pub(super) type Client = FederationClient<Channel>;

/// A datacenter, and the id of one of its servers unless any will do.
type End = (String, Option<String>);
type Dial = Shared<BoxFuture<'static, Result<Channel, (Refusal, Instant)>>>;

pub(super) struct Lines {
    dialer: Dialer,
    dials: Mutex<HashMap<End, Dial>>,
}

impl Lines {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, dials: Mutex::default() }
    }

    /// Has the next call to a datacenter look for another of its servers.
    pub(super) fn drop_line_to(&self, datacenter: &str) {
        self.dials.lock().remove(&(datacenter.into(), None));
    }

    /// Connects, and swaps introductions. The other end refuses a server that does not belong.
    pub(super) fn meet(
        &self,
        own: WanMember,
        ways: Vec<Way>,
    ) -> impl Future<Output = Result<(Channel, WanMember), Refusal>> + use<> {
        let dialer = self.dialer.clone();
        async move { dialling::first(&dialer, ways, |channel| introduce(channel, own.clone())).await }
    }
}

async fn introduce(channel: Channel, own: WanMember) -> Result<(Channel, WanMember), Refusal> {
    let other = FederationClient::new(channel.clone()).meet(own).await?;
    Ok((channel, other.into_inner()))
}

impl Federation {
    /// Calls any server of a datacenter.
    pub(super) async fn call<T, F>(
        &self,
        store: &Store,
        datacenter: &str,
        call: impl FnOnce(Client) -> F,
    ) -> Result<T, Refusal>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let calling = async {
            let client = FederationClient::new(self.line_to(store, datacenter).await?);
            Ok(call(client.max_decoding_message_size(REPLY_BYTES)).await?.into_inner())
        };
        let silence = |_| Err(Refusal::unavailable(format!("no answer in {CALL_DEADLINE:?}")));
        match timeout(CALL_DEADLINE, calling).await.unwrap_or_else(silence) {
            Err(refusal) if refusal.code() == RefusalCode::Unavailable => {
                Err(Refusal::out_of_reach(datacenter, &refusal))
            }
            answer => answer,
        }
    }

    pub(super) async fn line_to(&self, store: &Store, datacenter: &str) -> Result<Channel, Refusal> {
        self.line(store, (datacenter.into(), None), || {
            let listed = state::of(store, datacenter).unwrap_or_default().servers;
            let alive = Vec::from_iter(self.pool.roster().borrow().values().map(|member| member.0.clone()));
            let servers = alive.into_iter().chain(listed).filter(|server| server.datacenter == datacenter);
            servers.filter_map(|server| server.address.parse().ok()).collect()
        })
        .await
    }

    pub(super) async fn line_to_member(&self, store: &Store, member: &WanMember) -> Result<Channel, Refusal> {
        self.line(store, (member.datacenter.clone(), Some(member.id.clone())), || {
            member.address.parse().into_iter().collect()
        })
        .await
    }

    async fn line(
        &self,
        store: &Store,
        end: End,
        addresses: impl FnOnce() -> Vec<ServerName>,
    ) -> Result<Channel, Refusal> {
        let dial = {
            let mut dials = self.lines.dials.lock();
            dials.retain(|_, dial| match dial.peek() {
                Some(Ok(channel)) => !channel.is_closed(),
                Some(Err((_, failed_at))) => failed_at.elapsed() < REST,
                None => true,
            });
            dials.entry(end).or_insert_with_key(|end| self.dial(store, end.clone(), addresses())).clone()
        };
        dial.await.map_err(|(refusal, _)| refusal)
    }

    /// It is a task of its own, because a handshake can take longer than the packet that asked for it will wait.
    fn dial(&self, store: &Store, (datacenter, id): End, addresses: Vec<ServerName>) -> Dial {
        let (name, gateways) = (wan_server_name(&datacenter, id.as_deref()), self.gateways_of(store, &datacenter));
        let through = gateways.into_iter().map(|gateway| Way::Through(gateway, name.clone())).collect();
        // Networks may overlap, so whoever answers at an address must say who it is.
        let is_meant =
            move |other: &WanMember| other.datacenter == datacenter && id.as_ref().is_none_or(|id| *id == other.id);
        let [through, direct] = [through, addresses.into_iter().map(Way::Direct).collect()]
            .map(|ways: Vec<Way>| (!ways.is_empty()).then(|| self.lines.meet(self.card(), ways)));
        let dialling = async move {
            let mut fault = None;
            for attempt in through.into_iter().chain(direct) {
                match attempt.await {
                    Ok((channel, other)) if is_meant(&other) => return Ok(channel),
                    Ok((_, other)) => {
                        fault.get_or_insert(Refusal::unavailable(format!("{} answered in its place", other.name)))
                    }
                    Err(refusal) => fault.get_or_insert(refusal),
                };
            }
            Err((fault.unwrap_or_else(|| Refusal::unavailable("none of its servers is known yet")), Instant::now()))
        };
        let dial = dialling.boxed().shared();
        tokio::spawn(dial.clone());
        dial
    }

    fn gateways_of(&self, store: &Store, datacenter: &str) -> Vec<ServerName> {
        let state = state::of(store, datacenter).filter(|_| datacenter != self.own.datacenter).unwrap_or_default();
        let listed = state.gateways_for_servers().filter_map(|gateway| gateway.wan_address().to_string().parse().ok());
        listed.chain(self.config.primary_gateways.iter().filter(|_| datacenter == self.primary()).cloned()).collect()
    }
}
