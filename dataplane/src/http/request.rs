//! What a handler is given.

use std::sync::Arc;

use http::HeaderMap;
use legation_proto::{
    Credential, Refusal, Tenancy,
    names::{self, WILDCARD},
};
use legation_uplink::{Slot, Uplink};
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    body::Body,
    error::{Error, Result},
    params::Params,
    upload::Upload,
};

/// A request that has found its route.
pub(super) struct Request {
    pub(super) context: Arc<Context>,
    /// The part of the path that the route leaves open, decoded.
    pub(super) name: String,
    pub(super) params: Params,
    /// The namespace and the partition in its parameters and headers, as far as they name any.
    pub(super) named_tenancy: Option<Tenancy>,
    /// The datacenter that it names, folded. It may be this one, as the empty name is.
    pub(super) named_datacenter: String,
    /// The way to this datacenter's servers, with the request's token.
    pub(super) uplink: Uplink,
    /// Whether that token came with the request. If not, it is the default one.
    pub(super) brought_token: bool,
    pub(super) body: Body,
    /// Ends every wait when the dataplane stops.
    pub(super) stop: CancellationToken,
    /// Whether its client keeps the answer, and will not ask for the same again.
    pub(super) is_kept_by_client: bool,
    pub(super) accept: String,
    pub(super) cache_control: String,
    pub(super) last_event_id: String,
}

impl Request {
    pub(super) fn new(
        request: http::Request<Upload>,
        name: String,
        context: Arc<Context>,
        stop: CancellationToken,
    ) -> Result<Self> {
        let (head, body) = request.into_parts();
        let params = Params::parse(head.uri.query().unwrap_or_default());
        let values =
            |name| head.headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let named_tenancy = tenancy_named_by(&params, &head.headers)?;
        // Clients add their datacenter to every request, but an agent is only ever this one.
        let named_datacenter = params.text("dc").filter(|_| !head.uri.path().starts_with("/v1/agent/"));
        let named_datacenter = names::fold(named_datacenter.unwrap_or_default());
        let [accept, cache_control, last_event_id] =
            ["accept", "cache-control", "last-event-id"].map(|name| values(name).collect::<Vec<_>>().join(","));
        let secret = token(&head.headers, &params).trim();
        let (uplink, brought_token) = match secret {
            "" => (context.tokens.uplink(Slot::Default), false),
            secret => (context.uplink.acting_as(Credential::token(secret)), true),
        };
        let body = Body::new(body);
        Ok(Self {
            context,
            name,
            params,
            named_tenancy,
            named_datacenter,
            uplink,
            brought_token,
            body,
            stop,
            is_kept_by_client: head.extensions.get::<KeptByClient>().is_some(),
            accept,
            cache_control,
            last_event_id,
        })
    }

    /// On whose behalf it is served.
    pub(super) fn credential(&self) -> &Credential {
        self.uplink.credential()
    }

    /// The way to the servers of the datacenter that it is for.
    pub(super) async fn uplink(&self) -> Result<Uplink> {
        self.uplink_to(&self.named_datacenter).await
    }

    /// The way to those of any datacenter, whose name is folded.
    pub(super) async fn uplink_to(&self, datacenter: &str) -> Result<Uplink> {
        if datacenter.is_empty() || datacenter == self.own_datacenter().await? {
            return Ok(self.uplink.clone());
        }
        let heard = self.uplink.status().servers;
        if !heard.servers.is_empty() && !heard.datacenters.iter().any(|known| known == datacenter) {
            return Err(Error::UnknownDatacenter(Refusal::no_path_to(datacenter).message));
        }
        Ok(self.uplink.in_datacenter(datacenter))
    }

    /// Sends it to the datacenter that its body names, unless `?dc` names another.
    pub(super) fn aim_at(&mut self, datacenter: &str) -> Result<()> {
        if self.named_datacenter.is_empty() {
            self.named_datacenter = names::fold(datacenter);
        } else if !datacenter.is_empty() && !names::same(datacenter, &self.named_datacenter) {
            return Err(Error::invalid(format!(
                "the request names both {:?} and {datacenter:?} as its datacenter",
                self.named_datacenter
            )));
        }
        Ok(())
    }

