//! Copies, `mbarrier`s, `wgmma` and the cluster's barrier. A copy becomes a load, a store and perhaps an
//! update of its `mbarrier`, all marked as one asynchronous operation.

use memory_model::{Action, Mechanism, Order, Proxy, Queue, Scope, Strength};

use super::code::{CodeReader, Fault, Statement, ZERO};
use super::cursor::{Cursor, Parsed};
use super::qualifiers::Qualifiers;
use crate::Space;
use crate::instruction::{Barrier, ClusterStep, Form, MemoryAccess, Op, Operand, Type, Update};
use crate::mbarrier::{self, Change, Mbarrier};
use crate::spelling::{ORDERINGS, WAITS};

const ONE: Operand = Operand::Constant(1);
const COUNTS_BYTES: &str = "mbarrier::complete_tx::bytes";
/// The largest copy. Only the words of it that the test names are locations.
const MOST_BYTES: i64 = 1 << 16;

/// Reads a count of arrivals, and gives the state of an `mbarrier` that is initialised with it.
pub(super) fn fresh_mbarrier(cursor: &mut Cursor) -> Parsed<i64> {
    Ok(Mbarrier::new(cursor.constant("a count of arrivals", 1..=mbarrier::LIMIT - 1)?).value())
}

impl CodeReader<'_, '_> {
    /// The instruction, if it is one that only orders others.
    pub(super) fn ordering(&mut self, mnemonic: &str) -> Parsed<Option<Statement>> {
        let words = |text: &'_ str| {
            let kept = text.split('.').filter(|word| !["sync", "aligned"].contains(word));
            let mut words: Vec<String> = kept.map(|word| word.replace("membar", "fence")).collect();
            words.sort_unstable();
            words
        };
        let may_be_one =
            ["fence.", "membar.", "cp.", "wgmma."].iter().any(|it| mnemonic.starts_with(it));
        if !may_be_one {
            return Ok(None);
        }
        let (given, wait) = (words(mnemonic), |queue, pending, reads_only| Action::Wait {
            queue,
            pending,
            reads_only,
        });
        let actions = if let Some(known) = ORDERINGS.iter().find(|it| words(it.0) == given) {
            vec![known.1]
        } else if let Some(&(_, queue, reads_only)) = WAITS.iter().find(|it| words(it.0) == given) {
            vec![wait(queue, self.cursor.constant("a count of groups", 0..=63)? as u32, reads_only)]
        } else if mnemonic == "cp.async.wait_all" {
            vec![Action::Commit(Queue::Copy), wait(Queue::Copy, 0, false)]
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::of(Form::Plain, Type::Untyped, actions.into_iter().map(Op::Order))))
    }

    pub(super) fn cluster_barrier(
        &mut self,
        qualifiers: &mut Qualifiers,
        fault: Fault,
    ) -> Parsed<Op> {
        qualifiers.flag("aligned");
        let step = match qualifiers.one_of(&["arrive", "wait"]) {
            Some("arrive") => ClusterStep::Arrive {
                relaxed: qualifiers.one_of(&["release", "relaxed"]) == Some("relaxed"),
            },
            Some(_) => {
                qualifiers.flag("acquire");
                ClusterStep::Wait
            }
            None => return Err(fault("`barrier.cluster` needs `.arrive` or `.wait`".into())),
        };
        let (waits, cluster) = (step == ClusterStep::Wait, Some(step));
        Ok(Op::Barrier(Barrier {
            waits,
            instance: Barrier::OF_CLUSTER,
            id: None,
            quorum: None,
            cluster,
        }))
    }

    /// The next operand, as an `mbarrier`.
    fn object(&mut self, strength: Strength, own_block: bool) -> Parsed<MemoryAccess> {
        Ok(MemoryAccess {
            strength,
            own_block,
            is_mbarrier: true,
            ..self.operand_in(Space::Shared)?
        })
    }

    /// The next operand, as a weak generic access.
    fn operand_in(&mut self, space: Space) -> Parsed<MemoryAccess> {
        Ok(MemoryAccess { space: Some(space), ..MemoryAccess::weak(self.address()?) })
    }

    pub(super) fn mbarrier(
        &mut self,
        qualifiers: &mut Qualifiers,
        fault: Fault,
    ) -> Parsed<Statement> {
        let kinds = [
            "init",
            "inval",
            "arrive",
            "arrive_drop",
            "expect_tx",
            "complete_tx",
            "test_wait",
            "try_wait",
        ];
        let lacking = || {
            fault(format!(
                "the model has these operations on an `mbarrier`: `.{}`",
                kinds.join("`, `.")
            ))
        };
        let kind = kinds.into_iter().find(|kind| qualifiers.flag(kind)).ok_or_else(lacking)?;
        let is_local = ["init", "inval", "test_wait", "try_wait"].contains(&kind);
        let own_block = qualifiers.one_of(&["shared", "shared::cta"]).is_some() || is_local;
        let _ = !own_block && qualifiers.flag("shared::cluster");
        let orders: &[Order] = match kind {
            "arrive" | "arrive_drop" => &[Order::Release, Order::Relaxed],
            "test_wait" | "try_wait" => &[Order::Acquire, Order::Relaxed],
            "init" | "inval" => &[Order::Weak],
            _ => &[Order::Relaxed],
        };
        let scope = (orders[0] != Order::Weak).then_some(Scope::Cta);
        let strength = qualifiers.strength(orders, scope).map_err(fault)?;
        if strength.scope > Scope::Cluster {
            return Err(fault("the scope of an `mbarrier` is `.cta` or `.cluster`".into()));
        }
        let update = |to, access, change, operands| Op::Atomic {
            to,
            access,
            update: Update::Mbarrier(change),
            operands,
        };
        let op = match kind {
            "init" | "inval" => {
                let access = self.object(strength, own_block)?;
                let state = if kind == "init" { fresh_mbarrier(self.cursor)? } else { 0 };
                Op::Store { access, value: Operand::Constant(state) }
            }
            "arrive" | "arrive_drop" => {
                let change = if kind == "arrive" { Change::Arrive } else { Change::Drop };
                let expects = qualifiers.flag("expect_tx");
                qualifiers.flag("noComplete");
                let has_no_result =
                    self.cursor.sees("[") || self.cursor.eat("_") && self.cursor.eat(",");
                let to = (!has_no_result).then(|| self.register()).transpose()?;
                let access = self.object(strength, own_block)?;
                let operands = match expects {
                    true => [ONE, self.value()?],
                    false if self.sees_operand() => [self.value()?, ZERO],
                    false => [ONE, ZERO],
                };
                update(to, access, change, operands)
            }
            "expect_tx" | "complete_tx" => {
                let change = if kind == "expect_tx" { Change::Expect } else { Change::Complete };
                update(None, self.object(strength, own_block)?, change, [ZERO, self.value()?])
            }
            _ => {
                let (to, by_parity) = (self.register()?, qualifiers.flag("parity"));
                let (access, phase) = (self.object(strength, own_block)?, self.value()?);
                // A time limit changes nothing that a test can see.
                (kind == "try_wait" && self.sees_operand()).then(|| self.value()).transpose()?;
                Op::Wait { to, access, phase, by_parity }
            }
        };
        Ok(Statement::of(Form::Plain, Type::U64, [op]))
    }

    /// The update by which an operation counts its bytes, on the `mbarrier` that the next operand names.
    fn completion(&mut self, bytes: i64) -> Parsed<Op> {
        let object =
            self.object(Strength { order: Order::Release, scope: Scope::Cluster }, false)?;
        let access = MemoryAccess { mechanism: Some(Mechanism::Bytes), ..object };
        let (update, operands) =
            (Update::Mbarrier(Change::Complete), [ZERO, Operand::Constant(bytes)]);
        Ok(Op::Atomic { to: None, access, update, operands })
    }

    fn copy_arrival(&mut self, qualifiers: &mut Qualifiers) -> Parsed<Statement> {
        qualifiers.one_of(&["shared", "shared::cta"]);
        let access = self.object(Strength { order: Order::Release, scope: Scope::Cta }, true)?;
        let arrive = |access, count| {
            let (update, operands) =
                (Update::Mbarrier(Change::Arrive), [Operand::Constant(count), ZERO]);
            Op::Atomic { to: None, access, update, operands }
        };
        let relaxed = Strength { order: Order::Relaxed, scope: Scope::Cta };
        let increment = (!qualifiers.flag("noinc"))
            .then(|| arrive(MemoryAccess { strength: relaxed, ..access.clone() }, -1));
        let arrival = arrive(MemoryAccess { mechanism: Some(Mechanism::CopyArrival), ..access }, 1);
        Ok(Statement::of(Form::CopyArrival, Type::U64, increment.into_iter().chain([arrival])))
    }

    /// `cp.async`, `cp.async.bulk` and `cp.reduce.async.bulk`.
    pub(super) fn copy(
        &mut self,
        ty: Type,
        qualifiers: &mut Qualifiers,
        fault: Fault,
    ) -> Parsed<Statement> {
        if !qualifiers.flag("async") {
            return Err(fault("`cp` needs `.async`".into()));
        } else if qualifiers.flag("mbarrier") && qualifiers.flag("arrive") {
            return self.copy_arrival(qualifiers);
        }
        let is_bulk = qualifiers.flag("bulk");
        let missing =
            || fault("`cp.reduce` needs an operation that PTX has for it, such as `.add`".into());
        let update = (is_bulk && qualifiers.flag("reduce"))
            .then(|| qualifiers.take(Update::reduction).ok_or_else(missing))
            .transpose()?;
        let mut space =
            || qualifiers.one_of(&["global", "shared", "shared::cta", "shared::cluster"]);
        let (to, from) = match (space(), space(), is_bulk) {
            (Some(to @ ("shared" | "shared::cta")), Some(from @ "global"), _) if update.is_none() => (to, from),
            (Some(to @ "shared::cluster"), Some(from @ "global"), true) if update.is_none() => (to, from),
            (Some(to @ ("global" | "shared::cluster")), Some(from @ ("shared" | "shared::cta")), true) => (to, from),
            _ => return Err(fault("this copy needs the state spaces of its target and its source, in a pair that PTX has".into())),
        };
        let mechanism = match to {
            _ if !is_bulk => Mechanism::Group(Queue::Copy),
            "global" => Mechanism::Group(Queue::Bulk),
            _ => Mechanism::Bytes,
        };
        let cache_operator = (!is_bulk).then(|| qualifiers.one_of(&["ca", "cg"]).unwrap_or("ca"));
        let _ =
            is_bulk && qualifiers.flag(if to == "global" { "bulk_group" } else { COUNTS_BYTES });
        let proxy = if is_bulk { Proxy::Async } else { Proxy::Generic };
        let mut end = |space: &str| -> Parsed<MemoryAccess> {
            let access =
                self.operand_in(if space == "global" { Space::Global } else { Space::Shared })?;
            let own_block = matches!(space, "shared" | "shared::cta");
            Ok(MemoryAccess {
                proxy,
                cache_operator,
                own_block,
                mechanism: Some(mechanism),
                ..access
            })
        };
        let (target, source) = (end(to)?, end(from)?);
        let bytes = self.cursor.constant("a size in bytes", 4..=MOST_BYTES)?;
        let (fits, sizes) = match cache_operator {
            Some("ca") => ([4, 8, 16].contains(&bytes), "4, 8 or 16"),
            Some(_) => (bytes == 16, "16"),
            None => (bytes % 16 == 0, "a multiple of 16"),
        };
        if !fits {
            return Err(fault(format!("this instruction copies {sizes} bytes, not {bytes}")));
        }
        let completion =
            (mechanism == Mechanism::Bytes).then(|| self.completion(bytes)).transpose()?;
        self.cache_policy(qualifiers)?;
        if !is_bulk && self.sees_operand() {
            return Err(fault(
                "the model has no `cp.async` that fills its target with zeros".into(),
            ));
        }
        let carrier = self.hidden_register();
        let write = match update {
            None => Op::Store { access: target, value: Operand::Register(carrier) },
            Some(update) => {
                let scope = if to == "global" { Scope::Gpu } else { Scope::Cluster };
                let access =
                    MemoryAccess { strength: Strength { order: Order::Relaxed, scope }, ..target };
                Op::Atomic {
                    to: None,
                    access,
                    update,
                    operands: [Operand::Register(carrier), ZERO],
                }
            }
        };
        let ops = [Op::Load { to: carrier, access: source }, write].into_iter().chain(completion);
        Ok(Statement::of(Form::Copy(bytes as u32), ty, ops))
    }

    /// `st.async` and `red.async`.
    pub(super) fn remote_store(
        &mut self,
        opcode: &str,
        ty: Type,
        qualifiers: &mut Qualifiers,
        fault: Fault,
    ) -> Parsed<Statement> {
        if !qualifiers.flag(COUNTS_BYTES) || ![32, 64].contains(&ty.bits()) || ty == Type::Untyped {
            return Err(fault(format!(
                "the model has `{opcode}.async` only with `.{COUNTS_BYTES}` and a type of 32 or 64 bits"
            )));
        }
        qualifiers.flag("shared::cluster");
        let missing =
            || fault("`red.async` needs an operation that PTX has for it, such as `.add`".into());
        let update = (opcode == "red")
            .then(|| qualifiers.take(Update::reduction).ok_or_else(missing))
            .transpose()?;
        qualifiers.flag("cluster");
        qualifiers.flag(if update.is_some() { "relaxed" } else { "weak" });
        let access =
            MemoryAccess { mechanism: Some(Mechanism::Bytes), ..self.operand_in(Space::Shared)? };
        let (value, strength) =
            (self.value()?, Strength { order: Order::Relaxed, scope: Scope::Cluster });
        let write = match update {
            None => Op::Store { access, value },
            Some(update) => Op::Atomic {
                to: None,
                access: MemoryAccess { strength, ..access },
                update,
                operands: [value, ZERO],
            },
        };
        Ok(Statement::of(
            Form::RemoteStore,
            ty,
            [write, self.completion(i64::from(ty.bits() / 8))?],
        ))
    }

    /// `wgmma.mma_async r, [x]` stands for a product that leaves the word `x` of an operand in `r`.
    pub(super) fn product(&mut self, qualifiers: &mut Qualifiers, fault: Fault) -> Parsed<Op> {
        if !qualifiers.flag("mma_async") || self.cursor.sees("{") {
            return Err(fault("in a test, a product is `wgmma.mma_async r, [x]`, which reads the shared word `x` into `r`".into()));
        }
        let _ = (qualifiers.flag("sync"), qualifiers.flag("aligned"));
        let (to, mechanism) = (self.register()?, Some(Mechanism::Group(Queue::Matrix)));
        let access = MemoryAccess {
            proxy: Proxy::Async,
            own_block: true,
            mechanism,
            ..self.operand_in(Space::Shared)?
        };
        Ok(Op::Load { to, access })
    }
}
