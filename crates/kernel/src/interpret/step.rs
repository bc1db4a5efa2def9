//! Executes one instruction of one thread.

use smallvec::SmallVec;

use super::machine::{Machine, State, Thread};
use super::memory::{fractions, mix};
use super::*;
use crate::order::{Bias, Progress};
use crate::*;

impl Machine<'_> {
    pub(super) fn signal(
        &mut self,
        thread: &mut Thread,
        value: Value,
        observer: &mut impl Observer,
    ) {
        let Inst { op: Op::Signal(signal), ref args, .. } = self.kernel[value] else { return };
        let arg =
            |position: usize| args.get(position).map_or(0, |arg| thread.registers[arg.index()]);
        let progress = self
            .barrier_at(thread, arg(0))
            .map(|first| self.order.signal((thread.tid, value), signal, first, arg(1)));
        thread.pauses = true;
        thread.state = match progress {
            Some(Progress::Done(bits)) => {
                self.define(thread, value, bits, observer);
                State::Ready
            }
            Some(Progress::Blocked) => State::Blocked(value),
            Some(Progress::Unmodelled) | None => State::Stuck,
        };
    }

    pub(super) fn step(
        &mut self,
        thread: &mut Thread,
        observer: &mut impl Observer,
    ) -> Option<Outcome> {
        let kernel = self.kernel;
        if thread.registers.is_empty() {
            thread.registers = vec![0; kernel.insts.len() + 1];
        }
        let Some(&value) = kernel[thread.block].insts.get(thread.position) else {
            self.leave_block(thread, observer);
            return None;
        };
        thread.position += 1;
        observer.step(thread.id, value, &thread.registers);
        let inst = &kernel[value];
        let arg = |position: usize| thread.registers[inst.args[position].index()];
        let operands = || (0..inst.args.len()).map(arg).collect::<SmallVec<[u64; 4]>>();
        let free = !self.steering[value.index()];
        // What a matrix product gives, for one: a number of each thread's own.
        let who = [thread.id.thread, thread.id.block];
        let made_up = || {
            let seed = || {
                who.as_flattened()
                    .iter()
                    .fold(value.0.into(), |hash, &at| mix(hash) ^ u64::from(at))
            };
            free.then(|| fractions(seed()))
        };
        let bits = match inst.op {
            Op::Const(bits) => Some(bits),
            Op::Undefined if let Some(garbage) = &mut self.memory.garbage => {
                Some(garbage.read((thread.id, value), None, 8, 0))
            }
            Op::Undefined | Op::Print => Some(0),
            Op::Address(region) => Some(self.layout.base(region)),
            Op::Special(special) => Some(self.special(special, thread.id).into()),
            Op::Parameter(index, at) => {
                let bytes = self.parameters[index as usize]
                    .iter()
                    .skip(at as usize)
                    .take(usize::from(inst.width / 8));
                Some(bytes.rev().fold(0, |high, &byte| high << 8 | u64::from(byte)))
            }
            Op::Pure(function) => kernel[function].evaluate(&operands()).or_else(|| {
                let kind = kernel[function].kind;
                let hash =
                    || operands().iter().fold(function.0.into(), |hash, &bits| mix(hash ^ bits));
                if kind == FunctionKind::Accumulator {
                    return made_up();
                }
                // A texture may hold anything.
                (free || kind == FunctionKind::Texture).then(|| hash() & 0x3f)
            }),
            Op::Ghost(_) => Some(1),
            Op::Arbitrary(Source::AnyElement, _) => Some(self.launch.rank(thread.id.thread) as u64),
            Op::StartCopy | Op::AwaitCopies => {
                observer.copy(thread.id, inst.op == Op::AwaitCopies);
                return None;
            }
            Op::Assert(_) if self.ghostly[value.index()] => Some(0),
            Op::Assume(_) if self.ghostly[value.index()] => None,
            Op::Arbitrary(Source::ActiveLanes, _) => {
                thread.state = State::Waiting(value);
                return None;
            }
            Op::Arbitrary(Source::BarrierReady | Source::Overhang, _) => Some(0),
            Op::Arbitrary(Source::Cancellation, _) => Some(self.cancel_cluster().into()),
            Op::Arbitrary(Source::Cancelled(axis), _) => {
                Some(self.cancelled.last().map_or(0, |block| block[usize::from(axis)].into()))
            }
            Op::Arbitrary(..) => made_up(),
            Op::Load(_)
            | Op::Store(_)
            | Op::Atomic(..)
            | Op::Span(..)
            | Op::Tile(_)
            | Op::Tensor(_) => {
                let operands = operands();
                if kernel.is_effect(value) {
                    thread.last_effect = Some((thread.block, thread.iterations.clone()));
                }
                match inst.op {
                    Op::Span(_, transfer) => {
                        self.span(thread, value, transfer, &operands, observer)
                    }
                    Op::Tile(_) | Op::Tensor(_) => {
                        self.described(thread, value, &operands, observer)
                    }
                    _ => self.access(thread, value, &operands, observer),
                }
            }
            Op::Remote => Some(Layout::remote(arg(0), arg(1))),
            Op::Signal(_) => {
                self.signal(thread, value, observer);
                return None;
            }
            Op::Barrier(..) | Op::WarpSync | Op::Shuffle(_) | Op::Vote(_) | Op::Lanes(_) => {
                thread.state = State::Waiting(value);
                return None;
            }
            Op::Fence(_) => {
                self.order.fence(kernel, (thread.tid, value), Bias::Ordered);
                if self.follows_signals && self.polling.is_ordered_by(kernel, value) {
                    self.order.synchronise(thread.tid, kernel.ordering(value));
                    self.toll += self.order.thread_count() as u64 / 16;
                    // A loop that fences and polls gets its turn's end from the poll.
                    thread.pauses =
                        !std::mem::replace(&mut thread.has_fenced, true) && self.interleaves();
                }
                observer.fence(thread.id, value);
                return None;
            }
            Op::Assert(claim) => {
                let misuse = |misuse| Some(Fault::Misuse(misuse, (thread.id, value), None));
                let fault = match claim {
                    _ if arg(0) == 1 => None,
                    Claim::Candidate | Claim::Defined { observable: false } => None,
                    Claim::Defined { observable: true } => misuse(Misuse::AbsentSource),
                    Claim::CopiesAwaited => misuse(Misuse::UnawaitedCopy),
                    _ => Some(Fault::Assertion(thread.id, value)),
                };
                fault.into_iter().for_each(|fault| observer.fault(fault));
                return None;
            }
            Op::Assume(_) => return (arg(0) == 0).then_some(Outcome::Excluded),
            Op::Trap => return Some(Outcome::Trapped),
            Op::Opaque(_) | Op::Phi | Op::Get(_) | Op::Set(_) => None,
            Op::Select
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::ZeroExtend
            | Op::SignExtend
            | Op::Extract(_)
            | Op::Concat => kernel.evaluate(inst, arg).or(free.then_some(u64::MAX)),
        };
        match bits {
            Some(bits) => self.define(thread, value, bits, observer),
            None => thread.state = State::Stuck,
        }
        None
    }

    pub(super) fn define(
        &self,
        thread: &mut Thread,
        value: Value,
        bits: u64,
        observer: &mut impl Observer,
    ) {
        let bits = bits & mask(self.kernel[value].width);
        thread.registers[value.index()] = bits;
        observer.value(thread.id, value, &thread.iterations, bits);
    }

    fn special(&self, special: Special, id: ThreadId) -> u32 {
        match special {
            Special::Thread(axis) => id.thread[axis as usize],
            Special::Block(axis) => id.block[axis as usize],
            Special::BlockSize(axis) => self.launch.block[axis as usize],
            Special::GridSize(axis) => self.launch.grid[axis as usize],
            Special::GlobalOffset(axis) => self.launch.offset[axis as usize],
            Special::Dimensions => self.launch.dimensions,
            Special::Lane => self.launch.rank(id.thread) as u32 % WARP,
        }
    }

    fn leave_block(&mut self, thread: &mut Thread, observer: &mut impl Observer) {
        let (kernel, from) = (self.kernel, thread.block);
        let to = match kernel[from].exit {
            Exit::Return => {
                self.order.end(thread.tid);
                return (thread.state, thread.registers) = (State::Ended, Vec::new());
            }
            Exit::Jump(next) => next,
            Exit::Branch(condition, yes, no) => {
                if thread.registers[condition.index()] == 1 {
                    yes
                } else {
                    no
                }
            }
        };
        let depth = self.flow.loops_of(to).count();
        let header = self.flow.loop_of(to).is_some_and(|id| self.flow[id].header == to);
        thread.iterations.truncate(depth - usize::from(header && to > from));
        thread.iterations.resize(depth, 0);
        if header && to <= from {
            thread.iterations[depth - 1] += 1;
        }
        let edge = kernel.edge_index(from, to);
        let incoming: SmallVec<[u64; 16]> =
            kernel.phis(to).map(|phi| thread.registers[kernel[phi].args[edge].index()]).collect();
        (thread.block, thread.position) = (to, incoming.len());
        kernel
            .phis(to)
            .zip(incoming)
            .for_each(|(phi, bits)| self.define(thread, phi, bits, observer));
    }
}
