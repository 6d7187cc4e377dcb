//! Anti-entropy: keeps the catalog's copy of this node equal to the local state.

mod difference;
mod rounds;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use legation_host::Condition;
use legation_proto::{Change, Query, Refusal, RefusalCode, query};
use legation_uplink::{Answer, Uplink, View};
use tokio::sync::watch;
use tracing::{debug, error, info, warn};

use crate::{Local, LocalState};
pub(crate) use difference::CatalogNode;
pub(crate) use rounds::Rounds;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

impl<'a> From<&'a Answer> for CatalogNode<'a> {
    fn from(answer: &'a Answer) -> Self {
        answer.entries().map(|entry| entry.row()).collect()
    }
}

/// A view of a node, its services and its checks.
pub(crate) fn node_view(uplink: &Uplink, node: &str) -> View {
    uplink.view(Query::new(query::Kind::NodeContents(node.to_owned())))
}

pub(crate) struct Syncer<'a> {
    local: &'a Local,
    uplink: &'a Uplink,
    registered: Condition,
    state: watch::Receiver<Arc<LocalState>>,
    asked: watch::Receiver<u64>,
    /// The last round that was asked for before the state was read.
    round: u64,
    view: View,
    /// False while the view may be from disk, or may lack a write of ours.
    view_is_current: bool,
    /// The refusal that was last logged.
    refusal: Option<String>,
}

impl<'a> Syncer<'a> {
    pub(crate) fn new(local: &'a Local, uplink: &'a Uplink, registered: Condition) -> Self {
        let (state, view) = (local.watch(), node_view(uplink, &local.node().name));
        let asked = local.0.rounds.asked.subscribe();
        Self { local, uplink, registered, state, asked, round: 0, view, view_is_current: false, refusal: None }
    }

    /// Runs for ever.
    pub(crate) async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            match self.converge().await {
                Ok(()) => {
                    retry = FIRST_RETRY;
                    self.note_agreement();
                    tokio::select! {
                        _ = self.state.changed() => {}
                        _ = self.asked.changed() => {}
                        () = self.view.changed() => {}
                    }
                }
                Err(refusal) => {
                    self.note_refusal(refusal);
                    tokio::time::sleep(retry.mul_f64(rand::random_range(0.5..1.0))).await;
                    retry = LONGEST_RETRY.min(retry * 2);
                }
            }
        }
    }

    async fn converge(&mut self) -> Result<(), Refusal> {
        let mut written = None;
        while let Some(change) = self.next_change().await? {
            if written.as_ref() == Some(&change) {
                return Err(Refusal::new(RefusalCode::Busy, "another writer undoes what this node writes"));
            }
            self.view_is_current = false;
            self.uplink.write(change.clone()).await?.accepted()?;
            written = Some(change);
            // Local changes may come too fast for a moment of full agreement.
            self.note_agreement();
        }
        Ok(())
    }

    async fn next_change(&mut self) -> Result<Option<Change>, Refusal> {
        if !self.view_is_current {
            self.uplink.barrier().await?;
            self.view_is_current = true;
        }
        let answer = self.view.loaded().await?;
        let (node, catalog) = (self.local.node(), CatalogNode::from(&answer));
        self.round = *self.asked.borrow_and_update();
        let state = self.state.borrow_and_update().clone();
        let tags = difference::tags_to_adopt(node, &state, &catalog);
        if let Err(error) = self.local.adopt_tags(tags).await {
            warn!(%error, "cannot keep the tags that the catalog has for a service");
        }
        Ok(difference::next_change(node, &state, &catalog))
    }

    fn note_agreement(&mut self) {
        self.registered.met();
        self.local.0.rounds.done.send_replace(self.round);
        if self.refusal.take().is_some() {
            info!("the servers have accepted this node");
        }
    }

    fn note_refusal(&mut self, refusal: Refusal) {
        self.local.0.rounds.done.send_replace(u64::MAX);
        if matches!(refusal.code(), RefusalCode::Unavailable | RefusalCode::Busy) {
            // The uplink reports an outage, and the node goes on serving through one.
            debug!(%refusal, "the catalog is behind the local state");
        } else if self.refusal.as_ref() != Some(&refusal.message) {
            error!("the servers refuse this node's registration, which is retried: {refusal}");
            self.registered.unmet(format!("the servers refuse this node: {refusal}"));
            self.refusal = Some(refusal.message);
        }
    }
}
