//! Secrets from Vault, whose leases and token are renewed.

use std::{
    env,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use http::{Request, StatusCode};
use legation_local::Fetcher;
use serde_json::{Value as Json, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::{Outlet, PAUSES, url};
use crate::{
    limits::{LONGEST_TIME, SHORTEST_REFRESH},
    settings::VaultConfig,
    source::{Reading, Secret},
};

/// For what is read, and has no lease.
const REFRESH: Duration = Duration::from_secs(5 * 60);
/// A token's file may be given another token at any time.
const TOKEN_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Vault {
    client: Arc<Client>,
    /// Started at the first use, so that a process which reads no secret never contacts Vault.
    renewal: OnceLock<AbortOnDropHandle<()>>,
}

struct Client {
    config: VaultConfig,
    /// The one that was last used.
    token: watch::Sender<Option<String>>,
}

struct Failure {
    cause: String,
    /// Whether Vault has said no, rather than nothing.
    is_refusal: bool,
}

impl Vault {
    pub(super) fn new(config: VaultConfig) -> Self {
        Self { client: Arc::new(Client { config, token: watch::Sender::default() }), renewal: OnceLock::new() }
    }

    pub(super) async fn follow(self: Arc<Self>, secret: Box<Secret>, mut outlet: Outlet) {
        if self.client.config.address.is_some() {
            self.renewal.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(self.client.clone().keep_token())));
        }
        loop {
            let mut answer = match self.client.call(&secret.path, secret.json.clone()).await {
                Ok(answer) => answer,
                Err(failure) => {
                    outlet.put(Reading::Failed(failure.cause)).await;
                    continue;
                }
            };
            let mut token = self.client.token.subscribe();
            // It differs every time, and so would pass for a change.
            answer.as_object_mut().and_then(|fields| fields.remove("request_id"));
            outlet
                .put(if answer.is_null() { Reading::Absent } else { Reading::Found(answer.to_string().into()) })
                .await;

            let is_renewable = answer["renewable"] == true && lease_id(&answer).is_some();
            let kept = async {
                match seconds(&answer["lease_duration"]).filter(|_| is_renewable) {
                    Some(term) => self.client.keep_lease(&answer["lease_id"], term, &secret.path).await,
                    None => sleep(useful_life(&answer, &secret, SystemTime::now())).await,
                }
            };
            tokio::select! {
                _ = tokio::time::timeout(secret.refresh.unwrap_or(Duration::MAX), kept) => {}
                // A lease ends with the token that took it, which is no longer renewed.
                _ = token.changed(), if lease_id(&answer).is_some() => {}
            }
        }
    }
}

impl Client {
    /// Reads a path, or posts to it. What does not exist is null.
    async fn call(&self, path: &str, json: Option<String>) -> Result<Json, Failure> {
        let is_read = json.is_none();
        let sent = self.send(path, json).await;
        let (status, body) = sent.map_err(|cause| Failure { cause, is_refusal: false })?;
        let answer = if body.is_empty() { Ok(json!({})) } else { serde_json::from_slice::<Json>(&body) };
        let answer =
            answer.map_err(|_| Failure { cause: format!("it answered {status}, not in JSON"), is_refusal: false })?;
        let errors = Vec::from_iter(answer["errors"].as_array().into_iter().flatten().filter_map(Json::as_str));
        match status {
            _ if status.is_success() => Ok(answer),
            StatusCode::NOT_FOUND if is_read && says_absent(&answer) => Ok(Json::Null),
            _ => {
                let words = Vec::from_iter(errors.iter().flat_map(|error| error.split_whitespace())).join(" ");
                let is_refusal = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
                Err(Failure { cause: format!("it answered {status}: {words}"), is_refusal })
            }
        }
    }

    /// Every file is read at each use, so one that is replaced takes no restart.
    async fn send(&self, path: &str, json: Option<String>) -> Result<(StatusCode, bytes::Bytes), String> {
        let config = self.config.clone();
        let address = config.address.clone().ok_or("there is no Vault: give --vault-address")?;
        let opened = tokio::task::spawn_blocking(move || open(&config)).await.map_err(|error| error.to_string())?;
        let (web, token) = opened?;
        self.token.send_if_modified(|last| std::mem::replace(last, token.clone()) != token);
        let head = Request::builder().method(if json.is_some() { "POST" } else { "GET" });
        let headers = [("x-vault-token", token), ("x-vault-namespace", self.config.namespace.clone())];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let head = headers.fold(head.header("x-vault-request", "true"), |head, (name, value)| head.header(name, value));
        url::send(&web, &format!("{}/v1/{path}", address.trim_end_matches('/')), head, json).await
    }

    /// Renews a lease until it is lost or near its end for good, when a new secret is needed.
    async fn keep_lease(&self, id: &Json, term: Duration, path: &str) {
        let (order, mut pauses) = (json!({"lease_id": id, "increment": term.as_secs()}).to_string(), PAUSES);
        let (mut pause, mut end) = (term / 2, Instant::now() + term);
        loop {
            sleep(pause).await;
            match self.call("sys/leases/renew", Some(order.clone())).await {
                Ok(renewed) => match seconds(&renewed["lease_duration"]) {
                    Some(left) if left >= term / 2 => (pause, end) = (left / 2, Instant::now() + left),
                    left => return sleep(left.unwrap_or_default() / 2).await,
                },
                Err(Failure { cause, is_refusal }) => {
                    warn!("cannot renew the lease of vault:{}: {cause}", path.escape_debug());
                    pause = pauses.next_delay();
                    if is_refusal || Instant::now() + pause >= end {
                        return;
                    }
                }
            }
        }
    }

