//! One feed to each other datacenter, which keeps this server's mirror of it current.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use legation_proto::{
    DownBatch, Lag, Position, Refusal, RefusalCode, Reply, UpBatch, UpFrame, down_frame, feed_client::FeedClient,
    limits::RESULT_BYTES, reply, up_frame,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{interval, sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::Federation;
use crate::server::Server;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A stream that is silent for this long is given up, as is one whose server has had no leader for as long.
const PATIENCE: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// The reads that may wait for the next barrier.
const WAITING_READS: usize = 64 * 1024;
/// A stream has one barrier open at a time, and no subscription has this id.
const BARRIER: u64 = u64::MAX;

type Reader = oneshot::Sender<Result<(), Refusal>>;

/// How current a mirror is.
pub(super) struct Reflection {
    /// When it was last known to have all that was committed there.
    current_at: Instant,
    /// Where reads wait, or why none can.
    readers: Result<mpsc::Sender<Reader>, Refusal>,
}

impl Federation {
    /// Waits until the mirror has all that a datacenter had committed before this call.
    pub(super) async fn catch_up(&self, datacenter: &str) -> Result<(), Refusal> {
        let (reader, passed) = oneshot::channel();
        let readers = self.reflections.lock().get(datacenter).map(|reflection| reflection.readers.clone());
        let busy = |_| Refusal::new(RefusalCode::Busy, format!("too many reads are waiting for {datacenter:?}"));
        readers.ok_or_else(|| Refusal::no_path_to(datacenter))??.try_send(reader).map_err(busy)?;
        passed
            .await
            .unwrap_or_else(|_| Err(self.fault_of(datacenter).unwrap_or_else(|| Refusal::no_path_to(datacenter))))
    }

    pub(super) fn fault_of(&self, datacenter: &str) -> Option<Refusal> {
        self.reflections.lock().get(datacenter)?.readers.clone().err()
    }

    /// Each mirror that is older than a heartbeat accounts for.
    pub(crate) fn lags(&self) -> Vec<Lag> {
        let reflections = self.reflections.lock();
        let ages = reflections.iter().map(|(datacenter, reflection)| (datacenter, reflection.current_at.elapsed()));
        let late = ages.filter(|(_, age)| *age > 2 * HEARTBEAT_INTERVAL);
        late.map(|(name, age)| Lag { datacenter: name.clone(), peer: None, millis: age.as_millis() as u64 }).collect()
    }
}

pub(super) async fn run_forever(server: &Server, federation: &Federation) {
    let (mut datacenters, mut running) = (federation.datacenters.subscribe(), FuturesUnordered::new());
    let mut stops = BTreeMap::<String, _>::new();
    loop {
        let names = datacenters.borrow_and_update().clone();
        for (gone, _) in stops.extract_if(.., |name, _| !names.contains(name)) {
            federation.reflections.lock().remove(&gone);
            server.hub.feed(|feed| feed.set_reach(&gone, None));
        }
        for name in names {
            stops.entry(name).or_insert_with_key(|name| {
                let stop = CancellationToken::new();
                running.push(stop.clone().run_until_cancelled_owned(Stream::follow(server, federation, name.clone())));
                stop.drop_guard()
            });
        }
        tokio::select! {
            Ok(()) = datacenters.changed() => {}
            Some(_) = running.next() => {}
        }
    }
}

struct Stream<'a> {
    server: &'a Server,
    federation: &'a Federation,
    datacenter: String,
    /// So that the next server shows nothing older.
    newest: Position,
    heard_at: Instant,
    /// Each heartbeat that has no answer, and when it was sent.
    heartbeats: VecDeque<(u64, Instant)>,
    /// Those whom the open barrier is for.
    confirming: Vec<Reader>,
}

impl<'a> Stream<'a> {
    async fn follow(server: &'a Server, federation: &'a Federation, datacenter: String) {
        let (heard_at, (newest, heartbeats, confirming)) = (Instant::now(), Default::default());
        let mut stream = Self { server, federation, datacenter, newest, heard_at, heartbeats, confirming };
        let (readers, mut waiting) = mpsc::channel(WAITING_READS);
        stream.set_reach(Ok(readers.clone()));
        loop {
            let Err(cause) = stream.carry(&readers, &mut waiting).await;
            let refusal = Refusal::out_of_reach(&stream.datacenter, &cause);
            if federation.fault_of(&stream.datacenter).is_none() {
                tracing::warn!("{refusal}");
            }
            stream.set_reach(Err(refusal.clone()));
            let readers = stream.confirming.drain(..).chain(std::iter::from_fn(|| waiting.try_recv().ok()));
            readers.for_each(|reader| drop(reader.send(Err(refusal.clone()))));
            sleep(RETRY_PAUSE).await;
        }
    }

    fn set_reach(&self, readers: Result<mpsc::Sender<Reader>, Refusal>) {
        self.server.hub.feed(|feed| feed.set_reach(&self.datacenter, Some(readers.clone().map(drop))));
        let mut reflections = self.federation.reflections.lock();
        let current_at = reflections.get(&self.datacenter).map_or_else(Instant::now, |earlier| earlier.current_at);
        reflections.insert(self.datacenter.clone(), Reflection { current_at, readers });
    }

