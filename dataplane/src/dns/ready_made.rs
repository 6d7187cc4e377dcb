//! A service's records, encoded once for as long as its view is unchanged. A reply only picks some, and joins bytes.

use std::{collections::HashMap, sync::Arc};

use hickory_proto::{
    rr::{Name, Record},
    serialize::binary::BinEncodable,
};

/// Marks two bytes as a pointer to a name earlier in the packet.
const POINTER: u16 = 0xc000;
const POINTER_BYTES: usize = 2;
/// The question's name follows the header.
const QUESTION_AT: u16 = 12;
/// How far into an SRV record its target is, counted from the end of its owner.
const SRV_TARGET_AT: usize = 16;

/// A record without its owner's name.
type Tail = Box<[u8]>;

/// Every answer that a question could be given.
#[derive(Debug, Default)]
pub(super) struct ReadyMade {
    answers: Vec<Answer>,
    /// The additional records of one name each, which several answers may share.
    extras: Vec<Extra>,
    extra_of: HashMap<(Name, bool), usize>,
}

#[derive(Debug)]
struct Answer {
    tail: Tail,
    glue: Option<usize>,
    meta: Option<usize>,
}

#[derive(Debug)]
struct Extra {
    owner: Box<[u8]>,
    tails: Vec<Tail>,
}

/// Some of the answers, in the order to give them.
#[derive(Debug)]
pub(super) struct Sample {
    pub(super) of: Arc<ReadyMade>,
    pub(super) order: Vec<usize>,
}

/// The additional section, as it grows.
struct Additionals<'a> {
    extras: &'a [Extra],
    is_written: Vec<bool>,
    bytes: Vec<u8>,
    count: usize,
}

impl ReadyMade {
    /// Adds an answer, whose owner is taken to be the question's name. The records of each slice have one owner.
    pub(super) fn push(&mut self, record: &Record, glue: &[Record], meta: &[Record]) -> Option<()> {
        let answer = Answer { tail: tail_of(record)?, glue: self.extra(glue, false), meta: self.extra(meta, true) };
        self.answers.push(answer);
        Some(())
    }

    /// Ends the adding. With no answers there is nothing to keep.
    pub(super) fn finish(self) -> Option<Self> {
        (!self.answers.is_empty()).then(|| Self { extra_of: HashMap::new(), ..self })
    }

    pub(super) fn len(&self) -> usize {
        self.answers.len()
    }

    fn extra(&mut self, records: &[Record], is_meta: bool) -> Option<usize> {
        let name = &records.first()?.name;
        let extra = Extra { owner: name.to_bytes().ok()?.into(), tails: records.iter().filter_map(tail_of).collect() };
        Some(*self.extra_of.entry((name.clone(), is_meta)).or_insert_with(|| {
            self.extras.push(extra);
            self.extras.len() - 1
        }))
    }
}

impl Sample {
    /// Adds to a packet that ends with its question as many answers as fit in `room`, each with its glue, and then
    /// their nodes' meta if all of that fits too. Gives the number of answers, and of additional records.
    pub(super) fn write(&self, packet: &mut Vec<u8>, room: usize) -> (usize, usize) {
        let ReadyMade { answers, extras, .. } = &*self.of;
        let mut additionals =
            Additionals { extras, is_written: vec![false; extras.len()], bytes: Vec::new(), count: 0 };
        let mut given = Vec::with_capacity(self.order.len());
        for answer in self.order.iter().map(|&at| &answers[at]) {
            let (start, before) = (packet.len(), additionals.mark());
            packet.extend((POINTER | QUESTION_AT).to_be_bytes());
            packet.extend_from_slice(&answer.tail);
            additionals.add(answer.glue, answer, start);
            if packet.len() + additionals.bytes.len() > room {
                packet.truncate(start);
                additionals.go_back_to(before);
                break;
            }
            given.push((answer, start));
        }
        let without_meta = additionals.mark();
        given.iter().for_each(|&(answer, start)| additionals.add(answer.meta, answer, start));
        if given.len() < self.order.len() || packet.len() + additionals.bytes.len() > room {
            additionals.go_back_to(without_meta);
        }
        packet.extend_from_slice(&additionals.bytes);
        (given.len(), additionals.count)
    }
}

impl Additionals<'_> {
    /// Adds what goes with the answer that begins at `start` in the packet, unless it is there already.
    fn add(&mut self, extra: Option<usize>, answer: &Answer, start: usize) {
        let Some(extra) = extra.filter(|&extra| !std::mem::replace(&mut self.is_written[extra], true)) else { return };
        let Extra { owner, tails } = &self.extras[extra];
        let target_at = u16::try_from(start + POINTER_BYTES + SRV_TARGET_AT).ok().filter(|at| at & POINTER == 0);
        let target_at = target_at.filter(|_| answer.tail.get(SRV_TARGET_AT..) == Some(owner));
        let pointer = target_at.map(|at| (POINTER | at).to_be_bytes());
        for tail in tails {
            self.bytes.extend_from_slice(pointer.as_ref().map_or(owner, |pointer| pointer));
            self.bytes.extend_from_slice(tail);
        }
        self.count += tails.len();
    }

    fn mark(&self) -> (usize, usize) {
        (self.bytes.len(), self.count)
    }

    fn go_back_to(&mut self, (bytes, count): (usize, usize)) {
        self.bytes.truncate(bytes);
        self.count = count;
    }
}

/// The root's name is one byte, and gives nothing to point at.
fn tail_of(record: &Record) -> Option<Tail> {
    let encoded = Record::from_rdata(Name::root(), record.ttl, record.data.clone()).to_bytes().ok()?;
    Some(encoded.get(1..)?.into())
}
