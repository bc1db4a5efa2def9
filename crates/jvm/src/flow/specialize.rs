//! A method with what the analysis has learnt applied to it.

use super::{Fact, Flow};
use crate::ir::{Aliases, Body, Exit, Inst, Op};
use crate::world::MethodId;

impl Flow {
    /// The part of a method that can run, with calls and type tests resolved and safe checks gone.
    pub fn specialize(&mut self, method: MethodId) -> Body {
        let reached = &self.methods[&method];
        let (mut body, facts) = (Body::clone(&reached.body), reached.facts.clone());
        let completed = reached.completed.clone();
        let mut aliases = Aliases::new(&body);
        for (block, completed) in body.blocks.iter_mut().zip(completed) {
            let Some(completed) = completed else { continue };
            if completed < block.insts.len() {
                block.insts.truncate(completed + 1);
                block.exit = Exit::Unreachable;
            }
            let decided = block.exit.operand().and_then(|operand| facts[operand.index()].bits());
            if let Some(edge) = decided.and_then(|bits| block.exit.taken(bits)) {
                block.exit = Exit::Jump(edge.clone());
            }
            for mut inst in std::mem::take(&mut block.insts) {
                if let (Op::Narrow(_), Some(result)) = (&inst.op, inst.result) {
                    aliases.set(result, inst.args[0]);
                } else if self.resolve(&mut inst, &facts) {
                    let fact = inst.result.map_or(&Fact::Never, |result| &facts[result.index()]);
                    let known = fact.bits().or(fact.is_null().then_some(0));
                    let constant =
                        |bits| Inst::new(Op::Const(bits), Vec::new(), inst.result, inst.site);
                    let constant = known.map(constant);
                    if constant.is_none() || !inst.op.is_removable() {
                        inst.result = inst.result.filter(|_| constant.is_none());
                        block.insts.push(inst);
                    }
                    block.insts.extend(constant);
                }
            }
        }
        aliases.apply(&mut body);
        body.sort_blocks();
        body
    }

    /// Makes an instruction specific, and says whether it is still needed.
    fn resolve(&mut self, inst: &mut Inst, facts: &[Fact]) -> bool {
        let args: Vec<&Fact> = inst.args.iter().map(|arg| &facts[arg.index()]).collect();
        match inst.op {
            Op::Check(_) => return !self.cannot_fail(&inst.op, &args),
            Op::Initialize(class) => match &self.initialized[&class] {
                Ok(()) => return false,
                Err(why) => inst.op = Op::Unsupported(why.as_str().into()),
            },
            Op::InstanceOf(class, if_null) => {
                let passing =
                    self.classes(&args[0].filtered(|shape| self.is_instance(shape, class)));
                inst.op = Op::ClassIn(passing.into_iter().collect(), if_null);
            }
            Op::Pending(class) => inst.op = Op::PendingIn(self.catchable(class).into()),
            Op::Virtual(declared) => {
                let targets =
                    self.targets(declared, args[0]).into_iter().map(|(callee, shapes)| {
                        (self.classes(&Fact::of(shapes)).into_iter().collect(), callee)
                    });
                inst.op = match targets.collect::<Vec<_>>() {
                    targets if targets.len() == 1 => Op::Call(targets[0].1),
                    targets => Op::Dispatch(targets.into()),
                };
            }
            _ => {}
        }
        true
    }
}
