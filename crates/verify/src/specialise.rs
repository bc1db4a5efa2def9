//! Builds what is known of a launch into the kernel itself, so that the proof and the interpreter
//! both see it: fixed arguments, null and overlapping pointers, zeroed arrays and magic numbers.

use host::{Amount, Description, Pointer, Slot};
use kernel::*;

use crate::error::Error;
use rustc_hash::FxHashMap;

use crate::condition;
use crate::definitions::Definitions;
use crate::inputs::{Inputs, is_integer, sign_of};
use crate::magic::{Divider, Scaling};
use crate::options::Options;
use logic::{Role, Terms};

/// A kernel for one kind of launch.
pub struct Specialised {
    pub kernel: Kernel,
    pub options: Options,
    /// What it takes for granted, beyond the options' assumptions.
    pub stated: Vec<String>,
    /// The fixed arguments that steer it, such as `n = 33`.
    pub steering: Vec<String>,
}

/// What replaces parameters.
#[derive(Default)]
struct Known {
    bytes: FxHashMap<Slot, u8>,
    /// Pointers that are not null.
    valid: Vec<Slot>,
    /// Pointers that are another plus a distance.
    moved: FxHashMap<Slot, (Slot, i64)>,
    /// For those at a distance that is not constant, the parameters to add and to take away.
    shifted: FxHashMap<Slot, Vec<(Binary, u16)>>,
    definitions: Definitions,
    dividers: Vec<Divider>,
    zeroed: Vec<String>,
}

fn slot(region: &Region) -> Option<Slot> {
    if let Origin::Argument(parameter, at) = region.origin { Some((parameter, at)) } else { None }
}

/// Where the pointer of this name is, whether or not the kernel uses it.
fn pointer(kernel: &Kernel, name: &str) -> Option<Slot> {
    let name = condition::source_name(kernel, name);
    kernel.regions.iter().filter(|region| region.name == name).find_map(slot).or_else(|| {
        let named = |field: &Field| field.name == name && matches!(field.ty.kind, Kind::Pointer(_));
        kernel.fields().into_iter().find(named).map(|field| (field.parameter, field.offset))
    })
}

/// The pointer and the bytes in `src`, `src+4` or `src-4`.
pub fn address(kernel: &Kernel, text: &str) -> Option<(Slot, i64)> {
    let text = text.replace(' ', "");
    pointer(kernel, &text).zip(Some(0)).or_else(|| {
        let (name, distance) = text.split_at(text.rfind(['+', '-'])?);
        pointer(kernel, name)
            .zip(distance.parse::<i64>().ok().filter(|bytes| bytes.unsigned_abs() < 1 << 48))
    })
}

/// The pairs of pointer parameters that a precondition of every thread makes equal.
fn required_aliases(kernel: &Kernel) -> Vec<(String, String)> {
    let name = |value: Value| {
        let Op::Parameter(index, at) = kernel[value].op else { return None };
        Some(region_at(kernel, (index, at))?.name.clone())
    };
    let equated = |&value: &Value| {
        let test = &kernel
            [*kernel[value].args.first().filter(|_| kernel[value].op == Op::Assume(true))?];
        (test.op == Op::Compare(Compare::Equal))
            .then(|| name(test.args[0]).zip(name(test.args[1])))?
    };
    let next = |&block: &BlockId| match kernel[block].exit {
        Exit::Jump(next) if next > block => Some(next),
        _ => None,
    };
    let start = std::iter::successors(Some(BlockId(0)), next);
    start.flat_map(|block| &kernel[block].insts).filter_map(equated).collect()
}

