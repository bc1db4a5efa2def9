//! Makes one state stand for many iterations of its loops, and checks that it does.
//!
//! Two states of one shape suggest an anchor, in which the counters that differ between them follow
//! variables. Exploring the anchor is enough for each state that is an instance of it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Simulator;
use super::snapshot::Snapshot;
use super::words::Word;
use logic::{Effort, Node, Range, Role, TRUE, Term, Terms, gcd};

/// Counters are guessed to stay within this, which shows that they do not wrap.
const FARTHEST: i128 = 1 << 30;
const WIDEST: i128 = 1 << 80;

/// How an anchor's root can differ from that of an instance.
#[derive(Clone, Copy)]
enum Freedom {
    None,
    /// It is any word, the same wherever this one stands.
    Any,
    /// It is a base, plus a step times a variable.
    Steps {
        base: Term,
        step: i128,
        variable: Term,
    },
}

/// Values for an anchor's variables.
pub type Instance = Vec<(Term, Term)>;

/// A general state.
pub struct Anchor {
    pub snapshot: Snapshot,
    pub shape: Rc<[u32]>,
    freedoms: Vec<Freedom>,
    /// The instance that it was made from, and how far its first variable can get without wrapping.
    pub start: Instance,
    pub farthest: i128,
}

impl Anchor {
    /// One that stands only for states with the same words, and a path that implies its own.
    pub fn exact(snapshot: Snapshot, shape: Rc<[u32]>) -> Anchor {
        let freedoms = vec![Freedom::None; snapshot.roots.len()];
        Anchor { snapshot, shape, freedoms, start: Vec::new(), farthest: 0 }
    }
}

/// Counters that have changed in proportion between two states.
struct Class {
    /// The change of a counter whose step is 1.
    change: Term,
    /// Each counter's later value, and its step.
    members: Vec<(Term, i128)>,
    variable: Term,
    /// The variable's value in the earlier state, and in the later.
    values: [Term; 2],
}

fn content(terms: &Terms, term: Term) -> i128 {
    let (parts, constant) = terms.parts(term);
    parts.iter().fold(constant.abs(), |all, part| gcd(all, part.1))
}

/// Whether a variable can take a term's values, given that no loop makes 2^64 iterations.
fn is_modest(terms: &mut Terms, term: Term) -> bool {
    let (parts, constant) = terms.parts(term);
    let rest: Vec<_> =
        parts.into_iter().filter(|part| terms.role(part.0) != Some(Role::Counter)).collect();
    let rest = terms.combine(&rest, constant);
    terms.range(rest).magnitude() < 1 << 65
}

impl Simulator<'_, '_> {
    /// The least number by which a word exceeds a term.
    fn difference(&mut self, word: Word, base: Term, width: u8) -> Term {
        let term = self.term(word, width);
        let difference = self.prover.terms.sub(term, base);
        let (parts, constant) = self.prover.terms.parts(difference);
        let plain = parts.iter().all(|part| !matches!(self.prover.terms[part.0], Node::Mod(..)));
        if plain && constant.abs() < 1 << (width - 1) {
            difference
        } else {
            self.prover.terms.congruent(difference, 1 << width)
        }
    }

    /// An anchor that includes `now`, and what follows if things go on as they have since `before`.
    /// Unless `forced`, there is none if that would make an address unknown.
    pub fn generalise(
        &mut self,
        before: &Snapshot,
        now: &Snapshot,
        shape: Rc<[u32]>,
        forced: bool,
    ) -> Option<Anchor> {
        self.enter_path(&[]);
        let (mut classes, mut changes) = (Vec::<Class>::new(), FxHashMap::default());
        let differing = || {
            before
                .roots
                .iter()
                .zip(&now.roots)
                .enumerate()
                .filter(|(_, (old, new))| old.word != new.word)
        };
        for (_, (old, new)) in differing() {
            let is_name = [old, new].iter().any(|root| matches!(root.word, Word::Name(_)));
            let change = *changes.entry((old.word, new.word, new.width)).or_insert_with(|| {
                (new.width > 1 && !is_name)
                    .then(|| self.classify(old.word, new.word, new.width, &mut classes))
            });
            let keeps_period = change
                .is_some_and(|(_, _, step)| new.period != 0 && step % i128::from(new.period) == 0);
            (forced || is_name || keeps_period).then_some(())?;
        }
        let terms = &mut self.prover.terms;
        for class in &mut classes {
            // The variable takes the place of older ones, so that anchors do not pile them up.
            let (value, step) =
                class.members.iter().copied().min_by_key(|member| member.1.abs())?;
            let (parts, constant) = terms.parts(value);
            let whole: Vec<_> = parts
                .iter()
                .filter(|part| part.1 % step == 0)
                .map(|part| (part.0, part.1 / step))
                .collect();
            let later = terms.combine(&whole, constant.div_euclid(step));
            is_modest(terms, later).then_some(())?;
            class.values = [terms.sub(later, class.change), later];
        }
        let (mut general, mut names) = (now.clone(), FxHashMap::default());
        let mut freedoms = vec![Freedom::None; now.roots.len()];
        for (index, (old, new)) in differing() {
            let key = (old.word, new.word, new.width);
            (general.roots[index].word, freedoms[index]) = match changes[&key] {
                None => (*names.entry(key).or_insert_with(|| self.words.fresh()), Freedom::Any),
                Some((class, value, step)) => {
                    let (Class { variable, values, .. }, terms) =
                        (&classes[class], &mut self.prover.terms);
                    let base = terms.combine(&[(value, 1), (values[1], -step)], 0);
                    (
                        Word::Term(terms.combine(&[(base, 1), (*variable, step)], 0)),
                        Freedom::Steps { base, step, variable: *variable },
                    )
                }
            };
        }
        general.state.path = self.guess_path([&before.state.path, &now.state.path], &classes);
        general.state.shadow.forget_values();
        let start = classes.iter().map(|class| (class.variable, class.values[1])).collect();
        Some(Anchor {
            snapshot: general,
            shape,
            freedoms,
            start,
            farthest: classes.first().map_or(0, Class::farthest),
        })
    }

