//! The versions and cipher suites of the mesh's TLS.

use crate::mesh::TlsSettings;

/// The cipher suites that Envoy has, by IANA's names and by its own.
const CIPHER_SUITES: [(&str, &str); 10] = [
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", "ECDHE-ECDSA-AES128-SHA"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", "ECDHE-ECDSA-AES256-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-RSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", "ECDHE-RSA-AES128-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", "ECDHE-RSA-AES256-SHA"),
];

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    /// TLS 1.0.
    V1_0,
    /// TLS 1.1.
    V1_1,
    /// TLS 1.2.
    V1_2,
    /// TLS 1.3.
    V1_3,
}

/// What a proxy offers in the handshakes of one direction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsPolicy {
    /// The oldest version.
    pub min_version: TlsVersion,
    /// The newest version.
    pub max_version: TlsVersion,
    /// By Envoy's names. With none, Envoy chooses.
    pub cipher_suites: Vec<&'static str>,
}

impl Default for TlsPolicy {
    fn default() -> Self {
        Self { min_version: TlsVersion::V1_2, max_version: TlsVersion::V1_3, cipher_suites: Vec::new() }
    }
}

impl TlsSettings {
    /// What it asks for, or why no handshake could succeed under it.
    pub fn policy(&self) -> Result<TlsPolicy, String> {
        let policy = self.policy_for_any_key()?;
        if !policy.cipher_suites.is_empty() && !policy.cipher_suites.iter().any(|suite| suite.contains("ECDSA")) {
            return Err("CipherSuites needs one with ECDSA, which is the kind of key that proxies have".into());
        }
        Ok(policy)
    }

    /// The same, for a listener that shows an operator's own certificate.
    pub(in crate::mesh) fn policy_for_any_key(&self) -> Result<TlsPolicy, String> {
        let default = TlsPolicy::default();
        let min_version = version("TLSMinVersion", &self.tls_min_version)?.unwrap_or(default.min_version);
        let max_version = version("TLSMaxVersion", &self.tls_max_version)?.unwrap_or(default.max_version);
        let cipher_suites = self.cipher_suites.iter().map(|name| cipher_suite(name)).collect::<Result<Vec<_>, _>>()?;
        if min_version > max_version {
            return Err("TLSMaxVersion is below TLSMinVersion, which is TLSv1_2 unless it is given".into());
        }
        if !cipher_suites.is_empty() && min_version == TlsVersion::V1_3 {
            return Err("CipherSuites cannot be chosen for TLSv1_3".into());
        }
        Ok(TlsPolicy { min_version, max_version, cipher_suites })
    }
}

fn version(key: &str, text: &str) -> Result<Option<TlsVersion>, String> {
    match text {
        "" | "TLS_AUTO" => Ok(None),
        "TLSv1_0" => Ok(Some(TlsVersion::V1_0)),
        "TLSv1_1" => Ok(Some(TlsVersion::V1_1)),
        "TLSv1_2" => Ok(Some(TlsVersion::V1_2)),
        "TLSv1_3" => Ok(Some(TlsVersion::V1_3)),
        _ => Err(format!("{key} is {text:?}: use TLS_AUTO, or TLSv1_0 to TLSv1_3")),
    }
}

fn cipher_suite(name: &str) -> Result<&'static str, String> {
    let found = CIPHER_SUITES.iter().find(|(iana, _)| *iana == name).map(|(_, envoy)| *envoy);
    found.ok_or_else(|| {
        format!("the cipher suite {name:?} is not one of: {}", CIPHER_SUITES.map(|(iana, _)| iana).join(", "))
    })
}
