//! Turns at the machine, for tests that would starve each other.
//!
//! A cluster that is kept busy while its servers fail takes every core of a small machine. Beside two of them, a
//! Kubernetes API server takes over a minute to start, and five servers cannot keep a leader.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static CORES: RwLock<()> = RwLock::new(());

/// For a test that takes every core. It waits until no other test holds a turn.
pub fn take_cores() -> RwLockWriteGuard<'static, ()> {
    CORES.write().unwrap_or_else(PoisonError::into_inner)
}

/// For a test that starts many programs, or large ones. It waits only for one that takes every core.
pub fn share_cores() -> RwLockReadGuard<'static, ()> {
    CORES.read().unwrap_or_else(PoisonError::into_inner)
}