    /// Carries one stream, and says why it ended.
    async fn carry(
        &mut self,
        readers: &mpsc::Sender<Reader>,
        waiting: &mut mpsc::Receiver<Reader>,
    ) -> Result<Infallible, Refusal> {
        let line = self.federation.line_to(&self.server.store(), &self.datacenter).await?;
        let Err(cause) = self.converse(FeedClient::new(line), readers, waiting).await;
        self.federation.lines.drop_line_to(&self.datacenter);
        Err(cause)
    }

    async fn converse(
        &mut self,
        client: FeedClient<legation_link::Channel>,
        readers: &mpsc::Sender<Reader>,
        waiting: &mut mpsc::Receiver<Reader>,
    ) -> Result<Infallible, Refusal> {
        let silent = || Refusal::unavailable(format!("no answer in {PATIENCE:?}"));
        let (up, outgoing) = mpsc::channel(16);
        let mut client = client.max_decoding_message_size(2 * RESULT_BYTES);
        let mut down =
            timeout(PATIENCE, client.open(ReceiverStream::new(outgoing))).await.map_err(|_| silent())??.into_inner();
        self.set_reach(Ok(readers.clone()));
        let (woken, mut pulse) = (self.server.hub.mirror_waker(&self.datacenter), interval(HEARTBEAT_INTERVAL));
        let (mut next, mut last_heartbeat) = (Some(up_frame::Kind::Hello(self.newest)), 0);
        (self.heard_at, self.heartbeats) = (Instant::now(), [(0, Instant::now())].into());
        loop {
            // Subscriptions go before a barrier, which covers only those that the other server knows.
            let batches = std::iter::repeat_with(|| self.server.hub.feed(|feed| feed.poll_mirror(&self.datacenter)));
            let own = next.take().map(|kind| vec![UpFrame { kind: Some(kind) }]);
            for frames in Vec::from_iter(batches.take_while(|frames| !frames.is_empty()).chain(own)) {
                up.send_timeout(UpBatch { frames }, PATIENCE).await.map_err(|_| silent())?;
            }
            tokio::select! {
                batch = down.message() => self.take(batch?.ok_or_else(|| Refusal::unavailable("its server closed the feed"))?)?,
                () = woken.notified() => {}
                1.. = waiting.recv_many(&mut self.confirming, WAITING_READS), if self.confirming.is_empty() => {
                    next = Some(up_frame::Kind::Barrier(BARRIER));
                }
                _ = pulse.tick() => {
                    (self.heard_at.elapsed() < PATIENCE).then_some(()).ok_or_else(silent)?;
                    last_heartbeat += 1;
                    self.heartbeats.truncate(16);
                    self.heartbeats.push_back((last_heartbeat, Instant::now()));
                    next = Some(up_frame::Kind::Heartbeat(last_heartbeat));
                }
            }
        }
    }

    fn take(&mut self, batch: DownBatch) -> Result<(), Refusal> {
        self.heard_at = Instant::now();
        for frame in batch.frames.into_iter().filter_map(|frame| frame.kind) {
            match frame {
                down_frame::Kind::Update(update) => {
                    self.saw(update.position);
                    self.server.hub.feed(|feed| feed.mirror(&self.datacenter, update));
                }
                down_frame::Kind::Reply(Reply { id: BARRIER, kind }) => {
                    let passed = if let Some(reply::Kind::Refusal(it)) = kind {
                        Err(Refusal::out_of_reach(&self.datacenter, &it))
                    } else {
                        Ok(())
                    };
                    self.confirming.drain(..).for_each(|reader| drop(reader.send(passed.clone())));
                }
                down_frame::Kind::Reply(Reply { id, kind: Some(reply::Kind::Refusal(refusal)) }) => {
                    self.server.hub.feed(|feed| feed.mirror_refusal(&self.datacenter, id, &refusal));
                }
                down_frame::Kind::Welcome(welcome) => self.progressed(&welcome.progress.unwrap_or_default())?,
                down_frame::Kind::Progress(progress) => self.progressed(&progress)?,
                down_frame::Kind::Reply(_) | down_frame::Kind::Servers(_) | down_frame::Kind::Inquiry(_) => {}
            }
        }
        self.federation.mirrored.send_replace(());
        Ok(())
    }

    fn saw(&mut self, position: Option<Position>) {
        self.newest =
            position.filter(|at| at.epoch != self.newest.epoch || at.index > self.newest.index).unwrap_or(self.newest);
    }

    fn progressed(&mut self, progress: &legation_proto::Progress) -> Result<(), Refusal> {
        self.saw(progress.position);
        let leader_contact = Duration::from_millis(progress.leader_contact_millis);
        let mut reflections = self.federation.reflections.lock();
        while let Some((_, sent_at)) = self.heartbeats.pop_front_if(|(id, _)| *id <= progress.heartbeat) {
            if let Some((reflection, at)) =
                reflections.get_mut(&self.datacenter).zip(sent_at.checked_sub(leader_contact))
            {
                reflection.current_at = at;
            }
        }
        // A server with no leader has had its turn to give what it holds, and another may have one.
        let is_leaderless = leader_contact > PATIENCE && progress.heartbeat > PATIENCE.as_secs();
        if is_leaderless { Err(Refusal::unavailable("its server has no leader")) } else { Ok(()) }
    }
}
