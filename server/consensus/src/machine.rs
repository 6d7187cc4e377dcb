//! The state machine that the log feeds.

use std::io::{self, Read, Write};

use bytes::Bytes;

/// A deterministic state machine, held in memory. Commands, replies and snapshots are opaque bytes.
pub trait Machine: Send + 'static {
    /// Applies one committed command. An error stops this server, since going on would mean diverging.
    fn apply(&mut self, log_index: u64, command: Bytes) -> io::Result<Bytes>;

    /// Shows readers the state as of `log_index`.
    ///
    /// It is called after each restore and each batch of entries, even one without commands, and before any
    /// proposer is answered.
    fn publish(&mut self, log_index: u64);

    /// Captures the state, which must be cheap. The closure writes it out on a blocking thread.
    fn snapshot(&self) -> impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static;

    /// Replaces the state with one that [`Machine::snapshot`] wrote. The bytes have passed their checksum.
    fn restore(&mut self, log_index: u64, snapshot: &mut dyn Read) -> io::Result<()>;
}

/// A captured state that has yet to be written.
pub(crate) type Capture = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// [`Machine`] as a trait object, which keeps the machine's type out of every other type here.
pub(crate) trait AnyMachine: Send {
    fn apply(&mut self, log_index: u64, command: Bytes) -> io::Result<Bytes>;
    fn publish(&mut self, log_index: u64);
    fn snapshot(&self) -> Capture;
    fn restore(&mut self, log_index: u64, snapshot: &mut dyn Read) -> io::Result<()>;
}

impl<M: Machine> AnyMachine for M {
    fn apply(&mut self, log_index: u64, command: Bytes) -> io::Result<Bytes> {
        Machine::apply(self, log_index, command)
    }

    fn publish(&mut self, log_index: u64) {
        Machine::publish(self, log_index);
    }

    fn snapshot(&self) -> Capture {
        Box::new(Machine::snapshot(self))
    }

    fn restore(&mut self, log_index: u64, snapshot: &mut dyn Read) -> io::Result<()> {
        Machine::restore(self, log_index, snapshot)
    }
}
