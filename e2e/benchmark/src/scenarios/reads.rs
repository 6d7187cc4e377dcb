//! Reads of one service's health through an edge of three servers. Every answer is checked.

use legation_e2e::{Node, eventually_eq};

use crate::block_on;
use crate::catalog::{self, Census};
use crate::deployment::{Deployment, Product, Via};
use crate::load::{self, Throughput, http::Client};
use crate::options::Options;
use crate::report::Targets;

const INSTANCES: usize = 100;
const CONNECTIONS: usize = 32;

pub(super) fn run(options: &Options) {
    println!("{CONNECTIONS} connections read a service of {} instances.", options.scaled(INSTANCES));
    let (ours, consul) = options.side_by_side(|product| block_on(measure(product, options)));
    let (linearizable, cached) = consul.as_ref().map(|consul| (&consul.via_leader, &consul.cached)).unzip();
    let via_follower = ours.via_follower.as_ref().expect("Legation is measured both ways");

    let mut table = Throughput::table("read");
    ours.via_leader.add_to(&mut table, "Legation, via the leader", linearizable);
    via_follower.add_to(&mut table, "Legation, via a follower", linearizable);
    linearizable.inspect(|consul| consul.add_to(&mut table, "Consul, via the leader", None));
    ours.cached.add_to(&mut table, "Legation, ?cached", cached);
    cached.inspect(|consul| consul.add_to(&mut table, "Consul, ?cached", None));
    let mut targets = Targets::new();
    let slower = linearizable.map(|consul| ours.via_leader.rate.min(via_follower.rate) / consul.rate);
    targets.judge_ratio("linearizable reads 10x Consul, by the slower path", slower, |ratio| ratio >= 10.0);
    println!("{table}\n{targets}");
}

struct Figures {
    via_leader: Throughput,
    via_follower: Option<Throughput>,
    cached: Throughput,
}

async fn measure(product: Product, options: &Options) -> Figures {
    let deployment = Deployment::start(product, 3);
    let (edge, instances) = (deployment.edge_via(Via::Leader), options.scaled(INSTANCES));
    catalog::register(&edge, catalog::service("web", instances)).await;

    let read = async |edge: &Node, query: &str| {
        let (path, expected) = (format!("/v1/health/service/web{query}"), Census::all_passing(instances));
        eventually_eq("the instances", || Census::of(&edge.http().get(&path).ok().body) == expected, true);
        let known_good = edge.http().get(&path).ok().body;
        assert_eq!(Census::of(&known_good), expected);
        let read = async |client: &mut Client| {
            let answer = client.get(&path).await.body();
            assert!(answer == known_good || Census::of(answer) == expected, "{product:?} gave a wrong answer");
        };
        let mut clients = Client::connect_many(edge, CONNECTIONS).await;
        let load = async |duration| load::repeat(&mut clients, duration, &read).await;
        Throughput::measure(&deployment.with([edge]), options.duration, load).await
    };
    let (via_leader, cached) = (read(&edge, "").await, read(&edge, "?cached").await);
    let via_follower = match product {
        Product::Legation => Some(read(&deployment.edge_via(Via::Follower), "").await),
        Product::Consul => None,
    };
    Figures { via_leader, via_follower, cached }
}
