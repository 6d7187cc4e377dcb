//! The leaves on disk, with which a dataplane serves when it restarts with no server.

use std::io;
use std::path::Path;

use legation_host::{Format, ReadError};
use prost::Message;

use super::Leaf;

pub(super) const FILE: &str = "leaves";
const FORMAT: Format = Format { tag: *b"LGTNleaf", version: 1 };

#[derive(PartialEq, Message)]
pub(super) struct Saved {
    /// The highest index given out, perhaps to a leaf that is gone.
    #[prost(uint64, tag = "1")]
    pub(super) last_index: u64,
    #[prost(message, repeated, tag = "2")]
    pub(super) leaves: Vec<Leaf>,
}

impl Saved {
    /// The servers can issue others, so a file that cannot be read is dropped with a warning.
    pub(super) fn load(path: &Path) -> Self {
        Self::read(path).unwrap_or_else(|error| {
            tracing::warn!(%error, "dropping the saved leaf certificates: the servers will be asked for new ones");
            Self::default()
        })
    }

    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        FORMAT.write(path, &self.encode_to_vec())
    }

    fn read(path: &Path) -> Result<Self, ReadError> {
        let Some(file) = FORMAT.read(path)? else { return Ok(Self::default()) };
        Self::decode(&file.payload[..]).map_err(|error| ReadError::damaged(path, error))
    }
}

#[cfg(test)]
mod tests {
    use legation_proto::LeafCertificate;

    use super::*;

    fn sample() -> Saved {
        let certificate = LeafCertificate {
            chain_pem: "the chain".into(),
            serial_number: "0a:1b".into(),
            spiffe_id: "spiffe://1234.consul/ns/default/dc/dc1/svc/web".into(),
            root_id: "2c:3d".into(),
            not_before_unix: 1_699_999_940,
            not_after_unix: 1_700_259_200,
            issued_unix: 1_700_000_000,
            index: 40,
            ..LeafCertificate::default()
        };
        let (service, private_key_pem) = ("web".into(), "the key".into());
        let leaf = Leaf {
            service,
            certificate,
            private_key_pem,
            index: 41,
            dns_names: Vec::new(),
            tenancy: None,
            received_unix_millis: 1_700_000_000_250,
        };
        Saved { last_index: 42, leaves: vec![leaf] }
    }

    #[test]
    fn leaves_read_back_and_a_damaged_file_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        sample().write(&path).unwrap();
        assert_eq!(Saved::load(&path), sample());

        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();
        assert_eq!(Saved::load(&path), Saved::default());
    }

    #[test]
    fn version_1_still_opens() {
        assert_eq!(Saved::read(&Path::new("fixtures/v1").join(FILE)).unwrap(), sample());
    }
}
