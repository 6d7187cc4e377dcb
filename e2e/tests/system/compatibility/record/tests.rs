//! The guard itself, on a small schema with breaks planted in it.

use tempfile::TempDir;

use super::*;

const RELEASED: &str = r#"
    syntax = "proto3";
    package shop;
    message Order {
      string item_name = 1;
      repeated uint32 sizes = 2;
      map<string, Line> lines = 3;
      oneof payment { string card = 4; string coupon = 5; }
      optional bool gift = 6;
      State state = 7;
      message Line { uint64 count = 1; }
    }
    message Receipt {}
    enum State { STATE_OPEN = 0; STATE_PAID = 1; }
    service Till { rpc Pay(Order) returns (Order); }
"#;

/// A crate whose record is of [`RELEASED`].
struct Released(TempDir);

impl Released {
    fn new() -> Self {
        let released = Self(TempDir::new().unwrap());
        ["Cargo.toml", "record"].iter().for_each(|name| fs::write(released.0.path().join(name), "").unwrap());
        released.check_with("", "", Additions::Record).unwrap();
        released
    }

    /// Checks the schema, with `new` in place of `old`.
    fn check_with(&self, old: &str, new: &str, additions: Additions) -> Result<(), String> {
        assert!(RELEASED.contains(old), "{old}");
        fs::write(self.0.path().join("shop.proto"), RELEASED.replacen(old, new, 1)).unwrap();
        check(&self.0.path().join("record"), &protobuf::compile(self.0.path()), additions)
    }

    fn record(&self) -> String {
        fs::read_to_string(self.0.path().join("record")).unwrap()
    }
}

#[test]
fn each_break_is_named_and_cannot_be_recorded() {
    let unreserved = "shop.Order.item_name was `field 1 string`, and is gone without `reserved`";
    let released = Released::new();
    let record = released.record();
    for (old, new, report) in [
        ("item_name = 1", "item_name = 9", "shop.Order.item_name was `field 1 string`, and is now `field 9 string`"),
        ("string item_name", "bytes item_name", "is now `field 1 bytes`"),
        ("string item_name", "repeated string item_name", "is now `field 1 repeated string`"),
        ("item_name = 1", r#"item_name = 1 [json_name = "itemname"]"#, "is now `field 1 string json=itemname`"),
        ("item_name = 1", "title = 1", unreserved),
        ("string item_name = 1;", "", unreserved),
        ("string item_name = 1;", "reserved 1;", unreserved),
        ("string item_name = 1;", r#"reserved "item_name"; bool other = 1;"#, unreserved),
        ("repeated uint32", "uint32", "shop.Order.sizes was `field 2 repeated uint32`, and is now `field 2 uint32`"),
        ("map<string,", "map<uint32,", "is now `field 3 map<uint32, shop.Order.Line>`"),
        (
            "string coupon = 5; }",
            "} string coupon = 5;",
            "was `field 5 string oneof=payment`, and is now `field 5 string`",
        ),
        ("optional bool", "bool", "shop.Order.gift was `field 6 optional bool`, and is now `field 6 bool`"),
        ("State state", "Receipt state", "was `field 7 shop.State`, and is now `field 7 shop.Receipt`"),
        ("uint64 count", "int64 count", "shop.Order.Line.count was `field 1 uint64`, and is now `field 1 int64`"),
        ("message Receipt {}", "", "shop.Receipt was `message`, and is gone"),
        ("package shop", "package store", "shop.Order was `message`, and is gone"),
        ("STATE_PAID = 1", "STATE_PAID = 2", "shop.State.STATE_PAID was `value 1`, and is now `value 2`"),
        ("STATE_PAID = 1;", "reserved 1;", "shop.State.STATE_PAID was `value 1`, and is gone without `reserved`"),
        ("rpc Pay(", "rpc Settle(", "shop.Till.Pay was `method (shop.Order) returns (shop.Order)`, and is gone"),
        ("Pay(Order)", "Pay(stream Order)", "is now `method (stream shop.Order) returns (shop.Order)`"),
        ("returns (Order)", "returns (Receipt)", "is now `method (shop.Order) returns (shop.Receipt)`"),
    ] {
        let found = released.check_with(old, new, Additions::Record).expect_err(new);
        assert!(found.contains(report), "{found}");
        assert_eq!(released.record(), record);
    }
}

#[test]
fn an_addition_fails_until_it_is_recorded_and_then_must_stay() {
    let released = Released::new();
    let before = released.record();
    let add = |additions| released.check_with("Receipt {}", "Receipt { uint64 total = 1; }", additions);
    let report = add(Additions::Report).unwrap_err();
    assert!(report.contains(ADD_COMMAND) && report.ends_with(":\nshop.Receipt.total field 1 uint64"), "{report}");
    assert_eq!(released.record(), before);

    assert_eq!([add(Additions::Record), add(Additions::Report)], [Ok(()), Ok(())]);
    assert_eq!(released.record().replace("shop.Receipt.total field 1 uint64\n", ""), before);
    assert!(released.check_with("", "", Additions::Record).unwrap_err().contains("shop.Receipt.total was"));
}

#[test]
fn a_reserved_item_may_go_and_stays_in_the_record() {
    let released = Released::new();
    let record = released.record();
    for (old, new) in [
        ("State state = 7;", r#"reserved 7 to 9; reserved "state";"#),
        ("STATE_PAID = 1;", r#"reserved 1; reserved "STATE_PAID";"#),
    ] {
        assert_eq!(released.check_with(old, new, Additions::Record), Ok(()));
        assert_eq!(released.record(), record);
    }
}
