//! The cryptography that the link uses, and keys and verifiers made with it.

use std::sync::{Arc, LazyLock};

use rustls::{
    RootCertStore,
    crypto::{
        self, CryptoProvider,
        aws_lc_rs::{cipher_suite, kx_group},
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
};

/// Both ends are ours. With the default groups a dialer also makes a P-384 key, which no server would choose.
pub(super) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let kx_groups = vec![kx_group::X25519MLKEM768, kx_group::X25519];
    let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256, cipher_suite::TLS13_AES_256_GCM_SHA384];
    Arc::new(CryptoProvider { kx_groups, cipher_suites, ..crypto::aws_lc_rs::default_provider() })
});

pub(super) fn certified(chain: Vec<CertificateDer<'static>>, key: &rcgen::KeyPair) -> Arc<CertifiedKey> {
    let key = PROVIDER.key_provider.load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(CertifiedKey::new(chain, key.expect("rustls supports P-256")))
}

pub(super) fn client_verifier(cas: impl Iterator<Item = CertificateDer<'static>>) -> Arc<dyn ClientCertVerifier> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(cas);
    WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).build().expect("there is a root")
}
