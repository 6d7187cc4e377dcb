//! Where a redirect leads.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION};
use http::{HeaderMap, Method, Uri, response};

use crate::definition::{HttpTarget, parse_url};

/// The request to send next, if `response` redirects `request` somewhere that can be followed.
pub(super) fn follow(request: &HttpTarget, response: &response::Parts) -> Option<HttpTarget> {
    let keeps_body = match response.status.as_u16() {
        301..=303 => false,
        307 | 308 => true,
        _ => return None,
    };
    let location = String::from_utf8_lossy(response.headers.get(LOCATION)?.as_bytes());
    let (url, _) = parse_url(&resolve(&request.url, &location)?).ok()?;

    let mut next = HttpTarget { url, ..request.clone() };
    if !keeps_body {
        next.method = if request.method == Method::HEAD { Method::HEAD } else { Method::GET };
        next.body = Bytes::new();
        next.headers.remove(CONTENT_TYPE);
        next.headers.remove(CONTENT_LENGTH);
    }
    let loses_tls = request.url.scheme_str() == Some("https") && next.url.scheme_str() == Some("http");
    if next.url.host() != request.url.host() || loses_tls {
        // Any header may hold a secret, and was meant for the host that the check names.
        next.headers =
            next.headers.remove(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value)).into_iter().collect::<HeaderMap>();
        next.tls.server_name = None;
    } else if next.url.authority() != request.url.authority() {
        next.headers.remove(HOST);
    }
    Some(next)
}

/// Makes a reference absolute, as RFC 3986 section 5.2 does.
pub(super) fn resolve(base: &Uri, reference: &str) -> Option<String> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let (path, query) = reference.split_at(reference.find(['?', '#']).unwrap_or(reference.len()));
    if path.split('/').next()?.contains(':') {
        return Some(reference.to_owned());
    }
    let path = match path.as_bytes() {
        [b'/', b'/', ..] => return Some(format!("{scheme}:{reference}")),
        [b'/', ..] => path.to_owned(),
        [] => base.path().to_owned(),
        _ => format!("{}/{path}", base.path().rsplit_once('/')?.0),
    };
    Some(format!("{scheme}://{authority}/{}{query}", without_dots(&path)))
}

fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    kept.join("/")
}
