//! An auth method that is ready to check proofs.

use std::{sync::Arc, time::Duration};

use legation_proto::{Refusal, Resource};
use legation_resources::acl::{Attributes, AuthMethod, JwtConfig, auth_method::Config};

use super::{
    fetch::Client,
    issuer::{Cache, Published},
    jwt::{Claims, Fault},
    kubernetes,
};
use crate::stamps::unix_millis;

const BEARER_TOKEN_BYTES: usize = 64 * 1024;
const METHODS_KEPT: u64 = 1024;
const KEPT_IDLE_FOR: Duration = Duration::from_secs(3600);

/// The methods that are in use, by their uid and index, so that a change to one starts it afresh.
pub(crate) struct Verifiers(moka::sync::Cache<(String, u64), Arc<Verifier>>);

impl Default for Verifiers {
    fn default() -> Self {
        Self(moka::sync::Cache::builder().max_capacity(METHODS_KEPT).time_to_idle(KEPT_IDLE_FOR).build())
    }
}

impl Verifiers {
    pub(super) fn of(&self, resource: &Resource) -> Arc<Verifier> {
        self.0.get_with((resource.uid.clone(), resource.modify_index), || Arc::new(Verifier::new(resource)))
    }
}

pub(super) struct Verifier {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) method: AuthMethod,
    pub(super) client: Client,
    cache: Cache,
}

impl Verifier {
    fn new(resource: &Resource) -> Self {
        let method: AuthMethod = resource.data_as().unwrap_or_default();
        let endpoint = match &method.config {
            Some(Config::Kubernetes(kubernetes)) => kubernetes.api_server.clone(),
            _ => method.jwt().and_then(|jwt| jwt.jwks.clone().or_else(|| jwt.discovery.clone())),
        };
        let (name, uid, client) =
            (resource.name.clone(), resource.uid.clone(), Client::new(endpoint.unwrap_or_default()));
        Self { name, uid, method, client, cache: Cache::default() }
    }

    /// Who holds this JWT.
    pub(super) async fn identify(&self, jwt: &str) -> Result<Attributes, Refusal> {
        let jwt = jwt.trim_start_matches('\u{feff}').trim();
        if !(1..=BEARER_TOKEN_BYTES).contains(&jwt.len()) {
            return Err(Refusal::invalid(format!("the BearerToken must be 1 to {BEARER_TOKEN_BYTES} bytes")));
        }
        match &self.method.config {
            Some(Config::Kubernetes(config)) => kubernetes::review(&self.client, config, jwt).await,
            Some(Config::Jwt(config)) => {
                let claims = self.claims(config, jwt).await?;
                claims.require_audience(&config.audiences)?;
                Ok(claims.attributes(config)?)
            }
            _ => Err(Refusal::invalid(format!("the auth method {:?} takes no BearerToken: log in by OIDC", self.name))),
        }
    }

    /// The claims of a current JWT from the method's issuer, for whatever audience.
    pub(super) async fn claims(&self, config: &JwtConfig, jwt: &str) -> Result<Claims, Refusal> {
        let mut published = self.published(config).await?;
        let mut claims = Claims::signed(jwt, &published.keys, config);
        if matches!(claims, Err(Fault::Signature)) && config.public_keys.is_empty() {
            published = self.cache.refresh(Published::fetch(&self.client, config)).await?;
            claims = Claims::signed(jwt, &published.keys, config);
        }
        let claims = claims?;
        claims.require_current(config, unix_millis())?;
        claims.require_issuer(&config.issuer)?;
        published.discovery.iter().try_for_each(|discovery| claims.require_issuer(&discovery.issuer))?;
        Ok(claims)
    }

    pub(super) async fn published(&self, config: &JwtConfig) -> Result<Arc<Published>, Refusal> {
        match &config.public_keys[..] {
            [] => self.cache.get(Published::fetch(&self.client, config)).await,
            pems => self.cache.get(async { Ok(Published::of_static_keys(pems)) }).await,
        }
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::denied(format!("Permission denied: the JWT is refused, since {fault}"))
    }
}
