//! How a test is laid out on a card, or why it cannot be.

use gpu::Arch;
use memory_model::{Action, Order, Place, Proxy, Scope, Strength};

use super::Refusal;
use super::asynchronous::{self, Needs};
use super::homes::{Home, homes, stays_small};
use super::meetings::{self, Meetings};
use crate::flow::Flow;
use crate::instruction::{Alu, Form, Instruction, Op, Type, Update};
use crate::{Item, Space, Test, validate};

/// A block holds a warp for each warp of the test.
pub(super) const MAX_ROLES: usize = 32;
/// What a block has for the test's locations, beside a little for the harness.
pub(super) const SHARED_BYTES: u32 = 47 << 10;
const MAX_CLUSTER: usize = 8;
const FIRST_WITH_CLUSTERS: Arch = Arch(90);
/// For an earlier card ptxas takes them too, and emits an illegal instruction.
const FIRST_WITH_ONE_SIDED_FENCES: Arch = Arch(90);

/// One warp of the test.
#[derive(Clone, Debug)]
pub(super) struct Role {
    pub threads: Vec<usize>,
    /// Its cluster's number in the test, and its block's in that cluster.
    pub cluster: usize,
    pub block: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Item(Item),
    /// Whether this thread gave up in a loop.
    GaveUp(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub flow: Flow,
    pub roles: Vec<Role>,
    /// By location.
    pub homes: Vec<Home>,
    /// What each instance reports, starting with the test's final items.
    pub columns: Vec<(Column, Type)>,
    /// The size of a reported value.
    pub result_bytes: u32,
    pub meetings: Meetings,
    /// How often every thread meets at the cluster's barrier.
    pub cluster_phases: usize,
    pub needs: Needs,
}

impl Plan {
    pub fn new(test: &Test, arch: Arch) -> Result<Plan, Refusal> {
        let flow = Flow::of(test);
        validate::addresses(test, &flow)?;
        validate::shared_memory(test, &flow)?;
        let roles = roles(test, arch)?;
        let narrow = stays_small(test);
        let homes = homes(test, &flow, narrow)?;
        for (_, instruction, point) in flow.points(test) {
            let spaces: Vec<Space> =
                point.locations.iter().map(|location| homes[location].space).collect();
            let aliased = point
                .symbols
                .iter()
                .map(|s| &test.symbols[s])
                .any(|s| s.address != test.locations[s.location].symbol);
            let wide = point.locations.iter().any(|location| homes[location].ty.bits() == 64);
            let alike = |a: usize, b: usize| {
                let kind = |at: usize| {
                    let Home { space, ty, distributed, in_surface, .. } = homes[at];
                    (space, ty.bits(), distributed, in_surface)
                };
                kind(a) == kind(b)
            };
            let mixed = point
                .locations
                .iter()
                .zip(point.locations.iter().skip(1))
                .any(|(a, b)| !alike(a, b));
            check_instruction(test, instruction, &spaces, arch)?;
            let proxy = instruction.op.access().map_or(Proxy::Generic, |access| access.proxy);
            let is_image = matches!(proxy, Proxy::Surface | Proxy::Texture)
                && !is_noncoherent(test, instruction);
            let lack = match instruction.op {
                _ if !is_image
                    && point.locations.iter().any(|location| homes[location].in_surface) =>
                {
                    "this on a location that is in a surface, since a surface has no address"
                }
                _ if (is_image || proxy == Proxy::Constant)
                    && (instruction.form == Form::Vector
                        || point.locations.iter().any(|it| {
                            (homes[it].space, homes[it].ty.bits()) != (Space::Global, 32)
                        })) =>
                {
                    "a surface, texture or constant access to anything but one global word of 32 bits"
                }
                Op::Atomic { update, .. }
                    if instruction.ty == Type::B128
                        && !matches!(update, Update::Exchange | Update::CompareAndSwap) =>
                {
                    "this atomic operation on 128 bits, which PTX lacks"
                }
                _ if aliased => "aliases of one location",
                _ if mixed => "an address that may lie in different spaces or have different sizes",
                Op::Atomic { update: Update::Increment | Update::Decrement, .. } if wide => {
                    "`inc` or `dec` of 64 bits"
                }
                _ => continue,
            };
            return Err(unsupported(test, instruction, lack));
        }
        let meetings = meetings::plan(test, &flow, &roles)?;
        let cluster_phases = meetings::cluster_phases(test, &flow, &roles)?;
        let needs = asynchronous::needs(test, &flow, &roles, &homes, arch)?;
        let typed = |item: Item| (Column::Item(item), item_type(test, &flow, &homes, narrow, item));
        let loops = |&thread: &usize| test.threads[thread].has_loop();
        let gave_up =
            (0..test.threads.len()).filter(loops).map(|thread| (Column::GaveUp(thread), Type::U32));
        let columns: Vec<_> = test.final_items().into_iter().map(typed).chain(gave_up).collect();
        let result_bytes = columns.iter().map(|(_, ty)| ty.bits() / 8).max().unwrap_or(4);
        let plan =
            Plan { flow, roles, homes, columns, result_bytes, meetings, cluster_phases, needs };
        if plan.shared_slot_bytes() * plan.needs.fewest_slots() > SHARED_BYTES {
            let message = format!("{}: the shared locations are too large for a run", test.file());
            return Err(Refusal::Bad(report::Diagnostic::error(message)));
        }
        Ok(plan)
    }

