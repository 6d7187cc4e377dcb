//! The certificates that a gateway's entries name by their paths.
//!
//! The dataplane reads them, and not Envoy, so that a file which is missing, half written or not a pair with the other
//! is a warning and leaves the last good one in use. Polling finds a change however it was made, through links too.

use std::fs::{self, File};
use std::io::{self, Read};
use std::time::{Duration, Instant};

use legation_resources::mesh::{InlineCertificate, gateways::certificates_in};
use legation_xds::KeyPair;

pub(super) const POLL: Duration = Duration::from_secs(1);
/// Several times a system's bundle of roots.
const MAX_BYTES: u64 = 1 << 20;

/// Files that are read together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::mesh) enum PemFiles {
    Roots(String),
    Pair { certificate: String, private_key: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::mesh) struct Contents {
    /// What they last held that was fit for use. Roots have no key.
    pub(super) usable: Option<KeyPair>,
    /// What is wrong with them now.
    pub(super) fault: Option<String>,
}

pub(super) struct Followed {
    files: PemFiles,
    /// The texts that the contents were made from, and when they were read.
    read: Option<(Result<[String; 2], String>, Instant)>,
    contents: Contents,
}

impl Followed {
    pub(super) fn new(files: PemFiles) -> Self {
        let mut followed = Self { files, read: None, contents: Contents::default() };
        followed.refresh();
        followed
    }

    pub(super) fn contents(&self) -> Contents {
        self.contents.clone()
    }

    /// Reads the files unless it has just done so, and says whether they have changed.
    pub(super) fn refresh(&mut self) -> bool {
        self.read.as_ref().is_none_or(|(_, at)| at.elapsed() >= POLL) && self.reread()
    }

    fn reread(&mut self) -> bool {
        let texts = self.files.read();
        if self.read.replace((texts.clone(), Instant::now())).is_some_and(|(earlier, _)| earlier == texts) {
            return false;
        }
        match texts.and_then(|texts| self.files.parse(&texts)) {
            Ok(usable) => self.contents = Contents { usable: Some(usable), fault: None },
            Err(fault) => self.contents.fault = Some(fault),
        }
        true
    }
}

impl PemFiles {
    fn read(&self) -> Result<[String; 2], String> {
        let text = |path: &String| read(path).map_err(|error| format!("cannot read {path:?}: {error}"));
        Ok(match self {
            Self::Roots(path) => [text(path)?, String::new()],
            Self::Pair { certificate, private_key } => [text(certificate)?, text(private_key)?],
        })
    }

    fn parse(&self, [certificates, key]: &[String; 2]) -> Result<KeyPair, String> {
        match self {
            Self::Roots(path) => {
                let chain_pem = certificates_in(certificates).map_err(|fault| format!("{path:?} {fault}"))?;
                Ok(KeyPair { chain_pem, ..KeyPair::default() })
            }
            Self::Pair { certificate, private_key } => {
                let unfit = |fault| format!("cannot use {certificate:?} with {private_key:?}: {fault}");
                let pair = InlineCertificate::of_files(certificates, key).map_err(unfit)?;
                Ok(KeyPair { chain_pem: pair.certificate, private_key_pem: pair.private_key })
            }
        }
    }
}

fn read(path: &str) -> io::Result<String> {
    // Opening a pipe would block.
    let found = fs::metadata(path)?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is not a file of up to {MAX_BYTES} bytes")));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use rcgen::generate_simple_self_signed;

    use super::*;

    fn pair() -> [String; 2] {
        let made = generate_simple_self_signed(["shop.test".to_owned()]).unwrap();
        [made.cert.pem(), made.signing_key.serialize_pem()]
    }

    #[test]
    fn a_pair_is_replaced_only_once_both_halves_are() {
        let (folder, old, new) = (tempfile::tempdir().unwrap(), pair(), pair());
        let paths = ["tls.crt", "tls.key"].map(|name| folder.path().join(name).display().to_string());
        let mut followed =
            Followed::new(PemFiles::Pair { certificate: paths[0].clone(), private_key: paths[1].clone() });
        assert!(followed.contents.usable.is_none() && followed.contents().fault.unwrap().starts_with("cannot read"));
        let mut after_writing = |half: usize, text: &str| {
            fs::write(&paths[half], text).unwrap();
            followed.reread();
            (followed.contents().usable.map(|pair| pair.chain_pem), followed.contents().fault)
        };

        after_writing(0, &old[0]);
        assert_eq!(after_writing(1, &old[1]), (Some(old[0].clone()), None));
        let (kept, fault) = after_writing(0, &new[0]);
        assert_eq!(kept.as_ref(), Some(&old[0]));
        assert!(fault.unwrap().ends_with("PrivateKey is not the key of the first Certificate"));
        assert_eq!(after_writing(1, &new[1]), (Some(new[0].clone()), None));
    }

    #[test]
    fn one_file_may_hold_both_halves_as_windows_saves_them() {
        let [certificate, key] = pair();
        let text = format!("\u{feff}# ours\n{key}{certificate}").replace('\n', "\r\n");
        let files = PemFiles::Pair { certificate: "both".into(), private_key: "both".into() };
        assert_eq!(files.parse(&[text.clone(), text]), Ok(KeyPair { chain_pem: certificate, private_key_pem: key }));
    }
}
