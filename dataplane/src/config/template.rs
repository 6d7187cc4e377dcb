//! The go-sockaddr templates with which Consul's files choose an address, such as `{{ GetInterfaceIP "eth0" }}`.
//!
//! A template is a pipeline: a source of interfaces, steps that narrow or order them, and a step that makes text.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use ipnet::IpNet;

use super::interfaces::{Interface, Reach};

/// The order in which the `Get` functions prefer addresses.
const PREFERENCE: &str = "default,type,size";

/// Replaces each template in a text with what it finds on this machine.
pub(super) fn expand(text: &str) -> Result<String, String> {
    if !text.contains("{{") {
        return Ok(text.to_owned());
    }
    expand_on(text, &Interface::all().map_err(|error| format!("cannot list this machine's addresses: {error}"))?)
}

fn expand_on(text: &str, machine: &[Interface]) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("{{") {
        let (pipeline, after) = opened.split_once("}}").ok_or("a template has no closing }}")?;
        let pipeline = pipeline.trim_matches('-').trim();
        let found = evaluate(pipeline, machine).map_err(|error| format!("{{{{ {pipeline} }}}}: {error}"))?;
        expanded.extend([before, &found]);
        rest = after;
    }
    Ok(expanded + rest)
}

enum Value {
    Interfaces(Vec<Interface>),
    Text(String),
}

fn evaluate(pipeline: &str, machine: &[Interface]) -> Result<String, String> {
    let mut value = None;
    for words in steps(pipeline)? {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        value = Some(match value {
            None => source(&words, machine.to_vec())?,
            Some(Value::Interfaces(interfaces)) => step(&words, interfaces)?,
            Some(Value::Text(_)) => return Err(unsupported(&words)),
        });
    }
    match value {
        Some(Value::Text(text)) if text.is_empty() => Err("this machine has no such address".into()),
        Some(Value::Text(text)) => Ok(text),
        _ => Err("it has to end with `attr \"address\"` or `join \"address\" \" \"`".into()),
    }
}

/// The words of each step, without their quotes.
fn steps(pipeline: &str) -> Result<Vec<Vec<String>>, String> {
    let (mut steps, mut words, mut rest) = (Vec::new(), Vec::new(), pipeline);
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '`' => rest[1..].split_once(first).ok_or("a quote is not closed")?,
            '|' => rest.split_at(1),
            _ => rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '|').unwrap_or(rest.len())),
        };
        match first {
            '|' => steps.push(std::mem::take(&mut words)),
            '"' => words.push(word.replace(r"\\", r"\")),
            _ => words.push(word.to_owned()),
        }
        rest = after.trim_start();
    }
    steps.push(words);
    Ok(steps)
}

fn source(words: &[&str], mut found: Vec<Interface>) -> Result<Value, String> {
    let name = words.first().copied().unwrap_or_default();
    match words {
        ["GetAllInterfaces"] => return Ok(Value::Interfaces(found)),
        ["GetDefaultInterfaces"] => found.retain(|each| each.has_default_route),
        ["GetPrivateIP" | "GetPrivateIPs" | "GetPrivateInterfaces"] => {
            found.retain(|each| each.is_up && each.reach() == Reach::Private);
        }
        ["GetPublicIP" | "GetPublicIPs" | "GetPublicInterfaces"] => {
            found.retain(|each| each.is_up && each.reach() == Reach::Public);
        }
        ["GetInterfaceIP" | "GetInterfaceIPs", pattern] => {
            let is_named = selector("name", pattern)?;
            found.retain(is_named);
            // An address that no router forwards is a last resort.
            if found.iter().any(|each| each.reach() != Reach::Local) {
                found.retain(|each| each.reach() != Reach::Local);
            }
        }
        _ => return Err(unsupported(words)),
    }
    sort(&mut found, PREFERENCE)?;
    match name {
        _ if name.ends_with("IP") => step(&["attr", "address"], found),
        _ if name.ends_with("IPs") => step(&["join", "address", " "], found),
        _ => Ok(Value::Interfaces(found)),
    }
}

