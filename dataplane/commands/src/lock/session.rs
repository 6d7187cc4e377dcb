//! The session that a lock is held in.

use std::time::Duration;

use http::StatusCode;
use legation_hcl::format_duration;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Client, Error, Result};

const TTL: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Session<'a> {
    client: &'a Client,
    pub(super) id: String,
    created: Instant,
}

#[derive(Deserialize)]
struct Created {
    #[serde(rename = "ID")]
    id: String,
}

impl<'a> Session<'a> {
    /// Makes a session whose keys are deleted with it.
    pub(super) async fn create(client: &'a Client, name: &str) -> Result<Self> {
        let session = json!({"Name": name, "TTL": format_duration(TTL), "Behavior": "delete"});
        let Created { id } = client.put("session/create").json(&session).send().await?.json()?;
        Ok(Self { client, id, created: Instant::now() })
    }

    /// Renews it until that has not worked for a whole TTL, and says why. The servers wait twice as long, so a holder
    /// that is cut off from them has stopped before its session expires.
    pub(super) async fn keep_alive(&self) -> Error {
        let (mut renewed, mut pause) = (self.created, RENEW_EVERY);
        loop {
            let renewal = async {
                sleep(pause).await;
                let sent = Instant::now();
                self.client.put("session/renew").name(&self.id).send().await.map(|_| sent)
            };
            match timeout_at(renewed + TTL, renewal).await {
                Ok(Ok(sent)) => (renewed, pause) = (sent, RENEW_EVERY),
                Ok(Err(Error::Status { status: StatusCode::NOT_FOUND, .. })) => return ended(),
                Ok(Err(_)) => pause = RETRY_PAUSE,
                Err(_) => {
                    return Error::Refused(format!("the session could not be renewed for {}", format_duration(TTL)));
                }
            }
        }
    }

    pub(super) async fn destroy(&self) -> Result<()> {
        self.client.put("session/destroy").name(&self.id).send().await.map(drop)
    }
}

pub(super) fn ended() -> Error {
    Error::Refused("the session has ended: it was destroyed, or this node failed".into())
}
