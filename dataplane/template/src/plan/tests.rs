use super::*;

/// One template with the usual waits, on a clock of milliseconds.
struct Bench {
    plan: Plan,
    start: Instant,
}

fn source(name: &str) -> Source {
    Source::Api(name.into())
}

impl Bench {
    /// It has read `a`, and been rendered from it.
    fn new(flap_penalty: u64) -> Self {
        let (wait, start) = (Wait { min: Duration::from_millis(100), max: Duration::from_secs(1) }, Instant::now());
        let mut bench = Self { plan: Plan::new([wait].into_iter(), Duration::from_millis(flap_penalty), start), start };
        bench.render(0, &["a"], false);
        bench.hear(0, "a", "first");
        bench.render(0, &["a"], true);
        bench
    }

    fn at(&self, millis: u64) -> Instant {
        self.start + Duration::from_millis(millis)
    }

    /// Gives how many watches it starts.
    fn render(&mut self, millis: u64, used: &[&str], is_complete: bool) -> usize {
        self.plan.rendered(0, used.iter().copied().map(source).collect(), is_complete, self.at(millis)).len()
    }

    fn hear(&mut self, millis: u64, name: &str, body: impl ToString) -> News {
        self.plan.heard(&source(name), &Reading::Found(body.to_string().into()), self.at(millis))
    }

    fn is_due(&mut self, millis: u64) -> bool {
        self.plan.review(self.at(millis));
        self.plan.due(self.at(millis)).is_some()
    }

    fn dropped(&mut self, millis: u64) -> Vec<String> {
        self.plan.review(self.at(millis)).iter().map(Source::to_string).collect()
    }

    /// When it is rendered, with a change of `a` at each period until `end`.
    fn renderings(&mut self, period: u64, end: u64) -> Vec<u64> {
        let mut times = Vec::new();
        for millis in (10..20_000).step_by(10) {
            if millis % period == 0 && millis <= end {
                self.hear(millis, "a", millis);
            }
            if self.is_due(millis) {
                self.render(millis, &["a"], true);
                times.push(millis);
            }
        }
        times
    }
}

#[test]
fn a_rendering_waits_for_calm_but_not_for_ever() {
    assert_eq!(Bench::new(0).renderings(500, 1000), [600, 1100]);
    assert_eq!(Bench::new(0).renderings(50, 2500), [1050, 2100, 2600]);
}

#[test]
fn an_endpoint_that_flaps_is_held_back_more_and_more_and_its_last_change_is_not_lost() {
    let times = Bench::new(5000).renderings(200, 9000);
    assert_eq!(times, [300, 500, 700, 900, 1100, 1550, 2700, 7900, 13100]);
    assert_eq!(Bench::new(5000).renderings(1000, 15_000).len(), 15);
}

#[test]
fn a_template_is_rendered_again_once_all_that_it_lacked_has_arrived() {
    let mut bench = Bench::new(0);
    assert_eq!(bench.render(0, &["a", "b", "c"], false), 2);
    bench.hear(10, "b", "");
    assert!(!bench.is_due(5000) && !bench.plan.is_at_rest());
    bench.hear(5000, "c", "");
    assert!(bench.is_due(5000));
}

#[test]
fn neither_a_failure_nor_the_same_answer_is_a_change() {
    let mut bench = Bench::new(0);
    let mut fail = || bench.plan.heard(&source("a"), &Reading::Failed("down".into()), bench.start);
    assert_eq!([fail(), fail()], [News { is_outage: true, ..News::default() }, News::default()]);
    assert_eq!(bench.hear(0, "a", "first"), News::default());
    assert!(!bench.is_due(5000));
    let counts = serde_json::json!([{"Name": "a", "Changes": 0, "Bytes": 10, "Errors": 2, "Error": null}]);
    assert_eq!(bench.plan.statistics(), counts);
}

#[test]
fn a_source_is_dropped_a_while_after_a_complete_rendering_has_done_without_it() {
    let mut bench = Bench::new(0);
    bench.render(0, &[], false);
    assert_eq!([bench.dropped(0), bench.dropped(60_000)], [[""; 0]; 2]);
    bench.render(60_000, &[], true);
    assert_eq!([bench.dropped(60_000), bench.dropped(89_999)], [[""; 0]; 2]);
    assert_eq!(bench.plan.deadline(), Some(bench.at(90_000)));
    assert_eq!(bench.dropped(90_000), ["a"]);
    assert_eq!((bench.plan.deadline(), bench.render(90_000, &["a"], false)), (None, 1));
}

#[test]
fn a_new_worker_is_given_everything_again_which_is_no_change() {
    let mut bench = Bench::new(0);
    bench.plan.crashed(0, bench.at(2000));
    assert_eq!(bench.hear(0, "a", "first"), News { is_for_worker: true, ..News::default() });
    assert!(!bench.is_due(1000));
    bench.hear(1000, "a", "mended");
    assert!(!bench.is_due(1999) && bench.is_due(2000));
}
