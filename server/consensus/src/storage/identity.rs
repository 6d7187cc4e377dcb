//! Who a server is, and which cluster it belongs to.

use std::{io, path::PathBuf};

use legation_host::Format;
use parking_lot::Mutex;
use prost::Message;

use super::Folder;
use crate::{ServerId, StorageError, history::History, wire::pb};

/// Its version is that of the whole folder.
const FORMAT: Format = Format { tag: *b"LGRAFTID", version: 1 };

pub(crate) struct Identity {
    pub id: ServerId,
    pub datacenter: String,
    history: Mutex<Option<History>>,
    path: Option<PathBuf>,
}

impl Identity {
    pub(super) fn in_memory(datacenter: &str) -> Self {
        Self { id: ServerId::random(), datacenter: datacenter.into(), history: Mutex::new(None), path: None }
    }

    pub(crate) fn write(
        folder: &Folder,
        id: ServerId,
        datacenter: &str,
        history: Option<History>,
    ) -> Result<(), StorageError> {
        let path = folder.identity();
        FORMAT.write(&path, &encode(id, datacenter, history)).map_err(StorageError::io(&path))
    }

    /// Reads it for a server of `datacenter`. One that was recovered without its identity has none, and takes it.
    pub(super) fn open_in(folder: &Folder, datacenter: &str) -> Result<Self, StorageError> {
        let identity = Self::open(folder)?;
        if identity.datacenter.is_empty() {
            Self::write(folder, identity.id, datacenter, identity.history())?;
        } else if identity.datacenter != datacenter {
            return Err(StorageError::OtherDatacenter { stored: identity.datacenter, given: datacenter.into() });
        }
        Ok(Self { datacenter: datacenter.into(), ..identity })
    }

    pub(crate) fn open(folder: &Folder) -> Result<Self, StorageError> {
        let path = folder.identity();
        let stored = FORMAT.read(&path)?.ok_or_else(|| StorageError::damaged(&path, "it is missing"))?;
        let pb::Identity { id, datacenter, history } =
            Message::decode(stored.payload.as_slice()).map_err(|error| StorageError::damaged(&path, error))?;
        Ok(Self { id: ServerId(id), datacenter, history: Mutex::new(history), path: Some(path) })
    }

    /// `None` while the server is blank.
    pub(crate) fn history(&self) -> Option<History> {
        *self.history.lock()
    }

    /// Binds a blank server to `history`, durably, and says whether that is the history which it has.
    pub(crate) fn adopt(&self, history: History) -> io::Result<bool> {
        let mut own = self.history.lock();
        if let (None, Some(path)) = (*own, &self.path) {
            FORMAT.write(path, &encode(self.id, &self.datacenter, Some(history)))?;
        }
        Ok(*own.get_or_insert(history) == history)
    }

    pub(super) fn forget_history(&self) {
        *self.history.lock() = None;
    }
}

fn encode(id: ServerId, datacenter: &str, history: Option<History>) -> Vec<u8> {
    pb::Identity { id: id.0, datacenter: datacenter.into(), history }.encode_to_vec()
}
