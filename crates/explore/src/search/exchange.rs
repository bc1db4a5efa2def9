//! Passing successors to the ranks that own them. A message is a series of vectors, each followed
//! by its tag, in little-endian bytes.

use super::Search;
use crate::Error;
use crate::engine::owner;

const TAG_BYTES: usize = size_of::<u16>();

/// Buffers that are kept from slice to slice, since fresh pages cost more than the copying.
#[derive(Default)]
pub struct Mail {
    outgoing: Vec<Vec<u8>>,
    incoming: Vec<u8>,
    vectors: Vec<u64>,
}

impl Search<'_> {
    /// Sends the last slice's successors that other ranks own, and stores those that arrive.
    pub(super) fn exchange(&mut self, has_slice: bool) -> Result<(), Error> {
        let Mail { outgoing, incoming, vectors } = &mut self.mail;
        let (words, ranks) = (self.store.layout().words, self.store.ranks.1);
        outgoing.resize(ranks as usize, Vec::new());
        outgoing.iter_mut().for_each(Vec::clear);
        let outbox = if has_slice { self.store.take_outbox() } else { Ok(&[][..]) };
        let sorted = outbox.map(|outbox| {
            for entry in outbox.chunks_exact(words + 1) {
                let message = &mut outgoing[owner(&entry[..words], ranks) as usize];
                entry[..words]
                    .iter()
                    .for_each(|word| message.extend_from_slice(&word.to_le_bytes()));
                message.extend_from_slice(&(entry[words] as u16).to_le_bytes());
            }
        });
        self.bytes_sent += outgoing.iter().map(|message| message.len() as u64).sum::<u64>();
        self.team.exchange(outgoing, incoming);
        vectors.clear();
        for entry in incoming.chunks_exact(8 * words + TAG_BYTES) {
            let (vector, tag) = entry.as_chunks();
            vectors.extend(vector.iter().map(|&word| u64::from_le_bytes(word)));
            vectors.push(u16::from_le_bytes([tag[0], tag[1]]).into());
        }
        sorted.and_then(|()| self.store.admit(vectors, true))
    }
}
