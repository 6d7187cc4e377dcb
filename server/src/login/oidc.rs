//! OpenID Connect's authorization code flow.
//!
//! No server remembers a login that has begun. All that its end needs is sealed into the `state`, which any server can
//! open, so beginning one writes nothing. The provider takes each code only once, and that keeps a state from reuse.

use std::collections::BTreeMap;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use http::Uri;
use legation_proto::{OidcCallback, OidcUrlRequest, Refusal, acl::digest};
use legation_resources::acl::{Attributes, JwtConfig, OidcConfig, auth_method::Config};
use prost::Message;
use serde::Deserialize;

use super::{issuer::Discovery, verifier::Verifier};
use crate::stamps::unix_millis;

const TIME_TO_LOG_IN_MILLIS: u64 = 10 * 60 * 1000;
/// It travels in URLs.
const STATE_BYTES: usize = 2048;

/// A login that has begun.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
struct Pending {
    #[prost(uint64, tag = "1")]
    expires_unix_millis: u64,
    #[prost(string, tag = "2")]
    nonce: String,
    /// Empty without PKCE.
    #[prost(string, tag = "3")]
    code_verifier: String,
    #[prost(string, tag = "4")]
    redirect_uri: String,
    #[prost(btree_map = "string, string", tag = "5")]
    meta: BTreeMap<String, String>,
}

/// A method of the type `oidc`.
pub(super) struct Flow<'a> {
    verifier: &'a Verifier,
    config: &'a OidcConfig,
    id_token: &'a JwtConfig,
}

impl<'a> Flow<'a> {
    pub(super) fn of(verifier: &'a Verifier) -> Result<Self, Refusal> {
        match &verifier.method.config {
            Some(Config::Oidc(config @ OidcConfig { id_token: Some(id_token), .. })) => {
                Ok(Self { verifier, config, id_token })
            }
            _ => Err(Refusal::invalid(format!("the auth method {:?} is not of the type oidc", verifier.name))),
        }
    }

    /// Where to send the person.
    pub(super) async fn begin(&self, request: OidcUrlRequest) -> Result<String, Refusal> {
        let OidcUrlRequest { redirect_uri, client_nonce, meta, .. } = request;
        if !self.config.redirect_uris.iter().any(|allowed| is_same_redirect(allowed, &redirect_uri)) {
            return Err(Refusal::invalid("the RedirectURI is not one of the method's AllowedRedirectURIs"));
        }
        let random = || URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        let code_verifier = if self.config.use_pkce == Some(false) { String::new() } else { random() };
        let expires_unix_millis = unix_millis() + TIME_TO_LOG_IN_MILLIS;
        let pending = Pending { expires_unix_millis, nonce: random(), code_verifier, redirect_uri, meta };
        let state = self.seal().and_then(|seal| seal.close(&pending, &client_nonce));
        let state = state.filter(|state| state.len() <= STATE_BYTES);
        let state = state.ok_or_else(|| Refusal::invalid("the Meta and RedirectURI are too long for a URL"))?;

        let published = self.verifier.published(self.id_token).await?;
        let endpoint = published.discovery.as_ref().and_then(|found| found.authorization_endpoint.as_deref());
        let endpoint = endpoint.ok_or_else(|| lacks("authorization_endpoint"))?;
        let scopes = self.config.scopes.iter().filter(|scope| *scope != "openid");
        let is_pkce = !pending.code_verifier.is_empty();
        let challenge = if is_pkce { URL_SAFE_NO_PAD.encode(digest(&pending.code_verifier)) } else { String::new() };
        let query = form([
            ("response_type", "code"),
            ("client_id", &self.config.client_id),
            ("redirect_uri", &pending.redirect_uri),
            ("scope", &scopes.fold("openid".to_owned(), |all, scope| all + " " + scope)),
            ("acr_values", &self.config.acr_values.join(" ")),
            ("state", &state),
            ("nonce", &pending.nonce),
            ("code_challenge", &challenge),
            ("code_challenge_method", if is_pkce { "S256" } else { "" }),
        ]);
        Ok(format!("{endpoint}{}{query}", if endpoint.contains('?') { '&' } else { '?' }))
    }

    /// Who came back, and the `Meta` that the login began with.
    pub(super) async fn finish(&self, back: &OidcCallback) -> Result<(Attributes, BTreeMap<String, String>), Refusal> {
        let pending = self.seal().and_then(|seal| seal.open(&back.state, &back.client_nonce, unix_millis()));
        let pending =
            pending.ok_or_else(|| refused("the State has expired, or is not of this ClientNonce and method"))?;
        let published = self.verifier.published(self.id_token).await?;
        let discovery = published.discovery.as_ref().ok_or_else(|| lacks("token_endpoint"))?;
        let id_token = self.redeem(discovery, &back.code, &pending).await?;

        let (claims, client_id) = (self.verifier.claims(self.id_token, &id_token).await?, &self.config.client_id);
        claims.require_audience(std::slice::from_ref(client_id))?;
        if !self.id_token.audiences.is_empty() {
            claims.require_audience(&self.id_token.audiences)?;
        }
        if claims.text("nonce") != Some(&pending.nonce) || claims.text("azp").is_some_and(|party| party != client_id) {
            return Err(refused("the ID token was made for another login"));
        }
        Ok((claims.attributes(self.id_token)?, pending.meta))
    }

