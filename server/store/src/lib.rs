//! The deterministic state machine: commands in, outcomes and changed rows out.
//!
//! A [`Store`] is a few persistent maps, so a clone is a consistent copy that costs nothing to take. A command is
//! tried on such a copy, which replaces the original only if all of it succeeds.
//!
//! # The index of an answer
//!
//! [`Store::index_of`] is never 0, never falls and is at most the store's own index. It rises when the answer changes,
//! and otherwise only when [`Touched::everything`] says so, or for a service's upstreams with a change for callers in
//! general. An answer that is patched with [`Store::row`] for each [`Touch`] that reaches it equals [`Store::rows`],
//! and the greatest index of those touches is its index.

mod ca;
mod draft;
mod grant;
mod key;
mod ops;
mod proxies;
mod record;
mod replies;
mod restore;
mod snapshot;
mod store;
mod tables;
mod touch;
mod version;

#[allow(missing_docs, unreachable_pub, clippy::all)]
mod stored {
    include!(concat!(env!("OUT_DIR"), "/legation.store.v1.rs"));
}

pub use grant::{Grant, Shown};
pub use restore::RESTORE_BYTES;
pub use store::Store;
pub use stored::Member;
pub use tables::grants::Regrant;
pub use touch::{Touch, Touched};
pub use version::{UnknownCommand, VERSION, version_needed};

#[cfg(test)]
mod tests;
