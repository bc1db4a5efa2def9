//! Turning variables into values, for the JVM's locals and for the fields of dissolved objects.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Aliases, Body, Edge, Op, Value, Variable};

impl Body {
    /// Removes every `Get` and `Set`. Each variable must be set on all paths to where it is read.
    pub fn promote_variables(&mut self) {
        self.sort_blocks();
        let mut numbers: FxHashMap<Variable, usize> = FxHashMap::default();
        let mut types = Vec::new();
        for inst in self.insts() {
            if let Op::Get(variable) | Op::Set(variable) = inst.op {
                numbers.entry(variable).or_insert_with(|| {
                    types.push(variable.1);
                    types.len() - 1
                });
            }
        }
        let live = self.live_variables(&numbers);
        assert!(live[0].is_clear(), "a variable is read before it is set");
        let mut aliases = Aliases::new(self);
        let mut current = vec![Value(0); types.len()];
        for index in 0..self.blocks.len() {
            let mut block = std::mem::take(&mut self.blocks[index]);
            for variable in live[index].ones() {
                current[variable] = self.value(types[variable]);
                block.params.push(current[variable]);
            }
            let pass = |edge: &mut Edge, current: &[Value]| {
                edge.args.extend(live[edge.to].ones().map(|variable| current[variable]));
            };
            block.insts.retain_mut(|inst| {
                inst.catch.iter_mut().for_each(|edge| pass(edge, &current));
                match (&inst.op, inst.result) {
                    (Op::Get(variable), Some(to)) => aliases.set(to, current[numbers[variable]]),
                    (Op::Set(variable), _) => current[numbers[variable]] = inst.args[0],
                    _ => return true,
                }
                false
            });
            block.exit.edges_mut().iter_mut().for_each(|edge| pass(edge, &current));
            self.blocks[index] = block;
        }
        aliases.apply(self);
        self.remove_trivial_params();
    }

    fn live_variables(&self, numbers: &FxHashMap<Variable, usize>) -> Vec<FixedBitSet> {
        let none = FixedBitSet::with_capacity(numbers.len());
        let mut live_in = vec![none.clone(); self.blocks.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (index, block) in self.blocks.iter().enumerate().rev() {
                let mut live = none.clone();
                block.exit.edges().iter().for_each(|edge| live.union_with(&live_in[edge.to]));
                for inst in block.insts.iter().rev() {
                    match &inst.op {
                        Op::Get(variable) => live.insert(numbers[variable]),
                        Op::Set(variable) => live.remove(numbers[variable]),
                        _ => inst.catch.iter().for_each(|edge| live.union_with(&live_in[edge.to])),
                    }
                }
                changed |= live != live_in[index];
                live_in[index] = live;
            }
        }
        live_in
    }

    /// Removes the parameters that only ever receive one value.
    pub fn remove_trivial_params(&mut self) {
        let mut aliases = Aliases::new(self);
        let mut incoming: Vec<Vec<&Edge>> = vec![Vec::new(); self.blocks.len()];
        for edge in self.blocks.iter().flat_map(|block| block.edges()) {
            incoming[edge.to].push(edge);
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (block, edges) in self.blocks.iter().zip(&incoming) {
                for (position, &param) in block.params.iter().enumerate() {
                    let received = edges.iter().map(|edge| aliases.get(edge.args[position]));
                    let mut others = received.filter(|&value| value != param);
                    if aliases.get(param) == param
                        && let Some(first) = others.next()
                        && others.all(|value| value == first)
                    {
                        aliases.set(param, first);
                        changed = true;
                    }
                }
            }
        }
        self.retain_params(|param| aliases.get(param) == param);
        aliases.apply(self);
    }

    /// Removes parameters, but for the method's own, together with what edges pass to them.
    pub fn retain_params(&mut self, keep: impl Fn(Value) -> bool) {
        let kept: Vec<Vec<bool>> =
            self.blocks.iter().map(|b| b.params.iter().map(|&p| keep(p)).collect()).collect();
        for (index, block) in self.blocks.iter_mut().enumerate() {
            block.params.retain(|&param| index == 0 || keep(param));
            for edge in block.edges_mut() {
                let mut kept = kept[edge.to].iter();
                edge.args.retain(|_| kept.next() == Some(&true));
            }
        }
    }
}
