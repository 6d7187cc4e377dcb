//! SWIM, by foca, over whatever carries its packets. The servers of a cluster are one pool, and a federation another.

use std::{collections::BTreeMap, num::NonZero, time::Duration};

use bytes::Bytes;
use foca::{AccumulatingRuntime, Foca, Identity, NoCustomBroadcast, PeriodicParams, PostcardCodec, Timer};
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};

/// Packets beyond this many in flight are dropped.
const MAX_SENDS: usize = 256;

type Protocol<M> = Foca<M, PostcardCodec, StdRng, NoCustomBroadcast>;

/// A member of a pool.
pub trait Swimmer: Identity<Addr: Ord + Clone> + Serialize + DeserializeOwned {
    /// Logs that it has come up, or gone down.
    fn log(&self, is_up: bool);
}

/// One member's part in a pool.
pub struct Swim<M: Swimmer> {
    state: Mutex<(Protocol<M>, AccumulatingRuntime<M>)>,
    roster: watch::Sender<BTreeMap<M::Addr, M>>,
    has_effects: Notify,
    period: Duration,
}

impl<M: Swimmer> Swim<M> {
    /// A pool of one, which probes another member once in each `period`, and gives up on a silent one after five.
    pub fn new(own: M, period: Duration) -> Self {
        let roster = watch::Sender::new(BTreeMap::from([(own.addr(), own.clone())]));
        let protocol = Foca::new(own, config(period), rand::make_rng(), PostcardCodec);
        Self { state: Mutex::new((protocol, AccumulatingRuntime::new())), roster, has_effects: Notify::new(), period }
    }

    /// Those that are held to be alive, this one included.
    pub fn roster(&self) -> watch::Receiver<BTreeMap<M::Addr, M>> {
        self.roster.subscribe()
    }

    /// Takes another member's packet.
    pub fn receive(&self, packet: &[u8]) {
        self.step(|protocol, effects| protocol.handle_data(packet, effects));
    }

    /// Takes in a member that has just been spoken to. The announcement fetches the members that it knows, and lets
    /// either side learn that the other has written it off.
    pub fn introduce(&self, member: M) {
        self.step(|protocol, effects| {
            protocol.apply_many([foca::Member::alive(member.clone())].into_iter(), true, &mut *effects)?;
            protocol.announce(member, effects)
        });
    }

    /// Tells the others, who would otherwise take seconds to notice.
    pub async fn leave<F: Future>(&self, send: impl Fn(M, Bytes) -> F) {
        let mut farewells = AccumulatingRuntime::new();
        let _ = self.state.lock().0.leave_cluster(&mut farewells);
        let packets = std::iter::from_fn(|| farewells.to_send());
        join_all(packets.map(|(to, packet)| timeout(self.period / 2, send(to, packet)))).await;
    }

    /// Sends the packets and keeps the timers that the protocol asks for. A packet that is late is lost, as a datagram
    /// would be.
    pub async fn run<F: Future>(&self, send: impl Fn(M, Bytes) -> F) {
        let mut timers = BTreeMap::<(Instant, u64), Timer<M>>::new();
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
                        sends.push(timeout(self.period / 2, send(to, packet)));
                    }
                }
            }
            let due = timers.keys().next().map_or_else(|| Instant::now() + self.period, |(at, _)| *at);
            tokio::select! {
                () = self.has_effects.notified() => {}
                Some(_) = sends.next() => {}
                () = sleep_until(due) => {
                    if let Some((_, timer)) = timers.pop_first() {
                        self.step(|protocol, effects| protocol.handle_timer(timer, effects));
                    }
                }
            }
        }
    }

    fn step(&self, event: impl FnOnce(&mut Protocol<M>, &mut AccumulatingRuntime<M>) -> Result<(), foca::Error>) {
        let (protocol, effects) = &mut *self.state.lock();
        if let Err(error) = event(protocol, effects) {
            tracing::debug!("gossip: {error}");
        }
        // The roster is read off the protocol whole, which makes its notifications redundant.
        while effects.to_notify().is_some() {}
        let members = protocol.iter_members().map(foca::Member::id).chain([protocol.identity()]);
        let new = BTreeMap::from_iter(members.map(|member| (member.addr(), member.clone())));
        self.roster.send_if_modified(|old| {
            for (with, without, is_up) in [(&new, &*old, true), (&*old, &new, false)] {
                with.iter().filter(|(id, _)| !without.contains_key(id)).for_each(|(_, member)| member.log(is_up));
            }
            std::mem::replace(old, new) != *old
        });
        self.has_effects.notify_one();
    }
}

/// What tells a member from its earlier selves: milliseconds on its own clock, which are compared with no other's.
///
/// The least step is a second, so that one whose clock was set back overtakes its old self in few rounds.
pub fn next_generation(last: u64) -> u64 {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    now.max(last.saturating_add(1000))
}

fn config(period: Duration) -> foca::Config {
    const THREE: NonZero<usize> = NonZero::new(3).unwrap();
    foca::Config {
        probe_period: period,
        probe_rtt: period / 2,
        suspect_to_down_after: 3 * period,
        remove_down_after: Some(Duration::from_secs(600)),
        // A call has no MTU, and a packet's header alone may hold three names.
        max_packet_size: const { NonZero::new(32 << 10).unwrap() },
        notify_down_members: true,
        periodic_gossip: Some(PeriodicParams { frequency: period / 5, num_members: THREE }),
        ..foca::Config::simple()
    }
}
