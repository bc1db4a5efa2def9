//! Whether a kernel uses one of the JDK's concurrent collections in one way only. Nothing can then see
//! the collection until the launch ends, which allows its stand-in a quicker way.

use std::collections::BTreeMap;

use crate::ir::{Body, Inst, Op};
use crate::world::{MethodId, World};

struct SoleUse {
    /// The native that asks.
    question: &'static str,
    /// How the names of the collection's classes, and of its stand-ins, begin.
    classes: [&'static str; 2],
    /// The methods that other classes may call, beside constructors.
    methods: &'static [&'static str],
    /// Whether they must drop the result.
    blindly: bool,
}

const SOLE_USES: [SoleUse; 2] = [
    SoleUse {
        question: "only_merges",
        classes: ["java/util/concurrent/ConcurrentHashMap", "warpcheck/device/Map"],
        methods: &["merge"],
        blindly: true,
    },
    SoleUse {
        question: "only_offers",
        classes: ["java/util/concurrent/ConcurrentLinkedQueue", "warpcheck/device/Queues"],
        methods: &["add", "offer"],
        blindly: false,
    },
];

/// Replaces each question with its answer. `bodies` are those that the kernel can reach.
pub fn answer_sole_uses(world: &World, bodies: &mut BTreeMap<MethodId, Body>) {
    for sole in SOLE_USES {
        let is_inside = |method: MethodId| {
            sole.classes.iter().any(|prefix| world[world[method].owner].name.starts_with(prefix))
        };
        let complies = |(&method, body): (&MethodId, &Body)| {
            if is_inside(method) {
                return &*world[method].name != "mergeByAnyFunction" || !sole.blindly;
            }
            let used = body.used();
            let is_allowed = |inst: &Inst, name: &str| {
                let is_seen =
                    sole.blindly && inst.result.is_some_and(|result| used[result.index()]);
                name == "<init>" || sole.methods.contains(&name) && !is_seen
            };
            body.insts().all(|inst| {
                let mut inside = inst.op.callees().into_iter().filter(|&callee| is_inside(callee));
                inside.all(|callee| is_allowed(inst, &world[callee].name))
            })
        };
        let answer = Op::Const(bodies.iter().all(complies).into());
        for block in bodies.values_mut().flat_map(|body| &mut body.blocks) {
            let asks =
                |inst: &&mut Inst| matches!(inst.op, Op::Native(name, _) if name == sole.question);
            block.insts.iter_mut().filter(asks).for_each(|inst| inst.op = answer.clone());
        }
    }
}
