//! How much is served at once, and how long an ending may take.

use std::time::Duration;

pub(super) const MAX_CONNECTIONS: usize = 16 * 1024;

/// Over all HTTP/2 connections. A request costs about as much there as a connection does in HTTP/1.
pub(super) const MAX_STREAMS: usize = MAX_CONNECTIONS;

/// How long a closing connection is given to finish.
pub(super) const CLOSING_TIME: Duration = Duration::from_secs(2);
