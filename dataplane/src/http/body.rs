//! A request's body, within limits of size and time.

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use http_body::Body as HttpBody;
use http_body_util::BodyExt;
use legation_hcl::{Decode, Input, Value, decode_with, parse_json};
use legation_proto::limits::CHANGE_BYTES;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    error::{Error, Result},
    patience::PATIENCE,
    upload::Upload,
};

/// Room for a transaction with a full value in base64.
const JSON_BYTES: usize = CHANGE_BYTES;
const SOURCE: &str = "request body";
/// What the bodies of all the requests in hand may take together.
const BUDGET_BYTES: usize = 64 * 1024 * 1024;
/// The start of each body is outside the budget, so that large uploads cannot shut out heartbeats and locks.
const FREE_BYTES: usize = 4 * 1024;

/// Has a permit for each byte.
static BUDGET: Semaphore = Semaphore::const_new(BUDGET_BYTES);

/// What a client sends after its headers, read only when a handler asks for it.
pub(super) struct Body<B = Upload> {
    frames: B,
    budget: &'static Semaphore,
    /// Kept until the request is answered, since what was read lives as long.
    taken: Option<SemaphorePermit<'static>>,
    /// What the client should be told about the keys that it sent.
    pub(super) warnings: Vec<String>,
}

impl<B: HttpBody<Data = Bytes, Error: std::fmt::Display> + Unpin> Body<B> {
    pub(super) fn new(frames: B) -> Self {
        Self { frames, budget: &BUDGET, taken: None, warnings: Vec::new() }
    }

    /// The whole body. `what` names it, should it be over the limit.
    pub(super) async fn bytes(&mut self, what: &str, limit: usize) -> Result<Bytes> {
        let too_large = || Error::TooLarge(format!("{what} is over {limit} bytes"));
        if self.frames.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let read = async {
            let mut whole = BytesMut::new();
            while let Some(chunk) = self.chunk().await? {
                if whole.len() + chunk.len() > limit {
                    return Err(too_large());
                }
                self.make_room(whole.len() + chunk.len())?;
                whole.extend_from_slice(&chunk);
            }
            Ok(whole.freeze())
        };
        timeout(PATIENCE, read).await.unwrap_or(Err(Error::SlowBody))
    }

    /// The body as JSON, whatever its `Content-Type`. An empty body is an empty object.
    pub(super) async fn json(&mut self) -> Result<Value> {
        let bytes = self.bytes("the request body", JSON_BYTES).await?;
        Ok(parse_json(SOURCE, if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes })?)
    }

    pub(super) async fn decode<T: Decode>(&mut self) -> Result<T> {
        self.decode_with(T::decode).await
    }

    pub(super) async fn decode_with<T>(&mut self, decoder: impl FnOnce(&Input) -> Option<T>) -> Result<T> {
        let decoded = decode_with(&self.json().await?, decoder)?;
        self.warnings.extend(decoded.warnings.iter().map(ToString::to_string));
        Ok(decoded.value)
    }

    /// A body of any size, as it arrives. It ends early if the client fails or stalls, so it must prove itself whole.
    pub(super) fn stream(self) -> impl Stream<Item = Bytes> {
        stream::unfold(self, |mut body| async { Some((timeout(PATIENCE, body.chunk()).await.ok()?.ok()??, body)) })
    }

    /// Only bytes that have arrived are counted, so a length that is merely announced takes nothing from others.
    fn make_room(&mut self, size: usize) -> Result<()> {
        let room = FREE_BYTES + self.taken.as_ref().map_or(0, SemaphorePermit::num_permits);
        if size <= room {
            return Ok(());
        }
        let more = u32::try_from(size - room).ok().and_then(|bytes| self.budget.try_acquire_many(bytes).ok());
        let mut more = more.ok_or_else(|| {
            Error::Busy(format!(
                "this dataplane already holds {BUDGET_BYTES} bytes of request bodies, which is its limit"
            ))
        })?;
        if let Some(taken) = self.taken.take() {
            more.merge(taken);
        }
        self.taken = Some(more);
        Ok(())
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let frame = self.frames.frame().await.transpose();
        let frame = frame.map_err(|error| Error::invalid(format!("the request body is broken: {error}")))?;
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, convert::Infallible};

    use futures_util::StreamExt;
    use http_body::Frame;
    use http_body_util::StreamBody;

    use super::*;

    fn chunked(
        chunks: impl Stream<Item = &'static str> + Unpin,
    ) -> Body<impl HttpBody<Data = Bytes, Error = Infallible> + Unpin> {
        Body::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(Bytes::from(chunk))))))
    }

    #[tokio::test]
    async fn a_body_without_a_length_is_read_only_up_to_the_limit() {
        assert_eq!(chunked(stream::iter(["ab", "cd"])).bytes("the value", 4).await.unwrap(), "abcd");
        let endless = chunked(stream::repeat("ab")).bytes("the value", 5).await;
        assert_eq!(endless.unwrap_err().to_string(), "the value is over 5 bytes");
    }

    #[tokio::test]
    async fn bodies_share_a_budget_that_a_small_one_does_not_need() {
        static TEN_BYTES: Semaphore = Semaphore::const_new(10);
        let body = |size| Body { budget: &TEN_BYTES, ..chunked(stream::repeat("x").take(size)) };
        let read = async |size| body(size).bytes("the value", usize::MAX).await.map(|bytes| bytes.len());

        let mut holder = body(FREE_BYTES + 10);
        holder.bytes("the value", usize::MAX).await.unwrap();
        assert_eq!(read(FREE_BYTES + 1).await.unwrap_err().status(), 429);
        assert_eq!(read(FREE_BYTES).await.unwrap(), FREE_BYTES);
        drop(holder);
        assert_eq!(read(FREE_BYTES + 11).await.unwrap_err().status(), 429);
        assert_eq!(read(FREE_BYTES + 10).await.unwrap(), FREE_BYTES + 10);
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_given_up() {
        let stalled = chunked(stream::iter(["ab"]).chain(stream::pending())).bytes("the value", 4).await;
        assert_eq!(stalled.unwrap_err().status(), 408);
    }

    #[tokio::test]
    async fn an_empty_body_is_an_empty_object() {
        let decoded: BTreeMap<String, String> = chunked(stream::iter(["\r\n"])).decode().await.unwrap();
        assert_eq!(decoded, BTreeMap::new());
    }
}
