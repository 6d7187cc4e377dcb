//! Intentions that cannot be carried as they are.

use serde_json::json;

use super::Move;

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn a_denial_that_is_not_carried_holds_back_what_would_allow_its_calls() {
    let moving = Move::with_acls();
    let intend = |source, destination, action| {
        let intention = json!({"SourceName": source, "DestinationName": destination, "Action": action});
        moving.consul.send("POST", "/v1/connect/intentions", intention.to_string()).json()["ID"].take()
    };
    let is_allowed = |source, destination| {
        let path = format!("/v1/connect/intentions/check?source={source}&destination={destination}");
        moving.legation.get(&path).json()["Allowed"] == true
    };
    intend("*", "*", "allow");
    intend("guest", "*", "deny");
    intend("a", "db", "deny");
    let twin = intend("b", "DB", "deny");

    let twins = ["DB", "db"].map(|name| format!("intentions {name}: another's name differs only in case"));
    let held_back = "intentions *: allowing * would let in calls that DB denies";
    moving.import("--only mesh").lists("NotCarried", &[&twins[0], &twins[1], held_back]);
    assert!(!is_allowed("a", "db") && !is_allowed("b", "db"));

    moving.consul.delete(&format!("/v1/connect/intentions/{}", twin.as_str().unwrap())).ok();
    moving.import("--only mesh").lists("NotCarried", &[]);
    assert_eq!(["a", "b", "guest"].map(|source| is_allowed(source, "db")), [false, true, false]);
}
