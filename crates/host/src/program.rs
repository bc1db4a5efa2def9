//! Links modules, and chooses the functions to start from.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use kernel::{Entry, Flow, Kernel, Location};
use report::Source;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::execute::Machine;
use crate::module::{Linkage, Module, Symbol};
use crate::value::Provenance;
use crate::{Launch, View, library};

/// A module's number, and a symbol's number in it.
pub type Name = (u32, u32);

/// Marks the nodes of a graph from which a seed can be reached.
pub fn closure<E: Iterator<Item = usize>>(
    edges: impl Iterator<Item = E>,
    is_seed: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let edges: Vec<Vec<usize>> = edges.map(Iterator::collect).collect();
    let mut users = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| users[to].push(from));
    }
    let mut marked: Vec<bool> = (0..edges.len()).map(is_seed).collect();
    let mut pending: Vec<usize> = (0..edges.len()).filter(|&at| marked[at]).collect();
    while let Some(at) = pending.pop() {
        pending
            .extend(users[at].iter().filter(|&&user| !std::mem::replace(&mut marked[user], true)));
    }
    marked
}

/// A function in SSA form.
pub struct Procedure {
    pub code: Kernel,
    pub flow: Flow,
}

/// Some modules, linked.
pub struct Program<'m> {
    pub modules: &'m [&'m Module],
    sources: &'m [Source],
    parsed: Vec<OnceCell<Option<kernel::Program<'m>>>>,
    procedures: FxHashMap<Name, Option<Rc<Procedure>>>,
    /// The definition of each declared symbol that has just one.
    definitions: FxHashMap<Name, Name>,
    /// The symbols from which a launch can be reached.
    launching: FxHashSet<Name>,
    variables: FxHashMap<Name, Rc<[Name]>>,
    current: u32,
}

impl<'m> Program<'m> {
    pub fn new(modules: &'m [&'m Module], sources: &'m [Source]) -> Program<'m> {
        let parsed = modules.iter().map(|_| OnceCell::new()).collect();
        let (procedures, definitions, launching, variables, current) = Default::default();
        let mut program = Program {
            modules,
            sources,
            parsed,
            procedures,
            definitions,
            launching,
            variables,
            current,
        };
        let names: Vec<Name> = program.names().collect();
        let mut exported: FxHashMap<&str, Vec<Name>> = FxHashMap::default();
        for &name in names.iter().filter(|&&name| program.symbol(name).linkage == Linkage::Exported)
        {
            exported.entry(&program.symbol(name).name).or_default().push(name);
        }
        for &name in names.iter().filter(|&&name| {
            modules[name.0 as usize].symbols[name.1 as usize].linkage == Linkage::Declared
        }) {
            if let Some(&[only]) = exported.get(&*program.symbol(name).name).map(Vec::as_slice) {
                program.definitions.insert(name, only);
            }
        }
        // Each file has a copy of an inline function's variables, and the linker keeps one.
        let mut merged: FxHashMap<&str, Name> = FxHashMap::default();
        for &name in &names {
            let symbol = program.symbol(name);
            if symbol.linkage == Linkage::Merged {
                program.definitions.insert(name, *merged.entry(&symbol.name).or_insert(name));
            }
        }
        let position = |name: Name| names.binary_search(&name).unwrap_or(0);
        let edges = names.iter().map(|&name| program.references(name).map(position));
        let marked = closure(edges, |at| library::launches(&program.symbol(names[at]).name));
        program.launching =
            names.iter().zip(marked).filter(|pair| pair.1).map(|pair| *pair.0).collect();
        program
    }

