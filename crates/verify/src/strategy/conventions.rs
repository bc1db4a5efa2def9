//! Adds conventions about sizes where a proof fails without them.

use logic::{Effort, Node, Term};

use crate::context::{Context, Subject};
use crate::convention::{Convention, NO_WRAP};
use crate::diagnose::conditions::Guesser;
use crate::error::Error;
use crate::options::{Checks, Engines, Options};
use crate::proof::Proof;

/// Conventions are added at most so often. Each round can make indices simpler, and show more sizes.
const MOST_ROUNDS: usize = 5;

/// How often conventions have been added for one kernel.
#[derive(Default)]
pub struct Rounds {
    spent: usize,
    is_surveyed: bool,
}

impl Rounds {
    /// More conventions, if a brief proof about global memory fails. Questions about words that may
    /// wrap are slow, so this comes before any others are asked.
    pub fn before_proof(&mut self, subject: Subject<'_, '_>) -> Result<Option<Vec<String>>, Error> {
        let Options { checks, engines, .. } = *subject.options;
        if self.is_surveyed
            || !engines.two_threads
            || !engines.replay
            || subject.uniformity.polling.any()
        {
            return Ok(None);
        }
        let checks =
            Checks { shared: false, assertions: false, bounds: false, ..checks.without_safety() };
        let engines = Engines { simulation: false, census: false, signals: false, ..engines };
        let options = &Options { checks, engines, explain: false, ..subject.options.clone() };
        let mut proof = Proof::new(Subject { options, ..subject }, &[])?;
        (proof.cx.effort, proof.cx.hasty) = (Effort::Algebra, true);
        let mut fails =
            self.spent < MOST_ROUNDS && Convention::has_subject(&mut proof.cx) && !proof.run();
        // Where sizes multiply an index, the solver would only take long to fail.
        if fails && !has_products(&proof.cx) {
            fails = !proof.resume(|cx| cx.effort = Effort::Brief);
        }
        let more = if fails { self.next(&mut proof.cx) } else { None };
        self.is_surveyed = more.is_none();
        Ok(more)
    }

    /// The conventions of a failed proof, with some more, if there are any.
    pub fn next(&mut self, cx: &mut Context<'_, '_>) -> Option<Vec<String>> {
        (cx.subject.options.engines.replay && Convention::has_subject(cx)).then_some(())?;
        let more = (self.spent < MOST_ROUNDS).then(|| Self::add(cx)).flatten();
        self.spent += usize::from(more.is_some());
        more
    }

    fn add(cx: &mut Context<'_, '_>) -> Option<Vec<String>> {
        let subject = cx.subject;
        let mut options = subject.options.clone();
        let propose = |cx: &mut Context<'_, '_>| Guesser::new(cx).conventions();
        let mut new = logic::Prover::within_limits(cx, |cx| &mut cx.prover, propose)?;
        new.retain(|text| {
            !options.conventions.iter().any(|known| known == text || is_tighter(known, text))
        });
        let is_possible = |options: &Options| {
            Context::new(Subject { options, ..subject }, &[], &[]).is_ok_and(|cx| cx.is_satisfiable)
        };
        options.conventions.extend(new.iter().cloned());
        if !new.is_empty() && !is_possible(&options) {
            options.conventions.truncate(subject.options.conventions.len());
            for text in new {
                options.conventions.push(text);
                if !is_possible(&options) {
                    options.conventions.pop();
                }
            }
        }
        if std::env::var_os("WARPCHECK_TRACE").is_some() {
            eprintln!("conventions: {}", options.conventions.join(" && "));
        }
        let is_more = options.conventions.len() > subject.options.conventions.len();

        let all = options.conventions.clone();
        options.conventions.retain(|text| !all.iter().any(|other| is_tighter(other, text)));
        let lists = options.conventions.extract_if(.., |text| text.starts_with(NO_WRAP));
        let sizes: Vec<String> =
            lists.map(|text| text[NO_WRAP.len()..text.len() - 1].into()).collect();
        options
            .conventions
            .extend((!sizes.is_empty()).then(|| format!("{NO_WRAP}{})", sizes.join(", "))));
        is_more.then_some(options.conventions)
    }
}

fn has_products(cx: &Context<'_, '_>) -> bool {
    let offsets = cx.faults().flat_map(|alarm| &alarm.offsets).map(|place| place.0);
    let terms = &cx.prover.terms;
    let is_open = |size: &Term| terms.is_size(*size) && !cx.inputs.block.contains(size);
    let scales = |term: Term| matches!(&terms[term], Node::Product(all) if all.iter().any(is_open));
    terms.subterms(&offsets.collect::<Vec<_>>()).into_iter().any(scales)
}

/// Whether one convention sets a lower limit on the same size than another.
fn is_tighter(one: &str, other: &str) -> bool {
    let limit = |text| {
        str::rsplit_once(text, " <= ")
            .and_then(|(product, most)| Some((product, most.parse::<i128>().ok()?)))
    };
    limit(one).zip(limit(other)).is_some_and(|(one, other)| one.0 == other.0 && one.1 < other.1)
}
