//! The store as a stream of bytes, for Raft snapshots and backups alike. `snapshot.proto` gives the format.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};

use imbl::OrdMap;
use prost::Message;

use crate::{
    Store, VERSION,
    key::Key,
    record::Record,
    restore::{MAX_INDEX, Staging},
    stored::{Frame, Header, Mark, frame::Kind},
};

const MAGIC: [u8; 8] = *b"LEGSTORE";
const FORMAT: u32 = 1;
const MAX_VARINT_BYTES: usize = 10;

impl Store {
    /// Writes the whole store. Equal stores give equal bytes, which include the CA's key.
    pub fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        out.write_all(&MAGIC)?;
        let &Self { cluster_version, epoch, index, offset, unix_millis, .. } = self;
        let floor = self.tables.marks.floor;
        let header = Header { format: FORMAT, cluster_version, epoch, index, offset, unix_millis, floor };
        out.write_all(&header.encode_length_delimited_to_vec())?;

        let mut write = |kind| out.write_all(&Frame { kind: Some(kind) }.encode_length_delimited_to_vec());
        let count = self.frames().try_fold(0, |count, frame| write(frame).map(|()| count + 1))?;
        write(Kind::End(count))?;
        out.flush()
    }

    fn frames(&self) -> impl Iterator<Item = Kind> {
        let records = self.tables.records().map(Record::to_frame);
        records
            .chain(marks(&self.tables.marks.standing).map(Kind::Mark))
            .chain(marks(&self.tables.marks.tombstones).map(Kind::Tombstone))
            .chain(self.replies.frames())
            .chain(self.staging.iter().flat_map(Staging::frames))
    }

    /// Reads what [`write_snapshot`](Self::write_snapshot) wrote, which must be all that is left of the input. The
    /// error's kind is `InvalidData` for a damaged snapshot, and `Unsupported` for one that is too new.
    pub fn read_snapshot(input: &mut dyn Read) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        if read_up_to(&mut input, MAGIC.len() as u64)? != MAGIC {
            return Err(io::Error::new(ErrorKind::InvalidData, "this is not a snapshot of a Legation store"));
        }
        let mut store = Self::from_header(read_message(&mut input)?)?;
        let (mut count, mut caller) = (0, None);
        loop {
            match read_message::<Frame>(&mut input)?.kind.ok_or_else(|| damaged("a frame is of no known kind"))? {
                Kind::End(written) if written != count => return Err(damaged("frames are missing")),
                Kind::End(_) if read_up_to(&mut input, 1)?.is_empty() => {
                    store.tables.list_all_chains();
                    return Ok(store);
                }
                Kind::End(_) => return Err(damaged("it goes on after its end")),
                frame => store.load(frame, &mut caller).ok_or_else(|| damaged("a frame is out of place"))?,
            }
            count += 1;
        }
    }

    fn from_header(header: Header) -> io::Result<Self> {
        let Header { format, cluster_version, epoch, index, offset, unix_millis, floor } = header;
        for (what, found, known) in [("format", format, FORMAT), ("cluster version", cluster_version, VERSION)] {
            if found > known {
                let message = format!("the snapshot's {what} is {found}, and this server supports up to {known}");
                return Err(io::Error::new(ErrorKind::Unsupported, message));
            }
        }
        if format == 0 || cluster_version == 0 || index > MAX_INDEX || offset > index || !(1..=index).contains(&floor) {
            return Err(damaged("its header is impossible"));
        }
        let mut store = Self { cluster_version, epoch, index, offset, unix_millis, ..Self::default() };
        store.tables.marks.floor = floor;
        Ok(store)
    }

    /// Takes in a frame, unless it belongs to one that has not come.
    fn load(&mut self, frame: Kind, last_boot: &mut Option<u64>) -> Option<()> {
        match frame {
            Kind::Mark(mark) => _ = self.tables.marks.standing.insert(Key::from(&*mark.key), mark.index),
            Kind::Tombstone(mark) => _ = self.tables.marks.tombstones.insert(Key::from(&*mark.key), mark.index),
            Kind::Caller(caller) => {
                *last_boot = Some(caller.boot);
                self.replies.load(caller);
            }
            Kind::Reply(reply) => self.replies.remember((*last_boot)?, reply.sequence, reply.outcome?),
            Kind::Staging(header) => self.staging = Some(Staging::new(header)),
            Kind::Chunk(chunk) => self.staging.as_mut()?.push(chunk),
            record => self.tables.load(&Record::from_frame(record)?),
        }
        Some(())
    }
}

fn marks(marks: &OrdMap<Key, u64>) -> impl Iterator<Item = Mark> {
    marks.iter().map(|(key, &index)| Mark { key: key.to_bytes(), index })
}

fn read_message<M: Message + Default>(input: &mut impl io::BufRead) -> io::Result<M> {
    let length = read_length(input)?;
    let bytes = read_up_to(input, length)?;
    if (bytes.len() as u64) < length {
        return Err(damaged("it ends early"));
    }
    M::decode(bytes.as_slice()).map_err(|_| damaged("a frame cannot be decoded"))
}

fn read_length(input: &mut impl io::BufRead) -> io::Result<u64> {
    let mut length = 0;
    for (place, byte) in input.bytes().take(MAX_VARINT_BYTES).enumerate() {
        let byte = byte?;
        length |= u64::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            return Ok(length);
        }
    }
    Err(damaged("it ends early"))
}

/// The buffer grows with what is read, so a damaged length allocates nothing by itself.
fn read_up_to(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn damaged(fault: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the snapshot is damaged: {fault}"))
}
