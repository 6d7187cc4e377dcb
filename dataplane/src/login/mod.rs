//! Keeps the default token filled by logging in with a JWT, and logs out as the dataplane stops.

mod saved;

use std::{
    future::pending,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use legation_hcl::format_duration;
use legation_host::{Backoff, Condition, Readiness};
use legation_proto::{Credential, LoginRequest, Query, Refusal, RefusalCode};
use legation_uplink::{Login, Slot, Tokens, Uplink};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::saved::Held;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const PAUSES: Backoff = Backoff::new(Duration::from_millis(250), LONGEST_PAUSE);
/// The share of a token's life after which it is renewed, so that dataplanes which began together drift apart.
const RENEWAL_SHARE: std::ops::Range<f64> = 0.4..0.6;
/// How long a token outlives its successor's arrival, for the requests that are under way.
const OVERLAP: Duration = Duration::from_secs(10);
/// Any before these are left to expire.
const REPLACED_KEPT: usize = 8;
/// Well inside the time that tasks have to stop.
const LOGOUT_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct AutoLogin {
    login: Login,
    uplink: Uplink,
    tokens: Tokens,
    file: Option<PathBuf>,
    has_token: Condition,
    tried: CancellationToken,
    held: Option<Held>,
}

impl AutoLogin {
    /// Puts the last run's token in force, even if it has expired, since the saved views are its own.
    pub(crate) fn open(
        login: Login,
        uplink: Uplink,
        tokens: Tokens,
        data_dir: Option<&Path>,
        readiness: &Readiness,
    ) -> Self {
        let file = data_dir.map(|folder| folder.join(saved::FILE));
        let has_token = readiness.condition("login", format!("logging in by {:?}", login.method));
        let held = file.as_deref().and_then(Held::load).map(|held| held.wanted_of(&login.method));
        let opened = Self { login, uplink, tokens, file, has_token, tried: CancellationToken::new(), held };
        opened.put_in_force();
        opened
    }

    /// Cancelled once there is a token, or the first try for one has failed. With no login there is no wait.
    pub(crate) fn first_try(login: Option<&Self>) -> CancellationToken {
        login.map(|login| login.tried.clone()).unwrap_or_else(|| {
            let over = CancellationToken::new();
            over.cancel();
            over
        })
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_logged_in()).await;
        // With no server to tell, the token stays for the next run to serve with.
        if self.uplink.status().known_leader() && timeout(LOGOUT_DEADLINE, self.log_out()).await.is_err() {
            warn!("cannot log out in {LOGOUT_DEADLINE:?}, so the token is kept for the next run");
        }
    }

    async fn keep_logged_in(&mut self) {
        let mut pauses = PAUSES;
        loop {
            let since = Instant::now();
            let is_lost = self.hold().await;
            if !is_lost || since.elapsed() > LONGEST_PAUSE {
                pauses = PAUSES;
            }
            if is_lost {
                warn!("the token has expired or been deleted, so this dataplane logs in again");
                sleep(pauses.next_delay()).await;
            }
            self.replace().await;
        }
    }

    /// Waits until another token is needed, and says whether that is because this one is lost.
    async fn hold(&mut self) -> bool {
        let Some(held) = &self.held else { return false };
        let (holder, good_for) = (self.acting_as(&held.secret), held.good_for(unix_millis()));
        let retire = async {
            sleep(OVERLAP.min(good_for / 2)).await;
            self.log_out_replaced().await;
            pending().await
        };
        tokio::select! {
            () = sleep(good_for) => false,
            () = lost(&holder) => true,
            never = retire => never,
        }
    }

    /// Logs in, for as long as that takes.
    async fn replace(&mut self) {
        // Every try is the same attempt, so one whose answer was lost leaves no token behind.
        let (attempt, began, mut pauses) = (LoginRequest::new(self.login.method.clone()), unix_millis(), PAUSES);
        let token = loop {
            let answer = match self.login.jwt() {
                Ok(bearer_token) => {
                    self.uplink
                        .acting_as(Credential::node())
                        .log_in(LoginRequest { bearer_token, ..attempt.clone() })
                        .await
                }
                Err(error) => Err(Refusal::invalid(error.to_string())),
            };
            match answer {
                Ok(token) => break token,
                Err(refusal) => self.report(&refusal).await,
            }
            sleep(pauses.next_delay()).await;
        };
        let mut held = Held::new(&token, began, rand::random_range(RENEWAL_SHARE));
        let before = self.held.take().into_iter().flat_map(|old| [old.secret].into_iter().chain(old.replaced));
        held.replaced = before.take(REPLACED_KEPT).collect();
        self.held = Some(held);
        self.save();
        self.put_in_force();
        info!(method = self.login.method, accessor = token.name, "logged in");
    }

    /// Losing the servers makes no dataplane unready, and nor does a failed renewal while the token still works.
    async fn report(&self, refusal: &Refusal) {
        self.tried.cancel();
        let cause = format!("cannot log in by {:?}: {refusal}", self.login.method);
        let is_usable = match &self.held {
            Some(held) => !self.uplink.status().known_leader() || !is_lost(&self.acting_as(&held.secret)).await,
            None => false,
        };
        match self.held.as_ref().and_then(|held| held.expires_unix_millis?.checked_sub(unix_millis())) {
            Some(left) if is_usable => {
                warn!("the token expires in {}, and {cause}", format_duration(Duration::from_secs(left / 1000)));
            }
            _ => warn!("{cause}"),
        }
        if refusal.code() == RefusalCode::AclsOff {
            self.has_token.met();
        } else if !is_usable {
            self.has_token.unmet(cause);
        }
    }

    async fn log_out(&mut self) {
        if let Some(held) = &self.held
            && self.end(&held.secret).await
        {
            self.log_out_replaced().await;
            self.held = None;
            self.save();
            info!("logged out");
        }
    }

    async fn log_out_replaced(&mut self) {
        while let Some(secret) = self.held.as_ref().and_then(|held| held.replaced.last())
            && self.end(secret).await
        {
            self.held.iter_mut().for_each(|held| drop(held.replaced.pop()));
            self.save();
        }
    }

    /// Whether the token is now gone.
    async fn end(&self, secret: &str) -> bool {
        let failure = self.acting_as(secret).log_out().await.err().filter(|refusal| !refusal.is_denial());
        failure.inspect(|refusal| warn!("cannot log a token out: {refusal}")).is_none()
    }

    fn put_in_force(&self) {
        if let Some(held) = &self.held {
            self.tokens.set(Slot::Default, Some(Credential::token(&held.secret)));
            self.tried.cancel();
            self.has_token.met();
        }
    }

    fn save(&self) {
        let Some(file) = &self.file else { return };
        let saved =
            block_in_place(|| self.held.as_ref().map_or_else(|| std::fs::remove_file(file), |it| it.write(file)));
        if let Err(error) = saved {
            warn!(%error, "cannot update the saved token, so a restart will need a server");
        }
    }

    fn acting_as(&self, secret: &str) -> Uplink {
        self.uplink.acting_as(Credential::token(secret))
    }
}

/// Waits until the handle's token has expired or been deleted.
async fn lost(holder: &Uplink) {
    let mut permissions = holder.view(Query::permissions());
    while !is_lost(holder).await {
        permissions.changed().await;
    }
}

async fn is_lost(holder: &Uplink) -> bool {
    holder.authorize(|_| Ok(())).await.is_err_and(|refusal| refusal.is_denial())
}

fn unix_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
