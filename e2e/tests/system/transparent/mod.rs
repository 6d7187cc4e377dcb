//! Transparent proxies. Whatever could change a firewall runs in a sandbox.

mod destinations;
mod firewall;
mod traffic;
mod virtual_ips;

use legation_e2e::{Exit, Launch, Site, binary};

/// The user that applications run as. Dataplanes run as root.
const APPLICATION: u32 = 1000;
/// The sandbox's own address, which is outside the mesh.
const ROUTER: [u8; 4] = [10, 0, 0, 254];

/// Runs a command line on a host of a sandbox.
fn run_on(site: &Site, host: &str, program: impl AsRef<std::ffi::OsStr>, words: &str) -> Exit {
    Launch::new(site, "command", program).args(words.split_whitespace()).under(["ip", "netns", "exec", host]).run()
}

fn redirect(site: &Site, host: &str, flags: &str) -> Exit {
    run_on(site, host, binary("dataplane"), &format!("redirect-traffic {flags}"))
}
