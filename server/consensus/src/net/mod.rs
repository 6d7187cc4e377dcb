//! Calls between servers, over the link.

mod envelope;
mod line;
mod network;
mod peers;
mod service;
mod transfer;

pub(crate) use self::{
    network::Network,
    peers::{Peers, Target},
    service::service,
};