fn step(words: &[&str], mut found: Vec<Interface>) -> Result<Value, String> {
    let addresses = |found: &[Interface]| Vec::from_iter(found.iter().map(|each| each.ip().to_string()));
    match *words {
        [verb @ ("include" | "exclude"), by, wanted] => {
            let matches = selector(by, wanted)?;
            found.retain(|each| matches(each) == (verb == "include"));
        }
        ["sort", keys] => sort(&mut found, keys)?,
        ["limit", count] => found.truncate(count.parse().map_err(|_| unsupported(words))?),
        ["attr", "address"] => return Ok(Value::Text(addresses(&found).into_iter().next().unwrap_or_default())),
        ["join", "address", separator] => return Ok(Value::Text(addresses(&found).join(separator))),
        _ => return Err(unsupported(words)),
    }
    Ok(Value::Interfaces(found))
}

type Selector = Box<dyn Fn(&Interface) -> bool>;

/// Several networks or types, with `|` between them, match if any does, and several flags if all do.
fn selector(by: &str, wanted: &str) -> Result<Selector, String> {
    let each_part = |one: fn(&str) -> Option<Selector>| -> Result<Vec<Selector>, String> {
        wanted.split('|').map(|part| one(&part.trim().to_lowercase()).ok_or_else(|| unsupported(&[by, part]))).collect()
    };
    let any_of = |parts: Vec<Selector>| -> Selector { Box::new(move |each| parts.iter().any(|part| part(each))) };
    let pattern = || legation_filter::pattern(wanted).map_err(|fault| format!("{wanted:?} {fault}"));
    match by {
        "name" => pattern().map(|name| Box::new(move |each: &Interface| name.is_match(&each.name)) as _),
        "address" => pattern().map(|ip| Box::new(move |each: &Interface| ip.is_match(&each.ip().to_string())) as _),
        "network" => each_part(in_network).map(any_of),
        "type" => each_part(of_type).map(any_of),
        "flag" | "flags" => {
            each_part(with_flag).map(|flags| Box::new(move |each: &Interface| flags.iter().all(|flag| flag(each))) as _)
        }
        _ => Err(unsupported(&[by])),
    }
}

fn in_network(network: &str) -> Option<Selector> {
    let network: IpNet = network.parse().ok()?;
    Some(Box::new(move |each| network.contains(&each.ip())))
}

fn of_type(family: &str) -> Option<Selector> {
    Some(match family {
        "ipv4" => Box::new(|each| each.ip().is_ipv4()),
        "ipv6" => Box::new(|each| each.ip().is_ipv6()),
        _ => return None,
    })
}

fn with_flag(flag: &str) -> Option<Selector> {
    Some(match flag {
        "up" => Box::new(|each| each.is_up),
        "down" => Box::new(|each| !each.is_up),
        "loopback" => Box::new(|each| each.ip().is_loopback()),
        "forwardable" => Box::new(|each| each.reach() != Reach::Local),
        _ => return None,
    })
}

/// Sorts by keys with commas between them, each of which a `-` reverses.
fn sort(found: &mut [Interface], keys: &str) -> Result<(), String> {
    // The sort is stable, so the key that is applied last counts first.
    for key in keys.rsplit(',').map(str::trim) {
        let compare: fn(&Interface, &Interface) -> Ordering = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.ip().cmp(&b.ip()),
            "default" => |a, b| b.has_default_route.cmp(&a.has_default_route),
            "name" => |a, b| a.name.cmp(&b.name),
            "private" => |a, b| (b.reach() == Reach::Private).cmp(&(a.reach() == Reach::Private)),
            "size" => |a, b| a.network.prefix_len().cmp(&b.network.prefix_len()),
            "type" => |a, b| a.ip().is_ipv6().cmp(&b.ip().is_ipv6()),
            _ => return Err(unsupported(&["sort", key])),
        };
        found.sort_by(|a, b| if key.starts_with('-') { compare(b, a) } else { compare(a, b) });
    }
    Ok(())
}

fn unsupported(words: &[&str]) -> String {
    format!("`{}` is not supported: give the address itself, or use GetPrivateIP or GetInterfaceIP", words.join(" "))
}
