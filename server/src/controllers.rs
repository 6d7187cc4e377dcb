//! Runs the controllers on the leader, over Raft.

#[cfg(test)]
mod conformance;

use std::sync::Arc;

use legation_controllers::{Storage, Watcher, run_all};
use legation_proto::{Change, Outcome, Refusal, command::Kind};
use legation_store::Store;

use crate::server::Server;

/// Runs the controllers whenever this server leads. Each term begins with a full pass, and so mends what the last left.
pub(crate) async fn run_forever(server: &Server) {
    server.whenever_leading(|| run_all(server)).await;
}

/// The Raft backend, which writes only on the leader.
impl Storage for Server {
    fn read(&self) -> Store {
        self.store()
    }

    async fn write(&self, change: Change) -> Result<Outcome, Refusal> {
        self.commit_as_leader(Kind::Change(change)).await
    }

    fn watch(&self, type_names: &[&'static str]) -> Arc<Watcher> {
        self.published.watches.watch(type_names)
    }
}