pub fn specialise(kernel: &Kernel, options: &Options) -> Result<Specialised, Error> {
    let (mut options, mut known, mut stated) = (options.clone(), Known::default(), Vec::new());
    let launch = options.launch.clone().unwrap_or_default();
    let values = known.record(kernel, &launch);
    options.assumptions.splice(..0, (!values.is_empty()).then(|| values.join(" && ")));
    let has_facts = known.assume(kernel, &mut options)?;
    known.overlap(kernel, &launch, has_facts, &mut stated);
    options.aliases.extend(required_aliases(kernel));
    for (name, other) in &options.aliases {
        if let Some((from, to)) = address(kernel, name).zip(address(kernel, other)) {
            let [(from, behind), (to, ahead)] = [from, to].map(|(slot, bytes)| {
                let (slot, distance) = known.resolve(slot);
                (slot, distance.wrapping_add(bytes))
            });
            if from == to && behind != ahead {
                return Err(Error::Contradiction(Error::contradiction(&format!(
                    ": `{name}` cannot be `{other}`"
                ))));
            }
            known.moved.extend((from != to).then_some((from, (to, ahead.wrapping_sub(behind)))));
            stated.push(format!("`{name}` is `{other}`"));
        }
    }
    let steering = known.steering(kernel);
    let mut special = known.apply(kernel);
    // Facts about a pointer now apply to the array that it was merged into, if they mean the same.
    options.names.arrays =
        kernel.regions.iter().map(|region| (region.name.clone(), None)).collect();
    for region in &kernel.regions {
        let Some((to, distance)) = slot(region).map(|from| known.resolve(from)) else { continue };
        let kind = |region: &Region| (region.element().bytes, sign_of(region.element()));
        let target =
            region_at(&special, to).filter(|target| distance == 0 && kind(target) == kind(region));
        let Some(target) = target.map(|target| target.name.clone()) else { continue };
        if known.zeroed.contains(&region.name) {
            known.zeroed.push(target.clone());
        }
        options.names.arrays.insert(region.name.clone(), Some(target));
    }
    // What is said of an array says nothing of those that lie beyond it, so it is dropped.
    let shifted = known.moved.keys().map(|&from| known.resolve(from)).filter(|moved| moved.1 != 0);
    for target in shifted.filter_map(|moved| region_at(&special, moved.0)).collect::<Vec<_>>() {
        known.zeroed.retain(|name| *name != target.name);
        let merged = options.names.arrays.values_mut().flatten();
        merged.filter(|name| **name == target.name).for_each(String::clear);
    }
    for region in &mut special.regions {
        if known.zeroed.contains(&region.name) {
            region.initial = Some([].into());
        } else if region.space == Space::Shared && matches!(region.origin, Origin::Symbol(_)) {
            region.bytes = region.bytes.or(options.shared_bytes);
        } else if let (Origin::Parameter(index), Some(size)) = (&region.origin, region.bytes) {
            let bytes = (0..size as u32).map(|at| known.bytes.get(&(*index, at)).copied());
            region.initial = bytes.collect();
        }
    }
    Ok(Specialised { kernel: special, options, stated, steering })
}

fn region_at(kernel: &Kernel, wanted: Slot) -> Option<&Region> {
    kernel.regions.iter().find(|region| slot(region) == Some(wanted))
}

/// The arrays for which an integer from global memory gives an index, or is compared with one, and
/// the arrays that hold those integers. A mask does neither.
fn indexed_by_data(kernel: &Kernel) -> Vec<Origin> {
    let is_index = |value: Value| match kernel[value].op {
        Op::Special(_) => true,
        op => op == Op::Phi && kernel[value].width > 1,
    };
    let indices = Influence::new(kernel, is_index, |value| kernel[value].op.access().is_none());
    let has_integers = |&&region: &&RegionId| {
        kernel[region].space == Space::Global
            && !matches!(kernel[region].element().kind, Kind::Float)
    };
    let mut found = Vec::new();
    for region in (0..kernel.regions.len() as u32).map(RegionId) {
        let mut accesses: Vec<Value> = kernel.values().collect();
        accesses.retain(|&value| {
            kernel[value].op.access().is_some() && kernel.targets(value).contains(&region)
        });
        let operands = accesses.iter().flat_map(|&access| {
            kernel[access].args.iter().copied().take(kernel[access].op.effects().steering_operands)
        });
        let bounds = kernel.guards(&accesses).into_iter().filter(|&test| indices.feeds(test));
        let used = kernel.slice(operands.chain(bounds));
        let reads = kernel
            .values()
            .filter(|&value| used[value.index()] && kernel[value].op.effects().reads);
        for &source in reads.flat_map(|read| kernel.targets(read)).filter(has_integers) {
            found.extend([source, region]);
        }
    }
    found.sort_unstable();
    found.dedup();
    found.into_iter().map(|region| kernel[region].origin.clone()).collect()
}

