//! Asks whether an access can start at an address that is no multiple of its size.

use host::Amount;
use kernel::*;
use logic::{Effort, FALSE, Node, Range, Role, Term, gcd};

use super::{Checker, Outcome};
use crate::assumption::Assumption;
use crate::context::Alarm;
use crate::convention::{is_free, unwrapped};
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::summary::Execution;

/// `cudaMalloc` aligns to this many bytes, and no access needs more.
const ALLOCATOR: i128 = 256;
/// Dynamic shared memory is aligned to this many.
const DYNAMIC: i128 = 16;

/// The multiple that a region surely starts at, or that its allocation does.
fn least_alignment(kernel: &Kernel, region: &Region) -> i128 {
    let known = match (&region.origin, region.space) {
        (Origin::Argument(..) | Origin::Indirect(_), Space::Global | Space::Constant) => ALLOCATOR,
        (Origin::Symbol(_), Space::Shared) if region.bytes.is_none() => DYNAMIC,
        // Whichever of the others come before it, they take up such a multiple.
        (Origin::Symbol(_), Space::Shared) => {
            let is_other =
                |other: &&Region| other.space == Space::Shared && !std::ptr::eq(*other, region);
            let sizes = kernel.regions.iter().filter(is_other).filter_map(|other| other.bytes);
            sizes.fold(DYNAMIC, |common, bytes| gcd(common, bytes.into()))
        }
        _ => 1,
    };
    known.max(region.alignment.into())
}

impl Checker<'_, '_, '_> {
    pub(super) fn check_alignment(&mut self, execution: &Execution) -> Outcome {
        let (kernel, point) = (self.cx.kernel, &execution.point);
        let Some(Access { lane, bytes, alignment, .. }) = kernel[point.inst].op.access() else {
            return Outcome::Open;
        };
        let terms = &mut self.cx.prover.terms;
        let start = terms.offset(execution.operands[0], -i128::from(lane) * i128::from(bytes));
        let rest = terms.mod_by(start, alignment.into());
        let mut aligned = terms.zero(rest);
        // A copy of no bytes reads nothing.
        if let Some(&length) = execution.operands.get(1) {
            let is_empty = terms.zero(length);
            aligned = terms.or(&[aligned, is_empty]);
        }
        let misaligned = terms.not(aligned);
        if misaligned == FALSE {
            return super::REFUTED;
        }
        // A kernel may test an address before it uses a wide access, so its guard counts too.
        let alarm = self.alarm(FindingKind::Misaligned, point, misaligned);
        let sure = self.placed(alarm.formula, |region| least_alignment(kernel, region));
        let targets = kernel.targets(point.inst);
        let is_outside = |region: &RegionId| !matches!(kernel[*region].origin, Origin::Symbol(_));
        let relied_on = targets.iter().any(is_outside).then_some(Assumption::Aligned);
        let formula = self.placed(alarm.formula, |_| ALLOCATOR);
        let (fails, name) = (self.placed(misaligned, |_| ALLOCATOR), targets.first().copied());
        let (alarm, causes) = (Alarm { formula, region: name, ..alarm }, self.causes(fails));
        let subject = format!("alignment of `{}`", name.map_or("", |region| &kernel[region].name));
        let what = self.describe(&subject, &causes, point.inst);
        match self.settle(alarm.clone(), &causes, what) {
            Outcome::Proved(..) if sure == formula || self.cx.refutes(sure, Effort::Brief) => {
                Outcome::Proved(Rule::Refuted, relied_on)
            }
            Outcome::Proved(..) => {
                Outcome::NotChecked(format!("{subject} (it lacks `__align__({alignment})`)"))
            }
            Outcome::NotChecked(what) => {
                if !causes.has_data && self.only_scales_by_free_inputs(start) {
                    self.lead(alarm);
                }
                Outcome::NotChecked(what)
            }
            Outcome::Open => Outcome::Open,
        }
    }

    /// A formula in which each region starts at any multiple of some alignment, plus what the
    /// launch adds to its pointer. One whose alignment an assumption speaks of stays as it is.
    fn placed(&mut self, formula: Term, alignment: impl Fn(&Region) -> i128) -> Term {
        let (kernel, options) = (self.cx.kernel, self.cx.subject.options);
        let (inputs, terms, mut pairs) =
            (&mut self.cx.inputs, &mut self.cx.prover.terms, Vec::new());
        let assumed = std::cell::LazyCell::new(|| {
            let mut remainders = terms.subterms(&[inputs.assumed]);
            remainders.retain(|&term| matches!(terms[term], Node::Mod(..) | Node::Bits(..)));
            terms.subterms(&remainders)
        });
        let bases =
            terms.subterms(&[formula]).into_iter().filter_map(|term| match terms.role(term) {
                Some(Role::Base(region)) if !assumed.contains(&term) => {
                    Some((term, &kernel[region]))
                }
                _ => None,
            });
        for (base, region) in bases.collect::<Vec<_>>() {
            // The term counts units of the declared alignment, which for a pointer is a byte.
            let step = (alignment(region) / i128::from(region.alignment)).max(1);
            let units = terms.declared_range(base).high / step;
            let role = terms.role(base).unwrap_or(Role::Unknown);
            let symbol = inputs.symbol(role, step as u32, Range::new(0, units), terms);
            let cell = terms[base].children();
            let multiple = terms.apply(symbol, &cell);
            let mut pointers = options.launch.iter().flat_map(|launch| &launch.pointers);
            let pointer = pointers
                .find(|pointer| region.origin == Origin::Argument(pointer.slot.0, pointer.slot.1));
            let added = match pointer.map_or(Amount::Constant(0), |pointer| pointer.offset) {
                Amount::Constant(bytes) => terms.int(bytes.into()),
                Amount::Input(parameter) => inputs.parameter(parameter as u16, 0, 64, terms),
            };
            let rest = terms.mod_by(added, step);
            pairs.push((base, terms.combine(&[(multiple, step), (rest, 1)], 0)));
        }
        terms.replace(formula, &pairs)
    }

    /// Whether each free input in an address is a factor of one of its summands. Round numbers
    /// then misalign nothing that others would align.
    fn only_scales_by_free_inputs(&mut self, address: Term) -> bool {
        let address = unwrapped(&mut self.cx.prover.terms, address);
        self.cx.prover.terms.parts(address).0.into_iter().all(|(summand, _)| {
            let factors = self.cx.prover.terms.factors(summand);
            factors.into_iter().any(|factor| is_free(self.cx, factor))
                || self.causes(summand).free.is_empty()
        })
    }
}
