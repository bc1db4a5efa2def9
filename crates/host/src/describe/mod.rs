//! What a launch means for one kernel's parameters.

mod cases;
mod choices;
mod inputs;
mod spell;
mod writer;

use inputs::{drop_idle, find_sizes, inputs, is_onto, provenance};
use kernel::{AXES, Binary, Field, Inst, Kernel, Kind, Op, Origin, Sign, Space};
use record::{MAP_BYTES, TensorBox};
use rustc_hash::{FxHashMap, FxHashSet};
use spell::Speller;
use writer::Writer;

use crate::launch::{BOX_AT, Launch, Shape, bearing_on};
use crate::value::{Node, Provenance, Value, Values};
use crate::{Amount, Description, Pointer, Slot, stable_name};

/// No property of a card that sizes a launch is larger.
const LARGEST_PROPERTY: i64 = 1 << 20;

/// A size of the launch, or an integer of the kernel's, with the word that the host gives it.
struct Definition {
    name: String,
    sign: Sign,
    value: Value,
}

/// A pointer argument, taken apart.
struct Address {
    slot: Slot,
    name: String,
    base: Value,
    offset: Value,
    remaining: Option<Value>,
    valid: bool,
}

/// The words of the parameters that can change which accesses a kernel makes, or what it divides by.
pub fn steering(kernel: &Kernel) -> impl Fn(&Field) -> bool {
    let divides = |inst: &&Inst| matches!(inst.op, Op::Binary(Binary::Div(_) | Binary::Rem(_)));
    let divisors = kernel.slice(kernel.insts.iter().filter(divides).map(|inst| inst.args[1]));
    let steering = kernel.steering();
    let steers = || kernel.values().filter(|at| steering[at.index()] || divisors[at.index()]);
    let word = |value: kernel::Value| match kernel[value].op {
        Op::Parameter(index, at) => Some((index, at, at + u32::from(kernel[value].width / 8))),
        _ => None,
    };
    let read: Vec<_> = steers().filter_map(word).collect();
    let loads = steers().filter(|&value| kernel[value].op.access().is_some());
    let whole: Vec<Origin> = loads
        .flat_map(|load| kernel.targets(load))
        .map(|&region| kernel[region].origin.clone())
        .collect();
    move |field| {
        let end = field.offset + field.ty.bytes as u32;
        whole.contains(&Origin::Parameter(field.parameter))
            || read
                .iter()
                .any(|word| word.0 == field.parameter && word.1 < end && field.offset < word.2)
    }
}

fn sign_of(field: &Field) -> Option<Sign> {
    match field.ty.kind {
        Kind::Signed => Some(Sign::Signed),
        Kind::Unsigned | Kind::Bool => Some(Sign::Unsigned),
        _ => None,
    }
}

impl Launch {
    /// Its line, as `file:line`.
    pub fn place(&self) -> Option<String> {
        let location = self.location.as_ref()?;
        let (path, here) =
            (std::path::Path::new(&*location.file), std::env::current_dir().unwrap_or_default());
        Some(format!("{}:{}", path.strip_prefix(here).unwrap_or(path).display(), location.line))
    }

    /// The launch of this kernel, case by case.
    pub fn describe(
        &self,
        kernel: &Kernel,
        conventions: bool,
        is_fixed: &dyn Fn(&str) -> bool,
    ) -> Vec<Description> {
        if self.shape.is_none() {
            let cause = "the kernel's address goes to host code that was not followed".to_owned();
            return vec![Description::unread(self.place(), cause)];
        }
        let mut values = Values::from_nodes(self.nodes.clone());
        let simpler = choices::simplify(self, &mut values);
        let cases: Vec<Launch> =
            simpler.iter().flat_map(|launch| cases::split(launch, kernel, &mut values)).collect();
        let cases: Vec<Launch> =
            cases.iter().map(|case| choices::without_large_choices(case, &mut values)).collect();
        let mut describe = |case: &Launch, conventions: bool| {
            let mut describer = Describer {
                launch: case,
                kernel,
                values: &mut values,
                description: Description::default(),
                definitions: Vec::new(),
                addresses: Vec::new(),
            };
            describer.arguments();
            describer.variables(is_fixed);
            Some(describer.finish(case.shape?, self.conditions.len(), conventions))
        };
        let describe = |case: Launch| {
            let mut description = describe(&case, conventions)?;
            if !description.conventions.is_empty() {
                description.without_conventions = describe(&case, false).map(Box::new);
            }
            Some(description)
        };
        cases.into_iter().filter_map(describe).collect()
    }
}

