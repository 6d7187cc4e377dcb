//! Subscriptions to another datacenter.

use legation_proto::{Credential, Row, RowChange};
use prost::Message;

use super::*;

const WEST: &str = "west";

impl Rig {
    fn subscribe_abroad(&mut self, link: LinkId, id: u64) {
        let credential = Some(Credential::default().in_datacenter(WEST));
        self.feed
            .handle(link, up_frame::Kind::Subscribe(Subscribe { id, query: Some(tree("")), known: None, credential }));
    }

    /// The ids of the subscriptions that this server makes there.
    fn asked_abroad(&mut self) -> Vec<u64> {
        let id = |frame| if let Some(up_frame::Kind::Subscribe(it)) = frame { Some(it.id) } else { None };
        self.feed.poll_mirror(WEST).into_iter().filter_map(|frame| id(frame.kind)).collect()
    }

    fn answer_abroad(&mut self, id: u64, keys: &[&'static str], index: u64) {
        let row = |&key: &&'static str| RowChange {
            key: key.into(),
            row: Row::from(KvEntry { key: key.into(), ..KvEntry::default() }).encode_to_vec().into(),
        };
        let position = Some(Position { epoch: 99, index });
        self.feed.mirror(
            WEST,
            Update { id, reset: true, rows: keys.iter().map(row).collect(), position, ..Update::default() },
        );
    }

    fn rows_sent(&mut self, link: LinkId) -> Vec<(u64, usize)> {
        self.updates(link).into_iter().map(|update| (update.id, update.rows.len())).collect()
    }
}

#[test]
fn many_subscribers_cost_another_datacenter_one_subscription_and_get_only_what_changed() {
    let (mut rig, link) = Rig::new();
    rig.feed.set_reach(WEST, Some(Ok(())));
    [1, 2].iter().for_each(|id| rig.subscribe_abroad(link, *id));
    let [asked] = rig.asked_abroad()[..] else { panic!("not one subscription") };
    assert_eq!(rig.drain(link), []);
    rig.answer_abroad(asked, &["a", "b"], 5);
    assert_eq!(rig.rows_sent(link), [(1, 2), (2, 2)]);

    // A new stream brings the whole answer again.
    rig.feed.set_reach(WEST, Some(Ok(())));
    assert_eq!(rig.asked_abroad(), [asked]);
    rig.answer_abroad(asked, &["a", "b", "c"], 6);
    assert_eq!(rig.rows_sent(link), [(1, 1), (2, 1)]);

    [1, 2].iter().for_each(|id| drop(rig.feed.handle(link, up_frame::Kind::Unsubscribe(*id))));
    assert_eq!(rig.feed.poll_mirror(WEST)[0].kind, Some(up_frame::Kind::Unsubscribe(asked)));
}

#[test]
fn out_of_reach_an_answer_is_kept_and_the_lack_of_one_is_never_an_empty_one() {
    let (mut rig, link) = Rig::new();
    rig.subscribe_abroad(link, 1);
    assert!(
        matches!(&rig.drain(link)[..], [down_frame::Kind::Reply(it)] if it.kind == Some(reply::Kind::Refusal(Refusal::no_path_to(WEST))))
    );

    rig.feed.set_reach(WEST, Some(Ok(())));
    rig.subscribe_abroad(link, 2);
    let asked = rig.asked_abroad()[0];
    rig.answer_abroad(asked, &["a"], 5);
    rig.drain(link);
    rig.feed.set_reach(WEST, Some(Err(Refusal::out_of_reach(WEST, "silent"))));
    rig.subscribe_abroad(link, 3);
    assert_eq!(rig.rows_sent(link), [(3, 1)]);
}
