//! SWIM among the servers, by foca. Its packets travel as calls on the link, so they pass wherever Raft's do.

use std::{collections::BTreeMap, num::NonZero, sync::Arc, time::Duration};

use bytes::Bytes;
use foca::{AccumulatingRuntime, Foca, NoCustomBroadcast, PeriodicParams, PostcardCodec, Timer};
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{Member, Roster};
use crate::{
    net::{Peers, Target},
    wire::pb,
};

const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// A packet that is not delivered by then is lost, as a datagram would be.
const SEND_TIMEOUT: Duration = Duration::from_millis(500);

/// Packets beyond this many in flight are dropped.
const MAX_SENDS: usize = 256;

type Protocol = Foca<Member, PostcardCodec, StdRng, NoCustomBroadcast>;
type Effects = AccumulatingRuntime<Member>;

pub(crate) struct Gossip {
    /// Random for each run of the process.
    pub boot: u64,
    state: Mutex<(Protocol, Effects)>,
    roster: watch::Sender<Roster>,
    has_effects: Notify,
    peers: Arc<Peers>,
}

impl Gossip {
    pub(crate) fn new(own: Member, peers: Arc<Peers>) -> Self {
        let roster = watch::Sender::new(Roster::from([(own.id, own.clone())]));
        let protocol = Foca::new(own, config(), rand::make_rng(), PostcardCodec);
        let state = Mutex::new((protocol, Effects::new()));
        Self { boot: rand::random(), state, roster, has_effects: Notify::new(), peers }
    }

    pub(crate) fn roster(&self) -> watch::Receiver<Roster> {
        self.roster.subscribe()
    }

    pub(crate) fn receive(&self, packet: &[u8]) {
        self.step(|protocol, effects| protocol.handle_data(packet, effects));
    }

    /// Takes in a server that has just been spoken to. The announcement fetches the members that it knows, and lets
    /// either side learn that the other has written it off.
    pub(super) fn introduce(&self, member: Member) {
        self.step(|protocol, effects| {
            protocol.apply_many([foca::Member::alive(member.clone())].into_iter(), true, &mut *effects)?;
            protocol.announce(member, effects)
        });
    }

    /// Tells the others, who would otherwise take seconds to notice.
    pub(super) async fn leave(&self) {
        let mut farewells = Effects::new();
        let _ = self.state.lock().0.leave_cluster(&mut farewells);
        join_all(std::iter::from_fn(|| farewells.to_send()).map(|(to, packet)| self.send(to, packet))).await;
    }

    /// Sends the packets and keeps the timers that the protocol asks for.
    pub(crate) async fn run(&self) {
        let mut timers = BTreeMap::<(Instant, u64), Timer<Member>>::new();
        let (mut sends, mut serial) = (FuturesUnordered::new(), 0);
        loop {
            {
                let effects = &mut self.state.lock().1;
                while let Some((after, timer)) = effects.to_schedule() {
                    serial += 1;
                    timers.insert((Instant::now() + after, serial), timer);
                }
                while let Some((to, packet)) = effects.to_send() {
                    if sends.len() < MAX_SENDS {
                        sends.push(self.send(to, packet));
                    }
                }
            }
            let due = timers.keys().next().map_or_else(|| Instant::now() + PROBE_PERIOD, |(at, _)| *at);
            tokio::select! {
                () = self.has_effects.notified() => {}
                Some(()) = sends.next() => {}
                () = sleep_until(due) => {
                    if let Some((_, timer)) = timers.pop_first() {
                        self.step(|protocol, effects| protocol.handle_timer(timer, effects));
                    }
                }
            }
        }
    }

    async fn send(&self, to: Member, data: Bytes) {
        let target = Target::new(to.id, to.node.address);
        let call = self.peers.call(target, |mut client| async move { client.gossip(pb::Packet { data }).await });
        let _ = timeout(SEND_TIMEOUT, call).await;
    }

    fn step(&self, event: impl FnOnce(&mut Protocol, &mut Effects) -> Result<(), foca::Error>) {
        let (protocol, effects) = &mut *self.state.lock();
        if let Err(error) = event(protocol, effects) {
            tracing::debug!("gossip: {error}");
        }
        // The roster is read off the protocol whole, which makes its notifications redundant.
        while effects.to_notify().is_some() {}
        let members = protocol.iter_members().map(foca::Member::id).chain([protocol.identity()]);
        let new: Roster = members.map(|member| (member.id, member.clone())).collect();
        self.roster.send_if_modified(|old| {
            log_changes(old, &new, "a server is up");
            log_changes(&new, old, "a server is down");
            std::mem::replace(old, new) != *old
        });
        self.has_effects.notify_one();
    }
}

/// Logs the members that only `with` has.
fn log_changes(without: &Roster, with: &Roster, what: &str) {
    for Member { id, node, .. } in with.values().filter(|member| !without.contains_key(&member.id)) {
        tracing::info!(name = node.name, address = %node.address, %id, "{what}");
    }
}

/// A silent server is declared down after about five seconds.
fn config() -> foca::Config {
    const THREE: NonZero<usize> = NonZero::new(3).unwrap();
    foca::Config {
        probe_period: PROBE_PERIOD,
        probe_rtt: SEND_TIMEOUT,
        suspect_to_down_after: Duration::from_secs(3),
        remove_down_after: Some(Duration::from_secs(600)),
        // A call has no MTU, and a packet's header alone may hold three names.
        max_packet_size: const { NonZero::new(32 << 10).unwrap() },
        notify_down_members: true,
        periodic_gossip: Some(PeriodicParams { frequency: Duration::from_millis(200), num_members: THREE }),
        ..foca::Config::simple()
    }
}
