//! Unrolls counted loops.

use crate::*;

/// The same kernel, with its short loops of constant length unrolled. ptxas leaves them rolled,
/// which keeps it from joining neighbouring loads.
pub fn unroll(kernel: Kernel) -> Kernel {
    const MOST_PASSES: usize = 33;
    const MOST_INSTRUCTIONS: usize = 1200;
    let short = |kernel: &Kernel, natural: &Loop| {
        let size: usize = natural.blocks().map(|block| kernel[block].insts.len()).sum();
        MOST_PASSES.min(MOST_INSTRUCTIONS / size.max(1) + 1)
    };
    unroll_innermost(unroll_innermost(kernel, short), short)
}

/// Unrolls the loops with which compilers copy large structs, so that their fields become values.
pub(crate) fn unroll_copies(kernel: Kernel) -> Kernel {
    const MOST_PASSES: usize = 1024;
    unroll_innermost(kernel, |kernel, natural| {
        let own =
            |&region: &RegionId| matches!(kernel[region].space, Space::Private | Space::Parameter);
        let insts = &kernel[natural.header].insts;
        let copies = |&value: &Value| match kernel[value].op {
            Op::Load(_) => kernel.targets(value).iter().all(own),
            Op::Store(_) => {
                kernel.targets(value).iter().all(own)
                    && matches!(kernel[kernel[value].args[1]].op, Op::Load(_))
            }
            op => op.is_pure() || op == Op::Phi,
        };
        let stores = insts.iter().any(|&value| kernel[value].op.writes());
        if natural.header == natural.latch && stores && insts.iter().all(copies) {
            MOST_PASSES
        } else {
            0
        }
    })
}

/// Unrolls the short loops that index a private object which also holds a pointer, as CUB's do.
/// Otherwise the object stays in memory, and that pointer could have been overwritten.
pub(crate) fn unroll_objects(mut kernel: Kernel) -> Kernel {
    const MOST_PASSES: usize = 65;
    const MOST_INSTRUCTIONS: usize = 6000;
    const DEEPEST: usize = 3;
    for _ in 0..DEEPEST {
        let mut holders = vec![false; kernel.regions.len()];
        for value in kernel.values().filter(|&value| matches!(kernel[value].op, Op::Store(_))) {
            let stored = kernel[value].args[1];
            let points = kernel[stored].op.access().is_none() && !kernel.targets(stored).is_empty();
            for &region in kernel.targets(value).iter().filter(|_| points) {
                holders[region.index()] = kernel[region].space == Space::Private;
            }
        }
        if !holders.contains(&true) {
            break;
        }
        let (loops, homes) = (Flow::new(&kernel).loops.len(), kernel.homes());
        kernel = unroll_innermost(kernel, |kernel, natural| {
            let insts = || natural.blocks().flat_map(|block| &kernel[block].insts);
            let indexes = |&value: &Value| {
                kernel[value].op.access().is_some()
                    && natural.contains(homes[kernel[value].args[0].index()])
                    && kernel.targets(value).iter().any(|region| holders[region.index()])
            };
            if insts().any(indexes) {
                MOST_PASSES.min(MOST_INSTRUCTIONS / insts().count() + 1)
            } else {
                0
            }
        });
        if Flow::new(&kernel).loops.len() == loops {
            break;
        }
    }
    kernel
}

/// Unrolls each innermost loop whose header runs a fixed number of times, within its limit.
pub(crate) fn unroll_innermost(kernel: Kernel, limit: impl Fn(&Kernel, &Loop) -> usize) -> Kernel {
    let flow = Flow::new(&kernel);
    let innermost = |natural: &&Loop| {
        natural.blocks().all(|block| flow.loop_of(block) == flow.loop_of(natural.header))
    };
    let counted = |natural| Some((natural, passes(&kernel, natural, limit(&kernel, natural))?));
    let chosen: Vec<(&Loop, usize)> =
        flow.loops.iter().filter(innermost).filter_map(counted).collect();
    if chosen.is_empty() || flow.irreducible.is_some() {
        return kernel;
    }
    peel(&kernel, &chosen, &|_, _, _| None)
}