    /// The name of the datacenter that it is for.
    pub(super) async fn datacenter(&self) -> Result<String> {
        if self.named_datacenter.is_empty() { self.own_datacenter().await } else { Ok(self.named_datacenter.clone()) }
    }

    /// Every datacenter, from this one to the farthest.
    pub(super) async fn datacenters(&self) -> Result<Vec<String>> {
        Ok([self.own_datacenter().await?].into_iter().chain(self.uplink.status().servers.datacenters).collect())
    }

    /// This datacenter's name. A dataplane that was not told it must have reached a server once.
    pub(super) async fn own_datacenter(&self) -> Result<String> {
        if let Some(known) = self.context.known_datacenter() {
            return Ok(known);
        }
        self.context.uplink.barrier().await?;
        self.context.known_datacenter().ok_or_else(|| Error::Unavailable("no server has named the datacenter".into()))
    }
}

/// The request's token, from wherever Consul takes one. It is empty if there is none.
pub(super) fn token<'a>(headers: &'a HeaderMap, params: &'a Params) -> &'a str {
    params.text("token").unwrap_or_else(|| token_in(headers))
}

/// The token in a request's headers or a call's metadata. It is empty if there is none.
pub(crate) fn token_in(headers: &HeaderMap) -> &str {
    // A value that is not text is no one's token, and must not pass for the lack of one.
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?")).filter(|value| !value.is_empty());
    let bearer =
        || header("authorization")?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    header("x-consul-token").or_else(|| Some(bearer()?.1)).unwrap_or_default()
}

impl Context {
    pub(super) fn known_datacenter(&self) -> Option<String> {
        self.uplink.watch_status().borrow().datacenter.as_ref().or(self.datacenter.as_ref()).cloned()
    }
}

/// Marks a request whose client keeps the answer, so that no view need keep it decoded and rendered too.
#[derive(Clone)]
pub(super) struct KeptByClient;

/// What a request's parameters and headers name.
fn tenancy_named_by(params: &Params, headers: &HeaderMap) -> Result<Option<Tenancy>> {
    let name = |what: &'static str, param, header: &'static str| {
        let in_header = || headers.get(header).map(|value| value.to_str().unwrap_or("?"));
        let given = params.all(param).chain(params.all(what)).map(str::trim).find(|name| !name.is_empty());
        match given.or_else(in_header).unwrap_or_default().trim() {
            "" => Ok(""),
            WILDCARD if what == "namespace" => Ok(WILDCARD),
            name => Tenancy::require_name(what, name).map(|()| name),
        }
    };
    let partition = name("partition", "partition", "x-consul-partition")?;
    Ok(Tenancy::written(partition, name("namespace", "ns", "x-consul-namespace")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(query: &str, namespace: &'static str) -> std::result::Result<Option<Tenancy>, String> {
        let headers = HeaderMap::from_iter([("x-consul-namespace".parse().unwrap(), namespace.parse().unwrap())]);
        tenancy_named_by(&Params::parse(query), &headers).map_err(|error| error.to_string())
    }

    #[test]
    fn a_parameter_wins_over_a_header_unless_it_is_empty() {
        assert_eq!(named("ns=a&partition=east", "b"), Ok(Tenancy::written("east", "a")));
        assert_eq!(named("ns=&partition=", "b"), Ok(Tenancy::written("", "b")));
        assert_eq!(named("", ""), Ok(None));
    }

    #[test]
    fn only_a_namespace_may_be_a_wildcard() {
        assert_eq!(named("ns=*", ""), Ok(Tenancy::written("", "*")));
        assert!(named("partition=*", "").unwrap_err().starts_with(r#"the partition "*" must be"#));
        assert!(named("", "a/b").unwrap_err().starts_with(r#"the namespace "a/b" must be"#));
    }
}
