//! Expands packed states for a [`Search`](crate::search::Search): by compiled code, and by the
//! evaluator where that has a fault.

use explore::{Stepper, Walker};
use model::Model;

use crate::compile::{Codec, Compiled, Purpose};
use crate::examine::Examiner;
use crate::search::{Batch, Expander};
use crate::spec::Spec;
use crate::trace::State;
use crate::value::{Value, decode_all, encode_all};

pub struct CompiledExpander<'a> {
    model: &'a Model,
    origins: &'a [Option<usize>],
    codec: Codec,
    walker: Walker<'a>,
    examiner: Examiner<'a>,
    writer: Writer<'a>,
    state: Vec<u64>,
    /// Room for the observations of a state and of a step, and for their union.
    room: [Vec<u64>; 3],
}

/// Adds packed states to a batch, each with its key.
struct Writer<'a> {
    stepper: &'a Stepper,
    /// Room for a key, if there is a `VIEW`.
    key: Option<Vec<u64>>,
}

impl Writer<'_> {
    #[inline]
    fn push(&mut self, batch: &mut Batch, letter: &[u8], state: &[u64]) {
        self.key.iter_mut().for_each(|key| self.stepper.view(state, key));
        let key = self.key.as_deref().map(bytemuck::cast_slice);
        batch.push(key, letter, |bytes| bytes.extend_from_slice(bytemuck::cast_slice(state)));
    }
}

impl<'a> CompiledExpander<'a> {
    /// Makes an expander for whichever thread calls it.
    pub fn maker(
        spec: &'a Spec,
        compiled: &'a Compiled,
        stepper: &'a Stepper,
        Purpose { is_labelling, .. }: Purpose,
    ) -> impl Fn() -> Self + Sync {
        let Compiled { model, origins, .. } = compiled;
        let codec = compiled.codec.converted(|value| encode_all(std::slice::from_ref(value)));
        move || CompiledExpander {
            model,
            origins,
            codec: codec.converted(|bytes| Value::decode(&mut &bytes[..])),
            walker: stepper.walker(),
            examiner: Examiner { is_symmetric: false, is_labelling, ..Examiner::new(spec) },
            writer: Writer { stepper, key: spec.view.is_some().then(Vec::new) },
            state: Vec::new(),
            room: Default::default(),
        }
    }

    pub fn initial(&mut self) -> Batch {
        let mut batch = Batch::default();
        self.writer.stepper.initial().for_each(|state| self.writer.push(&mut batch, &[], state));
        batch
    }

    pub fn decode(&self, bytes: &[u8]) -> State {
        self.codec.decode(&self.writer.stepper.unpack(&bytemuck::pod_collect_to_vec(bytes)))
    }

    /// False if there is a fault.
    fn run_code(&mut self, batch: &mut Batch) -> bool {
        let Self { walker, writer, state, room: [of_state, of_step, letter], .. } = self;
        if !self.examiner.is_labelling {
            return walker.successors(state, |next| writer.push(batch, &[], next));
        }
        let (stepper, atoms) = (writer.stepper, self.examiner.spec.liveness.atoms.len());
        let (of_state, mut has_fault) = (stepper.observe(state, None, of_state), false);
        let mut add = |next: &[u64], is_stutter: bool| {
            if !is_stutter && next.iter().eq(state.iter()) {
                batch.loops += 1;
                return;
            }
            let of_step = stepper.observe(state, Some(next), of_step);
            letter.resize(of_step.len(), 0);
            for ((both, a), b) in letter.iter_mut().zip(of_step).zip(of_state) {
                *both = (a | b).to_le();
            }
            let letter: &[u8] = bytemuck::cast_slice(letter);
            has_fault |= letter[atoms / 8] >> (atoms % 8) & 1 != 0;
            let letter = &letter[..atoms.div_ceil(8)];
            if is_stutter { batch.stutter(letter) } else { writer.push(batch, letter, next) }
        };
        add(state, true);
        walker.successors(state, |next| add(next, false)) && !has_fault
    }

    /// False if something is wrong with the state, or a successor does not fit.
    fn evaluate(&mut self, bytes: &[u8], depth: u32, batch: &mut Batch) -> bool {
        let (state, mut steps) = (encode_all(&self.decode(bytes)), Batch::default());
        if !self.examiner.expand(&state, depth, &mut steps) {
            return false;
        }
        steps.fired().for_each(|rule| batch.fire(Some(rule)));
        for (letter, next) in steps.steps() {
            let Some(next) = next else {
                batch.stutter(letter);
                continue;
            };
            let Some(cells) = self.codec.encode(&decode_all(next)) else { return false };
            let packed = self.writer.stepper.pack(self.model, &cells);
            self.writer.push(batch, letter, &packed);
        }
        true
    }
}

impl Expander for CompiledExpander<'_> {
    fn expand(&mut self, bytes: &[u8], depth: u32, batch: &mut Batch) -> bool {
        self.state.clear();
        self.state.extend(bytes.chunks(8).map(bytemuck::pod_read_unaligned::<u64>));
        let mark = batch.mark();
        self.run_code(batch) || {
            batch.truncate(mark);
            self.evaluate(bytes, depth, batch)
        }
    }

    fn end_run(&mut self, batch: &mut Batch) {
        self.walker.take_fired().into_iter().for_each(|rule| batch.fire(self.origins[rule]));
    }
}