/// How often a loop's header runs, if it compares a counter with a constant.
fn passes(kernel: &Kernel, natural: &Loop, limit: usize) -> Option<usize> {
    let Exit::Branch(mut test, yes, _) = kernel[natural.header].exit else { return None };
    let mut stays = natural.contains(yes);
    while kernel[test].op == Op::Binary(Binary::Xor)
        && kernel.constant(kernel[test].args[1]) == Some(1)
    {
        (test, stays) = (kernel[test].args[0], !stays);
    }
    let Op::Compare(Compare::Less(sign)) = kernel[test].op else { return None };
    let back = kernel.edge_index(natural.latch, natural.header);
    kernel.phis(natural.header).filter(|&phi| kernel[phi].args.len() == 2).find_map(|counter| {
        let (start, next) =
            (kernel.constant(kernel[counter].args[1 - back])?, kernel[counter].args[back]);
        let (Op::Binary(op), &[from, step]) = (kernel[next].op, &kernel[next].args[..]) else {
            return None;
        };
        let (step, width) =
            (kernel.constant(step).filter(|_| from == counter)?, kernel[counter].width);
        let ends = |count: u64| {
            let side = |position: usize| match kernel[test].args[position] {
                side if side == counter => Some(count),
                side if side == next => op.apply(count, step, width),
                side => kernel.constant(side),
            };
            side(0)
                .zip(side(1))
                .is_some_and(|(a, b)| (sign.read(a, width) < sign.read(b, width)) != stays)
        };
        let counts = std::iter::successors(Some(start), |&count| op.apply(count, step, width));
        counts.take(limit).position(ends).map(|last| last + 1)
    })
}

type Rewrite<'r> = &'r dyn Fn(&mut Builder, Value, Read<'_>) -> Option<Value>;

/// Gives the copy of a value.
pub(crate) type Read<'r> = &'r dyn Fn(&mut Builder, Value) -> Value;

impl Kernel {
    /// A copy with some values computed otherwise, folded and analysed afresh. `rewrite` builds
    /// what stands for an instruction, or returns `None` to keep it.
    pub fn rewritten(&self, rewrite: Rewrite<'_>) -> Kernel {
        peel(self, &[], rewrite)
    }
}

/// Copies each loop's first passes in front of it. Folding then removes the loop itself.
pub(crate) fn peel(kernel: &Kernel, loops: &[(&Loop, usize)], rewrite: Rewrite<'_>) -> Kernel {
    let mut b = Builder::new(kernel.clone());
    append(&mut b, kernel, loops, rewrite);
    b.finish()
}

/// Goes on in a builder with a kernel's code, and with so many passes of some loops peeled.
pub(crate) fn append(
    b: &mut Builder,
    kernel: &Kernel,
    loops: &[(&Loop, usize)],
    rewrite: Rewrite<'_>,
) {
    let variables: Vec<u32> = kernel.insts.iter().map(|inst| b.variable(inst.width)).collect();
    let around = |block: BlockId| loops.iter().find(|(natural, _)| natural.contains(block));
    let copies: Vec<Vec<BlockId>> = kernel
        .block_ids()
        .map(|block| {
            (0..=around(block).map_or(0, |peeled| peeled.1)).map(|_| b.new_block()).collect()
        })
        .collect();
    b.end(Exit::Jump(copies[0][0]), copies[0][0]);
    let leaf = |b: &mut Builder, value: Value| b.push(kernel[value].op, &[], kernel[value].width);
    let read = |b: &mut Builder, value: Value| match kernel[value].op {
        op if op.is_leaf() => rewrite(b, value, &leaf).unwrap_or_else(|| leaf(b, value)),
        _ => b.get(variables[value.index()]),
    };
    for block in kernel.block_ids() {
        for (pass, &copy) in copies[block.index()].iter().enumerate() {
            b.block = copy;
            for &value in &kernel[block].insts[kernel.phis(block).count()..] {
                let inst = &kernel[value];
                let args: Vec<Value> = inst.args.iter().map(|&arg| read(b, arg)).collect();
                b.place = inst.place;
                let result = rewrite(b, value, &read);
                let result = result.unwrap_or_else(|| b.push(inst.op, &args, inst.width));
                b.set(variables[value.index()], result);
            }
            let edges = kernel[block].exit.map(|_| b.new_block());
            b.place = kernel[block].place;
            let exit = if let Exit::Branch(condition, yes, no) = edges {
                Exit::Branch(read(b, condition), yes, no)
            } else {
                edges
            };
            b.end(exit, copy);
            for (edge, to) in edges.successors().into_iter().zip(kernel[block].exit.successors()) {
                b.block = edge;
                let moves: Vec<_> = kernel
                    .phis(to)
                    .map(|phi| (phi, read(b, kernel[phi].args[kernel.edge_index(block, to)])))
                    .collect();
                moves.into_iter().for_each(|(phi, value)| b.set(variables[phi.index()], value));
                let within = around(block).filter(|(natural, _)| natural.contains(to));
                let next = within.map_or(0, |&(natural, last)| {
                    (pass + usize::from(to == natural.header)).min(last)
                });
                b.end(Exit::Jump(copies[to.index()][next]), edge);
            }
        }
    }
}
