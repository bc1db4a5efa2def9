//! Calls: followed into their code, known by name, or taken to do whatever they could.

use kernel::{Binary, Compare, Sign};

use rustc_hash::FxHashSet;

use super::{Edge, MOST_STEPS, Machine};
use crate::library;
use crate::memory::{Contents, Path, Piece, choose};
use crate::module::{Linkage, Site, Target};
use crate::program::Name;
use crate::value::{Node, Provenance, Value};

const DEEPEST: usize = 64;
/// The steps that a call may take which leads to no launch.
const DETOUR: u64 = 100_000;
/// The most functions that one pointer is followed to.
const MOST_TARGETS: usize = 256;

/// The path on which a call returns, with its result.
type Return = Option<(Path, Contents)>;

impl Machine<'_, '_> {
    /// Runs the functions that initialise variables before `main`.
    pub(super) fn construct(&mut self, mut path: Path, main: Name) -> Path {
        let (location, pointers, copies, result) = Default::default();
        let site = Site { target: Target::Function, location, pointers, copies, result };
        for module in self.program.modules_of(main) {
            for &index in &self.program.modules[module as usize].constructors {
                let called = self.call_function(&site, (module, index), Vec::new(), path.clone());
                path = called.map_or(path, |returned| returned.0);
            }
        }
        path
    }

    /// Leaves the launches that a symbol leads to for another run.
    pub(super) fn skip(&mut self, name: Name) {
        let launching =
            self.program.references(name).filter(|&target| self.program.leads_to_launch(target));
        let provenance = if self.program.symbol(name).is_function {
            Provenance::Lost
        } else {
            Provenance::Opaque
        };
        self.escaped.extend(launching.map(|target| (target, provenance)));
    }

    pub(super) fn words(&mut self, arguments: &[Contents]) -> Vec<Value> {
        let word = |argument: &Contents| {
            let bytes = argument.pieces.last().map_or(8, |piece| (piece.at + piece.bytes).min(8));
            argument.word(0, bytes as u8, &mut self.values)
        };
        arguments.iter().map(word).collect()
    }

    pub(super) fn call(
        &mut self,
        site: &Site,
        callee: Value,
        arguments: Vec<Contents>,
        mut path: Path,
    ) -> Return {
        if matches!(site.target, Target::Function) {
            return self.call_pointer(site, callee, arguments, path);
        }
        let args = self.words(&arguments);
        let result = match &site.target {
            Target::Copy => {
                return self
                    .copy(&mut path, &args)
                    .map(|result| (path, Contents::of_word(result, &mut self.values)));
            }
            Target::Exact(letter) => {
                let op = match letter {
                    'a' => Binary::Add,
                    's' => Binary::Sub,
                    _ => Binary::Mul,
                };
                let result = self.values.exact(op, args[0], args[1]);
                Contents::of_word(result, &mut self.values)
            }
            Target::Update => {
                let anything = self.values.lost(0);
                self.write(&mut path, args[0], &[Piece { at: 0, bytes: 4, value: anything }]);
                Contents::new(self.values.lost(0))
            }
            Target::Property(name) => Contents::new(self.property(name)),
            Target::Function | Target::Assembly => {
                self.call_unknown(site, None, &arguments, &mut path)
            }
        };
        Some((path, result))
    }

    /// The things that a pointer may be, each with the conditions for that.
    pub(super) fn alternatives(
        &mut self,
        pointer: Value,
        known: &[Value],
    ) -> Vec<(Vec<Value>, Value)> {
        let (mut pending, mut found) = (vec![(Vec::new(), pointer)], Vec::new());
        while let Some((tests, value)) = pending.pop() {
            match self.values[value] {
                Node::Select(test, yes, no) if found.len() + pending.len() < MOST_TARGETS => {
                    for (test, value) in [(self.values.not(test), no), (test, yes)] {
                        let opposite = self.values.not(test);
                        if !known.contains(&opposite) && !tests.contains(&opposite) {
                            pending.push(([&tests[..], &[test]].concat(), value));
                        }
                    }
                }
                Node::Constant(_) => {}
                _ => found.push((tests, value)),
            }
        }
        found
    }

