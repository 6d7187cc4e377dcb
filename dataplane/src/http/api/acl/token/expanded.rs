//! A token with all that its rules come from.

use std::collections::BTreeMap;

use legation_proto::{Query, Resource};
use legation_resources::acl::{Entitlements, Link, Policy, Role, Token};
use legation_uplink::Answer;
use serde::Serialize;

use crate::http::{
    api::acl::{Managed, by_id, caller, find, templates},
    error::Result,
    read::default_policy,
    reply::Reply,
    request::Request,
};

/// Resources and their data, by id.
type Gathered<T> = BTreeMap<String, (Resource, T)>;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Expanded<'a, T, P, R> {
    #[serde(flatten)]
    token: T,
    expanded_policies: Vec<P>,
    expanded_roles: Vec<R>,
    #[serde(rename = "NamespaceDefaultPolicyIDs")]
    namespace_default_policies: (),
    #[serde(rename = "NamespaceDefaultRoleIDs")]
    namespace_default_roles: (),
    #[serde(rename = "AgentACLDefaultPolicy")]
    default_policy: &'a str,
    #[serde(rename = "AgentACLDownPolicy")]
    down_policy: &'a str,
    resolved_by_agent: &'a str,
}

/// It never blocks, since it is made of several reads.
pub(super) async fn get(request: &Request) -> Result<Reply> {
    let query = Query::resource::<Token>(&request.name);
    let (_, token) = find::<Token>(&request.consult(query.clone()).await?, by_id, &request.name)?;
    let roles = gather::<Role>(request, &token.roles).await?;
    let of_roles = roles.values().flat_map(|(_, role)| &role.entitlements);
    let sources: Vec<&Entitlements> = token.entitlements.iter().chain(of_roles).collect();
    let links = Vec::from_iter(sources.iter().flat_map(|source| source.policies.clone()));
    let mut policies = gather::<Policy>(request, &links).await?;
    let synthetic = sources.into_iter().flat_map(Entitlements::templated).filter_map(templates::as_policy);
    policies.extend(synthetic.map(|(resource, policy)| (resource.name.clone(), (resource, policy))));
    let default_policy = default_policy(caller::authorizer(request).await?.mode());

    let node = &request.context.local.node().name;
    let render = |answer: &Answer| match find::<Token>(answer, by_id, &request.name) {
        Ok((resource, token)) => Reply::json(&Expanded {
            token: token.show(resource),
            expanded_policies: policies.values().map(|(resource, policy)| policy.show(resource)).collect(),
            expanded_roles: roles.values().map(|(resource, role)| role.show(resource)).collect(),
            namespace_default_policies: (),
            namespace_default_roles: (),
            default_policy,
            // Consul's name for keeping the last permissions while the servers are down.
            down_policy: "extend-cache",
            resolved_by_agent: node,
        }),
        Err(missing) => missing.into(),
    };
    request.read_at_once(query, render).await
}

/// The targets of links, but for any that has just been deleted.
async fn gather<T: Managed>(request: &Request, links: &[Link]) -> Result<Gathered<T>> {
    let mut gathered = Gathered::new();
    for Link { id, .. } in links {
        if let Ok((resource, data)) = find(&request.consult(Query::resource::<T>(id)).await?, by_id, id) {
            gathered.insert(id.clone(), (resource.clone(), data));
        }
    }
    Ok(gathered)
}
