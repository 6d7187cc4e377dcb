//! Calls between servers, over the link.

pub(crate) mod envelope;
mod line;
mod network;
mod peers;
pub(crate) mod transfer;

pub(crate) use self::{
    network::Network,
    peers::{Peers, Target},
};
