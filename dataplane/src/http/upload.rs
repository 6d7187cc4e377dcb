//! A request's body, whose unread rest is let arrive.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{runtime::Handle, time::timeout};

use super::limits::CLOSING_TIME;

/// Dropping an unread HTTP/2 body resets its stream, and some clients then lose the refusal that came just before.
pub(super) struct Upload {
    /// Absent once it is dropped, or for a request that came by no connection.
    frames: Option<Incoming>,
    is_http2: bool,
}

impl Upload {
    pub(super) fn none() -> Self {
        Self { frames: None, is_http2: false }
    }

    pub(super) fn of(request: http::Request<Incoming>) -> http::Request<Self> {
        let is_http2 = request.version() == Version::HTTP_2;
        request.map(|frames| Self { frames: Some(frames), is_http2 })
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.frames.as_mut().map_or(Poll::Ready(None), |frames| Pin::new(frames).poll_frame(cx))
    }

    fn size_hint(&self) -> SizeHint {
        self.frames.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut rest) = self.frames.take().filter(|frames| self.is_http2 && !frames.is_end_stream())
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(timeout(CLOSING_TIME, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        }
    }
}
