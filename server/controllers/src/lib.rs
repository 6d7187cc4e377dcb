//! Controllers, which derive resources from others, and the runtime that drives them.
//!
//! A [`Controller`] is a pure function from one copy of the store to a [`Plan`]. The runtime watches, queues, commits
//! and retries, over any [`Storage`].

pub mod catalog;
mod controller;
mod exports;
mod gateways;
mod plan;
mod queue;
mod runtime;
mod storage;
#[cfg(test)]
mod tests;
mod watch;
mod worker;

use legation_resources::mesh::{HttpRoute, TcpRoute};

pub use controller::{Controller, Dependency, Target};
pub use exports::exported_target;
pub use plan::{Plan, condition};
pub use runtime::run;
pub use storage::{Memory, Storage};
pub use watch::{News, Watcher, Watches};

/// Runs every controller, each beginning with a full pass, until this is dropped.
pub async fn run_all(storage: &impl Storage) {
    tokio::join!(
        // Each has its own queue, so none waits for another.
        run(catalog::WorkloadHealth, storage),
        run(catalog::Endpoints, storage),
        run(gateways::Binder, storage),
        run(gateways::RouteReporter::<HttpRoute>::default(), storage),
        run(gateways::RouteReporter::<TcpRoute>::default(), storage),
        run(exports::Exports, storage),
    );
}
