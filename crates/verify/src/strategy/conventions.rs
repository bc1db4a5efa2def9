//! Adds conventions about sizes where a proof fails without them.

use logic::Effort;

use crate::context::{Context, Subject};
use crate::convention::Convention;
use crate::diagnose::conditions::Guesser;
use crate::error::Error;
use crate::options::{Checks, Engines, Options};
use crate::proof::Proof;

/// The bits that each product in a word of 32 or of 64 is allowed, round by round. Once one word cannot
/// wrap, those that are computed from it can be bounded.
const BITS: [[u32; 2]; 4] = [[30, 40], [30, 40], [30, 30], [28, 30]];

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
        (proof.cx.effort, proof.cx.hasty) = (Effort::Brief, true);
        let fails =
            self.spent < BITS.len() && Convention::has_subject(&mut proof.cx) && !proof.run();
        let more = if fails { self.next(&mut proof.cx) } else { None };
        self.is_surveyed = more.is_none();
        Ok(more)
    }

    /// The conventions of a failed proof, with some more, if there are any.
    pub fn next(&mut self, cx: &mut Context<'_, '_>) -> Option<Vec<String>> {
        (cx.subject.options.engines.replay && Convention::has_subject(cx)).then_some(())?;
        let tried = self.spent;
        while let Some(&bits) = BITS.get(self.spent) {
            self.spent += 1;
            if let Some(more) = Self::add(cx, bits) {
                return Some(more);
            }
        }
        // Another proof may have other alarms.
        self.spent = tried;
        None
    }

    fn add(cx: &mut Context<'_, '_>, bits: [u32; 2]) -> Option<Vec<String>> {
        let subject = cx.subject;
        let mut options = subject.options.clone();
        let propose = |cx: &mut Context<'_, '_>| Guesser::new(cx).conventions(bits);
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
        is_more.then_some(options.conventions)
    }
}

/// Whether one convention sets a lower limit on the same product than another.
fn is_tighter(one: &str, other: &str) -> bool {
    let limit = |text| {
        str::rsplit_once(text, " <= ")
            .and_then(|(product, most)| Some((product, most.parse::<i128>().ok()?)))
    };
    limit(one).zip(limit(other)).is_some_and(|(one, other)| one.0 == other.0 && one.1 < other.1)
}
