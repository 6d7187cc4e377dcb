//! A node's own services and checks, and the anti-entropy that publishes them.
