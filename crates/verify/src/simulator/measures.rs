//! Keeps chosen values as terms in every thread, so that sums over threads can be compared.

use kernel::*;
use logic::Term;

use super::Simulator;
use super::plan::MEASURE;
use super::words::Word;

impl Simulator<'_, '_> {
    /// A value as a number, in each thread that computes it; unless one gets two different words.
    pub fn measurements(&mut self, value: Value) -> Option<Vec<Option<Term>>> {
        let (plan, each) = (self.plan, self.measured.as_mut()?.remove(&value)?);
        // An iteration of such a loop may stand for many.
        let mut loops = plan.uniformity.flow.loops_of(plan.homes[value.index()]);
        let is_steady = |words: &Vec<Word>| words.iter().all(|word| *word == words[0]);
        (loops.all(|id| !plan.synchronises[id.index()]) && each.iter().all(is_steady))
            .then_some(())?;
        let width = plan.kernel[value].width;
        Some(each.iter().map(|words| Some(self.number(*words.first()?, width))).collect())
    }

    fn number(&mut self, word: Word, width: u8) -> Term {
        let (term, terms) = (self.term(word, width), &mut self.prover.terms);
        let [zero, one] = [0, 1].map(|number| terms.int(number));
        if width == 1 { terms.ite(term, one, zero) } else { term }
    }

    /// What a load from an array that does not change returns, within the range of its elements.
    pub fn as_element(&mut self, load: Value, name: Word) -> Word {
        let (kernel, terms) = (self.plan.kernel, &mut self.prover.terms);
        match (kernel[load].op, kernel.targets(load)) {
            (Op::Load(access), &[region])
                if self.plan.uses[load.index()] & MEASURE != 0
                    && kernel[region].origin != Origin::Unknown
                    && access.bytes * 8 == kernel[load].width =>
            {
                let offset = terms.variable(logic::Role::Unknown, logic::Range::ALL);
                let any = self.inputs.initial(region, offset, access.bytes, terms);
                let range = terms.range(any);
                self.within(name, range)
            }
            _ => name,
        }
    }

    /// A phi's choice between two words, by a condition that is not known.
    pub fn choose(&mut self, phi: Value, operands: [Word; 3]) -> Word {
        let width = self.plan.kernel[phi].width;
        if self.plan.uses[phi.index()] & MEASURE == 0 {
            return self.words.name(Op::Select, width, operands[..].into());
        }
        let condition = self.term(operands[0], 1);
        let [yes, no] = [operands[1], operands[2]].map(|word| self.term(word, width));
        let chosen = self.prover.terms.ite(condition, yes, no);
        self.word(chosen, width)
    }

    /// Some bits of a ballot, or their number as a sum of votes.
    pub fn count_votes(&mut self, value: Value, operands: &[Word]) -> Option<Word> {
        let kernel = self.plan.kernel;
        match (kernel[value].op, operands) {
            (
                Op::Binary(Binary::And),
                &[ballot, Word::Known(lanes)] | &[Word::Known(lanes), ballot],
            ) => {
                let mut votes = self.words.ballots.get(&ballot)?.clone();
                votes.retain(|vote| lanes >> vote.0 & 1 == 1);
                let part = self.words.name(kernel[value].op, 32, operands.into());
                self.words.ballots.insert(part, votes);
                Some(part)
            }
            (_, [ballot]) if kernel.function_kind(value) == Some(FunctionKind::PopulationCount) => {
                let votes = self.words.ballots.get(ballot)?.clone();
                let ones: Vec<_> =
                    votes.into_iter().map(|vote| (self.number(vote.1, 1), 1)).collect();
                let sum = self.prover.terms.combine(&ones, 0);
                Some(self.word(sum, kernel[value].width))
            }
            _ => None,
        }
    }
}