    /// The blocks in a cluster.
    pub fn cluster_size(&self) -> u32 {
        self.roles.iter().map(|role| role.block as u32 + 1).max().unwrap_or(1)
    }

    /// The clusters in an instance.
    pub fn clusters(&self) -> u32 {
        self.roles.iter().map(|role| role.cluster as u32 + 1).max().unwrap_or(1)
    }

    /// The lanes that a warp gives to each instance.
    pub fn members(&self) -> u32 {
        self.roles
            .iter()
            .map(|role| role.threads.len() as u32)
            .max()
            .unwrap_or(1)
            .next_power_of_two()
    }

    pub fn homes_in(&self, space: Space) -> impl Iterator<Item = &Home> + Clone {
        self.homes.iter().filter(move |home| home.space == space)
    }

    /// How many arrays an instance has in a space.
    pub fn regions(&self, space: Space) -> u32 {
        self.homes_in(space).map(|home| home.region + 1).max().unwrap_or(0)
    }

    /// The size of the largest of them.
    pub fn word_bytes(&self, space: Space) -> u32 {
        self.homes_in(space).map(|home| home.stride).max().unwrap_or(4)
    }

    /// The shared memory of a warp's instances.
    pub fn shared_slot_bytes(&self) -> u32 {
        32 * self.regions(Space::Shared) * self.word_bytes(Space::Shared)
    }

    pub fn column(&self, wanted: Column) -> Option<usize> {
        self.columns.iter().position(|(column, _)| *column == wanted)
    }
}

pub(super) fn unsupported(test: &Test, instruction: &Instruction, what: &str) -> Refusal {
    let error = test.error(&instruction.span, format!("`litmus run` cannot run {what}"));
    Refusal::Unsupported(error.help("`litmus check` can still judge this test"))
}

fn roles(test: &Test, arch: Arch) -> Result<Vec<Role>, Refusal> {
    let (mut clusters, mut roles): (Vec<Vec<Place>>, Vec<Role>) = (Vec::new(), Vec::new());
    for (index, thread) in test.threads.iter().enumerate() {
        let fault = |message: String| Err(Refusal::Bad(test.error(&thread.span, message)));
        let (number, first) = (thread.number, &test.threads[0]);
        if thread.place.gpu != first.place.gpu {
            return fault(format!(
                "P{} and P{number} are on two GPUs, but a run uses one card",
                first.number
            ));
        }
        let together = |blocks: &Vec<Place>| blocks[0].shared_scope(thread.place) <= Scope::Cluster;
        let cluster = position_or_push(&mut clusters, together, vec![thread.place]);
        let block =
            position_or_push(&mut clusters[cluster], |&place| place == thread.place, thread.place);
        let same_warp = |role: &Role| {
            (role.cluster, role.block, test.threads[role.threads[0]].warp)
                == (cluster, block, thread.warp)
        };
        match roles.iter_mut().find(|role| same_warp(role)) {
            Some(role) => role.threads.push(index),
            None => roles.push(Role { threads: vec![index], cluster, block }),
        }
        if block > 0 && arch < FIRST_WITH_CLUSTERS {
            return fault(format!(
                "P{number} shares a cluster with another block, but {arch} has no clusters"
            ));
        } else if block >= MAX_CLUSTER {
            return fault(format!("a cluster can have at most {MAX_CLUSTER} blocks"));
        } else if roles.len() > MAX_ROLES || roles.iter().any(|role| role.threads.len() > 32) {
            return fault(format!("a run can have at most {MAX_ROLES} warps, of 32 threads each"));
        }
    }
    Ok(roles)
}

fn position_or_push<T>(items: &mut Vec<T>, wanted: impl Fn(&T) -> bool, new: T) -> usize {
    items.iter().position(wanted).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    })
}

