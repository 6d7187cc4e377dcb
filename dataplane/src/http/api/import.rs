//! `/v1/internal/import`, for `dataplane import`: takes one thing as Consul shows it, and keeps its id.
//!
//! Consul's own routes make up an id for what is new, but clients, links and Terraform's state hold the old ones.

use legation_proto::{Change, Op, Refusal, Resource, Validate, Verb, acl::digest, op::Kind};
use legation_resources::{
    acl::{AuthMethod, BindingRule, Policy, Role, Token, alias_of, parse_rules},
    hooks_of,
};
use serde_json::json;

use super::{
    acl::{self, Managed},
    catalog::decode::Registration,
    config, query,
};
use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

/// Creates the thing, or replaces the one that has its id.
pub(in crate::http) async fn store(mut request: Request) -> Result<Reply> {
    let change = change_in(&mut request).await?;
    Ok(Reply::json(&json!({"Warnings": request.commit(change).await?.warnings})))
}

/// Refuses what is wrong with the thing by itself. It reads nothing and stores nothing, so it takes no permission.
pub(in crate::http) async fn check(mut request: Request) -> Result<Reply> {
    change_in(&mut request).await?.ops.iter().try_for_each(validate)?;
    Ok(Reply::json(&json!({"Warnings": request.body.warnings})))
}

async fn change_in(request: &mut Request) -> Result<Change> {
    let resource = match request.name.clone().as_str() {
        "registration" => return Ok(Change::new(request.body.decode::<Registration>().await?.into_ops())),
        "config" => config::write_in(request).await?.1,
        "query" => request.body.decode_with(query::definition::decode).await?,
        "policy" => managed::<Policy>(request).await?,
        "role" => managed::<Role>(request).await?,
        "auth-method" => managed::<AuthMethod>(request).await?,
        "binding-rule" => managed::<BindingRule>(request).await?,
        "token" => token(request).await?,
        kind => return Err(Error::invalid(format!("nothing of the kind {kind:?} can be imported"))),
    };
    Ok(Change::new([Op::resource(Verb::Set, resource)]))
}

async fn managed<T: Managed>(request: &mut Request) -> Result<Resource> {
    let (id, data) = acl::settled::<T>(request).await?;
    Ok(Resource::new(&id, &data))
}

/// Consul once took any text for a secret. Such a one is kept as the first admin token's is: as a digest alone.
async fn token(request: &mut Request) -> Result<Resource> {
    let (accessor, mut token) = acl::settled::<Token>(request).await?;
    if ["", Token::HIDDEN].contains(&token.secret.as_str()) {
        return Err(Error::invalid("its SecretID is hidden: it takes acl:write to read one"));
    }
    let odd_secret = token.secret.parse::<uuid::fmt::Hyphenated>().is_err().then(|| std::mem::take(&mut token.secret));
    Ok(Resource { alias: odd_secret.map(|secret| alias_of(&digest(&secret))), ..Resource::new(&accessor, &token) })
}

fn validate(op: &Op) -> std::result::Result<(), Refusal> {
    match &op.kind {
        Some(Kind::Node(op)) => op.node.iter().try_for_each(Validate::validate),
        Some(Kind::Service(op)) => op.service.iter().try_for_each(Validate::validate),
        Some(Kind::Check(op)) => op.check.iter().try_for_each(Validate::validate),
        Some(Kind::Resource(op)) => op.resource.iter().try_for_each(|resource| {
            hooks_of(&resource.type_name)?.validate(resource)?;
            let rules = resource.data_as::<Policy>().unwrap_or_default().rules;
            parse_rules(&rules).map(drop).map_err(|faults| Refusal::invalid(faults.to_string()))
        }),
        _ => Ok(()),
    }
}
