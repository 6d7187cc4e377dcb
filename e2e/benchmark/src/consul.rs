//! Consul's servers and client agents, set up to do their best.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use legation_e2e::{Launch, Node, Site, consul, eventually, port};
use serde_json::{Value, json};

pub(crate) struct Consul {
    pub(crate) servers: Vec<Node>,
    site: Site,
}

impl Consul {
    pub(crate) fn start(count: usize) -> Self {
        let site = Site::claim();
        let names: Vec<_> = (1..=count).map(|n| format!("server{n}")).collect();
        let launches: Vec<_> = names.iter().map(|name| Launch::new(&site, name, consul())).collect();
        let addresses: Vec<_> = launches.iter().map(Launch::ip).collect();
        let spawn = |(launch, name): (Launch, &String)| {
            let settings = settings(name, launch.ip(), &addresses);
            agent(&site, launch, name, &settings).args(["-server", "-bootstrap-expect", &count.to_string()]).spawn()
        };
        let servers: Vec<_> = launches.into_iter().zip(&names).map(spawn).collect();
        servers.iter().for_each(wait_ready);
        Self { servers, site }
    }

    pub(crate) fn client(&self, name: &str) -> Node {
        let launch = Launch::new(&self.site, name, consul());
        let settings = settings(name, launch.ip(), &self.servers.iter().map(Node::ip).collect::<Vec<_>>());
        let client = agent(&self.site, launch, name, &settings).spawn();
        wait_ready(&client);
        client
    }

    pub(crate) fn restart(client: &Node) {
        client.restart();
        wait_ready(client);
    }

    /// The one server that `client` has sent its calls to, unless it has used several.
    pub(crate) fn server_of(&self, client: &Node) -> Option<&Node> {
        let sockets = fs::read_to_string("/proc/net/tcp").expect("/proc is mounted");
        let connections: Vec<_> = sockets.lines().filter_map(established).collect();
        let is_used = |server: &&Node| connections.contains(&(client.ip(), server.at(port::LINK)));
        let mut used = self.servers.iter().filter(is_used);
        used.next().filter(|_| used.next().is_none())
    }
}

fn settings(name: &str, ip: IpAddr, servers: &[IpAddr]) -> Value {
    json!({
        "node_name": name,
        "data_dir": name,
        "bind_addr": ip,
        "client_addr": ip,
        "retry_join": servers.iter().filter(|server| **server != ip).collect::<Vec<_>>(),
        "retry_interval": "250ms",
        "log_level": "warn",
        "disable_update_check": true,
        "connect": {"enabled": true},
        "dns_config": {"use_cache": true},
        "limits": {"http_max_conns_per_client": 4096},
        // The timing that Consul advises for production.
        "performance": {"raft_multiplier": 1},
    })
}

fn agent(site: &Site, launch: Launch, name: &str, settings: &Value) -> Launch {
    launch.args(["agent"]).flag("-config-file", site.write(&format!("{name}.json"), settings.to_string()))
}

fn wait_ready(agent: &Node) {
    let path = format!("/v1/catalog/node/{}", agent.name());
    eventually(&format!("Consul's {} is in its catalog", agent.name()), || {
        assert!(agent.is_running(), "Consul ended:\n{}{}", agent.output(), agent.log());
        agent.http().try_json(&path).is_some_and(|node| !node.is_null())
    });
}

/// The near address and the far end of an open connection, from a line of `/proc/net/tcp`.
fn established(line: &str) -> Option<(IpAddr, SocketAddr)> {
    let end = |text: &str| {
        let (ip, port) = text.split_once(':')?;
        Some(SocketAddr::from((u32::from_str_radix(ip, 16).ok()?.to_ne_bytes(), u16::from_str_radix(port, 16).ok()?)))
    };
    match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [_, near, far, "01"] => Some((end(near)?.ip(), end(far)?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_connections_are_read_from_the_kernels_table() {
        let open = ("127.16.2.4".parse().unwrap(), "127.16.2.1:8300".parse().unwrap());
        assert_eq!(established("   7: 0402107F:A1B2 0102107F:206C 01 00000000:00000000"), Some(open));
        assert_eq!(established("   8: 0402107F:A1B2 0102107F:206C 06 00000000:00000000"), None);
        assert_eq!(established("  sl  local_address rem_address   st tx_queue"), None);
    }
}