    /// Puts a counter into its class. Returns that, its later value and its step.
    fn classify(
        &mut self,
        old: Word,
        new: Word,
        width: u8,
        classes: &mut Vec<Class>,
    ) -> (usize, Term, i128) {
        let (earlier, zero) = (self.term(old, width), self.prover.terms.int(0));
        let value = self.difference(new, zero, width);
        let (change, terms) = (self.difference(new, earlier, width), &mut self.prover.terms);
        let (parts, constant) = terms.parts(change);
        let sign = if parts.first().map_or(constant, |part| part.1) < 0 { -1 } else { 1 };
        // Words that differ only in form get a step that no instance will take.
        let step = Some(content(terms, change)).filter(|&step| step > 0).unwrap_or(1 << width);
        let unit = terms.div_by(change, step);
        let change = terms.scale(unit, sign);
        let class = classes.iter().position(|class| class.change == change).unwrap_or_else(|| {
            let variable = terms.variable(Role::Counter, Range::new(-WIDEST, WIDEST));
            classes.push(Class { change, members: Vec::new(), variable, values: [change; 2] });
            classes.len() - 1
        });
        classes[class].members.push((value, sign * step));
        (class, value, sign * step)
    }

    /// Guesses at what stays true: what both paths say, with the variables in their counters' place.
    fn guess_path(&mut self, paths: [&[Term]; 2], classes: &[Class]) -> Vec<Term> {
        let terms = &mut self.prover.terms;
        let tested = terms.subterms(paths[1]).into_iter().filter_map(|test| match terms[test] {
            Node::NonNegative(sum) | Node::Zero(sum) => Some(sum),
            _ => None,
        });
        let mut forms: Vec<Term> =
            tested.collect::<Vec<_>>().into_iter().filter_map(|sum| terms.form(sum).0).collect();
        forms.sort_unstable();
        forms.dedup();
        let bounds = self.ranges(paths, &forms, classes);
        let terms = &mut self.prover.terms;
        let mut gaps: Vec<Term> = classes.iter().map(|class| class.variable).collect();
        for (&form, [old, new]) in forms.iter().zip(bounds) {
            for class in classes {
                let mut rates: Vec<i128> =
                    class.members.iter().flat_map(|member| [member.1, -member.1]).collect();
                // A bound that has moved shows its rate, and so does a variable that cancels.
                rates.extend(
                    [old.low - new.low, old.high - new.high]
                        .into_iter()
                        .filter(|rate| rate.abs() < 1 << 24),
                );
                let (own, theirs) = (terms.parts(form).0, terms.parts(class.values[1]).0);
                let shared = theirs
                    .iter()
                    .find_map(|part| Some((own.iter().find(|other| other.0 == part.0)?.1, part.1)));
                match shared {
                    Some((own, theirs)) => {
                        rates = (own % theirs == 0).then_some(own / theirs).into_iter().collect()
                    }
                    None if !theirs.is_empty() => continue,
                    None => {}
                }
                rates.sort_unstable();
                rates.dedup();
                for rate in rates.into_iter().filter(|&rate| rate != 0).take(8) {
                    let gap = terms
                        .combine(&[(form, 1), (class.variable, rate), (class.values[1], -rate)], 0);
                    gaps.extend(terms.form(gap).0);
                }
            }
        }
        gaps.sort_unstable();
        gaps.dedup();
        let bounds = self.ranges(paths, &gaps, classes);
        let mut guesses: Vec<Term> =
            paths[1].iter().copied().filter(|literal| paths[0].contains(literal)).collect();
        let terms = &mut self.prover.terms;
        // What was said of a variable that has been replaced says nothing now.
        let replaced: Vec<Term> = classes
            .iter()
            .flat_map(|class| terms.subterms(&class.values))
            .filter(|&term| terms.role(term) == Some(Role::Counter))
            .collect();
        guesses
            .retain(|&guess| !terms.subterms(&[guess]).iter().any(|part| replaced.contains(part)));
        for (&gap, [old, new]) in gaps.iter().zip(bounds) {
            let class = classes.iter().find(|class| class.variable == gap);
            let farthest = class.map(Class::farthest);
            for (sign, old, new) in [(1, old.low, new.low), (-1, -old.high, -new.high)] {
                let fallback = farthest
                    .map(|far| if sign == 1 && new >= 0 { 0 } else { -far })
                    .filter(|&least| least <= new);
                // A bound that only grows tighter is one that a counter is moving away from.
                let least = if old == new || old < new && (class.is_some() || new - old < 1 << 16) {
                    Some(old)
                } else {
                    fallback
                };
                if let Some(least) = least.filter(|least| least.abs() < 1 << 63) {
                    let slack = terms.combine(&[(gap, sign)], -least);
                    guesses.push(terms.non_negative(slack));
                }
            }
        }
        guesses.sort_unstable();
        guesses.dedup();
        guesses.retain(|&guess| guess != TRUE);
        guesses
    }

