//! The request that an HTTP check sends.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use legation_hcl::{Fields, Input};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::TlsOptions;
use super::fields::bounded_text;

/// What people type into a URL, and a request line cannot hold.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const MAX_HEADERS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpTarget {
    /// Absolute, and without credentials, since it is shown in the check's output.
    pub(crate) url: Uri,
    pub(crate) method: Method,
    /// Marked sensitive, so `Debug` hides them.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) follow_redirects: bool,
    /// A redirect passes, as it does for a kubelet.
    pub(crate) accept_redirects: bool,
    pub(crate) tls: TlsOptions,
}

impl HttpTarget {
    /// Reads the HTTP keys of a check, if it has a URL.
    pub(super) fn read(fields: &mut Fields) -> Option<Self> {
        let Some(url) = fields.nonzero("http") else {
            let keys = ["method", "header", "body", "disable_redirects", "accept_redirects"];
            fields.warn(keys, "has no effect: only HTTP checks use it");
            return None;
        };
        let method = fields.nonzero("method").and_then(|input| method(&input)).unwrap_or(Method::GET);
        let mut headers = fields.with("header", headers).unwrap_or_default();
        let body = fields.with("body", bounded_text).unwrap_or_default().into();
        let accept_redirects: bool = fields.or_default("accept_redirects");
        let follow_redirects = !fields.or_default::<bool>("disable_redirects") && !accept_redirects;
        let tls = TlsOptions::read(fields);

        let (url, credentials) = url.accept(parse_url(url.text()?))?;
        if let Some(credentials) = credentials {
            headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        Some(Self { url, method, headers, body, follow_redirects, accept_redirects, tls })
    }

    /// Builds headers from their text. Errors never show a value, which may be a secret.
    pub(crate) fn header_map(text: BTreeMap<String, Vec<String>>) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, values) in text {
            let name = HeaderName::try_from(&name).map_err(|_| format!("{name:?} is not a header's name"))?;
            for value in values {
                let value = secret(&value).ok_or_else(|| format!("the header {name} has a control character"))?;
                headers.append(&name, value);
            }
        }
        Ok(headers)
    }
}

/// Parses an absolute URL, and turns any `user:password@` in it into the value of an `Authorization` header.
pub(crate) fn parse_url(text: &str) -> Result<(Uri, Option<HeaderValue>), &'static str> {
    const EXPECTED: &str = "expected a URL such as \"http://localhost:8080/health\"";
    let (scheme, rest) = text.trim().split_once("://").ok_or(EXPECTED)?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (credentials, address) = authority.rsplit_once('@').map_or((None, authority), |(user, at)| (Some(user), at));
    let host = if address.starts_with(':') { "localhost" } else { "" };
    let slash = if path.starts_with('/') { "" } else { "/" };
    let path = utf8_percent_encode(path, UNSAFE_IN_URL);

    let url = Uri::try_from(format!("{scheme}://{host}{address}{slash}{path}")).map_err(|_| EXPECTED)?;
    let has_sound_port = url.port().is_some() || url.authority().map(|authority| authority.as_str()) == url.host();
    if !matches!(url.scheme_str(), Some("http" | "https")) || !has_sound_port {
        return Err(EXPECTED);
    }
    Ok((url, credentials.and_then(basic_authorization)))
}

fn basic_authorization(credentials: &str) -> Option<HeaderValue> {
    let separator = if credentials.contains(':') { "" } else { ":" };
    let decoded: Vec<u8> = percent_decode_str(credentials).chain(separator.bytes()).collect();
    secret(&format!("Basic {}", BASE64_STANDARD.encode(decoded)))
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn method(input: &Input) -> Option<Method> {
    input.accept(input.text()?.to_ascii_uppercase().parse())
}

fn headers(input: &Input) -> Option<HeaderMap> {
    let text: BTreeMap<String, Vec<String>> = input.decode()?;
    if text.values().map(Vec::len).sum::<usize>() > MAX_HEADERS {
        return input.fail(format!("a check has at most {MAX_HEADERS} headers"));
    }
    input.accept(HttpTarget::header_map(text))
}