    /// Trades the code for an ID token.
    async fn redeem(&self, discovery: &Discovery, code: &str, pending: &Pending) -> Result<String, Refusal> {
        #[derive(Deserialize)]
        struct Granted {
            id_token: String,
        }
        #[derive(Deserialize)]
        struct Declined {
            error: String,
        }

        let OidcConfig { client_id, client_secret, .. } = self.config;
        let methods = discovery.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        let escaped = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let basic = format!("Basic {}", STANDARD.encode(format!("{}:{}", escaped(client_id), escaped(client_secret))));
        let body = form([
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &pending.redirect_uri),
            ("code_verifier", &pending.code_verifier),
            ("client_id", if takes_basic { "" } else { client_id }),
            ("client_secret", if takes_basic { "" } else { client_secret }),
        ]);
        let url = discovery.token_endpoint.as_deref().ok_or_else(|| lacks("token_endpoint"))?;
        let authorization = takes_basic.then_some(basic);
        let answer = self.verifier.client.post(url, authorization, "application/x-www-form-urlencoded", body).await?;
        match serde_json::from_slice(&answer.body) {
            Ok(Declined { error }) if answer.status.is_client_error() => {
                Err(refused(&format!("the provider answered the Code with {error:.64}")))
            }
            _ => Ok(answer.json::<Granted>()?.id_token),
        }
    }

    /// The uid is random, so a state is no help in guessing a weak client secret.
    fn seal(&self) -> Option<Seal> {
        Seal::new(&self.config.client_secret, &self.verifier.uid)
    }
}

/// Hides a [`Pending`] from the browser and the provider, and ties it to the client's nonce.
struct Seal(LessSafeKey);

impl Seal {
    fn new(secret: &str, salt: &str) -> Option<Self> {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, salt.as_bytes()), secret.as_bytes());
        Some(Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key.as_ref()).ok()?)))
    }

    fn close(&self, pending: &Pending, client_nonce: &str) -> Option<String> {
        let (nonce, mut sealed) = (rand::random::<[u8; NONCE_LEN]>(), pending.encode_to_vec());
        self.0.seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(client_nonce), &mut sealed).ok()?;
        Some(URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    fn open(&self, state: &str, client_nonce: &str, unix_millis: u64) -> Option<Pending> {
        let mut bytes = URL_SAFE_NO_PAD.decode(state).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.0.open_in_place(Nonce::from(&*nonce), Aad::from(client_nonce), sealed).ok()?;
        Pending::decode(&*opened).ok().filter(|pending| unix_millis < pending.expires_unix_millis)
    }
}

/// A program on the person's own machine may listen on any port, as RFC 8252 says.
fn is_same_redirect(allowed: &str, asked: &str) -> bool {
    let without_port = |text: &str| {
        let uri = text.parse::<Uri>().ok().filter(|_| !text.contains(['@', '#']))?;
        let host = uri.host().filter(|host| ["localhost", "127.0.0.1", "[::1]"].contains(host))?;
        Some(format!("{}://{host}{}", uri.scheme()?, uri.path_and_query()?))
    };
    allowed == asked || without_port(allowed).is_some_and(|allowed| Some(allowed) == without_port(asked))
}

/// Leaves out the fields that are empty.
fn form<const N: usize>(fields: [(&str, &str); N]) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

fn lacks(field: &str) -> Refusal {
    Refusal::invalid(format!("the provider's discovery document has no {field}"))
}

fn refused(cause: &str) -> Refusal {
    Refusal::denied(format!("Permission denied: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_opens_only_in_time_and_with_its_method_and_nonce() {
        let seal = |uid| Seal::new("secret", uid).unwrap();
        let pending = Pending { expires_unix_millis: 10, code_verifier: "hidden".into(), ..Pending::default() };
        let state = seal("ours").close(&pending, "nonce").unwrap();
        assert!(seal("ours").open(&state, "nonce", 9) == Some(pending));
        assert!(seal("ours").open(&state, "nonce", 10).is_none());
        assert!(seal("ours").open(&state, "", 9).is_none());
        assert!(seal("other").open(&state, "nonce", 9).is_none());
        assert!((0..state.len()).all(|end| seal("ours").open(&state[..end], "nonce", 9).is_none()));
    }

    #[test]
    fn only_a_loopback_redirect_may_change_its_port() {
        assert!(is_same_redirect("http://localhost:8550/back", "http://localhost:1234/back"));
        for asked in ["http://localhost:1/other", "http://localhost.test/back", "http://a@localhost/back", ""] {
            assert!(!is_same_redirect("http://localhost:8550/back", asked), "{asked}");
        }
        assert!(!is_same_redirect("https://ui.test/back", "https://ui.test:8443/back"));
    }
}
