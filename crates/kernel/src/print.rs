//! A kernel as text.

use std::fmt::{Display, Formatter, Result};

use crate::*;

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "b{}", self.0)
    }
}

impl Display for Special {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (name, axis) = match *self {
            Special::Thread(axis) => ("threadIdx", axis),
            Special::BlockSize(axis) => ("blockDim", axis),
            Special::Block(axis) => ("blockIdx", axis),
            Special::GridSize(axis) => ("gridDim", axis),
            Special::GlobalOffset(axis) => ("globalOffset", axis),
            Special::Dimensions => return f.write_str("workDim"),
            Special::Lane => return f.write_str("lane"),
        };
        write!(f, "{name}.{}", AXES[axis as usize])
    }
}

impl Kernel {
    /// One instruction, such as `v3:32 = add v1 v2`.
    pub fn show(&self, value: Value) -> String {
        let inst = &self[value];
        let regions = || {
            let names = self.targets(value).iter().map(|&region| self[region].name.as_str());
            names.collect::<Vec<_>>().join("|")
        };
        let lower = |text: String| text.to_lowercase();
        let op = match inst.op {
            Op::Const(bits) => format!("const {bits}"),
            Op::Parameter(index, 0) => {
                format!("parameter {}", self.parameters[index as usize].name)
            }
            Op::Parameter(index, at) => {
                format!("parameter {}+{at}", self.parameters[index as usize].name)
            }
            Op::Special(special) => special.to_string(),
            Op::Address(region) => format!("address {}", self[region].name),
            Op::Binary(op) => lower(format!("{op:?}")),
            Op::Compare(op) => lower(format!("{op:?}")),
            Op::Pure(function) => self[function].opcode.clone(),
            Op::Arbitrary(_, name) | Op::Fence(Fence { opcode: name, .. }) => self[name].to_owned(),
            Op::Opaque(name) => format!("opaque \"{}\"", &self[name]),
            Op::Lanes(Collective::Reduce(function)) => format!("lanes.{}", self[function].opcode),
            Op::Lanes(collective) => lower(format!("lanes.{collective:?}")),
            Op::Span(access, transfer) => {
                lower(format!("{transfer:?}.{:?} ", access.strength)) + &regions()
            }
            Op::Shuffle(_) => "shuffle".to_owned(),
            Op::Signal(signal) => lower(format!("{signal:?}")),
            Op::Barrier(Fences::GRID, None) => "barrier.grid".to_owned(),
            Op::Load(_) => format!("load {}", regions()),
            Op::Store(_) => format!("store {}", regions()),
            Op::Atomic(_, update) => {
                format!("atomic.{} {}", self[update.function].opcode, regions())
            }
            Op::Barrier(Fences::ALL, None) => "barrier".to_owned(),
            op => lower(format!("{op:?}")),
        };
        let args: String = inst.args.iter().map(|arg| format!(" {arg}")).collect();
        match inst.width {
            0 => format!("{op}{args}"),
            width => format!("{value}:{width} = {op}{args}"),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "kernel {}", self.name)?;
        for region in &self.regions {
            let size = region.bytes.map_or(String::new(), |bytes| format!(", {bytes} bytes"));
            writeln!(f, "region {}: {:?}{size}", region.name, region.space)?;
        }
        for id in self.block_ids() {
            let from: String = self[id].predecessors.iter().map(|b| format!(" {b}")).collect();
            writeln!(f, "{id}:{}{from}", if from.is_empty() { "" } else { " from" })?;
            for &value in &self[id].insts {
                match self.places.locate(self[value].place).line {
                    0 => writeln!(f, "    {}", self.show(value))?,
                    line => writeln!(f, "    {} ; line {line}", self.show(value))?,
                }
            }
            match self[id].exit {
                Exit::Return => writeln!(f, "    return")?,
                Exit::Jump(next) => writeln!(f, "    jump {next}")?,
                Exit::Branch(condition, yes, no) => {
                    writeln!(f, "    branch {condition} {yes} {no}")?
                }
            }
        }
        Ok(())
    }
}
