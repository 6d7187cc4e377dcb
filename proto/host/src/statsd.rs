//! Pushes metrics over UDP, to statsd or to DogStatsD.

mod settings;

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use tokio::{
    net::{UdpSocket, lookup_host},
    time::sleep,
};

pub use self::settings::StatsdFlags;
use crate::metrics::{Sample, Samples};

const INTERVAL: Duration = Duration::from_secs(10);
/// What every path carries in one piece.
const DATAGRAM_BYTES: usize = 1232;

/// Where metrics are pushed, if anywhere.
#[derive(Debug, Default)]
pub struct Statsd {
    sinks: Vec<Sink>,
}

#[derive(Debug, Default)]
struct Sink {
    address: String,
    /// DogStatsD's. Plain statsd has none, so there the node and the label are words of the name.
    tags: Option<Vec<String>>,
    names_node: bool,
    /// Each counter as it was last sent, since statsd takes what has been added.
    sent: BTreeMap<String, f64>,
    is_failing: bool,
}

impl Statsd {
    /// Whether there is anywhere to push to.
    pub fn is_on(&self) -> bool {
        !self.sinks.is_empty()
    }

    /// Pushes what `measure` gives, now and at every interval. With nowhere to push to, it returns.
    pub async fn push_forever(mut self, node: &str, measure: impl Fn() -> Samples) {
        while self.is_on() {
            let samples = measure();
            for sink in &mut self.sinks {
                sink.push(node, &samples).await;
            }
            sleep(INTERVAL).await;
        }
    }
}

impl Sink {
    async fn push(&mut self, node: &str, samples: &Samples) {
        let lines = Vec::from_iter(samples.0.iter().map(|sample| self.line(node, sample)));
        let outcome = send(&self.address, &datagrams(&lines)).await;
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::warn!(address = self.address, %error, "cannot push metrics; still trying");
        }
        self.is_failing = outcome.is_err();
    }

    fn line(&mut self, node: &str, sample: &Sample) -> String {
        let node = self.names_node.then_some(node);
        let (mut name, mut suffix) = (sample.name.to_owned(), String::new());
        if let Some(tags) = &self.tags {
            let own = node.map(|node| ("node", node)).into_iter().chain(sample.label);
            let own = own.map(|(tag, value)| format!("{tag}:{}", value.replace(is_reserved, "_")));
            let all = Vec::from_iter(tags.iter().cloned().chain(own));
            suffix.extend((!all.is_empty()).then(|| format!("|#{}", all.join(","))));
        } else {
            // The nodes' counters add up, but their gauges would overwrite each other.
            if let Some(node) = node.filter(|_| !sample.is_counter()) {
                name =
                    name.replacen('.', &format!(".{}.", node.replace(|c| is_reserved(c) || ".:".contains(c), "_")), 1);
            }
            name.extend(sample.label.map(|(_, value)| format!(".{value}")));
        }
        if !sample.is_counter() {
            return format!("{name}:{}|g{suffix}", sample.value);
        }
        let before = self.sent.insert(format!("{name}{suffix}"), sample.value).unwrap_or_default();
        format!("{name}:{}|c{suffix}", sample.value - before)
    }
}

/// Whether it would end a tag.
fn is_reserved(character: char) -> bool {
    "|,#".contains(character) || character.is_whitespace() || character.is_control()
}

fn datagrams(lines: &[String]) -> Vec<String> {
    let mut datagrams = Vec::<String>::new();
    for line in lines {
        match datagrams.last_mut() {
            Some(last) if last.len() + line.len() < DATAGRAM_BYTES => last.extend(["\n", line]),
            _ => datagrams.push(line.clone()),
        }
    }
    datagrams
}

/// The name is looked up each time, so a collector may move. Most listen on IPv4 alone, and UDP would not tell.
async fn send(address: &str, datagrams: &[String]) -> io::Result<()> {
    let found = lookup_host(address).await?.min_by_key(|found| found.is_ipv6());
    let to = found.ok_or_else(|| io::Error::other("the name has no address"))?;
    let any: IpAddr = if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    for datagram in datagrams {
        socket.send_to(datagram.as_bytes(), to).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAUGE: Sample = Sample { name: "legation.link.views", help: "", label: None, value: 0.5 };

    fn counter(rcode: &'static str, value: f64) -> Sample {
        Sample { name: "legation.dns.responses_total", help: "", label: Some(("rcode", rcode)), value }
    }

    #[test]
    fn statsd_gets_the_node_in_a_gauges_name_and_what_each_counter_has_gained() {
        let mut sink = Sink { names_node: true, ..Sink::default() };
        let samples = [GAUGE, counter("noerror", 5.0), counter("servfail", 1.0), counter("noerror", 7.0)];
        assert_eq!(
            samples.map(|sample| sink.line("a.b:c", &sample)),
            [
                "legation.a_b_c.link.views:0.5|g",
                "legation.dns.responses_total.noerror:5|c",
                "legation.dns.responses_total.servfail:1|c",
                "legation.dns.responses_total.noerror:2|c",
            ]
        );
    }

    #[test]
    fn dogstatsd_gets_tags() {
        let mut sink = Sink { names_node: true, tags: Some(vec!["env:test".into()]), ..Sink::default() };
        let line = sink.line("a.b|c", &counter("noerror", 5.0));
        assert_eq!(line, "legation.dns.responses_total:5|c|#env:test,node:a.b_c,rcode:noerror");
        assert_eq!(Sink { tags: Some(Vec::new()), ..Sink::default() }.line("a", &GAUGE), "legation.link.views:0.5|g");
    }

    #[test]
    fn no_line_is_split_between_datagrams() {
        let lines = vec!["x".repeat(DATAGRAM_BYTES / 2 - 1); 5];
        let counts = datagrams(&lines).into_iter().map(|datagram| datagram.lines().count());
        assert_eq!(Vec::from_iter(counts), [2, 2, 1]);
    }
}
