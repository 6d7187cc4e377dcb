//! A replicated log: Raft, its storage, gossip and autopilot.