    fn names(&self) -> impl Iterator<Item = Name> + use<'m> {
        (0..)
            .zip(self.modules)
            .flat_map(|(module, unit)| (0..unit.symbols.len() as u32).map(move |at| (module, at)))
    }

    pub fn symbol(&self, (module, at): Name) -> &'m Symbol {
        &self.modules[module as usize].symbols[at as usize]
    }

    /// The definition that a name stands for, if it is in view.
    pub fn resolve(&self, name: Name) -> Name {
        self.definitions.get(&name).copied().unwrap_or(name)
    }

    pub fn references(&self, name: Name) -> impl Iterator<Item = Name> {
        self.symbol(name).references.iter().map(move |&at| self.resolve((name.0, at)))
    }

    /// All that some symbols name, and all that those do.
    fn reachable(&self, mut pending: Vec<Name>) -> BTreeSet<Name> {
        let mut named = BTreeSet::new();
        while let Some(name) = pending.pop() {
            pending.extend(named.insert(name).then(|| self.references(name)).into_iter().flatten());
        }
        named
    }

    /// The modules of the program that a `main` starts.
    pub fn modules_of(&self, main: Name) -> BTreeSet<u32> {
        self.reachable(vec![main]).into_iter().map(|name| name.0).collect()
    }

    /// The variables that a function may write by name. Code out of view can name those that its
    /// caller's module shares with others.
    pub fn variables_of(&mut self, function: Name, caller: u32) -> Rc<[Name]> {
        if !self.variables.contains_key(&function) {
            let is_shared =
                |name: &Name| name.0 == caller && self.symbol(*name).linkage != Linkage::Private;
            let all: Vec<Name> = match self.symbol(function).linkage {
                Linkage::Declared => self.names().filter(is_shared).collect(),
                _ => self.reachable(vec![function]).into_iter().collect(),
            };
            let is_variable =
                |name: &Name| !self.symbol(*name).is_function && !self.symbol(*name).constant;
            self.variables.insert(function, all.into_iter().filter(is_variable).collect());
        }
        self.variables[&function].clone()
    }

    pub fn leads_to_launch(&self, name: Name) -> bool {
        self.launching.contains(&name)
    }

    pub fn procedure(&mut self, name: Name) -> Option<Rc<Procedure>> {
        let (module, has_code) = (name.0 as usize, self.symbol(name).has_code);
        let (parsed, sources) = (&self.parsed[module], self.sources);
        let lift = || {
            has_code.then_some(())?;
            let program =
                parsed.get_or_init(|| kernel::Program::new(&sources[module]).ok()).as_ref()?;
            let symbol = format!("f{}", name.1);
            let code = program.lift(&Entry { name: symbol.clone(), symbol });
            let flow = Flow::new(&code);
            flow.irreducible.is_none().then(|| Procedure { code, flow }.into())
        };
        self.procedures.entry(name).or_insert_with(lift).clone()
    }

    /// Frees the code of the module whose functions were run last. They come module by module, so a
    /// project then takes the memory of a few files.
    fn turn_to(&mut self, module: u32) {
        let last = std::mem::replace(&mut self.current, module);
        if last != module {
            self.parsed[last as usize].take();
            self.procedures.retain(|name, _| name.0 != last);
        }
    }

    pub fn is_kernel(&self, name: Name) -> bool {
        self.symbol(name).is_function && self.symbol(name).device.is_some()
    }

    /// What code out of view may call or read: what is exported, unless a `main` names it. With
    /// `closed`, that holds across files.
    fn entries(&self, mains: &[Name], closed: bool) -> Vec<Name> {
        let mut named = self.reachable(mains.to_vec());
        named.retain(|name| closed || mains.iter().any(|main| main.0 == name.0));
        let is_entry = |&name: &Name| {
            let symbol = self.symbol(name);
            let is_exported = symbol.linkage == Linkage::Exported
                && symbol.device.is_none()
                && !["__device_stub_", "__warpcheck_instance"]
                    .iter()
                    .any(|mark| symbol.name.contains(mark));
            let is_constructor = self.modules[name.0 as usize].constructors.contains(&name.1);
            (is_exported || is_constructor) && self.leads_to_launch(name) && !named.contains(&name)
        };
        self.names().filter(is_entry).collect()
    }

    /// The launches of each `main`, and of each function that code out of view may call.
    pub fn launches(mut self, view: View) -> Vec<Launch> {
        let is_function =
            |name: &Name| self.symbol(*name).is_function && self.leads_to_launch(*name);
        let functions: Vec<Name> = self.names().filter(is_function).collect();
        let mains: Vec<Name> =
            functions.iter().copied().filter(|&name| self.symbol(name).name == "main").collect();
        let entries = mains.iter().copied().chain(self.entries(&mains, view == View::Whole));
        let given = if view == View::Broken { Provenance::Opaque } else { Provenance::Free };
        let mut pending: VecDeque<(Name, Provenance)> = entries
            .map(|name| {
                (name, if self.symbol(name).is_function { given } else { Provenance::Free })
            })
            .collect();
        let (mut launches, mut started) = (Vec::new(), FxHashSet::default());
        let (mut indirect, mut loose): (Option<Location>, Vec<(Name, Provenance)>) =
            Default::default();
        while let Some((name, provenance)) = pending.pop_front() {
            if self.is_kernel(name) {
                loose.push((name, provenance));
            } else if !started.insert(name) {
                continue;
            } else if self.symbol(name).is_function {
                self.turn_to(name.0);
                let found = Machine::new(&mut self, mains.contains(&name)).run(name, provenance);
                launches.extend(found.launches);
                pending.extend(found.escaped);
                indirect = indirect.or(found.indirect);
            } else {
                let members = self.references(name).filter(|&member| self.leads_to_launch(member));
                pending.extend(members.map(|member| (member, provenance)));
            }
        }
        let key = |launch: &Launch| (launch.module, Some(launch.kernel.clone()));
        let launched: FxHashSet<_> = launches.iter().map(key).collect();
        // Whoever is handed a kernel may launch it, so the launches in view are then not all.
        let is_launched =
            |name: Name| launched.contains(&(name.0 as usize, self.symbol(name).device.clone()));
        loose.retain(|&(name, provenance)| match provenance {
            Provenance::Lost => true,
            Provenance::Free => indirect.is_some() || is_launched(name),
            Provenance::Opaque => indirect.is_some(),
        });
        for name in loose.into_iter().map(|pair| pair.0).collect::<BTreeSet<Name>>() {
            let kernel = self.symbol(name).device.clone().unwrap_or_default();
            launches.push(Launch::unread(
                name.0 as usize,
                kernel,
                indirect.clone().filter(|location| location.line > 0),
            ));
        }
        // A kernel whose launches are all in dead code is checked for what that code could be given.
        let launched: FxHashSet<_> = launches.iter().map(key).collect();
        for &name in functions.iter().filter(|name| !started.contains(name)) {
            let is_dead = |kernel: Name| {
                self.is_kernel(kernel)
                    && !launched.contains(&(kernel.0 as usize, self.symbol(kernel).device.clone()))
            };
            let is_stub = self.is_kernel(name) || self.symbol(name).name.contains("__device_stub_");
            if !is_stub && self.references(name).any(is_dead) {
                let found = Machine::new(&mut self, false).run(name, Provenance::Opaque).launches;
                let found = found.into_iter().filter(|launch| !launched.contains(&key(launch)));
                launches.extend(found.map(|launch| Launch { is_dead: true, ..launch }));
            }
        }
        launches
    }
}