impl Known {
    fn set(&mut self, (parameter, offset): Slot, bytes: u64, value: i128) {
        let bytes = (offset..).zip(value.to_le_bytes()).take(bytes as usize);
        self.bytes.extend(bytes.map(|(at, byte)| ((parameter, at), byte)));
    }

    fn bits(&self, (parameter, offset): Slot, bytes: u32) -> Option<u64> {
        let byte = |at| self.bytes.get(&(parameter, at)).map(|&byte| u64::from(byte));
        (bytes > 0).then_some(())?;
        (offset..offset + bytes).rev().try_fold(0, |high, at| Some(high << 8 | byte(at)?))
    }

    fn resolve(&self, mut slot: Slot) -> (Slot, i64) {
        let mut distance = 0i64;
        while let Some(&(next, step)) = self.moved.get(&slot) {
            (slot, distance) = (next, distance.wrapping_add(step));
        }
        (slot, distance)
    }

    /// Takes a launch's constant bytes. Returns its integers as assumptions.
    fn record(&mut self, kernel: &Kernel, launch: &Description) -> Vec<String> {
        for (parameter, bytes) in (0..).zip(&launch.bytes) {
            self.bytes.extend(
                (0..).zip(bytes).filter_map(|(at, byte)| Some(((parameter, at), (*byte)?))),
            );
        }
        self.valid.extend(
            launch.pointers.iter().filter(|pointer| pointer.valid).map(|pointer| pointer.slot),
        );
        // An address that the recorder did not know as one, such as the host's, is any address.
        let pointers: Vec<Slot> = kernel.regions.iter().filter_map(slot).collect();
        for &(parameter, offset) in &pointers {
            if self.bits((parameter, offset), 8) != Some(0) {
                (offset..offset + 8).for_each(|at| _ = self.bytes.remove(&(parameter, at)));
            }
        }
        let mut terms = Terms::new();
        let inputs = Inputs::new(kernel, &Options::default(), &mut terms);
        let value = |field: &Field| {
            let bits = self.bits((field.parameter, field.offset), field.ty.bytes as u32)?;
            let value = sign_of(&field.ty).read(bits, field.ty.bytes as u8 * 8);
            // The unused members of a struct may hold anything.
            let valid = !matches!(field.ty.kind, Kind::Bool) || bits < 2;
            (is_integer(&field.ty) && valid).then(|| format!("{} == {value}", field.name))
        };
        let spelt = |field: &&Field| condition::is_name(&field.name);
        let mut values = Vec::new();
        for field in inputs.arguments.iter().map(|known| &known.field).filter(spelt) {
            let unique = inputs
                .arguments
                .iter()
                .filter(|argument| argument.field.name == field.name)
                .count()
                == 1;
            values.extend(value(field).filter(|_| unique));
        }
        values
    }

    /// Takes what the assumptions fix. Returns whether they speak of what arrays behind pointers hold.
    fn assume(&mut self, kernel: &Kernel, options: &mut Options) -> Result<bool, Error> {
        let mut terms = Terms::new();
        let mut inputs = Inputs::new(kernel, options, &mut terms);
        let mut formulas = vec![inputs.assumed];
        for text in options.assumptions.iter().chain(&options.conventions) {
            formulas.push(condition::parse(text, &mut inputs, &mut terms)?);
        }
        self.dividers = std::mem::take(&mut inputs.dividers);
        self.zeroed = inputs.zeroed.iter().map(|&region| kernel[region].name.clone()).collect();
        let all = terms.and(&formulas);
        // A chain of equations gives up one link in each round. The proof reports a contradiction.
        let possible = (0..6).all(|_| terms.assume(all));
        for argument in inputs.arguments.iter().filter(|_| possible) {
            let Field { parameter, offset, ref ty, .. } = argument.field;
            let pointer = matches!(terms.role(argument.term), Some(Role::Base(_)));
            let fixed = terms.range(argument.term).single();
            if let Some(value) = fixed.filter(|&value| !pointer || value == 0) {
                self.set((parameter, offset), ty.bytes, value);
            }
        }
        for (sizes, fixed) in [(inputs.block, &mut options.block), (inputs.grid, &mut options.grid)]
        {
            let values = sizes.map(|size| terms.range(size).single().map(|size| size as u32));
            if possible
                && (0..3)
                    .any(|axis| values[axis].is_some() && terms.constant(sizes[axis]).is_none())
            {
                *fixed = Some(values);
            }
        }
        if options.launch.is_some() && possible {
            self.definitions = Definitions::of(all, &inputs, &mut terms);
        }
        inputs.assumed = all;
        Ok(inputs.described(&terms).iter().any(|&region| slot(&kernel[region]).is_some()))
    }

