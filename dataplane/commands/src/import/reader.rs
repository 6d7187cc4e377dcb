//! Reading either cluster. Nothing else has Consul's client, and this sends only GETs.

use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{progress::Progress, source::blame};
use crate::{Client, Error, Result, client::Request};

/// The requests that are under way at once. Consul takes 200 connections from an address by default.
pub(super) const AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    client: &'a Client,
    is_consul: bool,
    is_stale: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn of_consul(client: &'a Client, is_stale: bool) -> Self {
        client.work_in_bulk();
        Self { client, is_consul: true, is_stale }
    }

    pub(super) fn of_legation(client: &'a Client) -> Self {
        client.work_in_bulk();
        Self { client, is_consul: false, is_stale: false }
    }

    /// A list, a map or an object. What is absent is empty.
    pub(super) async fn get<T: DeserializeOwned + Default>(self, route: &str) -> Result<T> {
        self.read(route, |request| request).await
    }

    /// The same, with a name or parameters.
    pub(super) async fn read<T: DeserializeOwned + Default>(
        self,
        route: &str,
        complete: impl FnOnce(Request<'a>) -> Request<'a>,
    ) -> Result<T> {
        let answer = complete(self.request(route)).send().await;
        answer.and_then(|reply| if reply.is_found() { reply.all() } else { Ok(T::default()) }).map_err(self.blame())
    }

    /// The same, or nothing if the refusal is one that is expected, as for a route that this version lacks.
    pub(super) async fn get_unless<T: DeserializeOwned + Default>(
        self,
        route: &str,
        is_expected: impl FnOnce(StatusCode, &str) -> bool,
    ) -> Result<Option<T>> {
        match self.request(route).send().await.and_then(|reply| reply.found()) {
            Err(Error::Status { status, message }) if is_expected(status, &message) => Ok(None),
            answer => answer.and_then(|reply| reply.all()).map(Some).map_err(self.blame()),
        }
    }

    /// An answer that is not JSON.
    pub(super) async fn text(self, route: &str, name: &str) -> Result<String> {
        let reply = self.request(route).name(name).send().await.and_then(|reply| reply.found());
        Ok(String::from_utf8_lossy(reply.map_err(self.blame())?.body()).into())
    }

    /// Each of the named things under a route, but for those that have gone since they were listed, or have no URL.
    pub(super) async fn each(self, what: &str, route: &str, names: Vec<&str>) -> Result<Vec<Value>> {
        let place = if self.is_consul { "Consul" } else { "Legation" };
        let mut progress = Progress::new(format!("reading {what} in {place}"), names.len());
        let read = async |name| match self.request(route).name(name).send().await.and_then(|reply| reply.found()) {
            Err(Error::Status { status, message }) if is_out_of_reach(status, &message) => Ok(Value::Null),
            answer => answer.and_then(|reply| reply.json()).map_err(self.blame()),
        };
        let all = stream::iter(names).map(read).buffered(AT_ONCE).inspect(|_| progress.advance(1));
        all.try_filter(|thing| std::future::ready(!thing.is_null())).try_collect().await
    }

    fn request(self, route: &str) -> Request<'a> {
        self.client.get(route).without("stale").switch("stale", self.is_stale)
    }

    fn blame(self) -> impl Fn(Error) -> Error {
        move |error| if self.is_consul { blame(error) } else { error }
    }
}

/// Older versions of Consul say with a 403 that a policy or a token is gone. Any redirects a path that holds `//`.
fn is_out_of_reach(status: StatusCode, message: &str) -> bool {
    [StatusCode::NOT_FOUND, StatusCode::MOVED_PERMANENTLY].contains(&status)
        || (status == StatusCode::FORBIDDEN && message.contains("ACL not found"))
}

/// The text under a key of an object, which is empty if there is none.
pub(super) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// The items of a list, of which `null` has none.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
