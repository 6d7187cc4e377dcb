//! A machine that is a set of byte strings, which makes every command idempotent.

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::{Machine, wire::pb};

/// The one command that the machine does not know.
pub(crate) const UNKNOWN: &str = "unknown";

/// What the machine's readers see.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub index: u64,
    pub items: BTreeSet<Bytes>,
    pub restores: usize,
}

#[derive(Default)]
pub(crate) struct Toy {
    state: View,
    pub published: Arc<Mutex<View>>,
}

impl Machine for Toy {
    /// Replies with the command's length.
    fn apply(&mut self, _: u64, command: Bytes) -> io::Result<Bytes> {
        if command == UNKNOWN {
            return Err(io::Error::other("this command is from the future"));
        }
        self.state.items.insert(command.clone());
        Ok(command.len().to_string().into())
    }

    fn publish(&mut self, log_index: u64) {
        assert!(log_index >= self.state.index, "the published index fell");
        self.state.index = log_index;
        *self.published.lock() = self.state.clone();
    }

    fn snapshot(&self) -> impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static {
        let items = pb::Proposals { commands: self.state.items.iter().cloned().collect() };
        move |out| out.write_all(&items.encode_to_vec())
    }

    fn restore(&mut self, _: u64, snapshot: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        snapshot.read_to_end(&mut bytes)?;
        self.state.items = pb::Proposals::decode(bytes.as_slice())?.commands.into_iter().collect();
        self.state.restores += 1;
        Ok(())
    }
}
