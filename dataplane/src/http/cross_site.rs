//! Keeps other sites from using, through a browser, the rights that a request has just by reaching this dataplane.
//!
//! A browser names the page's origin in every write, and other clients name none. It lets a site read only under the
//! site's own name, which the site can point at this address.

use std::net::IpAddr;

use http::{
    HeaderMap, Request,
    header::{ACCEPT_LANGUAGE, ACCESS_CONTROL_ALLOW_ORIGIN, HOST, ORIGIN},
    uri::Authority,
};
use legation_proto::{AclMode, Credential};

use super::{
    error::{Error, Result},
    params::Params,
    request::token,
};

const REFUSAL: &str = "a web page needs an ACL token for this, unless it is this dataplane's own, opened by HTTPS, an IP \
                       address or localhost. To trust another origin, name it as Access-Control-Allow-Origin in \
                       http_config.response_headers";

/// `client` is absent for a Unix socket, and `configured` is `http_config.response_headers`.
pub(super) fn admit<B>(
    request: &Request<B>,
    client: Option<IpAddr>,
    configured: &HeaderMap,
    acl_mode: impl FnOnce() -> Option<AclMode>,
) -> Result<()> {
    let stranger = if request.method().is_safe() { strange_reader(request, client) } else { strange_writer(request) };
    let Some(origin) = stranger else { return Ok(()) };
    let is_invited = configured.get(ACCESS_CONTROL_ALLOW_ORIGIN).is_some_and(|it| it == "*" || *it == origin);
    let checks_tokens = || !matches!(acl_mode(), None | Some(AclMode::Off));
    let admitted = is_invited || brings_secret(request) && checks_tokens();
    admitted.then_some(()).ok_or_else(|| Error::Denied(REFUSAL.into()))
}

/// The origin of a page that writes, unless it is this dataplane's own.
fn strange_writer<B>(request: &Request<B>) -> Option<String> {
    let origin = request.headers().get(ORIGIN)?.to_str().unwrap_or_default();
    let is_own = origin.split_once("://").is_some_and(|(scheme, site)| {
        // The browser's word comes first, because a reverse proxy may have changed the host.
        let is_same = match request.headers().get("sec-fetch-site") {
            Some(relation) => relation == "same-origin",
            None => host_of(request) == Some(site),
        };
        is_same && (scheme == "https" || is_fixed(site))
    });
    (!is_own).then(|| origin.into())
}

/// The origin of a page that reads the API on loopback by a name. From other machines, a name is the usual way in.
fn strange_reader<B>(request: &Request<B>, client: Option<IpAddr>) -> Option<String> {
    // A page can change the first header but not remove it. A browser adds the second unless it is on plain HTTP.
    let is_plain_page =
        request.headers().contains_key(ACCEPT_LANGUAGE) && !request.headers().contains_key("sec-fetch-mode");
    let is_guarded = is_plain_page && client?.to_canonical().is_loopback() && request.uri().path().starts_with("/v1/");
    let site = is_guarded.then(|| host_of(request).unwrap_or_default())?;
    (!is_fixed(site)).then(|| format!("http://{site}"))
}

fn host_of<B>(request: &Request<B>) -> Option<&str> {
    let in_header = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    in_header.or(request.uri().authority().map(Authority::as_str))
}

/// Whether no one's DNS decides where it leads.
fn is_fixed(site: &str) -> bool {
    let is_fixed = |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    site.parse::<Authority>().is_ok_and(|site| is_fixed(site.host()))
}

fn brings_secret<B>(request: &Request<B>) -> bool {
    let params = Params::parse(request.uri().query().unwrap_or_default());
    let secret = token(request.headers(), &params).trim();
    !secret.is_empty() && !Credential::token(secret).is_anonymous()
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    /// Headers are `name=value`, between spaces.
    fn request(method: &str, path: &str, headers: &str) -> Request<()> {
        let (bare, pairs) = (Request::builder().method(method).uri(path), headers.split(' '));
        let pairs = pairs.filter_map(|header| header.split_once('='));
        pairs.fold(bare, |request, (name, value)| request.header(name, value)).body(()).unwrap()
    }

    fn inviting(origin: Option<&'static str>) -> HeaderMap {
        HeaderMap::from_iter(origin.map(|origin| (ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static(origin))))
    }

    fn is_admitted(path: &str, headers: &str, invited: Option<&'static str>, acls: AclMode) -> bool {
        admit(&request("POST", path, headers), None, &inviting(invited), || Some(acls)).is_ok()
    }

    #[test]
    fn a_page_reads_loopback_by_a_name_only_with_a_token_or_an_invitation() {
        let reads = |client: &str, path, headers, invited| {
            admit(&request("GET", path, headers), client.parse().ok(), &inviting(invited), || Some(AclMode::Deny))
                .is_ok()
        };
        let page = "host=mesh.test:8500 accept-language=";
        for (headers, expected) in [
            (page, false),
            ("host=mesh.test:8500", true),
            ("host=127.0.0.1:8500 accept-language=en", true),
            ("host=localhost accept-language=en", true),
            ("host=mesh.test accept-language=en sec-fetch-mode=cors", true),
            ("host=mesh.test accept-language=en x-consul-token=secret", true),
        ] {
            assert_eq!(reads("127.0.0.1", "/v1/kv/a", headers, None), expected, "{headers}");
        }
        let clients = ["::1", "::ffff:127.0.0.1", "10.0.0.1", "a Unix socket"];
        assert_eq!(clients.map(|client| reads(client, "/v1/kv/a", page, None)), [false, false, true, true]);
        assert!(reads("::1", "/ui/", page, None) && reads("::1", "/v1/kv/a", page, Some("http://mesh.test:8500")));
    }

    #[test]
    fn only_the_dataplanes_own_page_writes_without_a_token() {
        for (headers, expected) in [
            ("host=mesh.test", true),
            ("host=127.0.0.1:8500 origin=http://127.0.0.1:8500", true),
            ("host=[::1]:8500 origin=http://[::1]:8500", true),
            ("host=localhost:9000 origin=http://localhost:9000", true),
            ("host=127.0.0.1:8500 origin=https://mesh.test sec-fetch-site=same-origin", true),
            ("host=mesh.test origin=https://mesh.test", true),
            ("host=mesh.test origin=http://mesh.test", false),
            ("host=127.0.0.1:8500 origin=http://127.0.0.1:8080", false),
            ("host=127.0.0.1:8500 origin=https://other.test sec-fetch-site=cross-site", false),
            ("host=127.0.0.1:8500 origin=null", false),
        ] {
            assert_eq!(is_admitted("/", headers, None, AclMode::Off), expected, "{headers}");
        }
    }

    #[test]
    fn a_token_counts_only_if_it_is_secret_and_is_checked() {
        let headers = "host=mesh.test origin=http://mesh.test x-consul-token=secret";
        assert!(is_admitted("/", headers, None, AclMode::Deny));
        assert!(!is_admitted("/", headers, None, AclMode::Off));
        assert!(!is_admitted("/?token=anonymous", headers, None, AclMode::Allow));
    }

    #[test]
    fn an_origin_can_be_invited() {
        let headers = "host=127.0.0.1 origin=http://tool.test";
        let invited = ["http://tool.test", "*", "http://other.test"];
        assert_eq!(invited.map(|origin| is_admitted("/", headers, Some(origin), AclMode::Off)), [true, true, false]);
    }
}
