//! Protobuf messages within a stream of bytes.

use std::io::{self, Read, Write};

use bytes::Bytes;
use raft_log::codeq::{Decode, Encode};

use crate::wire::Wire;

/// Stores a value as its length, the complement of its length, and its protobuf form.
///
/// raft-log takes a record that runs past the end of the file for a torn write, and drops it with all that follows.
/// The complement keeps a flipped bit in a length from looking like that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Framed<T>(pub T);

impl<T: Wire> Encode for Framed<T> {
    fn encode<W: Write>(&self, mut out: W) -> io::Result<usize> {
        let message = prost::Message::encode_to_vec(&self.0.to_wire());
        let length = u32::try_from(message.len()).map_err(io::Error::other)?;
        let head = length.encode(&mut out)? + (!length).encode(&mut out)?;
        out.write_all(&message)?;
        Ok(head + message.len())
    }
}

impl<T: Wire> Decode for Framed<T> {
    fn decode<R: Read>(mut input: R) -> io::Result<Self> {
        let length = u32::decode(&mut input)?;
        if u32::decode(&mut input)? != !length {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a length is wrong"));
        }
        let mut bytes = vec![0; length as usize];
        input.read_exact(&mut bytes)?;
        Ok(Self(T::from_wire(prost::Message::decode(Bytes::from(bytes))?)?))
    }
}
