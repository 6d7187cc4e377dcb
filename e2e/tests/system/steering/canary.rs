//! `examples/canary`, run as its page is written.

use legation_e2e::{Connection, Http, Launch, binary, eventually, example, port, repeating};

use super::*;

#[test]
fn the_canary_example_moves_traffic_a_step_at_a_time_and_fails_no_request() {
    let cluster = Cluster::start(1);
    let (web, _v1) = (Service::new("web-1").calling("api").start(&cluster), api(&cluster, 1));
    let (folder, dataplane) = (example("canary"), binary("dataplane"));
    let page = std::fs::read_to_string(folder.join("README.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0));
    let [pin, testers, tenth, back, half, promote] = blocks[..] else {
        panic!("the page has other steps: {blocks:#?}")
    };
    let run = |step: &str| {
        let script = format!("dataplane() {{ '{}' \"$@\"; }}; cd '{}'\n{step}", dataplane.display(), folder.display());
        let shell = Launch::new(&cluster.site, "step", "bash").args(["-ec", &script]);
        shell.env("CONSUL_HTTP_ADDR", web.dataplane.at(port::HTTP).to_string()).run().ok();
    };
    let upstream = web.upstream("api");
    let percent_to_v2 = || {
        let mut connection = Connection::open(upstream).unwrap();
        (0..200).filter(|_| connection.ask("/").unwrap() == "api-2").count() / 2
    };

    eventually_eq("who answers", || answerers(upstream), ["api-1"]);
    run(pin);
    assert_eq!(answerers(upstream), ["api-1"]);
    let mut steady = Connection::open(upstream).unwrap();
    let _v2 = repeating([|| drop(steady.ask("/").unwrap())], || {
        let v2 = api(&cluster, 2);
        run(testers);
        let tester = Http::new(upstream).with_header("x-canary", "yes");
        eventually_eq("who answers a tester", || tester.get("/").text(), "api-2\n");
        assert_eq!(percent_to_v2(), 0);
        for (step, expected) in [(tenth, 5..=15), (back, 0..=0), (half, 40..=60), (promote, 100..=100)] {
            run(step);
            eventually(step, || expected.contains(&percent_to_v2()));
        }
        v2
    });
    web.envoy().assert_accepted_everything();
}
