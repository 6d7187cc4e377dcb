//! Tests of the real binaries, a module to a topic. `e2e/run` builds the binaries and finds Envoy for them.

#![cfg(test)]

mod admin_port;
mod api;
mod backup;
mod bad_input;
mod ca;
mod catalog_v2;
mod checks;
mod clusters;
mod command_line;
mod commands;
mod configuration;
mod connections;
mod demo;
mod dns;
mod durability;
mod envoy;
mod failover;
mod gateways;
mod guards;
mod hosts;
mod kubernetes;
mod linearizability;
mod link;
mod liveness;
mod login;
mod membership;
mod newcomer;
mod operator;
mod outage;
mod prometheus;
mod proxy_settings;
mod recovery;
mod reload;
mod resolvers;
mod resource_api;
mod rollouts;
mod secrets;
mod sidecar;
mod steering;
mod stored_data;
mod templates;
mod tenancy;
mod traffic;
mod transparent;
