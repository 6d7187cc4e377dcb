//! Why a dataplane ends other than by being asked to.

use std::{io, path::PathBuf};

use legation_host::DataDirError;
use legation_uplink::LinkError;

use crate::{
    config::{Address, Endpoint},
    mesh::EnvoyError,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error("cannot start: {0}")]
    System(io::Error),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error("cannot write the pid file {}: {}", .0.display(), .1)]
    PidFile(PathBuf, io::Error),
    #[error("cannot serve {} on {address}: {source}; choose another address with --{}", endpoint.protocol, endpoint.flag)]
    Bind { endpoint: Endpoint, address: Address, source: io::Error },
    #[error(transparent)]
    Identity(#[from] legation_uplink::OpenError),
    #[error(transparent)]
    LocalState(#[from] legation_local::OpenError),
    #[error(transparent)]
    Envoy(#[from] EnvoyError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Templates(#[from] legation_template::Error),
    #[error("nothing is rendered: {0}")]
    NoData(String),
    #[error("the {0} task ended unexpectedly")]
    TaskEnded(&'static str),
    #[error("stopped at once by a second signal")]
    Interrupted,
}
