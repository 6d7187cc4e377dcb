//! The messages, names and validation that servers and dataplanes share.
