//! Why a chain cannot be compiled.

use legation_proto::Protocol;

use super::{
    ServiceId,
    limits::{MAX_BYTES, MAX_ENTRIES, MAX_STEPS},
};

/// A way in which entries that are each valid do not fit together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    /// Redirects lead through these services, the last of which came before.
    #[error("its redirects go round in a circle: {}", path(.0))]
    RedirectCycle(Vec<ServiceId>),
    /// Splitters do.
    #[error("its splitters go round in a circle: {}", path(.0))]
    SplitCycle(Vec<ServiceId>),
    /// Calls are sent to a subset that the service's resolver does not define.
    #[error("the service {0} has no subset {1:?}: define it in a service-resolver")]
    MissingSubset(ServiceId, String),
    /// A resolver names a sameness group that does not exist.
    #[error("there is no sameness-group {0:?}")]
    MissingGroup(String),
    /// Two of its services speak different protocols.
    #[error("it mixes protocols: {}", speakers(.0))]
    MixedProtocols(Vec<(ServiceId, Protocol)>),
    /// It has a router or a splitter, and this service in it is not known to speak HTTP.
    #[error(
        "routers and splitters need the protocol http, http2 or grpc, and {0} speaks tcp: \
         set Protocol in its service-defaults"
    )]
    NeedsHttp(ServiceId),
    /// A service outside the mesh has a resolver that picks among instances.
    #[error("the service {0} has an ExternalSNI, so its resolver can have no Redirect, Subsets or Failover")]
    External(ServiceId),
    /// A splitter sends calls nowhere.
    #[error("the splitter of {0} has no weight")]
    NoWeight(ServiceId),
    /// Too many redirects or splitters follow one another.
    #[error("it goes through over {MAX_STEPS} redirects or splitters in a row")]
    TooDeep,
    /// It would cost its proxies too much.
    #[error("it has over {MAX_ENTRIES} entries, or is over {} MiB once compiled", MAX_BYTES >> 20)]
    TooLarge,
}

fn path(services: &[ServiceId]) -> String {
    Vec::from_iter(services.iter().map(ToString::to_string)).join(" -> ")
}

fn speakers(services: &[(ServiceId, Protocol)]) -> String {
    Vec::from_iter(services.iter().map(|(service, protocol)| format!("{service} speaks {protocol}"))).join(", and ")
}
