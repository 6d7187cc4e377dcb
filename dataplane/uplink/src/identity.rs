//! The node's key, and its certificate.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use legation_host::{Format, ReadError};
use legation_link::{Channel, DialError, Dialer, NodeCredentials, NodeKey};
use legation_proto::names;
use parking_lot::Mutex;
use prost::Message;
use uuid::Uuid;

use crate::{Enrolment, OpenError, error::Miss};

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
    /// Absent for a development server.
    enrolment: Option<Enrolment>,
    path: Option<PathBuf>,
    enrolled: Mutex<Option<(NodeCredentials, Dialer)>>,
}

/// Whether a node has run in this data directory, and so may have a certificate.
pub fn has_identity(data_dir: &Path) -> bool {
    data_dir.join(FILE).exists()
}

impl Identity {
    /// Takes the key from the data directory, or makes one. A certificate for another cluster is dropped. So is the
    /// key of another name: the directory may be a copy, and two nodes with one id would displace each other for ever.
    pub(crate) fn open(node: &str, enrolment: Option<Enrolment>, data_dir: Option<&Path>) -> Result<Self, OpenError> {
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
        let voucher = enrolment.as_ref().and_then(|enrolment| enrolment.voucher().ok()?);
        let credentials = credentials.filter(|held| {
            let is_of_its_cluster = voucher.is_none_or(|it| it.pin == held.pin() || held.has_retired(it.pin));
            held.node_name() == node && enrolment.is_some() && is_of_its_cluster
        });
        if credentials.is_none() && enrolment.as_ref().is_some_and(|enrolment| !enrolment.is_possible()) {
            return Err(OpenError::NotEnrolled(node.into()));
        }
        let identity = Self { node: node.into(), key, enrolment, path, enrolled: credentials.map(with_dialer).into() };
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

    pub(crate) fn credentials(&self) -> Option<NodeCredentials> {
        self.enrolled.lock().as_ref().map(|(credentials, _)| credentials.clone())
    }

    /// Connects with our certificate, and enrols with that server if there is none or it is of no more use.
    pub(crate) async fn connect(&self, server: SocketAddr) -> Result<Channel, Miss> {
        // A development server has a new CA each time that it starts.
        let held = self.enrolled.lock().clone().filter(|_| self.enrolment.is_some());
        let Some((credentials, dialer)) = held else {
            return Ok(self.enrol(server, None).await?.connect(server).await?);
        };
        let refusal = match dialer.connect(server).await {
            Err(refusal @ (DialError::Rejected { .. } | DialError::OtherCluster { .. })) => refusal,
            connected => return Ok(connected?),
        };
        // A node that has been let in goes on serving, whatever has become of its join token.
        match self.enrol(server, Some(&credentials)).await {
            Ok(dialer) => Ok(dialer.connect(server).await?),
            Err(Miss::Fatal(error)) => Err(Miss::ForNow(format!("{refusal}, and {error}"))),
            Err(Miss::ForNow(reason)) => Err(Miss::ForNow(format!("{refusal}, and {reason}"))),
            Err(crowded @ Miss::Crowded(_)) => Err(crowded),
        }
    }

    async fn enrol(&self, server: SocketAddr, held: Option<&NodeCredentials>) -> Result<Dialer, Miss> {
        let unable = |reason: String| Miss::ForNow(format!("this node cannot enrol: {reason}"));
        let read = |enrolment: &Enrolment| match enrolment.voucher() {
            Ok(voucher) => voucher.ok_or_else(|| unable("it has no join token, and no CA pin and JWT".into())),
            Err(error) => Err(unable(error.to_string())),
        };
        let mut voucher = self.enrolment.as_ref().map(read).transpose()?;
        // The files may still pin a key that was replaced because it was stolen.
        if let Some((voucher, held)) = voucher.as_mut().zip(held).filter(|(it, held)| held.has_retired(it.pin)) {
            voucher.pin = held.pin();
        }
        Ok(self.keep(legation_link::enrol(server, voucher.as_ref(), &self.node, &self.key).await?))
    }

    /// Saves new credentials, and uses them for every later link.
    pub(crate) fn keep(&self, mut credentials: NodeCredentials) -> Dialer {
        let mut enrolled = self.enrolled.lock();
        if let Some((earlier, _)) = &*enrolled {
            credentials = credentials.succeeding(earlier);
        }
        if let Err(error) = self.save(Some(&credentials)) {
            tracing::warn!(%error, "cannot save this node's certificate: it may have to enrol again when it restarts");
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

    fn version_1() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(Path::new("fixtures/v1").join(FILE), folder.path().join(FILE)).unwrap();
        folder
    }

    fn with_token() -> Enrolment {
        Enrolment {
            join_token_file: Some("../../proto/link/fixtures/test-only.join.token".into()),
            ..Enrolment::default()
        }
    }

    #[test]
    fn version_1_still_opens_and_a_copy_under_another_name_is_another_node() {
        let folder = version_1();
        let [original, copy] =
            ["web-1", "web-2"].map(|node| Identity::open(node, Some(with_token()), Some(folder.path())).unwrap());
        assert_eq!(original.node_id().to_string(), "95908934-4dfa-8ace-b8ad-0bc4bff589c4");
        assert!(original.is_enrolled() && !copy.is_enrolled());
        assert_ne!(copy.node_id(), original.node_id());
    }

    #[test]
    fn a_certificate_needs_no_token_and_outlasts_a_start_under_the_wrong_name() {
        let folder = version_1();
        let open = |node, enrolment| Identity::open(node, Some(enrolment), Some(folder.path()));
        assert!(matches!(open("web-2", Enrolment::default()), Err(OpenError::NotEnrolled(_))));
        assert!(open("web-1", Enrolment::default()).unwrap().is_enrolled());

        let ca_pin = Some(crate::PinSource::Given(legation_link::Secrets::generate().cluster_key.pin()));
        assert!(!open("web-1", Enrolment { ca_pin, ..with_token() }).unwrap().is_enrolled());
    }
}
