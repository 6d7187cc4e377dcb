//! The routes that need no permission: what callers may learn of their own token, and of the cluster's ACLs.

use std::sync::Arc;

use legation_hcl::{Fields, Input};
use legation_local::decode::written_tenancy;
use legation_proto::{
    Access, Permissions, Query, Subject, Tenancy,
    acl::{ANONYMOUS_SECRET, Authorizer, unknown_token},
    credential::Kind,
};
use legation_resources::acl::Token;
use legation_uplink::Answer;
use serde::Serialize;
use serde_json::json;

use super::Managed;
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::UnixTime,
};

const MAX_QUESTIONS: usize = 64;
/// How Go shows a time that is unset.
const NEVER: &str = "0001-01-01T00:00:00Z";

/// The caller's rules, as current as the request asks for. It fails if ACLs are off.
pub(super) async fn authorizer(request: &Request) -> Result<Arc<Authorizer>> {
    let answer = request.consult(Query::permissions()).await?;
    let authorizer = answer.authorizer().ok_or_else(unknown_token)?;
    authorizer.require_acls()?;
    Ok(authorizer)
}

/// The secret is the one that the request brought. So a caller who is lent the dataplane's token cannot take it away.
pub(in crate::http) async fn token(request: Request) -> Result<Reply> {
    let secret = match &request.credential().kind {
        Some(Kind::Token(secret)) if request.brought_token => secret,
        Some(_) => Token::HIDDEN,
        None => ANONYMOUS_SECRET,
    };
    let render = |answer: &Answer| {
        let resource = answer.first().and_then(|permissions: &Permissions| permissions.token.as_ref());
        let Some((resource, token)) = resource.and_then(|resource| Some((resource, resource.data_as::<Token>()?)))
        else {
            return Error::AclsOff.into();
        };
        Reply::json(&Token { secret: secret.into(), ..token }.show(resource))
    };
    request.read(Query::permissions(), render).await
}

pub(in crate::http) async fn bootstrap(request: Request) -> Result<Reply> {
    authorizer(&request).await?;
    // Clients match this up to its second colon.
    let advice = "`server init` has made the first management token, and wrote it to admin.token";
    Err(Error::Denied(format!("Permission denied: ACL bootstrap no longer allowed: {advice}")))
}

/// Policies, roles and tokens are copied together, so they have one index.
pub(in crate::http) async fn replication(request: Request) -> Result<Reply> {
    authorizer(&request).await?;
    let status = request.uplink().await?.replication().await?;
    let time = |millis: u64| if millis == 0 { json!(NEVER) } else { json!(UnixTime((millis / 1000).cast_signed())) };
    let is_enabled = !status.primary_datacenter.is_empty();
    Ok(Reply::json(&json!({
        "Enabled": is_enabled, "Running": status.running, "SourceDatacenter": status.primary_datacenter,
        "ReplicationType": if is_enabled { "tokens" } else { "" },
        "ReplicatedIndex": status.index, "ReplicatedRoleIndex": status.index, "ReplicatedTokenIndex": status.index,
        "LastSuccess": time(status.last_success_unix_millis),
        "LastError": time(status.last_error_unix_millis), "LastErrorMessage": status.last_error,
    })))
}

/// Says which of some things the caller may do.
pub(in crate::http) async fn authorize(mut request: Request) -> Result<Reply> {
    let authorizer = authorizer(&request).await?;
    let read = |input: &Input| if input.is_zero() { Some(Vec::new()) } else { input.list(Question::decode) };
    let questions = request.body.decode_with(read).await?;
    if questions.len() > MAX_QUESTIONS {
        return Err(Error::invalid(format!("at most {MAX_QUESTIONS} permissions can be asked about at once")));
    }
    Ok(Reply::json(&Vec::from_iter(
        questions.iter().map(|it| it.put_to(&authorizer, &request.tenancy_for(&it.tenancy))),
    )))
}

struct Question {
    tenancy: Option<Tenancy>,
    subject: Subject,
    name: String,
    access: Access,
    /// It is about every name that starts with this one.
    is_prefix: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Verdict<'a> {
    resource: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    segment: &'a str,
    access: &'a str,
    allow: bool,
}

impl Question {
    const WRITE_PREFIX: &str = "write-prefix";

    fn decode(input: &Input) -> Option<Self> {
        input.fields(Self::from_fields).flatten()
    }

    fn from_fields(fields: &mut Fields) -> Option<Self> {
        let tenancy = written_tenancy(fields);
        let subjects = Vec::from_iter((0..).map_while(|n| Subject::try_from(n).ok()).map(|it| (it.word(), it)));
        let subject = fields.required_with("resource", |input| input.word(&subjects));
        let [read, write, list] = [Access::Read, Access::Write, Access::List].map(|it| (it.word(), (it, false)));
        let accesses = [read, write, list, (Self::WRITE_PREFIX, (Access::Write, true))];
        let accesses = if subject == Some(Subject::Key) { &accesses } else { &accesses[..2] };
        let access = fields.required_with("access", |input| input.word(accesses));
        let name = fields.or_default("segment");
        subject.zip(access).map(|(subject, (access, is_prefix))| Self { tenancy, subject, name, access, is_prefix })
    }

    fn put_to(&self, authorizer: &Authorizer, tenancy: &Option<Tenancy>) -> Verdict<'_> {
        let everything = self.subject.at(self.access).within(tenancy);
        let permission = match (self.subject, self.name.as_str(), self.access) {
            (Subject::Intention, "*", Access::Read) => everything.of_any(),
            (Subject::Intention, "*", _) => everything,
            (_, prefix, _) if self.is_prefix => everything.under(prefix),
            (_, name, _) => everything.of(name),
        };
        let access = if self.is_prefix { Self::WRITE_PREFIX } else { self.access.word() };
        Verdict { resource: self.subject.word(), segment: &self.name, access, allow: authorizer.allows(permission) }
    }
}