    /// Places each pointer of a launch relative to a written one of its allocation.
    fn overlap(
        &mut self,
        kernel: &Kernel,
        Description { pointers, arrays, .. }: &Description,
        has_facts: bool,
        stated: &mut Vec<String>,
    ) {
        let written = kernel.written();
        let mut placed: Vec<(bool, &Region, Slot, &Pointer)> = Vec::new();
        for (region, &written) in kernel.regions.iter().zip(&written) {
            let Some(from) = slot(region) else { continue };
            let pointer = pointers.iter().find(|pointer| pointer.slot == from);
            placed.extend(pointer.map(|pointer| (written, region, from, pointer)));
        }
        placed.sort_by_key(|entry| !entry.0);
        // Programs cut many arrays from one allocation. An index that is loaded could reach any of
        // them, so there the arrays are taken to be separate unless they start together.
        let is_shared = |entry: &(bool, &Region, Slot, &Pointer)| {
            placed
                .iter()
                .any(|other| other.2 != entry.2 && other.3.allocation == entry.3.allocation)
        };
        let loose = if placed.iter().any(is_shared) { indexed_by_data(kernel) } else { Vec::new() };
        let is_exact =
            |region: &Region| !arrays.is_empty() || !has_facts && !loose.contains(&region.origin);
        for (index, &(_, region, from, pointer)) in placed.iter().enumerate() {
            let anchor = placed[..index].iter().find(|(written, anchor, _, other)| {
                *written
                    && other.allocation == pointer.allocation
                    && (is_exact(region) && is_exact(anchor) || other.offset == pointer.offset)
            });
            let Some(&(_, target, to, other)) = anchor else { continue };
            let (mut distance, mut inputs) = (0i64, Vec::new());
            for (op, offset) in [(Binary::Add, pointer.offset), (Binary::Sub, other.offset)] {
                match offset {
                    _ if pointer.offset == other.offset => {}
                    Amount::Constant(bytes) if op == Binary::Add => distance = bytes,
                    Amount::Constant(bytes) => distance = distance.wrapping_sub(bytes),
                    Amount::Input(parameter) => inputs.push((op, parameter as u16)),
                }
            }
            self.moved.insert(from, (to, distance));
            if !inputs.is_empty() {
                self.shifted.insert(from, inputs);
                stated
                    .push(format!("`{}` and `{}` are in one allocation", region.name, target.name));
                continue;
            }
            stated.push(match distance {
                0 => format!("`{}` is `{}`", region.name, target.name),
                _ => format!("`{}` starts {distance} bytes from `{}`", region.name, target.name),
            });
        }
    }

    fn constant(&self, kernel: &Kernel, value: Value) -> Option<u64> {
        match kernel[value].op {
            Op::Parameter(index, offset) => {
                self.bits((index, offset), u32::from(kernel[value].width / 8))
            }
            _ => kernel.constant(value),
        }
    }

