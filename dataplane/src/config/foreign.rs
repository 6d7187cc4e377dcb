//! The keys of Consul's agent files that a dataplane does not act on, and what it says of each.
//!
//! No message shows a value, since many of them are secrets.

use legation_hcl::{Fields, Input};

use Fate::{Idle, IdleUnless, Refused};

/// What comes of a key.
#[derive(Clone, Copy)]
enum Fate {
    /// A warning, with the reason that it has no effect.
    Idle(&'static str),
    /// The same, unless the switch says what a dataplane does anyway.
    IdleUnless(bool, &'static str),
    /// A fault, unless it is left at its zero.
    Refused(&'static str),
}

/// Keys are separated by spaces, and one in a block follows the block's name and a dot.
const KEYS: &[(Fate, &str)] = &[
    (Refused("a dataplane cannot be a server: use `server run`"), "server bootstrap bootstrap_expect"),
    (
        Idle("the servers' --acl decides what happens where no rule or intention applies"),
        "acl.default_policy acl_default_policy default_intention_policy",
    ),
    (
        Idle("a token's permissions are streamed, and the last ones hold while the servers are down"),
        "acl.down_policy acl.policy_ttl acl.role_ttl acl.token_ttl acl_down_policy acl_ttl",
    ),
    (
        Idle("only the servers make tokens, and `server init` writes the first"),
        "acl.msp_disable_bootstrap acl.tokens.agent_master acl.tokens.agent_recovery acl.tokens.initial_management
         acl.tokens.managed_service_provider acl.tokens.master acl_agent_master_token acl_master_token",
    ),
    (
        Idle("the servers of a federation replicate tokens by themselves, and need none for it"),
        "acl.enable_token_replication acl.tokens.replication acl_datacenter acl_replication_token
         enable_acl_replication",
    ),
    (
        IdleUnless(false, "a list of keys has those that its token may read"),
        "acl.enable_key_list_policy acl_enable_key_list_policy",
    ),
    (IdleUnless(true, "every rule is always enforced"), "acl_enforce_version_8"),
    (
        Idle("dataplanes do not gossip"),
        "encrypt encrypt_verify_incoming encrypt_verify_outgoing disable_keyring_file gossip_lan gossip_wan serf_lan
         serf_wan serf_lan_allowed_cidrs serf_wan_allowed_cidrs ports.serf_lan ports.serf_wan disable_coordinates
         protocol rejoin_after_leave advertise_reconnect_timeout segment segments",
    ),
    (
        Idle("the link to the servers has certificates and timing of its own"),
        "auto_encrypt auto_config server_name performance rpc retry_interval retry_max server_rejoin_age_max",
    ),
    (
        Idle("it concerns only servers"),
        "autopilot config_entries connect.ca_config connect.ca_provider non_voting_server ports.server raft_boltdb
         raft_logstore raft_prevote_disabled raft_protocol raft_snapshot_interval raft_snapshot_threshold
         raft_trailing_logs read_replica reconnect_timeout session_ttl_min snapshot_agent xds enable_xds_load_balancing",
    ),
    (
        Idle("only the servers federate and peer: see `server run --help`"),
        "primary_datacenter primary_gateways primary_gateways_interval retry_join_wan retry_interval_wan retry_max_wan
         start_join_wan reconnect_timeout_wan peering connect.enable_mesh_gateway_wan_federation",
    ),
    (IdleUnless(false, "answers from other datacenters have the addresses that are registered"), "translate_wan_addrs"),
    (
        Idle("a dataplane's copy of the catalog is always streamed"),
        "cache discovery_max_stale use_streaming_backend dns_config.use_cache dns_config.cache_max_age",
    ),
    (Idle("the UI is built in, and is always at /ui/"), "ui_content_path ui_dir ui_config.content_path ui_config.dir"),
    (
        Idle("the UI shows no metrics"),
        "ui_config.dashboard_url_templates ui_config.metrics_provider ui_config.metrics_provider_files
         ui_config.metrics_provider_options_json ui_config.metrics_proxy",
    ),
    (
        Idle("logs go to standard error"),
        "enable_syslog syslog_facility log_file log_rotate_bytes log_rotate_duration log_rotate_max_files",
    ),
    (Idle("a node's id comes from its key"), "node_id disable_host_node_id"),
    (Idle("xDS is served without TLS, on ports.grpc"), "ports.grpc_tls addresses.grpc_tls"),
    (Idle("NO HANDLER IS RUN: run `dataplane watch` for each"), "watches"),
    (IdleUnless(true, "the mesh is always on"), "connect.enabled"),
    (IdleUnless(true, "a dataplane leaves the catalog whenever it stops"), "leave_on_terminate"),
    (IdleUnless(false, "a dataplane leaves the catalog whenever it stops"), "skip_leave_on_interrupt"),
    (IdleUnless(false, "send SIGHUP to reload"), "auto_reload_config"),
    (
        Idle("it cannot be changed"),
        "enable_agent_tls_for_checks default_query_time max_query_time enable_central_service_config
         disable_http_unprintable_char_filter disable_kv_key_validation",
    ),
    (
        Idle("Legation has no such feature"),
        "audit cloud disable_anonymous_signature disable_remote_exec disable_update_check enable_debug experiments
         license_path reporting ports.expose_min_port ports.expose_max_port
         ports.proxy_min_port ports.proxy_max_port",
    ),
];

const GOSSIP: &str = "gossip_interval gossip_nodes probe_interval probe_timeout retransmit_mult suspicion_mult";

/// What the blocks above may hold. It is checked only for spelling, and a block that is not here may hold anything.
const CONTENTS: &[(&str, &str)] = &[
    ("audit", "enabled rpc_enabled sink"),
    ("auto_config", "authorization dns_sans enabled intro_token intro_token_file ip_sans server_addresses"),
    ("auto_encrypt", "allow_tls dns_san ip_san tls"),
    (
        "autopilot",
        "cleanup_dead_servers disable_upgrade_migration last_contact_threshold max_trailing_logs min_quorum
         redundancy_zone_tag server_stabilization_time upgrade_version_tag",
    ),
    ("cache", "entry_fetch_max_burst entry_fetch_rate"),
    ("cloud", "auth_url client_id client_secret hostname resource_id scada_address"),
    ("config_entries", "bootstrap"),
    ("gossip_lan", GOSSIP),
    ("gossip_wan", GOSSIP),
    ("peering", "enabled"),
    (
        "performance",
        "enable_xds_load_balancing grpc_keepalive_interval grpc_keepalive_timeout leave_drain_time raft_multiplier
         rpc_hold_timeout",
    ),
    ("raft_boltdb", "no_freelist_sync"),
    ("raft_logstore", "backend boltdb disable_log_cache verification wal"),
    ("reporting", "license snapshot_retention_time"),
    ("rpc", "enable_streaming"),
    ("ui_config.metrics_proxy", "add_headers base_url path_allowlist"),
    ("xds", "update_max_per_second"),
];

/// Accounts for the top level's keys, and for the blocks that nothing else reads.
pub(super) fn account_for_all(files: &mut Fields) {
    account_for(files, "");
    files.with("connect", |input| input.fields(|fields| account_for(fields, "connect")));
}

/// Accounts for the keys of one block. Whoever reads the block's other keys calls this.
pub(super) fn account_for(fields: &mut Fields, block: &str) {
    for (fate, path) in paths() {
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        if parent == block
            && let Some(input) = fields.get(key)
        {
            fate.report(&input);
            check_spelling(&input, path);
        }
    }
}

fn paths() -> impl Iterator<Item = (Fate, &'static str)> {
    KEYS.iter().flat_map(|&(fate, paths)| paths.split_whitespace().map(move |path| (fate, path)))
}

fn check_spelling(input: &Input, path: &str) {
    let Some((_, keys)) = CONTENTS.iter().find(|(block, _)| *block == path) else { return };
    input.fields(|fields| {
        for key in keys.split_whitespace() {
            if let Some(inner) = fields.get(key) {
                check_spelling(&inner, &format!("{path}.{key}"));
            }
        }
    });
}

impl Fate {
    fn report(self, input: &Input) {
        match self {
            IdleUnless(same, _) if input.decode() != Some(!same) => {}
            Idle(reason) | IdleUnless(_, reason) => input.warn(format!("has no effect: {reason}")),
            Refused(_) if input.is_zero() => {}
            Refused(reason) => input.fault(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../../docs/configuration.md");
        let listed = |path: &&str| {
            let whole_block = path.split_once('.').is_some_and(|(block, _)| manual.contains(&format!("`{block}.*`")));
            whole_block || manual.contains(&format!("`{path}`"))
        };
        assert_eq!(Vec::from_iter(paths().map(|(_, path)| path).filter(|path| !listed(path))), [""; 0]);
    }
}
