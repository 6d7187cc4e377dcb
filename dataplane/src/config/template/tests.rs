use super::{super::interfaces::advertisable, *};

fn machine() -> Vec<Interface> {
    let addresses = [
        ("lo", "127.0.0.1/8"),
        ("docker0", "172.17.0.1/16"),
        ("eth0", "fd00::2/64"),
        ("eth0", "10.1.2.3/24"),
        ("eth1", "2001:db8::1/64"),
        ("eth1", "192.88.99.1/24"),
        ("down0", "192.168.0.1/24"),
    ];
    let interface = |(name, network): (&str, &str)| Interface {
        name: name.into(),
        network: network.parse().unwrap(),
        is_up: name != "down0",
        has_default_route: name == "eth0",
    };
    addresses.map(interface).into()
}

#[test]
fn the_common_templates_find_their_addresses() {
    for (template, expected) in [
        ("{{ GetPrivateIP }}", "10.1.2.3"),
        ("{{GetPublicIP}}:53", "192.88.99.1:53"),
        ("127.0.0.1 {{- GetPrivateIPs -}}", "127.0.0.1 10.1.2.3 fd00::2 172.17.0.1"),
        (r#"{{ GetInterfaceIP "eth0" }} {{ GetInterfaceIP `lo` }}"#, "10.1.2.3 127.0.0.1"),
        (r#"{{ GetInterfaceIPs "^(eth1|docker\\d)$" }}"#, "172.17.0.1 192.88.99.1"),
        (r#"{{ GetPrivateInterfaces | include "network" "172.16.0.0/12" | attr "address" }}"#, "172.17.0.1"),
        (r#"{{ GetPrivateInterfaces|exclude "type" "IPv6"|join "address" " " }}"#, "10.1.2.3 172.17.0.1"),
        (r#"{{ GetDefaultInterfaces | sort "-type" | limit 1 | join "address" " " }}"#, "fd00::2"),
        (r#"{{ GetAllInterfaces | include "flags" "forwardable|up" | sort "name" | attr "address" }}"#, "172.17.0.1"),
    ] {
        assert_eq!(expand_on(template, &machine()).as_deref(), Ok(expected), "{template}");
    }
}

#[test]
fn any_other_template_is_refused_with_its_cause() {
    for (template, cause) in [
        (r#"{{ GetInterfaceIP "wlan0" }}"#, "this machine has no such address"),
        (r#"{{ GetAllInterfaces | math "address" "+1" }}"#, "`math address +1` is not supported"),
        (r#"{{ GetAllInterfaces | include "rfc" "1918" }}"#, "`rfc` is not supported"),
        ("{{ GetAllInterfaces }}", "it has to end with"),
        (r#"{{ GetInterfaceIP "( }}"#, "a quote is not closed"),
        (r#"{{ GetInterfaceIP "(" }}"#, "not a usable regular expression"),
        ("{{ GetPrivateIP", "no closing"),
        ("{{ é | }}", "`é` is not supported"),
        ("{{}}", "is not supported"),
    ] {
        let error = expand_on(template, &machine()).unwrap_err();
        assert!(error.contains(cause), "{template}: {error}");
    }
}

#[test]
fn only_private_addresses_that_are_up_are_advertised_unasked() {
    let found = Vec::from_iter(advertisable(&machine(), false).iter().map(ToString::to_string));
    assert_eq!(found, ["172.17.0.1", "10.1.2.3"]);
}
