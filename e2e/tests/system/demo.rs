//! `examples/demo`, as a newcomer runs it.

use std::fs;
use std::net::{SocketAddr, TcpStream};

use legation_e2e::{Http, Launch, Site, binary, envoy, eventually, eventually_some};

fn demo(site: &Site) -> Launch {
    fs::create_dir(site.path("tmp")).unwrap();
    Launch::new(site, "demo", legation_e2e::example("demo"))
        .env("LEGATION_BIN", binary("server").parent().unwrap())
        .env("ENVOY_BIN", envoy())
        .env("TMPDIR", site.path("tmp"))
}

/// The address of web's upstream, from the demo's first call to it.
fn upstream(output: &str) -> SocketAddr {
    output.split_once("curl http://").unwrap().1.split_once('/').unwrap().0.parse().unwrap()
}

fn assert_cleaned_up(site: &Site, upstream: SocketAddr) {
    eventually("Envoy is gone", || TcpStream::connect(upstream).is_err());
    assert_eq!(fs::read_dir(site.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_demo_shows_a_request_a_lookup_a_denial_and_a_request_again() {
    let site = Site::claim();
    let exit = demo(&site).run();
    assert_eq!(exit.log, "");
    let output = exit.ok();
    let results: Vec<_> = output.lines().filter_map(|line| Some(line.split_once(" -> ")?.1)).collect();
    let api = output.split_once("api at ").unwrap().1.lines().next().unwrap();
    assert_eq!(results, ["hello from api", api, "denied: the connection is closed", "hello from api"]);
    assert_cleaned_up(&site, upstream(&output));
}

#[test]
fn a_kept_demo_serves_until_it_is_stopped() {
    let site = Site::claim();
    let demo = demo(&site).args(["--keep"]).spawn();
    let output = eventually_some("the things to try", || Some(demo.output()).filter(|text| text.contains("tail -f")));
    assert_eq!(Http::new(upstream(&output)).get("/").text(), "hello from api\n");
    let (host, path) = output.split_once("The UI is at http://").unwrap().1.split_once('/').unwrap();
    let page = Http::new(host.parse().unwrap()).get(&format!("/{}", path.lines().next().unwrap()));
    assert!(page.ok().text().contains("<title>Legation</title>"));
    assert_eq!(demo.stop().code, Some(130));
    assert_cleaned_up(&site, upstream(&output));
}
