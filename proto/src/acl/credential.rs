//! Credentials, and the digests that stand for them wherever they are kept.

use aws_lc_rs::digest::SHA256;
use bytes::Bytes;

use crate::{Bearer, Credential, Refusal, Tenancy, credential::Kind, limits::NAME_BYTES, names::fold};

/// The accessor of the token that serves requests with none.
pub const ANONYMOUS_ID: &str = "00000000-0000-0000-0000-000000000002";
/// Its secret.
pub const ANONYMOUS_SECRET: &str = "anonymous";
/// Where a call that is not part of the feed carries its credential.
pub const CREDENTIAL_METADATA: &str = "credential-bin";

/// What a token is looked up by.
pub fn digest(secret: &str) -> Bytes {
    Bytes::copy_from_slice(aws_lc_rs::digest::digest(&SHA256, secret.as_bytes()).as_ref())
}

/// The refusal of a token that does not exist, or has expired. Clients match its text.
pub fn unknown_token() -> Refusal {
    Refusal::denied("ACL not found")
}

impl Credential {
    /// A token's. The empty secret is the anonymous token's.
    pub fn token(secret: &str) -> Self {
        // No token is so long, so cutting it leaves it as unknown as it was.
        let secret = &secret[..secret.floor_char_boundary(NAME_BYTES)];
        let kind = (!secret.is_empty() && secret != ANONYMOUS_SECRET).then(|| Kind::Token(secret.into()));
        Self { kind, ..Self::default() }
    }

    /// The dataplane's own, with which it keeps its node in the catalog and receives events.
    pub fn node() -> Self {
        Self { kind: Some(Kind::Node(true)), ..Self::default() }
    }

    /// That of the prepared query which this name or id means.
    pub fn prepared_query(name: &str) -> Self {
        Self { kind: Some(Kind::PreparedQuery(name.into())), ..Self::default() }
    }

    /// The same, for a node or a prepared query in this tenancy.
    pub fn within(self, tenancy: &Option<Tenancy>) -> Self {
        Self { tenancy: Tenancy::canonical(tenancy.as_ref()).map(Box::new), ..self }
    }

    /// The same, presented in another datacenter or, with the empty name, in this one.
    pub fn in_datacenter(self, datacenter: &str) -> Self {
        Self { datacenter: fold(datacenter), ..self }
    }

    /// Whether it is the anonymous token's.
    pub fn is_anonymous(&self) -> bool {
        self.kind.is_none()
    }
}

impl Bearer {
    /// A node, as its certificate names it.
    pub fn node(name: &str, id: &str) -> Self {
        Self { node: fold(name), node_id: id.into(), ..Self::default() }
    }

    /// A server of another datacenter.
    pub fn server() -> Self {
        Self { server: true, ..Self::default() }
    }

    /// The holder of a token.
    pub fn token(secret: &str) -> Self {
        Self::default().presenting(Some(Credential::token(secret)))
    }

    /// Who is behind a credential that comes over this node's link.
    pub fn presenting(&self, credential: Option<Credential>) -> Self {
        let Credential { kind, tenancy, datacenter } = credential.unwrap_or_default();
        let tenancy = Tenancy::canonical(tenancy.as_deref()).map(Box::new);
        let bearer = match kind {
            _ if self.server => return Self::server(),
            Some(Kind::Token(secret)) if secret != ANONYMOUS_SECRET => {
                Self { token_digest: digest(&secret), ..Self::default() }
            }
            Some(Kind::Token(_)) | None => Self::default(),
            Some(Kind::Node(_)) => Self { tenancy, ..self.clone() },
            Some(Kind::PreparedQuery(name)) => Self { prepared_query: name, tenancy, ..Self::default() },
        };
        Self { datacenter, ..bearer }
    }
}
