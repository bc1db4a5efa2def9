//! What a test's copies, products and proxies ask of the harness, and which of them could harm the card.

use gpu::Arch;
use memory_model::{Action, Mechanism, Proxy, Queue};
use report::{Diagnostic, Verdict};

use super::Refusal;
use super::homes::{Home, MATRIX_ROW_BYTES};
use super::meetings::runs_once;
use super::plan::{MAX_ROLES, Role, is_noncoherent, unsupported};
use crate::check::{Checker, Options, check_termination};
use crate::condition::Proposition;
use crate::flow::Flow;
use crate::instruction::{Form, Instruction, Op, Type};
use crate::mbarrier::Mbarrier;
use crate::{Item, Space, Test};

const FIRST_WITH_COPIES: Arch = Arch(80);
const HOPPER: Arch = Arch(90);
const WARPS_IN_GROUP: u32 = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Needs {
    /// How often a thread may branch backwards before it gives up, and its instance is not counted.
    pub spin_bound: u32,
    pub async_proxy: bool,
    pub textures: bool,
    pub constants: bool,
    /// Whether a block really ends after one round.
    pub exits: bool,
    /// The roles that have `wgmma` instructions.
    pub products: Vec<usize>,
    /// Each `mbarrier` that asynchronous operations report to, with the parity of its last phase.
    pub drains: Vec<(usize, bool)>,
}

impl Needs {
    /// A block holds a multiple of so many warps of each role.
    pub fn fewest_slots(&self) -> u32 {
        if self.products.is_empty() { 1 } else { WARPS_IN_GROUP }
    }
}

pub(super) fn is_for_warpgroup(instruction: &Instruction) -> bool {
    use Queue::Matrix;
    instruction.op.mechanism() == Some(Mechanism::Group(Matrix))
        || matches!(
            instruction.op,
            Op::Order(
                Action::MatrixFence | Action::Commit(Matrix) | Action::Wait { queue: Matrix, .. }
            )
        )
}

fn signals(instruction: &Instruction) -> bool {
    instruction.op.access().is_some_and(|access| access.is_mbarrier && access.mechanism.is_some())
}

pub(super) fn needs(
    test: &Test,
    flow: &Flow,
    roles: &[Role],
    homes: &[Home],
    arch: Arch,
) -> Result<Needs, Refusal> {
    let uses = |proxy| {
        test.instructions().any(|it| it.op.access().is_some_and(|access| access.proxy == proxy))
    };
    let is_texture = |it: &Instruction| {
        it.op.access().is_some_and(|it| it.proxy == Proxy::Texture) && !is_noncoherent(test, it)
    };
    let has_products = |role: &usize| {
        roles[*role]
            .threads
            .iter()
            .any(|&thread| test.threads[thread].code.iter().any(is_for_warpgroup))
    };
    let mut needs = Needs {
        spin_bound: 1 << 10,
        async_proxy: uses(Proxy::Async),
        textures: test.instructions().any(is_texture),
        constants: uses(Proxy::Constant),
        exits: test.instructions().any(|it| it.form == Form::Exit),
        products: (0..roles.len()).filter(has_products).collect(),
        drains: Vec::new(),
    };
    for (thread, own) in test.threads.iter().enumerate() {
        for (at, instruction) in
            own.code.iter().enumerate().filter(|(at, _)| flow.0[thread][*at].reached)
        {
            check_architecture(test, instruction, arch)?;
            let admission = Admission { test, flow, roles, homes, needs: &needs, thread };
            admission
                .obstacle(at)
                .map_or(Ok(()), |what| Err(unsupported(test, instruction, what)))?;
        }
    }
    let is_opaque = |item: &Item| matches!(*item, Item::Location(at) if test.locations[at].is_mbarrier || homes[at].ty == Type::B128);
    if let Some(item) = test.final_items().into_iter().find(is_opaque) {
        return Err(refusal(
            test,
            &format!("show `{}`, an `mbarrier` or a word of 128 bits", test.item_name(item)),
        ));
    }
    if test.locations.iter().any(|location| location.is_mbarrier) {
        // A warp issues its lanes' bulk copies one by one, so the last wait long.
        (needs.spin_bound, needs.drains) = (1 << 14, drains(test, flow)?);
    }
    if !needs.products.is_empty() && test.threads.iter().any(|thread| thread.has_loop()) {
        // A thread with products cannot leave early, so it must never need to.
        needs.spin_bound = 1 << 18;
        if check_termination(test, &Options { max_outcomes: 0, ..Options::default() })?.verdict
            != Verdict::Holds
        {
            return Err(refusal(test, "run `wgmma` in a test that is not proved to end"));
        }
    }
    Ok(needs)
}

fn refusal(test: &Test, what: &str) -> Refusal {
    Refusal::Unsupported(Diagnostic::error(format!("{}: `litmus run` cannot {what}", test.file())))
}

fn check_architecture(test: &Test, instruction: &Instruction, arch: Arch) -> Result<(), Refusal> {
    let fits = match instruction.op {
        _ if is_for_warpgroup(instruction) => arch == HOPPER,
        Op::Order(Action::Commit(Queue::Copy) | Action::Wait { queue: Queue::Copy, .. }) => {
            arch >= FIRST_WITH_COPIES
        }
        _ if instruction.op.mechanism() == Some(Mechanism::Group(Queue::Copy)) => {
            arch >= FIRST_WITH_COPIES
        }
        Op::Atomic { .. } if instruction.ty == Type::B128 => arch >= HOPPER,
        _ => instruction.form == Form::Vector || instruction.novelty().is_none() || arch >= HOPPER,
    };
    let mnemonic = &test.source.text()[instruction.mnemonic.clone()];
    let lacking = || {
        Refusal::Bad(test.error(&instruction.span, format!("`{mnemonic}` does not run on {arch}")))
    };
    fits.then_some(()).ok_or_else(lacking)
}

