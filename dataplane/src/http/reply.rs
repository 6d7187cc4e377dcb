//! What a handler gives back.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE, VARY, WARNING, X_CONTENT_TYPE_OPTIONS},
};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use legation_proto::Refusal;
use legation_uplink::Entry;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use super::gzip;
use crate::json;

const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";
/// With these two, warnings stay well inside what any client takes in headers.
const MAX_WARNINGS: usize = 8;
const WARNING_BYTES: usize = 512;
const ESCAPED_IN_WARNINGS: &AsciiSet = &CONTROLS.add(b'\\').add(b'%');

pub(super) type Outgoing = UnsyncBoxBody<Bytes, Refusal>;

/// A status, headers and a body.
pub(super) struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    content: Content,
}

enum Content {
    Whole(Bytes),
    Streamed(Outgoing),
}

impl Reply {
    pub(super) fn empty() -> Self {
        Self { status: StatusCode::OK, headers: HeaderMap::new(), content: Content::Whole(Bytes::new()) }
    }

    /// Plain text, which no browser may take for anything else: it can hold what users stored or sent.
    pub(super) fn text(text: impl Into<Bytes>) -> Self {
        Self::of(TEXT, Content::Whole(text.into())).header(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))
    }

    pub(super) fn json(value: &impl Serialize) -> Self {
        Self::rendered(json::render(value))
    }

    /// JSON that is rendered already.
    pub(super) fn rendered(json: Bytes) -> Self {
        Self::of(JSON, Content::Whole(json))
    }

    /// A list of rows. Each is rendered once for as long as it is unchanged, so a repeated read only joins bytes.
    pub(super) fn list<'a, T: 'a, J: Serialize>(
        rows: impl IntoIterator<Item = (&'a Entry, &'a T)>,
        shape: impl Fn(&'a T) -> J,
    ) -> Self {
        Self::join(rows.into_iter().map(|(entry, row)| entry.json(|| json::render(&shape(row)))))
    }

    /// A list of values that are rendered already.
    pub(super) fn join<'a>(items: impl IntoIterator<Item = &'a Bytes>) -> Self {
        Self::rendered(json::joined(items))
    }

    /// A body of another type.
    pub(super) fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self::of(content_type, Content::Whole(body.into()))
    }

    /// A body that is sent as it comes. An error breaks the connection, so no client takes a part for the whole.
    pub(super) fn streamed(
        content_type: &'static str,
        chunks: impl Stream<Item = Result<Bytes, Refusal>> + Send + 'static,
    ) -> Self {
        Self::of(content_type, Content::Streamed(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()))
    }

    fn of(content_type: &'static str, content: Content) -> Self {
        Self { content, ..Self::empty() }.header(CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub(super) fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(super) fn header(mut self, name: HeaderName, value: impl Into<HeaderValue>) -> Self {
        self.headers.append(name, value.into());
        self
    }

    /// Adds a header, unless the text has a character that no header can hold.
    pub(super) fn text_header(self, name: HeaderName, value: &str) -> Self {
        match HeaderValue::from_str(value) {
            Ok(value) => self.header(name, value),
            Err(_) => self,
        }
    }

    /// Adds what the client should know of a request that succeeded.
    pub(super) fn warnings(self, warnings: impl IntoIterator<Item = String>) -> Self {
        warnings.into_iter().take(MAX_WARNINGS).fold(self, |reply, text| reply.text_header(WARNING, &warning(&text)))
    }

    /// Indents the body, if it is JSON.
    pub(super) fn pretty(mut self) -> Self {
        if let Content::Whole(body) = &mut self.content
            && self.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == JSON)
        {
            *body = json::indent(body);
        }
        self
    }

    /// Compresses the body, if that is worth while. A streamed one is left alone.
    pub(super) async fn gzipped(self) -> Self {
        let plain = match &self.content {
            Content::Whole(body) if body.len() >= gzip::MIN_BYTES => body.clone(),
            _ => return self,
        };
        let Some(compressed) = gzip::compress(plain).await else { return self };
        Self { content: Content::Whole(compressed), ..self }
            .header(CONTENT_ENCODING, HeaderValue::from_static("gzip"))
            .header(VARY, HeaderValue::from_static("Accept-Encoding"))
    }

    /// Whether a client would learn nothing from one that the other had not told it.
    pub(super) fn says_the_same_as(&self, other: &Self) -> bool {
        self.status == other.status
            && matches!((&self.content, &other.content), (Content::Whole(one), Content::Whole(other)) if one == other)
    }

    pub(super) fn into_response(self) -> Response<Outgoing> {
        let mut response = Response::new(match self.content {
            Content::Whole(bytes) => Full::new(bytes).map_err(|never| match never {}).boxed_unsync(),
            Content::Streamed(body) => body,
        });
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}

/// A `Warning` as RFC 7234 spells it, in printable ASCII.
fn warning(text: &str) -> String {
    let text = text[..text.floor_char_boundary(WARNING_BYTES)].replace('"', "'");
    format!("299 legation \"{}\"", utf8_percent_encode(&text, ESCAPED_IN_WARNINGS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_cannot_break_out_of_its_header() {
        assert_eq!(
            warning("the node \"é\\\"\r\nSet-Cookie: 100%"),
            r#"299 legation "the node '%C3%A9%5C'%0D%0ASet-Cookie: 100%25""#
        );
    }

    #[test]
    fn warnings_are_few_and_short() {
        let response = Reply::empty().warnings(vec!["x".repeat(9000); 100]).into_response();
        let lengths: Vec<_> = response.headers().get_all(WARNING).iter().map(HeaderValue::len).collect();
        assert_eq!(lengths, [WARNING_BYTES + r#"299 legation """#.len(); MAX_WARNINGS]);
    }

    #[test]
    fn joined_items_are_a_list() {
        let items = [json::render(&1), json::render(&"a")];
        assert!(Reply::join(&items).says_the_same_as(&Reply::json(&(1, "a"))));
        assert!(Reply::join(&[]).says_the_same_as(&Reply::json(&[0; 0])));
    }

    #[test]
    fn only_json_is_indented() {
        assert!(Reply::text("[1]").pretty().says_the_same_as(&Reply::text("[1]")));
        assert!(Reply::json(&[1]).pretty().says_the_same_as(&Reply::text("[\n    1\n]\n")));
    }
}
