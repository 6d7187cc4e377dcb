//! A token's JSON, in and out, and the routes that only tokens have.

mod expanded;

use std::time::Duration;

use legation_hcl::{Fields, Input};
use legation_proto::{Query, Resource, Tenancy, names};
use legation_resources::acl::{Entitlements, Link, SERVICE_TEMPLATE, TemplatedPolicy, Token};
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use uuid::Uuid;

use super::{
    Managed, Version, add, body, by_id,
    entitlements::{self, ShownLink},
    find,
};
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::{Place, specimen},
};

const NANOS_IN_A_MILLI: i128 = 1_000_000;

pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    if request.params.boolean("expanded")?.unwrap_or_default() {
        expanded::get(&request).await
    } else {
        super::get::<Token>(request).await
    }
}

/// Updates a token or, if the path goes on to say so, clones it.
pub(in crate::http) async fn put(mut request: Request) -> Result<Reply> {
    let Some(id) = request.name.strip_suffix("/clone").map(str::to_owned) else {
        return super::update::<Token>(request).await;
    };
    let (_, Token { description, entitlements, roles, .. }) = body(&mut request).await?;
    if !roles.is_empty() || entitlements.unwrap_or_default() != Entitlements::default() {
        request.body.warnings.push("a clone takes only its Description from the body".into());
    }
    let (_, original) = find::<Token>(&request.consult(Query::resource::<Token>(&id)).await?, by_id, &id)?;
    let description = if description.is_empty() { original.description } else { description };
    add(&request, String::new(), Token { secret: String::new(), description, ..original }).await
}

impl Managed for Token {
    const NOUN: &'static str = "token";
    const ID: &'static str = "AccessorID";

    fn from_body(fields: &mut Fields) -> Self {
        fields.ignore(["create_time", "legacy", "auth_method_namespace"]);
        fields.refuse(["rules", "type"], "a token has no rules of its own: link it to a policy");
        let ttl: Duration = fields.or_default("expiration_ttl");
        Self {
            secret: fields.or_default("secret_id"),
            description: fields.or_default("description"),
            entitlements: Some(entitlements::decode(fields)),
            roles: fields.list_with("roles", entitlements::link),
            local: fields.or_default("local"),
            auth_method: fields.or_default("auth_method"),
            expires_unix_millis: fields.nonzero("expiration_time").as_ref().and_then(expiry).unwrap_or_default(),
            ttl_millis: ttl.as_nanos().div_ceil(NANOS_IN_A_MILLI.unsigned_abs()).try_into().unwrap_or(u64::MAX),
            ..Self::default()
        }
    }

    fn home(&mut self) -> Option<&mut Option<Tenancy>> {
        Some(&mut self.home)
    }

    fn begin(&mut self, given: String) -> Result<String> {
        if !self.auth_method.is_empty() {
            return Err(Error::invalid("only a login makes a token that has an AuthMethod"));
        }
        let or_random = |id: String| if id.is_empty() { Uuid::new_v4().to_string() } else { id };
        self.secret = or_random(std::mem::take(&mut self.secret));
        Ok(or_random(given))
    }

    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown {
            accessor_id: &resource.name,
            // The servers never learn the first admin token's.
            secret_id: if self.secret.is_empty() { Self::HIDDEN } else { &self.secret },
            description: &self.description,
            entitlements: self.entitlements.as_ref().map(entitlements::Shown::new),
            roles: self.roles.iter().map(ShownLink::new).collect(),
            local: self.local,
            auth_method: &self.auth_method,
            expiration_time: (self.expires_unix_millis > 0).then_some(UnixMillis(self.expires_unix_millis)),
            create_time: UnixMillis(self.create_unix_millis),
            place: Place::of(&self.home),
            version: Version::new(resource, &Self { secret: String::new(), ..self.clone() }.encode_to_vec()),
        }
    }

    fn selection(request: &Request) -> Result<impl Fn(&Resource, &Self) -> bool + Send + Sync> {
        let [policy, role, method, service] =
            ["policy", "role", "authmethod", "servicename"].map(|name| request.params.text(name));
        let filter = request.filter(full_token)?;
        Ok(move |resource: &Resource, token: &Self| {
            entitlements::include(token.entitlements.iter().flat_map(|own| &own.policies), policy)
                && entitlements::include(&token.roles, role)
                && method.is_none_or(|method| names::same(method, &token.auth_method))
                && service.is_none_or(|service| is_of_service(token, service))
                && filter.admits(|| token.show(resource))
        })
    }
}

