//! What a launch means for one kernel's parameters.

mod cases;
mod parsed;
mod spell;

use kernel::{AXES, Binary, Field, Kernel, Kind, Op, Origin, Sign, Space};
use record::{MAP_BYTES, TensorBox};
use rustc_hash::{FxHashMap, FxHashSet};
use spell::Speller;

use crate::launch::{BOX_AT, Launch, Shape, bearing_on};
use crate::value::{Node, Provenance, Value, Values};
use crate::{Amount, Description, Outside, Pointer, Slot, stable_name};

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

/// The words of the parameters that can change which accesses a kernel makes.
pub fn steering(kernel: &Kernel) -> impl Fn(&Field) -> bool {
    let steering = kernel.steering();
    let steers = || kernel.values().filter(|value| steering[value.index()]);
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
        let simpler = parsed::simplify(self, &mut values);
        let cases: Vec<Launch> =
            simpler.iter().flat_map(|launch| cases::split(launch, kernel, &mut values)).collect();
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
            let is_count = |input| values.origin(input).is_some_and(|origin| origin.is_count);
            all.filter(|&input| provenance(values, input) != Provenance::Free && !is_count(input))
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

fn inputs(values: &Values, root: Value) -> Vec<Value> {
    let mut all = values.closure([root]);
    all.retain(|&value| matches!(values[value], Node::Input(..)));
    all
}

/// Drops each comparison with an input that nothing else mentions, since that input can satisfy it.
fn drop_idle(values: &Values, conditions: &mut Vec<Value>, roots: &[Value]) {
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    roots
        .iter()
        .chain(&*conditions)
        .flat_map(|&root| inputs(values, root))
        .for_each(|input| *uses.entry(input).or_default() += 1);
    let is_alone = |input: &Value| {
        uses[input] == 1
            && values
                .origin(*input)
                .is_some_and(|origin| origin.range.is_none() && !origin.is_power)
    };
    conditions.retain(|&condition| {
        let test = if let Node::Binary(Binary::Xor, inner, _) = values[condition] { inner } else { condition };
        !matches!(values[test], Node::Compare(_, a, b) if [a, b].iter().any(|&side| is_onto(values, side, &is_alone)))
    });
}

fn provenance(values: &Values, input: Value) -> Provenance {
    values.origin(input).map_or(Provenance::Lost, |origin| origin.provenance)
}

/// Finds the inputs from outside that scale an extent. One that is only added to another is an
/// offset, unless that other is among the `divisors`, as in `(n + size - 1) / size`.
fn find_sizes(values: &Values, extent: Value, divisors: &[Value], sizes: &mut FxHashSet<Value>) {
    let is_slack = |term: Value| inputs(values, term).iter().all(|input| divisors.contains(input));
    match values[extent] {
        Node::Input(..)
            if provenance(values, extent) != Provenance::Lost && values.width(extent) >= 16 =>
        {
            _ = sizes.insert(extent)
        }
        Node::Extend(_, inner)
        | Node::Extract(inner, 0)
        | Node::Rounded(inner, _)
        | Node::Binary(Binary::Shl | Binary::Shr(_) | Binary::And, inner, _) => {
            find_sizes(values, inner, divisors, sizes)
        }
        Node::Binary(Binary::Div(_), a, b) => {
            find_sizes(values, a, &inputs(values, b), sizes);
            find_sizes(values, b, &[], sizes);
        }
        Node::Binary(Binary::Mul | Binary::Min(_), a, b)
        | Node::Exact(Binary::Mul, a, b)
        | Node::Select(_, a, b)
            if values.closure([extent]).len() < 200 =>
        {
            [a, b].into_iter().for_each(|operand| find_sizes(values, operand, &[], sizes))
        }
        Node::Binary(op @ (Binary::Add | Binary::Sub), a, b) | Node::Exact(op, a, b) => {
            if is_slack(b) {
                find_sizes(values, a, divisors, sizes)
            } else if is_slack(a) && op == Binary::Add {
                find_sizes(values, b, divisors, sizes)
            }
        }
        _ => {}
    }
}

/// Whether a value is an input, or a product of inputs, perhaps in other units.
fn is_plain(values: &Values, value: Value) -> bool {
    match values[value] {
        Node::Input(..) | Node::Constant(_) => true,
        Node::Extend(_, inner) | Node::Extract(inner, 0) => is_plain(values, inner),
        // A quotient that is rounded up.
        Node::Binary(Binary::Div(_), a, b)
            if let Node::Binary(Binary::Add | Binary::Sub, sum, one)
            | Node::Exact(Binary::Add | Binary::Sub, sum, one) = values[a]
                && values.bits(one).is_some()
                && let Node::Binary(Binary::Add, whole, _) | Node::Exact(Binary::Add, whole, _) =
                    values[sum] =>
        {
            is_plain(values, whole) && is_plain(values, b)
        }
        Node::Binary(Binary::Mul | Binary::Div(_) | Binary::Shl, a, b)
        | Node::Exact(Binary::Mul, a, b) => is_plain(values, a) && is_plain(values, b),
        _ => false,
    }
}

/// Whether a value can be any size by the choice of an input that nothing else mentions.
fn is_onto(values: &Values, value: Value, is_alone: &dyn Fn(&Value) -> bool) -> bool {
    let is_onto = |operand: Value| is_onto(values, operand, is_alone);
    match values[value] {
        Node::Input(..) => is_alone(&value),
        Node::Extend(_, inner) | Node::Extract(inner, 0) => {
            values.width(inner) >= 32 && is_onto(inner)
        }
        Node::Binary(Binary::Div(_), a, _) => is_onto(a),

        _ => false,
    }
}

/// Puts definitions and conditions into words.
struct Writer<'w> {
    speller: Speller<'w>,
    /// In how many definitions and conditions each input is.
    uses: FxHashMap<Value, usize>,
    /// The inputs that size the grid or a block.
    launch_sizes: FxHashSet<Value>,
    /// The inputs of conditions that could not be written.
    doubted: FxHashSet<Value>,
    /// The input that stands for each number of bytes.
    amounts: FxHashMap<Value, usize>,
    /// Whether some equation could not be written.
    is_inexact: bool,
    description: Description,
}

