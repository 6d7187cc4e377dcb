//! Keeps other sites from making a browser write with the rights that a request has just by reaching this dataplane.
//!
//! A browser names the page's origin in every write, and other clients name none.

use std::net::IpAddr;

use http::{
    HeaderMap, HeaderValue, Request,
    header::{ACCESS_CONTROL_ALLOW_ORIGIN, HOST, ORIGIN},
    uri::Authority,
};
use legation_proto::{AclMode, Credential};

use super::{
    error::{Error, Result},
    params::Params,
    request::token,
};

const REFUSAL: &str = "a web page may write only with an ACL token, or if it is this dataplane's own, opened by HTTPS, \
                       an IP address or localhost. To trust another origin, name it as Access-Control-Allow-Origin in \
                       http_config.response_headers";

/// `configured` is `http_config.response_headers`.
pub(super) fn admit<B>(
    request: &Request<B>,
    configured: &HeaderMap,
    acl_mode: impl FnOnce() -> Option<AclMode>,
) -> Result<()> {
    if request.method().is_safe() {
        return Ok(());
    }
    let Some(origin) = request.headers().get(ORIGIN) else { return Ok(()) };
    let is_invited = configured.get(ACCESS_CONTROL_ALLOW_ORIGIN).is_some_and(|it| it == "*" || it == origin);
    let checks_tokens = || !matches!(acl_mode(), None | Some(AclMode::Off));
    let admitted = is_invited || is_own(origin, request) || brings_secret(request) && checks_tokens();
    admitted.then_some(()).ok_or_else(|| Error::Denied(REFUSAL.into()))
}

/// A name over plain HTTP proves nothing, since any site can point its own name at this address.
fn is_own<B>(origin: &HeaderValue, request: &Request<B>) -> bool {
    let Some((scheme, site)) = origin.to_str().ok().and_then(|origin| origin.split_once("://")) else { return false };
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    // The browser's word comes first, because a reverse proxy may have changed the host.
    let is_same = match header("sec-fetch-site") {
        Some(relation) => relation == "same-origin",
        None => header(HOST.as_str()).or(request.uri().authority().map(Authority::as_str)) == Some(site),
    };
    let is_fixed = |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    is_same && (scheme == "https" || site.parse::<Authority>().is_ok_and(|site| is_fixed(site.host())))
}

fn brings_secret<B>(request: &Request<B>) -> bool {
    let params = Params::parse(request.uri().query().unwrap_or_default());
    let secret = token(request.headers(), &params).trim();
    !secret.is_empty() && !Credential::token(secret).is_anonymous()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Headers are `name=value`, between spaces.
    fn is_admitted(path: &str, headers: &str, invited: Option<&'static str>, acls: AclMode) -> bool {
        let pairs = headers.split(' ').filter_map(|header| header.split_once('='));
        let request = pairs.fold(Request::post(path), |request, (name, value)| request.header(name, value));
        let configured = invited.map(|origin| (ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static(origin)));
        admit(&request.body(()).unwrap(), &HeaderMap::from_iter(configured), || Some(acls)).is_ok()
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
