//! gRPC over QUIC or TLS, with the certificates and secrets that guard it.
