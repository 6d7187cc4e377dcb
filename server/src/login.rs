//! Logins: an auth method checks a proof, its binding rules say what that is worth, and a token is made.

mod bindings;
mod fetch;
mod issuer;
mod jwt;
mod kubernetes;
mod oidc;
mod verifier;

use std::{collections::BTreeMap, sync::Arc};

use legation_proto::{
    AclMode, Bearer, Change, LoginReply, LoginRequest, OidcUrlRequest, Op, Problems, Refusal, Resource, Resources,
    RowType, Subject, Verb,
    acl::{Authorizer, digest, unknown_token},
    command::Kind,
};
use legation_resources::acl::{Attributes, AuthMethod, Token, alias_of, resolve};
use legation_store::Store;

pub(crate) use self::verifier::Verifiers;
use self::{oidc::Flow, verifier::Verifier};
use crate::{
    acl,
    server::Server,
    stamps::{command, unix_millis},
};

/// Fewer would make a secret that could be guessed.
const LEAST_ATTEMPT_BYTES: usize = 16;

pub(crate) async fn log_in(server: &Server, request: LoginRequest) -> Result<LoginReply, Refusal> {
    let (store, verifier) = look_up(server, &request.method).await?;
    if verifier.method.global_tokens {
        server.require_primary("a login that makes a global token")?;
    }
    let (accessor_id, secret) = ids(&verifier, &request.attempt)?;
    // This login was answered before, and the answer lost. Its proof may have been good only once.
    if let Some((made, _)) = (&store as &dyn Resources).get::<Token>(&alias_of(&digest(&secret))) {
        return Ok(LoginReply { token: Some(made.clone()) });
    }
    let (attributes, description) = identify(&verifier, request).await?;
    let token = Token {
        secret,
        description,
        auth_method: verifier.name.clone(),
        local: !verifier.method.global_tokens,
        ttl_millis: verifier.method.max_token_ttl_millis,
        ..bindings::bind(&server.store(), &verifier, &attributes)?
    };
    let creation = Change::with_results([acl::write(Verb::Ensure, Resource::new(&accessor_id, &token))]);
    let outcome = server.commit(command(Kind::Change(creation))).await?.accepted()?;
    Ok(LoginReply { token: outcome.results.first().and_then(Resource::in_row).cloned() })
}

/// Deletes the bearer's own token, if a login made it.
pub(crate) async fn log_out(server: &Server, bearer: &Bearer) -> Result<(), Refusal> {
    let store = store_with_acls(server).await?;
    store.grant(bearer).require_valid(unix_millis())?;
    let found = (&store as &dyn Resources).get::<Token>(&alias_of(&bearer.token_digest));
    let (resource, token) = found.ok_or_else(unknown_token)?;
    if token.auth_method.is_empty() {
        return Err(Refusal::denied("Permission denied: only a token that a login made can log out"));
    }
    let deletion = Change::new([Op::resource(Verb::Delete, Resource::new(&resource.name, &Token::default()))]);
    server.commit(command(Kind::Change(deletion))).await?.accepted().map(drop)
}

/// Where a person should go to log in.
pub(crate) async fn oidc_url(server: &Server, request: OidcUrlRequest) -> Result<String, Refusal> {
    let (_, verifier) = look_up(server, &request.method).await?;
    require_sound(&request.meta)?;
    Flow::of(&verifier)?.begin(request).await
}

/// Refuses unless the JWT is good, and what it is bound to has `node:write` on this name.
pub(crate) async fn vouch_for_node(server: &Server, method: &str, jwt: &str, node: &str) -> Result<(), Refusal> {
    let (store, verifier) = look_up(server, method).await?;
    let token = bindings::bind(&store, &verifier, &verifier.identify(jwt).await?)?;
    // A cluster that allows by default must not thereby let any JWT be any node.
    let resolved = resolve(&Resource::new("", &token), AclMode::Deny, bindings::datacenter(&store), &store);
    let needed = Subject::Node.write().of(node).within(&token.home);
    if Authorizer::new(&resolved.permissions).allows(needed) {
        return Ok(());
    }
    Err(Refusal::denied(format!("Permission denied: the binding rules of {method:?} do not give this JWT {needed}")))
}

async fn store_with_acls(server: &Server) -> Result<Store, Refusal> {
    let store = server.current_store().await?;
    store.grant(&Bearer::default()).authorizer().map_or(Ok(()), Authorizer::require_acls)?;
    Ok(store)
}

async fn look_up(server: &Server, method: &str) -> Result<(Store, Arc<Verifier>), Refusal> {
    let mut problems = Problems::default();
    problems.name("the AuthMethod", method);
    let store = store_with_acls(server).await?;
    problems.into_result()?;
    let missing = || Refusal::denied(format!("ACL not found: there is no auth method {method:?}"));
    let verifier = server.verifiers.of((&store as &dyn Resources).get::<AuthMethod>(method).ok_or_else(missing)?.0);
    Ok((store, verifier))
}

/// The accessor and the secret of an attempt's token. Since they are hashes, a caller cannot choose them.
fn ids(verifier: &Verifier, attempt: &[u8]) -> Result<(String, String), Refusal> {
    if attempt.len() < LEAST_ATTEMPT_BYTES {
        return Err(Refusal::invalid(format!("a login needs an attempt of {LEAST_ATTEMPT_BYTES} random bytes")));
    }
    let id = |purpose: &str| {
        let hash = digest(&format!("{purpose} {} {}", verifier.uid, hex::encode(attempt)));
        uuid::Builder::from_random_bytes(std::array::from_fn(|at| hash[at])).into_uuid().to_string()
    };
    Ok((id("accessor"), id("secret")))
}

/// Who is logging in, and the description of their token.
async fn identify(verifier: &Verifier, request: LoginRequest) -> Result<(Attributes, String), Refusal> {
    require_sound(&request.meta)?;
    let ((attributes, meta), usual_name) = match &request.oidc {
        Some(callback) => (Flow::of(verifier)?.finish(callback).await?, "token created via OIDC login"),
        None => ((verifier.identify(&request.bearer_token).await?, request.meta), "token created via login"),
    };
    let name = verifier.method.token_name(&verifier.name, &attributes).ok().filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| usual_name.into());
    Ok((attributes, if meta.is_empty() { name } else { format!("{name}: {}", serde_json::json!(meta)) }))
}

fn require_sound(meta: &BTreeMap<String, String>) -> Result<(), Refusal> {
    let mut problems = Problems::default();
    problems.meta(meta);
    problems.into_result()
}
