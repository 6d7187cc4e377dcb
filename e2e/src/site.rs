//! What keeps one test apart from the others.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use tempfile::TempDir;

/// Whoever listens on this port of a subnet's last address owns the subnet, across all test processes.
const CLAIM_PORT: u16 = 8299;
const CLAIM_HOST: u8 = 254;

/// A temporary folder and a loopback subnet, which last until the last clone is dropped.
#[derive(Clone)]
pub struct Site(Arc<Shared>);

struct Shared {
    folder: TempDir,
    subnet: [u8; 3],
    next_host: AtomicU8,
    _claim: TcpListener,
}

impl Site {
    /// Claims a subnet that no other test is using.
    pub fn claim() -> Self {
        crate::eventually_some("a free loopback subnet", || {
            Self::on([127, rand::random_range(16..=250), rand::random()])
        })
    }

    /// Claims this subnet, whose last address must be a local one, unless it is taken.
    pub(crate) fn on(subnet @ [x, y, z]: [u8; 3]) -> Option<Self> {
        let claim = TcpListener::bind((Ipv4Addr::new(x, y, z, CLAIM_HOST), CLAIM_PORT)).ok()?;
        let folder = TempDir::with_prefix("legation-e2e-").expect("a temporary folder can be made");
        Some(Self(Arc::new(Shared { folder, subnet, next_host: AtomicU8::new(1), _claim: claim })))
    }

    /// An address that has not been handed out before.
    pub fn next_ip(&self) -> IpAddr {
        let ([x, y, z], host) = (self.0.subnet, self.0.next_host.fetch_add(1, Ordering::Relaxed));
        assert!(host < CLAIM_HOST, "the test's subnet is full");
        Ipv4Addr::new(x, y, z, host).into()
    }

    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.folder.path().join(name)
    }

    /// Writes a file in the folder, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("it is in the folder")).expect("the folder is writable");
        fs::write(&path, contents).expect("the folder is writable");
        path
    }
}
