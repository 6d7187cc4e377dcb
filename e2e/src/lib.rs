//! Tests of the real binaries beside real peers.
