//! The signals that ask a process to stop, to reload, or to leave discovery.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Catches SIGTERM and SIGINT from the moment that it is made.
#[derive(Debug)]
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    /// Installs the handlers.
    pub fn install() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    /// Waits for the next request to stop.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Catches SIGHUP from the moment that it is made.
#[derive(Debug)]
pub struct ReloadSignal(Signal);

impl ReloadSignal {
    /// Installs the handler.
    pub fn install() -> io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    /// Waits for the next request to reload. Those that come between two calls count as one.
    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Catches SIGUSR1 from the moment that it is made.
#[derive(Debug)]
pub struct WithdrawSignal(Signal);

impl WithdrawSignal {
    /// Installs the handler.
    pub fn install() -> io::Result<Self> {
        signal(SignalKind::user_defined1()).map(Self)
    }

    /// Waits for the next request to leave discovery.
    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