    /// The range of each term in the earlier state and in the later.
    fn ranges(&mut self, paths: [&[Term]; 2], of: &[Term], classes: &[Class]) -> Vec<[Range; 2]> {
        let [earlier, later] = [0, 1].map(|state| {
            self.enter_path(paths[state]);
            let terms = &mut self.prover.terms;
            let mut with = terms
                .substitution(classes.iter().map(|class| (class.variable, class.values[state])));
            let range = |&term: &Term| {
                let own = terms.substitute(term, &mut with);
                terms.range(own)
            };
            of.iter().map(range).collect::<Vec<_>>()
        });
        self.enter_path(&[]);
        earlier.into_iter().zip(later).map(Into::into).collect()
    }

    /// The values of an anchor's variables that give a snapshot's roots, under the current path.
    pub fn instance(&mut self, anchor: &Anchor, snapshot: &Snapshot) -> Option<Instance> {
        let (mut names, mut values, mut checked) =
            (FxHashMap::default(), Instance::new(), FxHashMap::default());
        for ((general, root), &freedom) in
            anchor.snapshot.roots.iter().zip(&snapshot.roots).zip(&anchor.freedoms)
        {
            let fits = match freedom {
                Freedom::None => general.word == root.word,
                Freedom::Any => *names.entry(general.word).or_insert(root.word) == root.word,
                Freedom::Steps { base, step, variable } => {
                    *checked.entry((general.word, root.word, root.width)).or_insert_with(|| {
                        let (change, terms) =
                            (self.difference(root.word, base, root.width), &mut self.prover.terms);
                        let count = terms.div_by(change, step.abs());
                        let count = terms.scale(count, step.signum());
                        let known =
                            values.iter().find(|value| value.0 == variable).map(|pair| pair.1);
                        values.extend(known.is_none().then_some((variable, count)));
                        let gap = terms.sub(known.unwrap_or(count), count);
                        content(terms, change) % step == 0
                            && is_modest(terms, count)
                            && terms.range(gap).single() == Some(0)
                    })
                }
            };
            fits.then_some(())?;
        }
        Some(values)
    }

    /// Whether a snapshot, whose path is the current one, is an instance of an anchor of its shape.
    pub fn covers(&mut self, anchor: &Anchor, snapshot: &Snapshot) -> bool {
        let Some(instance) = self.instance(anchor, snapshot) else { return false };
        let (path, terms) = (&snapshot.state.path, &mut self.prover.terms);
        let mut with = terms.substitution(instance);
        let guesses = anchor.snapshot.state.path.iter().map(|&guess| {
            let own = terms.substitute(guess, &mut with);
            if path.contains(&own) { TRUE } else { terms.decide(own) }
        });
        let guesses: Vec<Term> = guesses.collect();
        let all = terms.and(&guesses);
        let denied = terms.not(all);
        all == TRUE
            || denied != TRUE && self.is_impossible(&[path, &[denied][..]].concat(), Effort::Brief)
    }
}

impl Class {
    fn farthest(&self) -> i128 {
        FARTHEST / self.members.iter().map(|member| member.1.abs()).min().unwrap_or(1)
    }
}