    fn steering(&self, kernel: &Kernel) -> Vec<String> {
        if self.bytes.is_empty() {
            return Vec::new();
        }
        let steering = kernel.steering();
        let leaves = kernel[BlockId(0)].insts.iter().filter(|leaf| steering[leaf.index()]);
        let read: Vec<Op> = leaves.map(|&leaf| kernel[leaf].op).collect();
        let show = |field: Field| {
            (is_integer(&field.ty) && read.contains(&Op::Parameter(field.parameter, field.offset)))
                .then_some(())?;
            let bits = self.bits((field.parameter, field.offset), field.ty.bytes as u32)?;
            Some(format!(
                "{} = {}",
                field.name,
                sign_of(&field.ty).read(bits, field.ty.bytes as u8 * 8)
            ))
        };
        kernel.fields().into_iter().filter_map(show).collect()
    }

    fn apply(&self, kernel: &Kernel) -> Kernel {
        let exact = |value: Value, scaling: &Scaling| {
            scaling.exact(kernel[value].width, |operand| self.constant(kernel, operand))
        };
        let divides = |value| {
            Scaling::of(kernel, value).is_some_and(|scaling| exact(value, &scaling).is_some())
        };
        let nothing = self.bytes.is_empty()
            && self.valid.is_empty()
            && self.moved.is_empty()
            && self.definitions.is_empty()
            && self.dividers.is_empty();
        if nothing && !kernel.values().any(divides) {
            return kernel.clone();
        }
        let fields = kernel.fields();
        let divisor = |scaling: &Scaling| {
            let [multiplier, shift] = scaling.parameters(kernel, &fields)?;
            let divider = self
                .dividers
                .iter()
                .find(|known| known.multiplier == multiplier.name && known.shift == shift.name)?;
            fields.iter().find(|field| field.name == divider.divisor)
        };
        let parameter = |b: &mut Builder, source: Slot, width: u8| {
            let (to, distance) = if width == 64 { self.resolve(source) } else { (source, 0) };
            let value = match self.bits(to, u32::from(width / 8)) {
                Some(bits) => b.constant(bits, width),
                None => self.definitions.parameter(b, to, width),
            };
            let inputs = self.shifted.get(&source).filter(|_| width == 64).into_iter().flatten();
            let value = inputs.fold(value, |value, &(op, index)| {
                let offset = b.push(Op::Parameter(index, 0), &[], 64);
                b.binary(op, value, offset)
            });
            b.with(Binary::Add, value, distance as u64)
        };
        kernel.rewritten(&|b, value, read| {
            let Inst { op, ref args, width, .. } = kernel[value];
            match op {
                Op::Parameter(index, offset) => return Some(parameter(b, (index, offset), width)),
                Op::Compare(Compare::Equal)
                    if kernel.constant(args[1]) == Some(0) && kernel[args[0]].width == 64 =>
                {
                    let valid = |candidate: &Slot| {
                        kernel[args[0]].op == Op::Parameter(candidate.0, candidate.1)
                            && region_at(kernel, *candidate).is_some()
                    };
                    return self.valid.iter().any(valid).then(|| b.constant(0, 1));
                }
                _ => {}
            }
            let scaling = Scaling::of(kernel, value)?;
            let (by, limit) = match exact(value, &scaling) {
                Some((by, limit)) => (b.constant(by, width), Some(limit)),
                None => {
                    let field = divisor(&scaling)?;
                    (parameter(b, (field.parameter, field.offset), width), None)
                }
            };
            let (dividend, end) =
                (read(b, scaling.dividend), b.constant(limit.unwrap_or(mask(width)), width));
            let small = match limit {
                Some(_) => b.compare(Compare::Less(Sign::Unsigned), dividend, end),
                None => b.compare(Compare::Less(Sign::Signed), end, dividend),
            };
            let quotient = b.binary(Binary::Div(Sign::Unsigned), dividend, by);
            if limit.is_some() {
                let args: Vec<Value> = args.iter().map(|&arg| read(b, arg)).collect();
                let beyond = b.push(op, &args, width);
                return Some(b.select(small, quotient, beyond));
            }
            // A branch, since the interpreter stops at a value that it does not know.
            let (result, large) = (b.variable(width), b.not(small));
            b.set(result, quotient);
            b.when(large, |b| {
                let beyond = b.pure("quotient.beyond", &[dividend, by], width);
                b.set(result, beyond);
            });
            Some(b.get(result))
        })
    }
}