fn is_of_service(token: &Token, service: &str) -> bool {
    let mut uses = token.entitlements.iter().flat_map(Entitlements::templated);
    uses.any(|used| used.template == SERVICE_TEMPLATE && names::same(&used.name, service))
}

/// Go sends year 1 for a time that is unset, and any other time before 1970 is just as past as 1970.
fn expiry(input: &Input) -> Option<u64> {
    let time = OffsetDateTime::parse(input.text()?, &Rfc3339);
    let time = input.accept(time.map_err(|_| "expected a time such as 2030-01-31T12:00:00Z"))?;
    let millis = u64::try_from(time.unix_timestamp_nanos() / NANOS_IN_A_MILLI).unwrap_or_default();
    Some(if time.year() == 1 { 0 } else { millis.max(1) })
}

/// The specimen for `?filter`.
fn full_token() -> Value {
    let links = || vec![Link::default()];
    let uses =
        || vec![TemplatedPolicy { name: specimen::text(), datacenters: vec![specimen::text()], ..<_>::default() }];
    let entitlements = Some(Entitlements {
        policies: links(),
        service_identities: uses(),
        node_identities: uses(),
        templated_policies: uses(),
    });
    let token = Token {
        entitlements,
        roles: links(),
        auth_method: specimen::text(),
        expires_unix_millis: 1,
        home: specimen::tenancy(),
        ..<_>::default()
    };
    json!(token.show(&Resource::default()))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "AccessorID")]
    accessor_id: &'a str,
    #[serde(rename = "SecretID")]
    secret_id: &'a str,
    description: &'a str,
    #[serde(flatten)]
    entitlements: Option<entitlements::Shown<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    roles: Vec<ShownLink<'a>>,
    local: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    auth_method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiration_time: Option<UnixMillis>,
    create_time: UnixMillis,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    version: Version,
}

/// Shown to the millisecond, since clients send a token's expiry back with an update and it must not have changed.
struct UnixMillis(u64);

impl Serialize for UnixMillis {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let time = OffsetDateTime::from_unix_timestamp_nanos(i128::from(self.0) * NANOS_IN_A_MILLI);
        time.ok().and_then(|time| time.format(&Rfc3339).ok()).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::api::decoded;

    fn token(body: Value) -> std::result::Result<Token, String> {
        decoded(&body.to_string(), |input| input.fields(Token::from_body))
    }

    #[test]
    fn an_expiry_reads_back_as_it_is_shown() {
        let expiry = |time: Value| token(json!({"ExpirationTime": time})).map(|token| token.expires_unix_millis);
        assert_eq!(expiry(json!(UnixMillis(1_900_000_000_120))), Ok(1_900_000_000_120));
        assert_eq!(expiry(json!("2030-03-17T18:46:40.120999+01:00")), Ok(1_900_000_000_120));
        assert!(expiry(json!("tomorrow")).unwrap_err().contains("expected a time"));
    }

    #[test]
    fn only_what_is_unset_means_a_token_that_never_expires() {
        let life = |body| token(body).map(|token| token.expires_unix_millis + token.ttl_millis).unwrap();
        assert_eq!(life(json!({"ExpirationTime": "0001-01-01T00:00:00Z", "ExpirationTTL": 0})), 0);
        assert_eq!(life(json!({"ExpirationTime": "1970-01-01T00:00:00Z"})), 1);
        assert_eq!(life(json!({"ExpirationTime": "1969-01-01T00:00:00Z"})), 1);
        assert_eq!(life(json!({"ExpirationTTL": 3600})), 1);
    }
}
