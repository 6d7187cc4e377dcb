//! Guarding what this dataplane answers by itself, which no server gets to check.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use legation_local::{Caller, Local};
use legation_proto::{
    Access, AclMode, Credential, Permissions, Subject,
    acl::{Authorizer, Permission},
};
use legation_uplink::{Slot, Uplink};

use super::{
    error::{Error, Result},
    presented::{Presented, Verdict},
    read::Wait,
    reply::Reply,
    request::Request,
};

const FILTERED: HeaderName = HeaderName::from_static("x-consul-results-filtered-by-acls");

impl Request {
    pub(super) fn presented(&self) -> Presented {
        Presented { uplink: self.acting_now(), tokens: (!self.brought_token).then(|| self.context.tokens.clone()) }
    }

    /// Puts a question to the request's token.
    ///
    /// A dataplane that has never heard from a server cannot know whether ACLs are on, and lets no one in on a guess.
    pub(super) async fn authorize<T>(&self, question: impl Fn(&Arc<Authorizer>) -> Verdict<T>) -> Result<T> {
        let is_unheard = || self.context.uplink.acl_mode().is_none();
        if self.context.acls_presumed_off && is_unheard() {
            let everything = Permissions { mode: AclMode::Off.into(), ..Permissions::default() };
            return Ok(question(&Arc::new(Authorizer::new(&everything)))?);
        }
        self.acting_now().authorize(question).await.map_err(|refusal| match refusal.into() {
            Error::Unavailable(cause) if is_unheard() => Error::Unavailable(format!(
                "{cause}, and none has said whether ACLs are on. If they are off, set acl.enabled = false in this \
                 dataplane's config to use it before it has reached a server"
            )),
            error => error,
        })
    }

    /// The rules of the request's token, by which to filter a list.
    pub(super) async fn authorizer(&self) -> Result<Arc<Authorizer>> {
        self.authorize(|caller| Ok(caller.clone())).await
    }

    /// Refuses a token that lacks a permission.
    pub(super) async fn require(&self, permission: Permission<'_>) -> Result<()> {
        self.authorize(|caller| caller.require(permission)).await
    }

    /// Refuses a token that lacks this access to the dataplane itself.
    pub(super) async fn require_agent(&self, access: Access) -> Result<()> {
        let node = self.context.local.node();
        self.require(Subject::Agent.at(access).of(&node.name).within(&node.tenancy)).await
    }

    /// Waits for an event, unless the time runs out, or the token stops passing `question` first.
    pub(super) async fn wait_while<T>(
        &self,
        wait: Wait,
        question: impl Fn(&Authorizer) -> Verdict,
        event: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        tokio::select! {
            biased;
            refusal = self.presented().refused(question) => Err(refusal.into()),
            event = wait.until(&self.stop, event) => Ok(event),
        }
    }

    /// Changes this node's services or checks, as far as the request's token may.
    ///
    /// A refused change has no effect, so it is tried again if the token's rules turn out to have been out of date.
    pub(super) async fn change_local<F>(&self, change: impl Fn(Local) -> F) -> Result<()>
    where
        F: Future<Output = std::result::Result<(), legation_local::Error>>,
    {
        let token = self.brought_token.then(|| self.credential().clone());
        let attempt = |authorizer| change(self.context.local.on_behalf_of(Caller { authorizer, token: token.clone() }));
        let known = self.authorizer().await?;
        match attempt(known.clone()).await {
            Err(legation_local::Error::Denied(refusal)) => {
                let newer = |now: &Arc<Authorizer>| if *now == known { Err(refusal.clone()) } else { Ok(now.clone()) };
                Ok(attempt(self.authorize(newer).await?).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// Says that a list has been cut down, unless the token is the anonymous one, which is not to learn even that.
    pub(super) fn noting_filtered(&self, reply: Reply, is_filtered: bool) -> Reply {
        let is_told = is_filtered && !self.credential().is_anonymous();
        if is_told { reply.header(FILTERED, HeaderValue::from_static("true")) } else { reply }
    }

    /// The same request, made with the node's certificate: for what anyone may read, and the node holds anyway.
    pub(super) fn by_the_node(self) -> Self {
        Self { uplink: self.uplink.acting_as(Credential::node()), brought_token: true, ..self }
    }

    fn acting_now(&self) -> Uplink {
        if self.brought_token { self.uplink.clone() } else { self.context.tokens.uplink(Slot::Default) }
    }
}
