//! One direction of a call on a QUIC stream: a head, any number of data frames, and perhaps trailers.
//!
//! A frame is a kind (one byte), a length (four, big-endian) and that many bytes. Heads and trailers hold a [`Head`];
//! data frames hold gRPC's own length-prefixed messages.

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::stream;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use quinn::{ReadExactError, RecvStream, SendStream};
use tonic::Status;
use tonic::body::Body;

use crate::limits::MAX_HEAD_BYTES;
use crate::transport::broken;
use crate::wire::{Head, head::Field};

const HEAD: u8 = 0;
const DATA: u8 = 1;
const TRAILERS: u8 = 2;

const PREFIX_BYTES: usize = 5;

/// Sends `message` until it ends, fails or is no longer wanted. Unless it ended, the stream is reset.
pub(super) async fn send(mut stream: SendStream, message: impl Future<Output = Result<(Bytes, Body), Status>>) {
    let stopped = stream.stopped();
    let sent = tokio::select! {
        biased;
        sent = write_message(&mut stream, message) => sent.is_ok(),
        _ = stopped => false,
    };
    // Either fails only if the stream is closed already.
    let _ = if sent { stream.finish() } else { stream.reset(0u8.into()) };
}

async fn write_message(
    stream: &mut SendStream,
    message: impl Future<Output = Result<(Bytes, Body), Status>>,
) -> Result<(), Status> {
    let (head, mut body) = message.await?;
    write_frame(stream, HEAD, head).await?;
    while let Some(frame) = body.frame().await {
        match frame?.into_data().map_err(Frame::into_trailers) {
            Ok(data) => write_frame(stream, DATA, data).await?,
            Err(Ok(trailers)) => write_frame(stream, TRAILERS, encode_head("", &trailers)).await?,
            Err(Err(_)) => {}
        }
    }
    Ok(())
}

async fn write_frame(stream: &mut SendStream, kind: u8, payload: Bytes) -> Result<(), Status> {
    let mut prefix = BytesMut::with_capacity(PREFIX_BYTES);
    prefix.put_u8(kind);
    prefix.put_u32(payload.len().try_into().map_err(|_| malformed("a frame of over 4 GiB"))?);
    stream.write_all_chunks(&mut [prefix.freeze(), payload]).await.map_err(broken)
}

pub(super) fn encode_head(path: &str, headers: &HeaderMap) -> Bytes {
    let field = |(name, value): (&HeaderName, &HeaderValue)| Field {
        name: name.to_string(),
        value: Bytes::copy_from_slice(value.as_bytes()),
    };
    Head { path: path.into(), fields: headers.iter().map(field).collect() }.encode_to_vec().into()
}

/// Reads a message's path and headers, and gives the rest as its body.
pub(super) async fn receive(stream: RecvStream) -> Result<(String, HeaderMap, Body), Status> {
    let mut reader = Reader { stream, unread_data: 0 };
    let Some((HEAD, length)) = reader.prefix().await? else { return Err(malformed("no head")) };
    let (path, headers) = reader.head(length).await?;
    let frames = stream::try_unfold(reader, |mut reader| async move {
        Ok::<_, Status>(reader.frame().await?.map(|frame| (frame, reader)))
    });
    Ok((path, headers, Body::new(StreamBody::new(frames))))
}

struct Reader {
    stream: RecvStream,
    /// What is left of the current data frame. Data is passed on as it arrives, so a claimed length reserves nothing.
    unread_data: usize,
}

impl Reader {
    async fn frame(&mut self) -> Result<Option<Frame<Bytes>>, Status> {
        while self.unread_data == 0 {
            match self.prefix().await? {
                None => return Ok(None),
                Some((DATA, length)) => self.unread_data = length as usize,
                Some((TRAILERS, length)) => return Ok(Some(Frame::trailers(self.head(length).await?.1))),
                Some(_) => return Err(malformed("a frame of an unexpected kind")),
            }
        }
        let chunk = self.stream.read_chunk(self.unread_data, true).await.map_err(broken)?;
        let data = chunk.ok_or_else(|| malformed("a frame that is cut short"))?.bytes;
        self.unread_data -= data.len();
        Ok(Some(Frame::data(data)))
    }

    /// The next frame's kind and length, or nothing at the end of the stream.
    async fn prefix(&mut self) -> Result<Option<(u8, u32)>, Status> {
        let mut prefix = [0; PREFIX_BYTES];
        match self.stream.read_exact(&mut prefix).await {
            Ok(()) => {
                let [kind, length @ ..] = prefix;
                Ok(Some((kind, u32::from_be_bytes(length))))
            }
            Err(ReadExactError::FinishedEarly(0)) => Ok(None),
            Err(error) => Err(broken(error)),
        }
    }

    async fn head(&mut self, length: u32) -> Result<(String, HeaderMap), Status> {
        if length > MAX_HEAD_BYTES {
            return Err(malformed("headers that are too large"));
        }
        let mut encoded = vec![0; length as usize];
        self.stream.read_exact(&mut encoded).await.map_err(broken)?;
        let head = Head::decode(Bytes::from(encoded)).map_err(|_| malformed("headers that cannot be read"))?;
        let header = |Field { name, value }| Some((name.try_into().ok()?, HeaderValue::from_maybe_shared(value).ok()?));
        let headers: Option<HeaderMap> = head.fields.into_iter().map(header).collect();
        Ok((head.path, headers.ok_or_else(|| malformed("an invalid header"))?))
    }
}

pub(super) fn malformed(what: &str) -> Status {
    Status::internal(format!("the call has {what}"))
}