    fn call_pointer(
        &mut self,
        site: &Site,
        callee: Value,
        arguments: Vec<Contents>,
        mut path: Path,
    ) -> Return {
        let encoder = self.encoder();
        match self.values[callee] {
            Node::Symbol(module, index) => {
                return self.call_function(site, (module, index), arguments, path);
            }
            _ if callee == encoder => {
                let args = self.words(&arguments);
                let result = self.cuda("cuTensorMapEncodeTiled", site, &args, &mut path);
                // A box that is not constant leaves the map unknown, and the program goes on.
                let result = result.unwrap_or_else(|| {
                    args.iter()
                        .take(1)
                        .for_each(|&map| self.overwrite(&mut path, map, Provenance::Lost));
                    Contents::new(self.anything(Provenance::Free))
                });
                return Some((path, result));
            }
            Node::Select(..) => {}
            _ => {
                self.escape(callee);
                let result = self.call_unknown(site, None, &arguments, &mut path);
                return Some((path, result));
            }
        }
        let (slot, mut edges) = (self.values.object(), Vec::new());
        for (tests, target) in self.alternatives(callee, &path.conditions) {
            let mut path = path.clone();
            path.conditions.extend(tests);
            let target = if matches!(self.values[target], Node::Select(..)) {
                self.escape(target);
                self.values.lost(64)
            } else {
                target
            };
            if let Some((mut path, result)) =
                self.call_pointer(site, target, arguments.clone(), path)
            {
                path.memory.insert(slot, result.into());
                edges.push(Edge { path, phis: Vec::new() });
            }
        }
        let mut path = self.join(edges)?.path;
        let result = path.memory.remove(&slot)?;
        Some((path, (*result).clone()))
    }

    fn call_function(
        &mut self,
        site: &Site,
        name: Name,
        arguments: Vec<Contents>,
        mut path: Path,
    ) -> Return {
        let symbol = self.program.symbol(name);
        if !symbol.has_code {
            let args = self.words(&arguments);
            if let Some(result) = self.order(&symbol.name, &args, &mut path) {
                return Some((path, result));
            }
            if let Some(result) = self
                .built_in(&symbol.name, &args, &mut path)
                .or_else(|| self.cuda(&symbol.name, site, &args, &mut path))
            {
                return Some((path, result));
            }
        }
        let launches = self.program.leads_to_launch(name);
        let is_recursive =
            self.stack.iter().any(|frame| frame.0 == name) || self.stack.len() > DEEPEST;
        // Without `main`, what another file exports is run by itself for any arguments.
        let elsewhere = !self.is_whole
            && launches
            && symbol.device.is_none()
            && self.stack.last().is_some_and(|frame| frame.0.0 != name.0);
        let followed = !is_recursive
            && !elsewhere
            && (self.spent() <= if launches { 2 * MOST_STEPS } else { self.limit }
                // By itself, the end of a kernel's stub would seem to launch any kernel.
                || symbol.name.contains("__cudaLaunchKernel_helper"));
        let Some(procedure) = followed.then(|| self.program.procedure(name)).flatten() else {
            let provenance = if elsewhere { Provenance::Opaque } else { Provenance::Lost };
            self.escaped.extend(
                (launches && symbol.linkage != Linkage::Declared).then_some((name, provenance)),
            );
            let result = self.call_unknown(site, Some(name), &arguments, &mut path);
            return Some((path, result));
        };
        let limit = self.limit;
        if !launches {
            self.limit = limit.min(self.spent() + DETOUR);
        }
        let returned = self.enter(name, procedure, arguments, path, site.location.clone());
        self.limit = limit;
        returned
    }

    fn is_variable(&self, base: Value) -> bool {
        match self.values[base] {
            Node::Symbol(module, index) => {
                let symbol = self.program.symbol((module, index));
                !symbol.is_function && !symbol.constant
            }
            ref node => matches!(node, Node::Object(_)),
        }
    }

    fn is_function(&self, pointer: Value) -> bool {
        match self.values[pointer] {
            Node::Symbol(module, index) => self.program.leads_to_launch((module, index)),
            Node::Select(..) => true,
            _ => false,
        }
    }