    async fn keep_token(self: Arc<Self>) {
        let (mut pauses, mut last_failure) = (PAUSES, None);
        loop {
            let pause = match self.renew_token().await {
                Ok(left) => {
                    (pauses, last_failure) = (PAUSES, None);
                    left.map_or(TOKEN_PERIOD, |left| TOKEN_PERIOD.min(left / 2))
                }
                Err(Failure { cause, .. }) => {
                    if last_failure.replace(cause.clone()).is_none_or(|last| last != cause) {
                        warn!("cannot renew the Vault token: {cause}");
                    }
                    pauses.next_delay()
                }
            };
            sleep(pause).await;
        }
    }

    /// Renews the token if half of its term is over, and gives the time that it has left, if it is one to renew.
    async fn renew_token(&self) -> Result<Option<Duration>, Failure> {
        let token = &self.call("auth/token/lookup-self", None).await?["data"];
        let Some(left) = seconds(&token["ttl"]).filter(|_| token["renewable"] == true) else { return Ok(None) };
        if seconds(&token["creation_ttl"]).is_some_and(|term| left > term / 2) && left > TOKEN_PERIOD * 2 {
            return Ok(Some(left));
        }
        Ok(seconds(&self.call("auth/token/renew-self", Some("{}".into())).await?["auth"]["lease_duration"]))
    }
}

fn open(config: &VaultConfig) -> Result<(Fetcher, Option<String>), String> {
    let mut web = Fetcher::default();
    config.ca_file.iter().try_for_each(|file| web.trust(file)).map_err(|error| error.to_string())?;
    match (&config.cert_file, &config.key_file) {
        (Some(chain), Some(key)) => web.present(chain, key).map_err(|error| error.to_string())?,
        (None, None) => {}
        _ => return Err("give both --vault-cert-file and --vault-key-file, or neither".into()),
    }
    let read = |file: &_| legation_host::read_secret(file).map_err(|error| format!("--vault-token-file: {error}"));
    // With none, an agent of Vault's may add its own.
    let token = config.token_file.as_ref().map(read).transpose()?.or_else(|| env::var("VAULT_TOKEN").ok());
    Ok((web, token.map(|text| text.trim_start_matches('\u{feff}').trim().into())))
}

/// How long a secret that cannot be renewed will do.
fn useful_life(answer: &Json, secret: &Secret, now: SystemTime) -> Duration {
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let data = &answer["data"];
    // A certificate has no lease unless its role asks for one.
    let certificate = data["expiration"].as_u64().filter(|_| data["certificate"].is_string());
    let term = seconds(&answer["lease_duration"])
        .or_else(|| seconds(&answer["auth"]["lease_duration"]))
        .or_else(|| seconds(&certificate?.saturating_sub(now).max(1).into()));
    // A static role's password is replaced when its `ttl` ends.
    let rotation = data["ttl"].as_u64().filter(|_| data["last_vault_rotation"].is_string());
    let rotation = rotation.map(|left| Duration::from_secs(left.saturating_add(1)));
    // What was posted is not posted again unasked, and a lease is not given up early.
    let period = (secret.json.is_none() && lease_id(answer).is_none()).then(|| secret.refresh.unwrap_or(REFRESH));
    let soonest = [term.map(|term| term / 2), rotation, period].into_iter().flatten().min();
    soonest.unwrap_or(LONGEST_TIME).clamp(SHORTEST_REFRESH, LONGEST_TIME)
}

/// A 404 may also be from something in front of Vault. A version that was deleted still has its metadata.
fn says_absent(answer: &Json) -> bool {
    answer["errors"].as_array().is_some_and(Vec::is_empty) || answer["data"]["metadata"].is_object()
}

fn lease_id(answer: &Json) -> Option<&str> {
    answer["lease_id"].as_str().filter(|id| !id.is_empty())
}

fn seconds(number: &Json) -> Option<Duration> {
    number.as_u64().filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds).min(LONGEST_TIME))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_vault_can_say_that_a_secret_is_absent() {
        let answers =
            [json!({"errors": []}), json!({"data": {"metadata": {}}}), json!({}), json!({"errors": ["no handler"]})];
        assert_eq!(answers.each_ref().map(says_absent), [true, true, false, false]);
    }

    #[test]
    fn a_secret_is_read_again_before_it_is_of_no_use() {
        let life = |answer: Json, posted: bool| {
            let secret = Secret { path: String::new(), json: posted.then(String::new), refresh: None };
            useful_life(&answer, &secret, SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).as_secs()
        };
        assert_eq!(life(json!({"lease_id": "", "lease_duration": 2_764_800}), false), 300);
        assert_eq!(life(json!({"lease_id": "a", "lease_duration": 7200}), false), 3600);
        assert_eq!(life(json!({"data": {"certificate": "", "expiration": 9000}}), true), 4000);
        assert_eq!(life(json!({"data": {"ttl": 20, "last_vault_rotation": ""}}), false), 21);
        assert_eq!(life(json!({"data": {"ttl": 20, "expiration": 1}}), false), 300);
        assert_eq!(life(json!({"data": {"ciphertext": ""}}), true), LONGEST_TIME.as_secs());
    }
}
