//! The Legation server: the feed, liveness and the CA, around Raft and the store.
