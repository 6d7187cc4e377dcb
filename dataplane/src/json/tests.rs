use legation_proto::{self as proto, ExternalProbe, FreeValue, ServiceKind, free_value};
use serde_json::{Value, json, ser::PrettyFormatter, to_value};

use super::*;

fn web() -> proto::Service {
    proto::Service { id: "web-1".into(), name: "web".into(), create_index: 3, modify_index: 4, ..Default::default() }
}

#[test]
fn a_bare_service_has_the_empty_shapes_that_clients_expect() {
    let weights = json!({"Passing": 1, "Warning": 1});
    assert_eq!(
        to_value(Service::local(&web(), Some("dc1"))).unwrap(),
        json!({"ID": "web-1", "Service": "web", "Tags": [], "Address": "", "Meta": {}, "Port": 0, "Weights": weights,
            "EnableTagOverride": false, "Datacenter": "dc1"})
    );
    assert_eq!(
        to_value(Service::stored(&web())).unwrap(),
        json!({"ID": "web-1", "Service": "web", "Tags": [], "Address": "", "Meta": null, "Port": 0, "Weights": weights,
            "EnableTagOverride": false, "Proxy": {"MeshGateway": {}, "Expose": {}}, "Connect": {},
            "CreateIndex": 3, "ModifyIndex": 4})
    );
}

#[test]
fn a_proxys_config_keeps_its_keys_and_types() {
    let value = |kind| FreeValue { kind: Some(kind) };
    let list = proto::FreeList { items: vec![value(free_value::Kind::Number(1.5)), FreeValue::default()] };
    let config = [
        ("a_count".into(), value(free_value::Kind::Integer(-2))),
        ("List".into(), value(free_value::Kind::List(list))),
    ];
    let proxy = Some(Box::new(proto::Proxy { config: config.into(), ..Default::default() }));
    let service = proto::Service { kind: ServiceKind::ConnectProxy.into(), proxy, ..web() };
    let shown = to_value(Service::stored(&service)).unwrap();
    assert_eq!(
        (&shown["Kind"], &shown["Proxy"]["Config"]),
        (&json!("connect-proxy"), &json!({"a_count": -2, "List": [1.5, null]}))
    );
}

#[test]
fn an_external_check_takes_its_type_from_its_definition() {
    let probe = ExternalProbe { tcp: "127.0.0.1:80".into(), interval_nanos: 90_000_000_000, ..Default::default() };
    let check = proto::Check { definition: Some(Box::new(probe)), ..Default::default() };
    let shown = to_value(Check::new(&check)).unwrap();
    assert_eq!(
        (&shown["Type"], &shown["Definition"]),
        (&json!("tcp"), &json!({"Interval": "1m30s", "TCP": "127.0.0.1:80"}))
    );
}

#[test]
fn a_check_always_shows_its_timing_and_exposed_port() {
    let shown = to_value(Check::new(&proto::Check { interval_nanos: 10_000_000_000, ..Default::default() })).unwrap();
    assert_eq!([&shown["Interval"], &shown["Timeout"], &shown["ExposedPort"]], [&json!("10s"), &json!(""), &json!(0)]);
}

#[test]
fn indenting_agrees_with_serde_whatever_the_strings_hold() {
    let awkward = json!({"a\\": [[], {}, [{"{[": "\",:]}"}], null], "b": {"c": [1, 2.5]}, "d": "\\\""});
    for value in [awkward, json!([]), json!("text"), Value::Bool(true)] {
        let mut expected = serde_json::Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(INDENT));
        value.serialize(&mut expected).unwrap();
        assert_eq!(indent(&render(&value)), String::from_utf8(expected.into_inner()).unwrap() + "\n");
    }
}

#[test]
fn times_are_in_utc() {
    assert_eq!(to_value([UnixTime(86_400), UnixTime(i64::MAX)]).unwrap(), json!(["1970-01-02T00:00:00Z", null]));
}
