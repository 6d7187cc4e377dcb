//! Reads queries, and writes replies that fit.

use std::{collections::HashSet, sync::Arc};

use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode, emit_message_parts},
    rr::{DNSClass, Record, RecordType},
    serialize::binary::{BinDecodable, BinEncoder, NameEncoding},
};

use super::{DnsConfig, lookup::Lookup, ready_made::Sample, resolve::Resolution, transport::Transport};

/// The size of a UDP reply without EDNS.
const CLASSIC_BYTES: u16 = 512;
/// The largest datagram that a recursor is asked for, which each query in flight needs a buffer for.
const FORWARDED_BYTES: u16 = 4096;
/// An A record whose name is a pointer.
const SMALLEST_RECORD_BYTES: usize = 16;
/// A query may carry an OPT record and a signature.
const MAX_ADDITIONALS: u16 = 2;
/// Where the header has TC.
const FLAGS_BYTE: usize = 2;
const TC_BIT: u8 = 0b10;
const ANSWER_COUNT_AT: usize = 6;
const ADDITIONAL_COUNT_AT: usize = 10;
/// An OPT record with no options, which is all that a reply has.
const EDNS_BYTES: usize = 11;

/// A sound question that the zone or a recursor can answer.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) question: Query,
    envelope: Envelope,
}

/// What a reply takes from its query, apart from the question.
#[derive(Debug)]
struct Envelope {
    metadata: Metadata,
    edns: Option<Edns>,
    transport: Transport,
    max_bytes: u16,
    /// The settings as the query arrived, whatever is reloaded while it waits.
    config: Arc<DnsConfig>,
}

impl Request {
    /// Reads a packet. The error is the reply to one that cannot be answered, if it deserves any.
    pub(super) fn read(packet: &[u8], transport: Transport, config: Arc<DnsConfig>) -> Result<Self, Option<Vec<u8>>> {
        // To answer a reply could start a loop with another server.
        let header = Header::from_bytes(packet).ok().filter(|header| header.message_type == MessageType::Query);
        let header = header.ok_or(None)?;
        let bare = Envelope::new(&header.metadata, None, transport, config);
        if header.op_code != OpCode::Query {
            return Err(bare.empty(None, ResponseCode::NotImp));
        }
        let counts = header.counts;
        let is_plain = (counts.queries, counts.answers, counts.authorities) == (1, 0, 0);
        let message = (is_plain && counts.additionals <= MAX_ADDITIONALS).then(|| Message::from_vec(packet).ok());
        let parts = message.flatten().and_then(|mut message| Some((message.queries.pop()?, message.edns)));
        let (question, edns) = parts.ok_or_else(|| bare.empty(None, ResponseCode::FormErr))?;

        let request =
            Self { question, envelope: Envelope::new(&header.metadata, edns.as_ref(), transport, bare.config) };
        match request.objection(edns.as_ref()) {
            Some(code) => Err(request.fail(code)),
            None => Ok(request),
        }
    }

    pub(super) fn config(&self) -> &DnsConfig {
        &self.envelope.config
    }

    /// What the name means, unless it is in the zone.
    fn beyond_the_zone(&self) -> Option<Lookup> {
        let name = &self.question.name;
        self.config().domain_of(name).is_none().then(|| Lookup::beyond_the_zone(name))
    }

    /// Whether only a recursor can answer.
    ///
    /// A resolver that walks down to an address label by label does not ask for recursion, and must hear no NXDOMAIN
    /// on its way.
    pub(super) fn is_for_recursors(&self) -> bool {
        !self.config().recursors.is_empty()
            && match self.beyond_the_zone() {
                Some(Lookup::Outside) => true,
                Some(Lookup::ReverseBranch) => self.envelope.metadata.recursion_desired,
                _ => false,
            }
    }

    /// Whether a recursor may know the name when the catalog does not, which is so for an address.
    pub(super) fn falls_to_recursors(&self) -> bool {
        !self.config().recursors.is_empty() && self.beyond_the_zone().is_some()
    }

