//! The history of changes.

use legation_e2e::Cluster;

use super::Desk;

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn the_timeline_grows_while_it_is_open_and_is_narrowed_by_service_and_time() {
    Desk::at(Cluster::start, |desk| {
        const CHANGES: &str = "tbody td:last-child";
        desk.register("api", "", "passing", "");
        desk.register("web", "", "passing", "");
        desk.open("timeline");
        desk.browser.says("instance api");
        desk.browser.fill("[name=service]", "web");
        desk.browser.press("Enter");
        desk.browser.shows(CHANGES, &["registered"]);
        desk.register("web", "", "critical", "the disk is full");
        desk.browser.shows(CHANGES, &["passing → critical the disk is full", "registered"]);
        desk.open("timeline/web?until=2020-01-01T00:00:00Z");
        desk.browser.says("There are no changes");
    });
}