impl Writer<'_> {
    fn write(&mut self, definitions: &[Definition], conditions: &[Value]) {
        let values = self.speller.values;
        let is_size = |definition: &Definition| {
            definition.name.starts_with("gridDim.") || definition.name.starts_with("blockDim.")
        };
        let mut open = Vec::new();
        // An input that is passed as it is goes by the parameter's name.
        for definition in definitions {
            let is_input =
                matches!(values[definition.value], Node::Input(..)) && !is_size(definition);
            if is_input && !self.speller.parameters.contains_key(&definition.value) {
                self.speller
                    .parameters
                    .insert(definition.value, (definition.name.clone(), definition.sign));
                self.speller.number(definition.value, definition.sign);
            } else {
                open.push(definition);
            }
        }
        // One that is passed in fewer bits does too, once the convention says that it fits.
        for definition in open.extract_if(.., |definition| !is_size(definition) && matches!(values[definition.value], Node::Extract(whole, 0) if matches!(values[whole], Node::Input(..)))).collect::<Vec<_>>() {
 self.define(definition);
 self.speller.rename(definition.value, &definition.name, definition.sign, &self.description.facts);
}
        for &condition in conditions {
            // A test against overflow, such as `a <= MAX / b`, would only slow the solver.
            let divides_limit = |part: &Value| matches!(values[*part], Node::Binary(Binary::Div(_), most, _) if values.bits(most) >= Some(i32::MAX as u64));
            let is_wanted = !values.closure([condition]).iter().any(divides_limit);
            match is_wanted.then(|| self.speller.truth(condition)).flatten() {
                Some(spelt) => self.description.facts.push(spelt.text),
                None => self.doubted.extend(inputs(values, condition)),
            }
        }
        for definition in open {
            self.define(definition);
        }
        definitions.iter().for_each(|definition| self.classify(&definition.name, definition.value));
    }

    fn define(&mut self, Definition { name, sign, value }: &Definition) {
        let values = self.speller.values;
        let is_alone = |input: &Value| {
            self.uses[input] == 1
                && values
                    .origin(*input)
                    .is_some_and(|origin| origin.range.is_none() && !origin.is_power)
        };
        let all = inputs(values, *value);
        // An equation with inputs that nothing else mentions says next to nothing.
        if is_onto(values, *value, &is_alone) {
            self.description.uncertain.extend((!all.iter().all(is_alone)).then(|| name.clone()));
            return;
        }
        let is_vague = all
            .iter()
            .any(|input| is_alone(input) && provenance(values, *input) == Provenance::Lost);
        let before = (
            self.speller.inputs.len(),
            self.speller.known.clone(),
            self.speller.meanings.len(),
            self.speller.facts.len(),
            self.speller.conventions.len(),
        );
        let (spelt, (low, high)) =
            (self.speller.number(*value, *sign), sign.limits(values.width(*value)));
        if let Some(spelt) = spelt.as_ref().filter(|_| !is_vague) {
            return self.description.facts.push(format!("{name} == {}", spelt.side()));
        }
        self.speller.inputs.truncate(before.0);
        self.speller.known = before.1;
        self.speller.meanings.truncate(before.2);
        self.speller.facts.truncate(before.3);
        // Its range may rest on the conventions that were just made, which name inputs that are gone.
        let is_certain = self.speller.conventions.len() == before.4;
        self.speller.conventions.truncate(before.4);
        if let Some(spelt) = spelt.filter(|_| is_certain) {
            self.description.facts.extend(
                (spelt.low > low / 2 && spelt.low > low)
                    .then(|| format!("{name} >= {}", spelt.low)),
            );
            self.description
                .facts
                .extend((spelt.high < high / 1024).then(|| format!("{name} <= {}", spelt.high)));
        }
        self.description.uncertain.push(name.clone());
        self.is_inexact = true;
    }

    /// Says how far a value can be trusted, and what conventions may say of it.
    fn classify(&mut self, name: &str, value: Value) {
        let (values, all) = (self.speller.values, inputs(self.speller.values, value));
        let Some(worst) = all.iter().map(|&input| provenance(values, input)).max() else { return };
        if worst != Provenance::Free || all.iter().any(|input| self.doubted.contains(input)) {
            self.description.uncertain.push(name.to_owned());
        }
        // The code in view may give a value that was not followed any small size.
        let is_plain = worst != Provenance::Lost && is_plain(values, value);
        let is_independent = all.iter().any(|input| !self.launch_sizes.contains(input));
        self.description.outside.push(Outside { name: name.to_owned(), is_plain, is_independent });
    }

    /// A number of bytes, as a constant or as an input of its own.
    fn amount(&mut self, value: Value, wish: &str, sign: Sign) -> Option<Amount> {
        if let Some(bits) = self.speller.values.bits(value) {
            return Some(Amount::Constant(bits as i64));
        }
        if let Some(&known) = self.amounts.get(&value) {
            return Some(Amount::Input(known));
        }
        self.amounts.insert(value, self.speller.inputs.len());
        let (index, name) = (self.speller.inputs.len(), self.speller.declare(wish, 8, true));
        let spelt = self.speller.number(value, sign);
        match spelt {
            Some(spelt) => self.description.facts.push(format!("{name} == {}", spelt.side())),
            None => {
                self.description.uncertain.push(name.clone());
                self.is_inexact = true;
            }
        }
        self.classify(&name, value);
        Some(Amount::Input(index))
    }

    fn finish(mut self) -> Description {
        for (value, name) in std::mem::take(&mut self.speller.meanings) {
            self.classify(&name, value);
        }
        let Speller { inputs, mut facts, conventions, .. } = self.speller;
        facts.append(&mut self.description.facts);
        facts.retain(|fact| !fact.is_empty());
        self.description.uncertain.sort();
        self.description.uncertain.dedup();
        Description { inputs, facts, conventions, ..self.description }
    }
}
