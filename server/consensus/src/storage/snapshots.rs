//! The one snapshot that a server keeps, and the drafts that may replace it.

use std::{
    fs,
    io::{self, Cursor, Read, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use legation_host::Format;
use legation_proto::AutopilotConfiguration;
use parking_lot::Mutex;
use raft_log::codeq::{Decode, Encode};

use super::{Folder, folder, frame::Framed};
use crate::{
    StorageError,
    types::{SnapshotMeta, StoredMembership},
    wire::{Malformed, Wire, pb},
};

const FORMAT: Format = Format { tag: *b"LGRAFTSN", version: 1 };

/// What a snapshot holds ahead of the machine's own bytes: the part of the replicated state that is Raft's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    pub meta: SnapshotMeta,
    /// `None` until an operator sets it.
    pub autopilot: Option<AutopilotConfiguration>,
}

impl Header {
    pub(crate) fn read(input: &mut dyn Read) -> io::Result<Self> {
        Ok(Framed::decode(input)?.0)
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        Framed(self.clone()).encode(out).map(drop)
    }

    /// The header of the snapshot in `folder`, once the whole file has been checked.
    pub(crate) fn load(folder: &Folder) -> Result<Option<Self>, StorageError> {
        let path = folder.snapshot();
        let header = FORMAT.open(&path)?.map(|mut stored| Self::read(&mut stored.payload));
        header.transpose().map_err(|error| StorageError::damaged(&path, error))
    }
}

impl Wire for Header {
    type Message = pb::SnapshotHeader;

    fn to_wire(&self) -> pb::SnapshotHeader {
        pb::SnapshotHeader {
            last: self.meta.last_log_id.as_ref().map(Wire::to_wire),
            membership_id: self.meta.last_membership.log_id().as_ref().map(Wire::to_wire),
            membership: Some(self.meta.last_membership.membership().to_wire()),
            autopilot: self.autopilot,
        }
    }

    fn from_wire(header: pb::SnapshotHeader) -> Result<Self, Malformed> {
        let membership = Wire::required(header.membership, "membership")?;
        let last_membership = StoredMembership::new(Wire::optional(header.membership_id)?, membership);
        let meta = SnapshotMeta { last_log_id: Wire::optional(header.last)?, last_membership };
        Ok(Self { meta, autopilot: header.autopilot })
    }
}

/// Where a snapshot's bytes are.
#[derive(Clone)]
pub(crate) enum Image {
    Memory(Bytes),
    /// The current snapshot's file, which a later snapshot may replace at any time.
    Current(PathBuf),
    Draft(std::sync::Arc<Draft>),
}

/// A file that is deleted unless it has been renamed.
pub(crate) struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Image {
    /// Checks the image, and reads it from its header on. Blocks.
    pub(crate) fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let path = match self {
            Self::Memory(bytes) => return Ok(Box::new(Cursor::new(bytes.clone()))),
            Self::Current(path) => path,
            Self::Draft(draft) => &draft.0,
        };
        let stored = FORMAT.open(path).map_err(io::Error::other)?;
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("{} is missing", path.display()));
        Ok(Box::new(stored.ok_or_else(missing)?.payload))
    }

    fn path(&self) -> Option<&Path> {
        match self {
            Self::Memory(_) => None,
            Self::Current(path) => Some(path),
            Self::Draft(draft) => Some(&draft.0),
        }
    }

    fn size(&self) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Current(path) => Ok(fs::metadata(path)?.len()),
            Self::Draft(draft) => Ok(fs::metadata(&draft.0)?.len()),
        }
    }
}

/// By default, they are kept in memory.
#[derive(Default)]
pub(crate) struct Snapshots {
    paths: Option<Paths>,
    /// Held while the current file is replaced, and set once it no longer may be.
    closed: Mutex<bool>,
    current: Mutex<Option<Current>>,
    suspect: AtomicBool,
}

struct Paths {
    current: PathBuf,
    drafts: PathBuf,
}

struct Current {
    header: Header,
    image: Image,
    size: u64,
}

impl Snapshots {
    pub(super) fn open(folder: &Folder) -> Result<Self, StorageError> {
        let paths = Paths { current: folder.snapshot(), drafts: folder.drafts() };
        let mut current = None;
        if let Some(header) = Header::load(folder)? {
            let image = Image::Current(paths.current.clone());
            current = Some(Current { header, size: image.size().map_err(StorageError::io(&paths.current))?, image });
        }
        folder::make_empty(&paths.drafts).map_err(StorageError::io(&paths.drafts))?;
        Ok(Self { paths: Some(paths), current: Mutex::new(current), ..Self::default() })
    }

    pub(crate) fn current(&self) -> Option<(Header, Image)> {
        self.current.lock().as_ref().map(|current| (current.header.clone(), current.image.clone()))
    }

    pub(crate) fn size(&self) -> u64 {
        self.current.lock().as_ref().map_or(0, |current| current.size)
    }

    /// Asks for the current snapshot to be written again, since it could not be read.
    pub(crate) fn suspect(&self) {
        self.suspect.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.suspect.load(Ordering::Relaxed)
    }

    /// Stores a header and a machine's bytes, durably. Blocks.
    pub(crate) fn draft(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Image> {
        let Some(paths) = &self.paths else {
            let mut bytes = Vec::new();
            fill(&mut bytes)?;
            return Ok(Image::Memory(bytes.into()));
        };
        let draft = Draft(paths.drafts.join(format!("{:016x}", rand::random::<u64>())));
        FORMAT.write_with(&draft.0, fill)?;
        Ok(Image::Draft(draft.into()))
    }

    /// Makes a draft the current snapshot, unless a later one was installed while it was written. Blocks.
    pub(super) fn keep(&self, header: Header, mut image: Image) -> io::Result<()> {
        let closed = self.closed.lock();
        if *closed {
            return Err(io::Error::other("the storage is closed"));
        }
        if self.current().is_some_and(|(current, _)| current.meta.last_log_id > header.meta.last_log_id) {
            return Ok(());
        }
        let size = image.size()?;
        if let Some((paths, draft)) = self.paths.as_ref().zip(image.path()) {
            folder::rename(draft, &paths.current)?;
            image = Image::Current(paths.current.clone());
        }
        *self.current.lock() = Some(Current { header, image, size });
        self.suspect.store(false, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn close(&self) {
        *self.closed.lock() = true;
    }
}
