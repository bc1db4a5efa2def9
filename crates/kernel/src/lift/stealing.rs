//! `clusterlaunchcontrol`, by which a cluster takes over the work of one that has not started, and
//! the 128-bit registers that hold its responses.
//!
//! A response is opaque, so it is modelled as four words: the coordinates of the cancelled cluster's
//! first block, and whether there was one.

use ptx::Operand;

use super::asynchronous::{each_named_block, signal, span};
use super::function::{Binding, Frame};
use super::memory::space_named;
use crate::*;

const RESPONSE_BYTES: u8 = 16;

/// A response arrives in one block.
fn deliver(b: &mut Builder, [slot, barrier]: [Value; 2], response: [Value; 4]) {
    let bytes = b.constant(RESPONSE_BYTES.into(), 32);
    span(
        b,
        (Space::Shared, Strength::Deferred(Queue::Barrier)),
        Transfer::Fill,
        [slot, bytes],
        &[barrier],
    );
    let ghost = Access { strength: Strength::Ghost, ..Access::plain(Space::Shared, 4) };
    for (offset, word) in (0..).step_by(4).zip(response) {
        let address = b.with(Binary::Add, slot, offset);
        b.push(Op::Store(ghost), &[address, word], 0);
    }
    signal(b, Signal::Complete, barrier, bytes);
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn launch_control(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        match (&words[1..], operands) {
            (["try_cancel", ..], [slot, barrier]) => {
                let places = [self.address(slot)?, self.address(barrier)?];
                self.try_cancel(places, words.contains(&"multicast::cluster::all"));
                Some(())
            }
            (["query_cancel", "is_canceled", ..], [result, response]) => {
                let response = self.read_wide(response)?;
                let is_cancelled = self.b().is_set(response[3]);
                self.write(result, is_cancelled, Sign::Unsigned)
            }
            (["query_cancel", field, ..], [results, response]) => {
                let (axis, response) =
                    (field.strip_prefix("get_first_ctaid")?, self.read_wide(response)?);
                let first = AXES
                    .iter()
                    .position(|&name| axis.strip_prefix("::") == Some(name))
                    .unwrap_or(0);
                self.write_each(
                    results,
                    &mut |b, position, width| match AXES.get(first + position) {
                        Some(axis) => b.pure(&format!("stolen.{axis}"), &response, 32),
                        None => b.arbitrary("clusterlaunchcontrol", width),
                    },
                );
                Some(())
            }
            _ => None,
        }
    }

    /// The outcome is a branch, so that a simulation decides it once for all who read it.
    fn try_cancel(&mut self, places: [Value; 2], is_multicast: bool) {
        let b = self.b();
        let succeeds = b.arbitrary_from(Source::Cancellation, 1);
        let (fails, zero, one) = (b.not(succeeds), b.constant(0, 32), b.constant(1, 32));
        let [x, y, z] = [0, 1, 2].map(|axis| b.arbitrary_from(Source::Cancelled(axis), 32));
        for (outcome, response) in [(succeeds, [x, y, z, one]), (fails, [zero; 4])] {
            b.when(outcome, |b| {
                if !is_multicast {
                    return deliver(b, places, response);
                }
                let all = b.constant(u64::MAX, 16);
                each_named_block(b, all, |b, rank| {
                    let places = places.map(|address| b.push(Op::Remote, &[address, rank], 64));
                    deliver(b, places, response);
                });
            });
        }
    }

    fn wide_register(&mut self, operand: &Operand<'a>) -> Option<[u32; 4]> {
        let Operand::Name(name) = operand else { return None };
        if let Binding::Wide(variables) = self.lookup(name)? { Some(variables) } else { None }
    }

    /// The four words of a 128-bit register, or of a vector of that size.
    fn read_wide(&mut self, operand: &Operand<'a>) -> Option<[Value; 4]> {
        match operand {
            Operand::Vector(parts) if let [low, high] = &parts[..] => {
                let halves = [self.read(low, "b64")?, self.read(high, "b64")?];
                Some([0, 1, 2, 3].map(|at: u8| {
                    self.b().push(Op::Extract(at % 2 * 32), &[halves[usize::from(at / 2)]], 32)
                }))
            }
            Operand::Vector(parts) => parts
                .iter()
                .map(|part| self.read(part, "b32"))
                .collect::<Option<Vec<_>>>()?
                .try_into()
                .ok(),
            _ => Some(self.wide_register(operand)?.map(|variable| self.b().get(variable))),
        }
    }

    fn write_wide(&mut self, operand: &Operand<'a>, words: [Value; 4]) -> Option<()> {
        let Operand::Vector(parts) = operand else {
            let variables = self.wide_register(operand)?;
            variables
                .into_iter()
                .zip(words)
                .for_each(|(variable, word)| self.b().set(variable, word));
            return Some(());
        };
        matches!(parts.len(), 2 | 4).then_some(())?;
        parts.iter().zip(words.chunks(4 / parts.len())).try_for_each(|(part, words)| {
            let value =
                if let [only] = *words { only } else { self.b().push(Op::Concat, words, 64) };
            self.write(part, value, Sign::Unsigned)
        })
    }

    /// A `mov` of 128 bits, or a plain `ld` or `st`.
    pub fn move_wide(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let [to, from] = operands else { return None };
        let space = match words {
            [_, _] => Space::Generic,
            [_, space, _] => space_named(space)?,
            _ => return None,
        };
        let access = |b: &mut Builder, start: Value, lane: u8| {
            let access =
                Access { lane, lanes: 4, alignment: RESPONSE_BYTES, ..Access::plain(space, 4) };
            (access, b.with(Binary::Add, start, 4 * u64::from(lane)))
        };
        let moved = match words[0] {
            "ld" => {
                let start = self.address(from)?;
                [0, 1, 2, 3].map(|lane| {
                    let (access, address) = access(self.b(), start, lane);
                    self.b().push(Op::Load(access), &[address], 32)
                })
            }
            _ => self.read_wide(from)?,
        };
        if words[0] != "st" {
            return self.write_wide(to, moved);
        }
        let start = self.address(to)?;
        for (lane, word) in (0..).zip(moved) {
            let (access, address) = access(self.b(), start, lane);
            self.b().push(Op::Store(access), &[address, word], 0);
        }
        Some(())
    }
}
