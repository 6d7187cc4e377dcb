//! `/ui/`: the web UI's files. They are constants, so they take no memory until someone asks for them.

use http::{
    HeaderValue,
    header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
};

use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

/// Only the UI's own files run, no string can become markup, and no other page can frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../../ui/src/", $name)))),*] };
}

static FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "theme.css" "layout.css" "parts.css"
    "account.js" "api.js" "catalog.js" "diagram.js" "dom.js" "feeds.js" "forms.js" "freshness.js" "intentions.js"
    "keyboard.js" "live.js" "main.js" "parts.js" "place.js" "shell.js" "table.js" "time.js"
    "pages/cluster.js" "pages/explain.js" "pages/intention.js" "pages/intentions.js" "pages/key.js" "pages/keys.js"
    "pages/node.js" "pages/nodes.js" "pages/proxies.js" "pages/routes.js" "pages/service.js" "pages/services.js"
    "pages/timeline.js" "pages/topology.js"
};

/// The files name each other by relative paths, which need the slash.
pub(in crate::http) async fn entrance(request: Request) -> Result<Reply> {
    require_on(&request)?;
    Err(Error::Moved { location: "ui/".into() })
}

pub(in crate::http) async fn file(request: Request) -> Result<Reply> {
    require_on(&request)?;
    let wanted = if request.name.is_empty() { "index.html" } else { &request.name };
    let found = FILES.iter().find(|(name, _)| *name == wanted);
    let (name, text) = found.ok_or_else(|| Error::NotFound(format!("the UI has no file {wanted:?}: open /ui/")))?;
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        // Otherwise a browser could mix the files of two releases.
        (CACHE_CONTROL, "no-cache"),
    ];
    let reply = Reply::whole(content_type(name), *text);
    Ok(headers.into_iter().fold(reply, |reply, (name, value)| reply.header(name, HeaderValue::from_static(value))))
}

fn require_on(request: &Request) -> Result<()> {
    let off = || Error::NotFound("the UI is off: start this dataplane with --ui true".into());
    request.context.serves_ui.then_some(()).ok_or_else(off)
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