struct Admission<'a> {
    test: &'a Test,
    flow: &'a Flow,
    roles: &'a [Role],
    homes: &'a [Home],
    needs: &'a Needs,
    thread: usize,
}

impl Admission<'_> {
    /// Why an instruction cannot run, if it cannot.
    fn obstacle(&self, at: usize) -> Option<&'static str> {
        let (test, own, points) =
            (self.test, &self.test.threads[self.thread], &self.flow.0[self.thread]);
        let (instruction, location) = (&own.code[at], points[at].locations.iter().next());
        let is_remote = location
            .and_then(|it| test.locations[it].block)
            .is_some_and(|block| block != own.place);
        let result = instruction.op.result();
        let is_shown = result.is_some_and(|register| {
            test.final_items().contains(&Item::Register { thread: self.thread, register })
        });
        let is_mbarrier = instruction.op.access().is_some_and(|access| access.is_mbarrier);
        let is_in_shared =
            |at: usize| points[at].locations.iter().any(|it| self.homes[it].space == Space::Shared);
        let leaves_block = match instruction.form {
            Form::RemoteStore => !instruction.continues,
            Form::Copy(_) => {
                instruction.op.writes_memory()
                    && !is_mbarrier
                    && is_in_shared(at)
                    && is_in_shared(at - 1)
            }
            _ => false,
        };
        let is_product = instruction.op.mechanism() == Some(Mechanism::Group(Queue::Matrix));
        let touches = |other: &Instruction| {
            other.sources().chain(other.op.result()).any(|register| Some(register) == result)
        };
        Some(match &instruction.op {
            _ if leaves_block && !is_remote => "this to the thread's own block, since PTX has it only for another",
            Op::Atomic { to: Some(_), .. } if is_mbarrier && (is_remote || is_shown) => {
                "an arrival whose opaque result is shown, or comes from another block"
            }
            _ if instruction.ty == Type::B128 && is_shown => "a test that shows 128 bits; part them with `mov.b128`",
            op if self.needs.constants && self.needs.textures && op.access().is_some_and(|it| it.proxy == Proxy::Constant) => {
                "constant and texture accesses in one test"
            }
            _ if is_for_warpgroup(instruction) && !runs_once(&own.code, points, at) => {
                "`wgmma` in a loop or under a branch, which could hang the card"
            }
            _ if is_for_warpgroup(instruction) && (self.roles.len() * WARPS_IN_GROUP as usize > MAX_ROLES || self.roles.iter().any(|it| it.threads.len() > 1)) => {
                "`wgmma` in a test of more than 8 warps, or whose threads share one"
            }
            _ if is_product && own.code.iter().filter(|other| touches(other)).count() > 1 => {
                "a product whose register another instruction uses"
            }
            _ if is_product && points[at].locations.iter().map(|it| self.homes[it]).any(|it| (it.offset, it.stride, it.ty.bits()) != (0, MATRIX_ROW_BYTES, 32)) => {
                "a product of anything but the first 32 bits of an array of at most 16 bytes"
            }
            _ if is_product && points[at].symbols.iter().count() > 1 => "a product whose address varies",
            // Memory that a block has given up can fault when it is written, or read from another block.
            _ if self.needs.exits && (is_remote || is_mbarrier || is_product || instruction.op.mechanism().is_some() && instruction.op.writes_memory() && is_in_shared(at)) => {
                "this in a test with `exit`, which could crash the card"
            }
            _ if instruction.form == Form::Exit && test.final_items().iter().any(|item| matches!(*item, Item::Location(it) if self.homes[it].space == Space::Shared)) => {
                "`exit` in a test that shows shared memory"
            }
            _ => return None,
        })
    }
}

/// Asks the model how the `mbarrier`s end. That also finds any use of one that PTX leaves undefined.
fn drains(test: &Test, flow: &Flow) -> Result<Vec<(usize, bool)>, Refusal> {
    let signalled =
        flow.points(test).filter(|it| signals(it.1)).flat_map(|it| it.2.locations.iter());
    let signalled: Vec<usize> = signalled.collect::<memory_model::Set>().iter().collect();
    let observed = signalled.iter().copied().map(Item::Location).collect();
    let asked = Test { observed, filter: Proposition::TRUE, ..test.clone() };
    let checker = Checker::new(&asked, &Options::default())?;
    let endings = checker.list();
    if let Some(reason) = endings.incomplete {
        return Err(refusal(test, &format!("run a test that may crash the card: {reason}")));
    }
    let drain = |(index, &location): (usize, &usize)| {
        let states: Vec<_> =
            endings.outcomes.iter().filter_map(|outcome| Mbarrier::of(outcome[index])).collect();
        let first = states.first()?;
        Some(match states.iter().all(|state| state.is_at_rest() && state.parity == first.parity) {
            true => Ok((location, !first.parity)),
            false => Err(refusal(
                test,
                &format!(
                    "tell when the copies to `{}` are over: each must count towards a phase that ends",
                    test.location_name(location)
                ),
            )),
        })
    };
    signalled.iter().enumerate().filter_map(drain).collect()
}
