//! Unrolls short counted loops. Sources are compiled unoptimised, and ptxas alone leaves them
//! rolled, which keeps it from joining neighbouring loads.

use kernel::*;

const MOST_ITERATIONS: usize = 32;
const MOST_INSTRUCTIONS: usize = 1200;
/// Each round unrolls the loops that are innermost by then.
const ROUNDS: usize = 2;

/// The same kernel, with its small loops of constant length unrolled.
pub fn unroll(mut kernel: Kernel) -> Kernel {
    for _ in 0..ROUNDS {
        let flow = Flow::new(&kernel);
        let innermost = |natural: &&Loop| {
            flow.loops.iter().filter(|other| natural.contains(other.header)).count() == 1
        };
        let chosen: Vec<(&Loop, usize)> = flow
            .loops
            .iter()
            .filter(innermost)
            .filter_map(|natural| Some((natural, passes(&kernel, natural)?)))
            .collect();
        if chosen.is_empty() || flow.irreducible.is_some() {
            break;
        }
        kernel = peel(&kernel, &chosen);
    }
    kernel
}

/// How often a loop's header runs, if it compares a counter with a constant and is small.
fn passes(kernel: &Kernel, natural: &Loop) -> Option<usize> {
    let Exit::Branch(mut test, yes, _) = kernel[natural.header].exit else { return None };
    let mut stays = natural.contains(yes);
    while kernel[test].op == Op::Binary(Binary::Xor)
        && kernel.constant(kernel[test].args[1]) == Some(1)
    {
        (test, stays) = (kernel[test].args[0], !stays);
    }
    let Op::Compare(Compare::Less(sign)) = kernel[test].op else { return None };
    let counter = kernel
        .phis(natural.header)
        .find(|phi| kernel[test].args.contains(phi) && kernel[*phi].args.len() == 2)?;
    let (back, width) = (kernel.edge_index(natural.latch, natural.header), kernel[counter].width);
    let (start, next) =
        (kernel.constant(kernel[counter].args[1 - back])?, &kernel[kernel[counter].args[back]]);
    let (Op::Binary(op), &[from, step]) = (next.op, &next.args[..]) else { return None };
    let step = kernel.constant(step).filter(|_| from == counter)?;
    let ends = |count: u64| {
        let side = |position: usize| {
            kernel
                .constant(kernel[test].args[position])
                .or((kernel[test].args[position] == counter).then_some(count))
        };
        side(0)
            .zip(side(1))
            .is_some_and(|(a, b)| (sign.read(a, width) < sign.read(b, width)) != stays)
    };
    let iterations = std::iter::successors(Some(start), |&count| op.apply(count, step, width))
        .take(MOST_ITERATIONS + 1)
        .position(ends)?;
    let size: usize = natural.blocks().map(|block| kernel[block].insts.len()).sum();
    (iterations * size <= MOST_INSTRUCTIONS).then_some(iterations + 1)
}

/// Copies each loop's first passes in front of it. Folding then removes the loop itself.
fn peel(kernel: &Kernel, loops: &[(&Loop, usize)]) -> Kernel {
    let mut b = Builder::new(kernel.clone());
    let variables: Vec<u32> = kernel.insts.iter().map(|inst| b.variable(inst.width)).collect();
    let around = |block: BlockId| loops.iter().find(|(natural, _)| natural.contains(block));
    let copies: Vec<Vec<BlockId>> = kernel
        .block_ids()
        .map(|block| (0..=around(block).map_or(0, |own| own.1)).map(|_| b.new_block()).collect())
        .collect();
    b.end(Exit::Jump(copies[0][0]), copies[0][0]);
    let read = |b: &mut Builder, value: Value| match kernel[value].op {
        op if op.is_leaf() => b.push(op, &[], kernel[value].width),
        _ => b.get(variables[value.index()]),
    };
    for block in kernel.block_ids() {
        for (pass, &copy) in copies[block.index()].iter().enumerate() {
            b.block = copy;
            for &value in &kernel[block].insts[kernel.phis(block).count()..] {
                let inst = &kernel[value];
                let args: Vec<Value> = inst.args.iter().map(|&arg| read(&mut b, arg)).collect();
                b.place = inst.place;
                let result = b.push(inst.op, &args, inst.width);
                b.set(variables[value.index()], result);
            }
            let edges = kernel[block].exit.map(|_| b.new_block());
            b.place = kernel[block].place;
            let exit = if let Exit::Branch(condition, yes, no) = edges {
                Exit::Branch(read(&mut b, condition), yes, no)
            } else {
                edges
            };
            b.end(exit, copy);
            for (edge, to) in edges.successors().into_iter().zip(kernel[block].exit.successors()) {
                b.block = edge;
                let moves: Vec<_> = kernel
                    .phis(to)
                    .map(|phi| (phi, read(&mut b, kernel[phi].args[kernel.edge_index(block, to)])))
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
    b.finish()
}