    /// The same question for a recursor, and the way to send it. It has a new id, and none of the client's options.
    pub(super) fn forwarded(&self) -> (Message, Transport) {
        let Envelope { metadata, edns, transport, max_bytes, .. } = &self.envelope;
        let largest = FORWARDED_BYTES.min(*max_bytes);
        let mut query = Message::query();
        query.metadata.recursion_desired = metadata.recursion_desired;
        query.metadata.checking_disabled = metadata.checking_disabled;
        query.add_query(self.question.clone());
        if let Some(edns) = edns {
            query.edns.insert(edns.clone()).set_max_payload(largest);
        }
        (query, if *transport == Transport::Tcp { Transport::Tcp } else { Transport::Udp(largest) })
    }

    /// A recursor's reply to the [forwarded](Self::forwarded) query, as the client's.
    pub(super) fn relay(&self, mut reply: Vec<u8>) -> Option<Vec<u8>> {
        let Envelope { metadata, transport, max_bytes, .. } = self.envelope;
        if transport != Transport::Tcp && reply.len() > FORWARDED_BYTES.min(max_bytes).into() {
            return self.truncated(metadata);
        }
        *reply.first_chunk_mut()? = metadata.id.to_be_bytes();
        Some(reply)
    }

    /// How many of a service's instances are worth making records for.
    pub(super) fn max_answers(&self) -> usize {
        match self.envelope.max_bytes {
            CLASSIC_BYTES => self.config().udp_answer_limit,
            bytes => usize::from(bytes) / SMALLEST_RECORD_BYTES,
        }
    }

    pub(super) fn fail(&self, code: ResponseCode) -> Option<Vec<u8>> {
        self.envelope.empty(Some(&self.question), code)
    }

    /// The reply, with as much as fits: node meta is left out first, and then answers.
    ///
    /// Any sample of a service's instances is a good answer, so by default TC is set only when none fits.
    pub(super) fn reply(&self, resolution: &Resolution) -> Option<Vec<u8>> {
        let mut metadata = self.envelope.metadata;
        metadata.authoritative = true;
        if resolution.no_such_name {
            metadata.response_code = ResponseCode::NXDomain;
        }
        let flags_samples = self.config().enable_truncate && self.envelope.transport != Transport::Tcp;
        if let Some(sample) = &resolution.sample {
            return self.reply_with(sample, metadata, flags_samples.then_some(resolution.partial));
        }
        let encode = |count: usize, meta: &[Record]| {
            let mut metadata = metadata;
            metadata.truncation = flags_samples && (resolution.partial || count < resolution.answers.len());
            let answers = &resolution.answers[..count];
            let mut targets = HashSet::new();
            let glue =
                answers.iter().filter(|answer| answer.glue.first().is_some_and(|glue| targets.insert(&glue.name)));
            self.envelope.encode(
                &metadata,
                Some(&self.question),
                resolution.aliases.iter().chain(answers.iter().map(|answer| &answer.record)),
                resolution.authority.as_ref(),
                glue.flat_map(|answer| &answer.glue).chain(meta),
            )
        };
        let all = resolution.answers.len();
        let sample = || if resolution.indivisible { None } else { largest(all, |count| encode(count, &[])) };
        encode(all, &resolution.meta).or_else(sample).or_else(|| self.truncated(metadata))
    }

    /// `is_partial` is present if a reply that lacks some instances must say so.
    fn reply_with(&self, sample: &Sample, metadata: Metadata, is_partial: Option<bool>) -> Option<Vec<u8>> {
        let mut packet = self.envelope.encode(&metadata, Some(&self.question), [], None, [])?;
        let edns = packet.split_off(packet.len() - self.envelope.edns.as_ref().map_or(0, |_| EDNS_BYTES));
        let (answers, additionals) = sample.write(&mut packet, usize::from(self.envelope.max_bytes) - edns.len());
        packet.extend_from_slice(&edns);
        for (at, count) in [(ANSWER_COUNT_AT, answers), (ADDITIONAL_COUNT_AT, additionals + edns.len() / EDNS_BYTES)] {
            packet[at..at + 2].copy_from_slice(&u16::try_from(count).ok()?.to_be_bytes());
        }
        if answers == 0 || is_partial.is_some_and(|is_partial| is_partial || answers < sample.order.len()) {
            packet[FLAGS_BYTE] |= TC_BIT;
        }
        Some(packet)
    }

