//! The exception table, as blocks that test the pending exception and pick a handler.

use super::lift::Lifter;
use crate::classfile::{Insn, Invoke, Member};
use crate::ir::{Op, Variable};
use crate::types::Ty;
use crate::world::{ClassId, Obstacle};

impl Lifter<'_> {
    /// The block that an exception goes to from an instruction, unless it simply leaves the method.
    pub fn dispatcher(&mut self, index: usize) -> Option<usize> {
        let rows = 0..self.code.handlers.len();
        let rows: Vec<_> =
            rows.filter(|&row| self.code.handlers[row].range.contains(&index)).collect();
        if rows.is_empty() && self.lock.is_none() {
            return None;
        }
        if let Some(&known) = self.dispatchers.get(&rows) {
            return Some(known);
        }
        let dispatcher = self.b.body.add_block();
        self.dispatchers.insert(rows.clone(), dispatcher);
        let resume = (self.b.block, self.b.catch.take(), std::mem::take(&mut self.stack));
        self.b.block = dispatcher;
        if let Err(why) = self.pick_handler(&rows) {
            self.b.unsupported(why);
        }
        (self.b.block, self.b.catch, self.stack) = resume;
        Some(dispatcher)
    }

    fn pick_handler(&mut self, rows: &[usize]) -> Result<(), Obstacle> {
        let code = self.code.clone();
        for handler in rows.iter().map(|&row| &code.handlers[row]) {
            let Some(name) = &handler.class else {
                let Some(slot) = only_unlocks(&code.insns[handler.target..]) else {
                    return self.enter(handler.target, self.b.world.throwable);
                };
                // The exception stays pending, so a synchronized block never needs an object for it.
                let object = self.b.get(Variable(slot.into(), Ty::Ref));
                self.b.monitor("monitor_exit", object);
                self.b.catch = self.dispatcher(handler.target + 4);
                self.b.effect(Op::Rethrow, &[]);
                return Ok(());
            };
            let class = self.b.world.class(name)?;
            let matches = self.b.value(Op::Pending(class), &[], Ty::Int);
            let otherwise = self.b.fork(matches);
            self.enter(handler.target, class)?;
            self.b.block = otherwise;
        }
        self.lock.inspect(|&lock| self.b.monitor("monitor_exit", lock));
        self.b.effect(Op::Rethrow, &[]);
        Ok(())
    }

    fn enter(&mut self, handler: usize, class: ClassId) -> Result<(), Obstacle> {
        let world = &self.b.world;
        let caught = if world.faults.iter().any(|&fault| world.is_subtype(fault, class)) {
            let make = Member::new("warpcheck/device/Faults", "caught", "()Ljava/lang/Throwable;");
            self.b.invoke(Invoke::Static, &make, &[])?
        } else {
            self.b.emit(Op::Caught, &[], Some(Ty::Ref))
        };
        self.stack = vec![self.b.value(Op::Narrow(class), caught.as_slice(), Ty::Ref)];
        self.jump(handler);
        Ok(())
    }
}

/// The local that holds the lock, if this is the handler of a synchronized block.
fn only_unlocks(handler: &[Insn]) -> Option<u16> {
    use Insn::{Load, MonitorExit, Store, Throw};
    match *handler {
        [Store(kept), Load(_, lock), MonitorExit, Load(_, thrown), Throw, ..] => {
            (kept == thrown && kept != lock).then_some(lock)
        }
        _ => None,
    }
}
