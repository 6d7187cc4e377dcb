//! Turns a proxy's configuration into Envoy resources, and serves them over delta ADS.