    fn truncated(&self, mut metadata: Metadata) -> Option<Vec<u8>> {
        metadata.truncation = true;
        self.envelope.encode(&metadata, Some(&self.question), [], None, [])
    }

    fn objection(&self, edns: Option<&Edns>) -> Option<ResponseCode> {
        let is_nobodys = self.config().recursors.is_empty() && self.beyond_the_zone() == Some(Lookup::Outside);
        if edns.is_some_and(|edns| edns.version() > 0) {
            Some(ResponseCode::BADVERS)
        } else if is_nobodys || !matches!(self.question.query_class, DNSClass::IN | DNSClass::ANY) {
            Some(ResponseCode::Refused)
        } else {
            matches!(self.question.query_type, RecordType::AXFR | RecordType::IXFR).then_some(ResponseCode::NotImp)
        }
    }
}

/// The result for the largest count from 1 to `most` that has one, given that all below that do.
fn largest<T>(most: usize, attempt: impl Fn(usize) -> Option<T>) -> Option<T> {
    let (mut low, mut high, mut best) = (1, most, None);
    while low <= high {
        let middle = low.midpoint(high);
        match attempt(middle) {
            Some(result) => (low, best) = (middle + 1, Some(result)),
            None => high = middle - 1,
        }
    }
    best
}

impl Envelope {
    fn new(query: &Metadata, edns: Option<&Edns>, transport: Transport, config: Arc<DnsConfig>) -> Self {
        let offered = edns.map_or(CLASSIC_BYTES, Edns::max_payload).max(CLASSIC_BYTES);
        let edns = edns.map(|theirs| {
            let mut ours = Edns::new();
            ours.set_max_payload(offered).set_dnssec_ok(theirs.flags().dnssec_ok);
            ours
        });
        let max_bytes = match transport {
            Transport::Udp(largest) => offered.min(largest),
            Transport::Tcp => u16::MAX,
        };
        let mut metadata = Metadata::response_from_request(query);
        metadata.recursion_available = !config.recursors.is_empty();
        Self { metadata, edns, transport, max_bytes, config }
    }

    fn empty(&self, question: Option<&Query>, code: ResponseCode) -> Option<Vec<u8>> {
        let mut metadata = self.metadata;
        metadata.response_code = code;
        self.encode(&metadata, question, [], None, [])
    }

    /// `None` unless every record fits.
    fn encode<'a>(
        &self,
        metadata: &Metadata,
        question: Option<&Query>,
        answers: impl IntoIterator<Item = &'a Record>,
        authority: Option<&Record>,
        additionals: impl IntoIterator<Item = &'a Record>,
    ) -> Option<Vec<u8>> {
        let mut packet = Vec::with_capacity(CLASSIC_BYTES.into());
        let mut encoder = BinEncoder::new(&mut packet);
        encoder.set_max_size(self.max_bytes);
        if !self.config.compression {
            encoder.set_name_encoding(NameEncoding::Uncompressed);
        }
        let mut unflagged = *metadata;
        unflagged.truncation = false;
        let written = emit_message_parts(
            &unflagged,
            &mut question.into_iter(),
            &mut answers.into_iter(),
            &mut authority.into_iter(),
            &mut additionals.into_iter(),
            self.edns.as_ref(),
            None,
            &mut encoder,
        );
        // The encoder tells of records that it left out by setting TC.
        if written.ok()?.truncation {
            return None;
        }
        packet[FLAGS_BYTE] |= if metadata.truncation { TC_BIT } else { 0 };
        Some(packet)
    }
}
