//! The node's key, and the certificate that the join token buys for it.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use legation_host::{Format, ReadError};
use legation_link::{Dialer, EnrolError, JoinToken, NodeCredentials, NodeKey};
use legation_proto::names;
use parking_lot::Mutex;
use prost::Message;
use uuid::Uuid;

use crate::OpenError;

const FILE: &str = "identity";
const FORMAT: Format = Format { tag: *b"LGTNiden", version: 1 };

#[derive(Message)]
#[prost(skip_debug)]
struct Stored {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "2")]
    credentials: Option<Vec<u8>>,
}

pub(crate) struct Identity {
    node: String,
    key: NodeKey,
    token: Option<JoinToken>,
    path: Option<PathBuf>,
    enrolled: Mutex<Option<(NodeCredentials, Dialer)>>,
}

impl Identity {
    /// Takes the key from the data directory, or makes one. A certificate for another cluster is dropped. So is the
    /// key of another name: the directory may be a copy, and two nodes with one id would displace each other for ever.
    pub(crate) fn open(node: &str, token: Option<JoinToken>, data_dir: Option<&Path>) -> Result<Self, OpenError> {
        let path = data_dir.map(|folder| folder.join(FILE));
        let stored = match path.as_deref().map(read).transpose() {
            Err(error @ ReadError::Damaged { .. }) => {
                tracing::warn!(%error, "enrolling with a new identity, which takes the node over once the old one fails");
                None
            }
            stored => stored?.flatten(),
        };
        let stored =
            stored.filter(|(_, credentials)| credentials.as_ref().is_none_or(|it| names::same(it.node_name(), node)));
        let is_new = stored.is_none();
        let (key, credentials) = stored.unwrap_or_else(|| (NodeKey::generate(), None));
        let credentials = credentials.filter(|credentials| {
            credentials.node_name() == node && token.as_ref().is_some_and(|token| credentials.belongs_to(token))
        });
        let identity = Self { node: node.into(), key, token, path, enrolled: credentials.map(with_dialer).into() };
        if is_new {
            identity.save(None)?;
        }
        Ok(identity)
    }

    pub(crate) fn node_id(&self) -> Uuid {
        self.key.node_id()
    }

    pub(crate) fn is_enrolled(&self) -> bool {
        self.enrolled.lock().is_some()
    }

    /// A dialer with our certificate, enrolling first with the given server if there is none or it is half spent.
    pub(crate) async fn dialer(&self, server: SocketAddr) -> Result<Dialer, EnrolError> {
        // A development server has a new CA each time that it starts.
        let held = self.enrolled.lock().clone().filter(|_| self.token.is_some());
        if let Some((credentials, dialer)) = &held
            && !credentials.is_due_for_renewal(SystemTime::now())
        {
            return Ok(dialer.clone());
        }
        match (legation_link::enrol(server, self.token.as_ref(), &self.node, &self.key).await, held) {
            (Ok(credentials), _) => Ok(self.keep(credentials)),
            (Err(error), Some((_, dialer))) => {
                tracing::warn!(%error, "cannot renew this node's certificate");
                Ok(dialer)
            }
            (Err(error), None) => Err(error),
        }
    }

    fn keep(&self, credentials: NodeCredentials) -> Dialer {
        let mut enrolled = self.enrolled.lock();
        if let Err(error) = self.save(Some(&credentials)) {
            tracing::warn!(%error, "cannot save this node's certificate: it will enrol again when it restarts");
        }
        enrolled.insert(with_dialer(credentials)).1.clone()
    }

    fn save(&self, credentials: Option<&NodeCredentials>) -> io::Result<()> {
        let stored = Stored { key: self.key.to_bytes(), credentials: credentials.map(NodeCredentials::to_bytes) };
        self.path.as_deref().map_or(Ok(()), |path| FORMAT.write(path, &stored.encode_to_vec()))
    }
}

fn with_dialer(credentials: NodeCredentials) -> (NodeCredentials, Dialer) {
    let dialer = Dialer::for_node(&credentials);
    (credentials, dialer)
}

fn read(path: &Path) -> Result<Option<(NodeKey, Option<NodeCredentials>)>, ReadError> {
    let Some(file) = FORMAT.read(path)? else { return Ok(None) };
    let stored = Stored::decode(&file.payload[..]).map_err(|error| ReadError::damaged(path, error))?;
    let damaged = |error| ReadError::damaged(path, error);
    let credentials = stored.credentials.as_deref().map(NodeCredentials::from_bytes).transpose().map_err(damaged)?;
    Ok(Some((NodeKey::from_bytes(&stored.key).map_err(damaged)?, credentials)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_keeps_its_id_unless_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let id = || Identity::open("edge", None, Some(folder.path())).unwrap().node_id();
        let first = id();
        assert_eq!(id(), first);
        std::fs::write(folder.path().join(FILE), "not an identity at all").unwrap();
        assert_ne!(id(), first);
    }

    #[test]
    fn version_1_still_opens_and_a_copy_under_another_name_is_another_node() {
        let token = JoinToken::parse(include_str!("../../../proto/link/fixtures/test-only.join.token")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(Path::new("fixtures/v1").join(FILE), folder.path().join(FILE)).unwrap();
        let [original, copy] =
            ["web-1", "web-2"].map(|node| Identity::open(node, Some(token.clone()), Some(folder.path())).unwrap());
        assert_eq!(original.node_id().to_string(), "95908934-4dfa-8ace-b8ad-0bc4bff589c4");
        assert!(original.is_enrolled() && !copy.is_enrolled());
        assert_ne!(copy.node_id(), original.node_id());
    }
}