fn check_instruction(
    test: &Test,
    instruction: &Instruction,
    spaces: &[Space],
    arch: Arch,
) -> Result<(), Refusal> {
    let fault = |message: String| Err(Refusal::Bad(test.error(&instruction.span, message)));
    if instruction.op.strength().is_some_and(|s| s.is_strong() && s.scope == Scope::Cluster)
        && arch < FIRST_WITH_CLUSTERS
    {
        return fault(format!("{arch} has no cluster scope"));
    }
    if let Op::Fence(Strength { order: order @ (Order::Acquire | Order::Release), .. }) =
        instruction.op
        && arch < FIRST_WITH_ONE_SIDED_FENCES
    {
        return fault(format!("{arch} has no `fence.{}`; use `fence.acq_rel`", order.name()));
    }
    if let Some(named) = instruction.op.access().and_then(|access| access.space)
        && let Some(actual) = spaces.iter().find(|&&space| space != named)
    {
        return fault(format!(
            "this instruction says `.{}`, but its location is {}",
            named.name(),
            actual.name()
        ));
    }
    let lack = match &instruction.op {
        Op::Order(Action::AliasFence) => "aliases of one location",
        Op::Order(Action::ProxyFence(_)) => {
            "a fence for surfaces, textures or constants, which PTX lacks"
        }
        Op::Atomic { to, access, update, .. } if access.proxy == Proxy::Surface => {
            match (to, update) {
                (None, Update::Alu(Alu::Add | Alu::Min | Alu::Max | Alu::And | Alu::Or))
                    if access.strength.order == Order::Relaxed =>
                {
                    return Ok(());
                }
                _ => "this atomic operation on a surface, which PTX lacks",
            }
        }
        Op::Load { access, .. } | Op::Store { access, .. }
            if access.proxy != Proxy::Generic && access.strength.is_strong() =>
        {
            "a strong access through a proxy, which PTX lacks"
        }
        Op::Atomic {
            update: Update::Alu(Alu::Mul | Alu::Div | Alu::Rem | Alu::Shl | Alu::Shr),
            ..
        } => "this atomic operation, which PTX lacks",
        _ => return Ok(()),
    };
    Err(unsupported(test, instruction, lack))
}

/// Whether it is `ld.global.nc`, which reads through the texture cache by an address.
pub(super) fn is_noncoherent(test: &Test, instruction: &Instruction) -> bool {
    instruction.op.access().is_some_and(|access| access.proxy == Proxy::Texture)
        && test.source.text()[instruction.mnemonic.clone()].starts_with("ld")
}

/// A type that holds every value that the item may end with.
fn item_type(test: &Test, flow: &Flow, homes: &[Home], narrow: bool, item: Item) -> Type {
    match item {
        Item::Location(location) => homes[location].ty,
        Item::Register { thread, register } => {
            let setters = flow
                .points(test)
                .filter(|(t, i, _)| *t == thread && i.op.result() == Some(register));
            let mut types = setters
                .map(|(_, i, _)| if i.ty == Type::Untyped && narrow { Type::S32 } else { i.ty });
            let (first, initial) = (
                types.next().unwrap_or(Type::S32),
                test.threads[thread].registers[register].initial,
            );
            if types.all(|ty| ty == first) && first.wrap(initial) == initial {
                first
            } else {
                Type::S64
            }
        }
    }
}