    /// Notes the code that some values lead to, which whoever gets them may call or launch.
    pub(super) fn hand_out(&mut self, path: &Path, mut pending: Vec<Value>, kernels: Provenance) {
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            self.steps += 1;
            if !seen.insert(value) {
                continue;
            }
            match self.values[value] {
                Node::Symbol(module, index) if self.program.leads_to_launch((module, index)) => {
                    let is_kernel = self.program.is_kernel((module, index));
                    self.escaped.push((
                        (module, index),
                        if is_kernel { kernels } else { Provenance::Opaque },
                    ));
                }
                Node::Select(_, yes, no) => pending.extend([yes, no]),
                _ => pending.extend(self.values.base(value)),
            }
            pending
                .extend(path.memory.get(&value).into_iter().flat_map(|contents| contents.values()));
        }
    }

    /// A call that is not followed.
    fn call_unknown(
        &mut self,
        site: &Site,
        callee: Option<Name>,
        arguments: &[Contents],
        path: &mut Path,
    ) -> Contents {
        let symbol = callee.map(|name| self.program.symbol(name));
        let name = symbol.map_or("", |symbol| &symbol.name);
        // A template of the C++ library, such as `std::for_each`, may run the program's own code.
        let is_library = library::is_skipped(name)
            || library::is_contained(name) && !symbol.is_some_and(|symbol| symbol.has_code);
        let is_indirect = callee.is_none() && matches!(site.target, Target::Function);
        if is_indirect && self.is_launching(path) || library::launches(name) {
            self.indirect = Some(site.location.clone().unwrap_or_default());
        }
        let in_view = symbol.is_some_and(|symbol| symbol.linkage != Linkage::Declared);
        let provenance = match () {
            () if library::reads_input(name) => Provenance::Free,
            () if in_view && !is_library || matches!(site.target, Target::Assembly) => {
                Provenance::Lost
            }
            () => Provenance::Opaque,
        };
        let args = self.words(arguments);
        if !is_library && !matches!(site.target, Target::Assembly) {
            let all = site.pointers.iter().chain(&site.copies);
            let pointers = all.filter_map(|&at| args.get(usize::from(at)).copied());
            self.hand_out(path, pointers.collect(), Provenance::Lost);
        }
        let given = site.pointers.len() - usize::from(site.result.is_some());
        let writes = given > symbol.map_or(0, |symbol| symbol.constant_pointers);
        let mut writes_further = false;
        // What a constant or a copy points to is not constant, as with a lambda's references.
        let kept = site.pointers.iter().filter(|_| !writes).chain(&site.copies);
        for &pointer in kept.filter(|_| !is_library).filter_map(|&at| args.get(usize::from(at))) {
            for base in self.targets(pointer, 0).unwrap_or_default() {
                for held in self.contents(path, base).values() {
                    if self.values.base(held).is_some_and(|base| self.is_variable(base)) {
                        self.escape(held);
                        writes_further = true;
                    }
                }
            }
        }
        for &at in &site.pointers {
            let Some(&pointer) = args.get(usize::from(at)) else { continue };
            if writes && !name.ends_with("printf")
                || site.result == Some(at)
                || name.contains("sprintf")
            {
                // A library writes only objects of its own, which it is handed whole.
                if !is_library || self.targets(pointer, 0).is_some() {
                    self.overwrite(path, pointer, provenance);
                }
            }
            let is_code = matches!(self.values[pointer], Node::Symbol(module, index) if self.program.symbol((module, index)).is_function);
            if (writes || is_code) && !is_library || self.is_function(pointer) {
                self.escape(pointer);
            }
        }
        if !is_library && (writes || writes_further || in_view || given == 0) {
            let caller = self.stack.last().map_or(0, |frame| frame.0.0);
            for function in callee.into_iter().chain(self.objects.callbacks.clone()) {
                for &name in self.program.variables_of(function, caller).iter() {
                    let variable = self.symbol(name);
                    self.clobber(path, variable, provenance);
                }
            }
            self.clobber_escaped(path, provenance);
            self.run_kernel(path);
        }
        if !is_library {
            path.doubt_order();
        }
        Contents::new(self.anything(provenance))
    }

    /// `memcpy`, and its result.
    pub(super) fn copy(&mut self, path: &mut Path, args: &[Value]) -> Option<Value> {
        let &[to, from, bytes, ..] = args else { return None };
        match self.values.bits(bytes).filter(|&bytes| bytes < 1 << 40) {
            Some(bytes) => {
                let pieces = self.read(path, from, bytes as i64);
                self.write(path, to, &pieces);
            }
            None => {
                for base in self.targets(from, 0).unwrap_or_default() {
                    self.contents(path, base).values().for_each(|value| self.escape(value));
                }
                self.overwrite(path, to, Provenance::Lost);
            }
        }
        Some(to)
    }

    pub(super) fn fill(&mut self, path: &mut Path, args: &[Value]) -> Option<Value> {
        let &[to, byte, bytes, ..] = args else { return None };
        match self.values.bits(bytes).filter(|&bytes| bytes < 1 << 40) {
            Some(bytes) => {
                let zeros = self.values.bits(byte) == Some(0);
                let value =
                    if zeros { self.values.intern(Node::Zeros, 0) } else { self.values.lost(0) };
                self.write(
                    path,
                    to,
                    &[Piece { at: 0, bytes: bytes as i64, value }][..usize::from(bytes > 0)],
                );
            }
            None => self.overwrite(path, to, Provenance::Lost),
        }
        Some(to)
    }

    /// The result of a function of LLVM, of the C library or of PyTorch.
    fn built_in(&mut self, name: &str, args: &[Value], path: &mut Path) -> Option<Contents> {
        if let Some(range) = library::tensor_query(name) {
            let tensor = self.load(path, *args.first()?, 8);
            // All of the accessors give the same address.
            let method = if name.contains("data_ptr") { "data_ptr" } else { name };
            let provenance =
                if name.contains("stride") { Provenance::Opaque } else { Provenance::Free };
            return Some(Contents::new(self.pure(
                method,
                [&[tensor], &args[1..]].concat(),
                provenance,
                range,
            )));
        }
        let intrinsic = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
        let word = match (intrinsic.unwrap_or(name), args) {
            ("memcpy" | "memmove", _) => self.copy(path, args)?,
            ("memset", _) => self.fill(path, args)?,
            (
                "malloc"
                | "aligned_alloc"
                | "_Znwm"
                | "_Znam"
                | "_ZnwmSt11align_val_t"
                | "__cxa_allocate_exception",
                _,
            ) => {
                let blank = self.values.intern(Node::Uninitialised, 0);
                self.allocate(blank)
            }
            ("calloc", _) => {
                let zeros = self.values.intern(Node::Zeros, 0);
                self.allocate(zeros)
            }
            (
                "free" | "_ZdlPv" | "_ZdlPvm" | "_ZdaPv" | "_ZdaPvm" | "lifetime" | "assume" | "is"
                | "__cxa_atexit",
                _,
            )
            | ("stacksave" | "stackrestore" | "__cxa_guard_abort", _) => {
                self.values.constant(0, 64)
            }
            ("expect" | "threadlocal", &[value, ..]) => value,
            ("__cxa_guard_acquire", _) => self.values.constant(1, 32),
            ("__cxa_guard_release", &[guard]) => {
                let done = self.values.constant(1, 8);
                self.store(path, guard, done);
                done
            }
            ("smin", &[a, b]) => self.values.binary(Binary::Min(Sign::Signed), a, b),
            ("smax", &[a, b]) => self.values.binary(Binary::Max(Sign::Signed), a, b),
            ("umin", &[a, b]) => self.values.binary(Binary::Min(Sign::Unsigned), a, b),
            ("umax", &[a, b]) => self.values.binary(Binary::Max(Sign::Unsigned), a, b),
            ("abs" | "labs", &[value, ..]) => {
                let zero = self.values.constant(0, self.values.width(value));
                let negative = self.values.compare(Compare::Less(Sign::Signed), value, zero);
                let opposite = self.values.exact(Binary::Sub, zero, value);
                choose(&mut self.values, negative, opposite, value)
            }
            (count @ ("ctlz" | "cttz" | "ctpop"), &[value, ..]) => {
                let width = self.values.width(value);
                match self.values.bits(value) {
                    Some(bits) => {
                        let counted = match count {
                            "ctlz" => bits.leading_zeros() - (64 - u32::from(width)),
                            "cttz" => bits.trailing_zeros().min(width.into()),
                            _ => bits.count_ones(),
                        };
                        self.values.constant(counted.into(), width)
                    }
                    None => {
                        let run = self.pure(
                            count,
                            vec![value],
                            Provenance::Lost,
                            Some((0, width.into())),
                        );
                        self.values.word(run, 0, width / 8)
                    }
                }
            }
            _ => self.maths(name, args)?,
        };
        Some(Contents::of_word(word, &mut self.values))
    }
}
