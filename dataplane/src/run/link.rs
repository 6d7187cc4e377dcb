//! What a process presents to the servers, and the tasks that keep its link to them.

use std::{path::Path, sync::Arc};

use futures_util::FutureExt;
use legation_host::Readiness;
use legation_local::Local;
use legation_uplink::{Enrolment, Slot, Tokens, Uplink};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::tasks::Tasks;
use crate::{
    config::AclConfig,
    http::{Context, Inbox},
    login::AutoLogin,
    mesh::Leaves,
    token_store::TokenStore,
};

pub(super) struct Credentials {
    tokens: Tokens,
    token_store: Arc<TokenStore>,
    login: Option<AutoLogin>,
    leaves: Leaves,
}

impl Credentials {
    /// Tokens that were set over HTTP are kept in `token_folder`, and all else in `data_dir`.
    pub(super) fn open(
        uplink: &Uplink,
        acl: &AclConfig,
        enrolment: Option<Enrolment>,
        data_dir: Option<&Path>,
        token_folder: Option<&Path>,
        readiness: &Readiness,
    ) -> Self {
        let tokens = Tokens::new(uplink);
        let token_store = Arc::new(TokenStore::open(tokens.clone(), acl.tokens.clone(), token_folder));
        // Beside a default token of its own, a dataplane uses its JWT only to enrol.
        let login = enrolment.and_then(|it| it.login).filter(|_| acl.tokens.get(Slot::Default).is_none());
        let login = login.map(|login| AutoLogin::open(login, uplink.clone(), tokens.clone(), data_dir, readiness));
        let leaves = Leaves::open(uplink.clone(), tokens.clone(), data_dir);
        Self { tokens, token_store, login, leaves }
    }

    /// What the routes need, in a process with no xDS, no UI and nothing to reload.
    pub(super) fn into_context(
        self,
        uplink: Uplink,
        local: Local,
        readiness: Readiness,
        acl: &AclConfig,
        datacenter: Option<String>,
    ) -> (Context, Option<AutoLogin>) {
        let Self { tokens, token_store, login, leaves } = self;
        let context = Context {
            uplink,
            tokens,
            token_store,
            acls_presumed_off: acl.presumed_off,
            local,
            leaves,
            envoys: Default::default(),
            datacenter,
            xds: None,
            serves_ui: false,
            readiness,
            events: Inbox::default(),
            leave: CancellationToken::new(),
            reloads: mpsc::channel(1).0,
        };
        (context, login)
    }
}

pub(super) fn spawn_link(tasks: &mut Tasks, uplink: &Uplink, login: Option<AutoLogin>) {
    // The link outlasts the logout, which needs it.
    let logged_out = login.map(|login| {
        let done = CancellationToken::new();
        let ended = done.clone();
        tasks.spawn("login", |stop| login.run(stop).inspect(move |()| ended.cancel()).map(Ok));
        done
    });
    let uplink = uplink.clone();
    tasks.spawn("uplink", |stop| async move { Ok(uplink.run(logged_out.unwrap_or(stop)).await?) });
}