struct Describer<'d> {
    launch: &'d Launch,
    kernel: &'d Kernel,
    values: &'d mut Values,
    description: Description,
    definitions: Vec<Definition>,
    addresses: Vec<Address>,
}

impl Describer<'_> {
    fn arguments(&mut self) {
        let (kernel, matters, fields) = (self.kernel, steering(self.kernel), self.kernel.fields());
        self.description.bytes = kernel
            .parameters
            .iter()
            .map(|parameter| vec![None; parameter.bytes.min(1 << 15) as usize])
            .collect();
        for field in
            fields.iter().filter(|field| (1..=8).contains(&field.ty.bytes) && matters(field))
        {
            let Some(argument) = self.launch.arguments.get(usize::from(field.parameter)) else {
                self.description.uncertain.push(field.name.clone());
                continue;
            };
            let value = argument.word(field.offset.into(), field.ty.bytes as u8, self.values);
            let is_named = field.name.chars().all(|c| c.is_alphanumeric() || "_.[]".contains(c))
                && fields.iter().filter(|other| other.name == field.name).count() == 1;
            if let Some(bits) = self.values.bits(value) {
                let bytes = self.description.bytes[usize::from(field.parameter)]
                    .iter_mut()
                    .skip(field.offset as usize);
                bytes
                    .zip(bits.to_le_bytes())
                    .take(field.ty.bytes as usize)
                    .for_each(|(known, byte)| *known = Some(byte));
            } else if let Some(sign) = sign_of(field).filter(|_| is_named) {
                self.definitions.push(Definition { name: field.name.clone(), sign, value });
            } else if !matches!(field.ty.kind, Kind::Pointer(_) | Kind::Float) {
                self.description.uncertain.push(field.name.clone());
            }
        }
        for region in &kernel.regions {
            let Origin::Argument(parameter, at) = region.origin else { continue };
            let Some(argument) = self.launch.arguments.get(usize::from(parameter)) else {
                continue;
            };
            let address = argument.word(at.into(), 8, self.values);
            self.address((parameter, at), &region.name, address);
        }
        for (parameter, argument) in (0..).zip(&self.launch.arguments).take(kernel.parameters.len())
        {
            for piece in argument
                .pieces
                .iter()
                .filter(|piece| piece.at < kernel.parameters[usize::from(parameter)].bytes as i64)
            {
                let found = self
                    .values
                    .origin(piece.value)
                    .and_then(|origin| origin.tensor_box.clone())
                    .filter(|_| piece.bytes == MAP_BYTES as i64 - BOX_AT);
                self.description.boxes.extend(found.map(|(element, extents)| TensorBox {
                    parameter,
                    at: (piece.at - BOX_AT) as u32,
                    extents,
                    element,
                }));
            }
        }
    }

    fn address(&mut self, slot: Slot, name: &str, mut address: Value) {
        // An optional pointer is null on some paths.
        let mut valid = true;
        while let Node::Select(_, yes, no) = self.values[address]
            && let Some(null) = [yes, no].iter().position(|&arm| self.values.bits(arm) == Some(0))
        {
            (address, valid) = ([no, yes][null], false);
        }
        let Some(base) = self.values.base(address) else { return };
        let offset = self.values.offset(address, base);
        let allocation = self.launch.allocations.iter().find(|allocation| allocation.0 == base);
        if let Some((_, _, Some((element, extents)))) =
            allocation.filter(|_| self.values.bits(offset) == Some(0))
        {
            let (parameter, at) = slot;
            self.description.boxes.push(TensorBox {
                parameter,
                at,
                extents: extents.clone(),
                element: *element,
            });
        }
        let remaining =
            allocation.map(|allocation| self.values.binary(Binary::Sub, allocation.1, offset));
        let valid = valid && self.values.is_object(base);
        self.addresses.push(Address {
            slot,
            name: name.to_owned(),
            base,
            offset,
            remaining,
            valid,
        });
    }

    /// The integers that the host has put in the device's variables.
    fn variables(&mut self, is_fixed: &dyn Fn(&str) -> bool) {
        for region in &self.kernel.regions {
            let Origin::Symbol(symbol) = &region.origin else { continue };
            let Some((_, contents)) =
                self.launch.variables.iter().find(|variable| variable.0 == stable_name(symbol))
            else {
                continue;
            };
            let field =
                Field { name: region.name.clone(), parameter: 0, offset: 0, ty: region.ty.clone() };
            let is_unique = self.kernel.fields().iter().all(|field| field.name != region.name);
            match sign_of(&field).filter(|_| {
                is_unique && region.bytes == Some(field.ty.bytes) && field.ty.bytes <= 8
            }) {
                Some(sign) if is_fixed(symbol) => {
                    let value = contents.word(0, field.ty.bytes as u8, self.values);
                    self.definitions.push(Definition { name: field.name, sign, value });
                }
                _ => self.description.uncertain.push(field.name),
            }
        }
    }

    /// Puts an input in place of each argument that can be anything, and that is all that the launch
    /// sees of what it is made from. The facts then name the parameter.
    fn abstract_arguments(&mut self, mut shape: Shape, conditions: &mut [Value]) -> Shape {
        for at in 0..self.definitions.len() {
            let (value, values) = (self.definitions[at].value, &mut *self.values);
            if matches!(values[value], Node::Input(..)) || !is_onto(values, value, &|_| true) {
                continue;
            }
            let sizes = shape.grid.iter_mut().chain(&mut shape.block).chain([&mut shape.shared]);
            let amounts = self
                .addresses
                .iter_mut()
                .flat_map(|address| address.remaining.iter_mut().chain([&mut address.offset]));
            let given = self.definitions.iter_mut().map(|definition| &mut definition.value);
            let places: Vec<&mut Value> =
                sizes.chain(amounts).chain(given).chain(conditions.iter_mut()).collect();
            let (roots, parts): (Vec<Value>, _) =
                (places.iter().map(|place| **place).collect(), inputs(values, value));
            let worst = parts
                .iter()
                .map(|&part| provenance(values, part))
                .max()
                .unwrap_or(Provenance::Lost);
            let run = values
                .unknown(if parts.len() > 1 { worst.max(Provenance::Opaque) } else { worst }, None);
            let input = values.word(run, 0, values.width(value).div_ceil(8));
            let new = values.substitute(&roots, &[(value, input)]);
            let others = values.closure(roots.iter().map(|root| new[root]));
            let is_alone = |input: &Value| {
                !others.contains(input)
                    && values
                        .origin(*input)
                        .is_some_and(|origin| origin.range.is_none() && !origin.is_power)
            };
            if is_onto(values, value, &is_alone) {
                places.into_iter().for_each(|place| *place = new[place]);
            }
        }
        shape
    }

    /// The conditions from `chosen` on are the choices that make this case of the launch.
    fn finish(mut self, shape: Shape, chosen: usize, conventions: bool) -> Description {
        let mut conditions = self.launch.conditions.clone();
        let (shape, mut extents) = (self.abstract_arguments(shape, &mut conditions), Vec::new());
        for (stem, sizes, fixed) in [
            ("gridDim", shape.grid, &mut self.description.grid),
            ("blockDim", shape.block, &mut self.description.block),
        ] {
            *fixed = sizes.map(|size| Some(self.values.bits(size)? as u32));
            for (axis, value) in
                AXES.iter().zip(sizes).filter(|pair| self.values.bits(pair.1).is_none())
            {
                self.definitions.push(Definition {
                    name: format!("{stem}.{axis}"),
                    sign: Sign::Unsigned,
                    value,
                });
                extents.push(value);
            }
        }
        let cluster = shape
            .cluster
            .unwrap_or([self.values.constant(1, 32); 3])
            .map(|size| self.values.bits(size));
        self.description.cluster = cluster
            .iter()
            .all(Option::is_some)
            .then(|| cluster.map(|size| size.unwrap_or(1) as u32));
        let is_dynamic =
            |region: &kernel::Region| region.space == Space::Shared && region.bytes.is_none();
        let shared = self.kernel.regions.iter().any(is_dynamic).then_some(shape.shared);
        let is_placed = |address: &&Address| {
            address.remaining.is_some()
                || self
                    .addresses
                    .iter()
                    .any(|other| other.base == address.base && other.slot != address.slot)
        };
        let placed: Vec<&Address> = self.addresses.iter().filter(is_placed).collect();
        let amounts = placed
            .iter()
            .flat_map(|address| address.remaining.into_iter().chain([address.offset]))
            .chain(shared);
        let mut roots: Vec<Value> =
            self.definitions.iter().map(|definition| definition.value).chain(amounts).collect();
        let pointers: Vec<Value> = self.addresses.iter().map(|address| address.base).collect();
        let mut conditions = bearing_on(
            self.values,
            &[&roots[..], &pointers, &conditions[chosen..]].concat(),
            &conditions,
        );
        drop_idle(self.values, &mut conditions, &[&roots[..], &pointers].concat());
        roots.extend(&conditions);

        let (values, names) = (&*self.values, self.launch.names.iter().cloned().collect());
        let unseen = |roots: &[Value]| -> FxHashSet<Value> {
            let all = roots.iter().flat_map(|&root| inputs(values, root));
            // Neither a loop's count nor a property of the card knows of an allocation.
            let is_blind = |input| {
                values.origin(input).is_some_and(|origin| {
                    let is_property = origin.provenance == Provenance::Opaque
                        && origin.range.is_some_and(|range| range.1 <= LARGEST_PROPERTY);
                    origin.is_count || is_property
                })
            };
            all.filter(|&input| provenance(values, input) != Provenance::Free && !is_blind(input))
                .collect()
        };
        let given: Vec<Value> =
            self.definitions.iter().map(|definition| definition.value).collect();
        let (in_sizes, in_launch) = (unseen(&extents), unseen(&given));
        let is_loose = |bytes: Value| {
            let in_bytes = unseen(&[bytes]);
            let is_apart = in_bytes.is_disjoint(&in_launch)
                && in_launch.iter().any(|&input| provenance(values, input) == Provenance::Lost);
            !in_bytes.is_subset(&in_launch) || !in_sizes.is_subset(&in_bytes) || is_apart
        };
        let mut launch_sizes = FxHashSet::default();
        extents.iter().for_each(|&extent| find_sizes(values, extent, &[], &mut launch_sizes));
        let mut sizes = launch_sizes.clone();
        let lengths = self
            .launch
            .allocations
            .iter()
            .filter(|allocation| pointers.contains(&allocation.0))
            .map(|allocation| allocation.1);
        lengths.chain(shared).for_each(|length| find_sizes(values, length, &[], &mut sizes));
        let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
        roots
            .iter()
            .flat_map(|&root| inputs(values, root))
            .for_each(|input| *uses.entry(input).or_default() += 1);
        let speller = Speller {
            values,
            names: &names,
            is_conventional: conventions,
            sizes: if conventions { sizes } else { FxHashSet::default() },
            parameters: FxHashMap::default(),
            pointers: self
                .addresses
                .iter()
                .filter(|address| values.bits(address.offset) == Some(0))
                .map(|address| (address.base, address.name.clone()))
                .collect(),
            taken: self.kernel.fields().into_iter().map(|field| field.name).collect(),
            inputs: Vec::new(),
            meanings: Vec::new(),
            facts: Vec::new(),
            conventions: Vec::new(),
            known: FxHashMap::default(),
        };
        let mut writer = Writer {
            speller,
            uses,
            launch_sizes,
            doubted: FxHashSet::default(),
            multiples: Vec::new(),
            amounts: FxHashMap::default(),
            is_inexact: false,
            description: self.description,
        };
        writer.write(&self.definitions, &conditions);
        writer.description.shared =
            shared.and_then(|bytes| writer.amount(bytes, "shared", Sign::Unsigned));
        for address in &self.addresses {
            let is_placed = placed.iter().any(|other| other.slot == address.slot);
            let allocation = pointers.iter().position(|&base| base == address.base).unwrap_or(0);
            let offset = if is_placed {
                writer.amount(address.offset, &format!("{}.offset", address.name), Sign::Signed)
            } else {
                None
            };
            let remaining = address.remaining.and_then(|bytes| {
                writer.amount(bytes, &format!("{}.bytes", address.name), Sign::Signed)
            });
            let offset = offset.unwrap_or(Amount::Constant(0));
            writer.description.pointers.push(Pointer {
                slot: address.slot,
                allocation,
                offset,
                remaining,
                is_loose: writer.is_inexact || address.remaining.is_some_and(is_loose),
                valid: address.valid,
            });
        }
        Description { place: self.launch.place(), is_dead: self.launch.is_dead, ..writer.finish() }
    }
}
