//! Passing successors to the ranks that own them.

use super::{Search, Team};
use crate::Error;
use crate::engine::Form;
use crate::staging::Staging;
use crate::store::{Mail, Progress};

/// Sends a message to each rank, and returns how many bytes of `incoming` all have filled.
pub fn deliver(team: &dyn Team, outgoing: &[&[u8]], incoming: &mut Staging) -> usize {
    let all = team.gather(&Vec::from_iter(outgoing.iter().map(|message| message.len() as u64)));
    let lengths = all.into_iter().skip(team.rank()).step_by(team.size()).map(|it| it as usize);
    let total = lengths.clone().sum();
    if total > incoming.len() {
        // The others are about to send, and there is no way left to tell them not to.
        incoming.reserve(2 * total, 0).expect("the system has memory for a message");
    }
    let mut rest = &mut incoming[..];
    let mut places = Vec::from_iter(lengths.filter_map(|length| rest.split_off_mut(..length)));
    team.exchange(outgoing, &mut places);
    total
}

impl Search<'_> {
    /// Sends what the last slice found for other ranks, and stores what arrives. With `expands`,
    /// the engine works on the next slice in the meantime.
    pub(super) fn exchange(&mut self, expands: bool) -> Result<Progress, Error> {
        let mut received = None;
        let mut send = |mail: &Mail| {
            *received.get_or_insert_with(|| {
                self.bytes_sent += mail.bins().map(|bin| bin.len() as u64).sum::<u64>();
                deliver(self.team, &Vec::from_iter(mail.bins()), &mut self.incoming)
            })
        };
        let expanded =
            expands.then(|| self.store.expand_shared(&mut self.outgoing, |it| _ = send(it)));
        // Every rank must take part, whatever has happened to it.
        let received = send(&self.outgoing);
        match expanded {
            None => self.outgoing.clear(),
            Some(Ok(Progress::Advanced)) => {}
            Some(stopped) => return stopped,
        }
        self.store.admit(&self.incoming[..received], Form::TAGGED_VECTORS)?;
        Ok(Progress::Advanced)
    }
}
