//! Writes the `GPU_PTX` test of a cycle.

use memory_model::{Order, Scope, Strength};

use super::cycle::{Cycle, Node, location_name};
use super::edge::{Edge, Link, Placement};
use super::sweep::Accesses;
use crate::Space;

/// A cycle with every choice made.
#[derive(Clone, Debug)]
pub(super) struct Variant {
    pub cycle: Cycle,
    pub accesses: Accesses,
    /// Of the strong accesses.
    pub scope: Scope,
}

/// The registers and instructions of one thread.
#[derive(Default)]
struct Column {
    declarations: Vec<String>,
    cells: Vec<String>,
}

impl Column {
    fn register(&mut self, ty: &str, location: Option<usize>) -> String {
        let name = format!("r{}", self.declarations.len());
        let bound = location.map(|location| format!(" = {}", location_name(location)));
        self.declarations.push(format!(".reg .{ty} {name}{};", bound.unwrap_or_default()));
        name
    }
}

pub(crate) fn fence_spelling(strength: Strength) -> String {
    match (strength.order, strength.scope) {
        (Order::Sc, Scope::Gpu) => "membar.gl".to_owned(),
        (Order::Sc, Scope::Cta | Scope::Sys) => format!("membar.{}", strength.scope.name()),
        _ => format!("fence.{strength}"),
    }
}

impl Variant {
    /// The qualifiers of an access, each with its dot.
    pub fn qualifiers(&self, node: &Node) -> String {
        match (node.order, self.accesses) {
            (None, Accesses::Cg) => ".cg".to_owned(),
            (None, Accesses::Volatile) => ".volatile".to_owned(),
            (None, Accesses::Weak) | (Some(Order::Weak), _) => ".weak".to_owned(),
            (order, _) => format!(
                ".{}",
                Strength { order: order.unwrap_or(Order::Relaxed), scope: self.scope }
            ),
        }
    }

    pub fn spaces(&self) -> Vec<Space> {
        let mut spaces = vec![Space::Global; self.cycle.location_count()];
        for (node, location) in self.cycle.nodes.iter().zip(self.cycle.locations()) {
            spaces[location] = spaces[location].max(node.space.unwrap_or_default());
        }
        spaces
    }

    /// The name in the style of litmus7's GPU tests. What is as usual is left out.
    pub fn name(&self, family: &str, usual: Accesses) -> String {
        let mut name = family.to_owned();
        let links: Vec<String> =
            self.cycle.threads().filter(|thread| thread.len() > 1).map(thread_links).collect();
        if links.iter().any(|link| link != "po") {
            name += &format!("+{}", links.join("+"));
        }
        let threads: Vec<usize> = (0..self.cycle.threads().count()).collect();
        if self.cycle.groups(Placement::Cluster) != threads {
            let leaf = |thread: usize| format!("p{thread}");
            let join = |level: Placement, parts: Vec<String>| {
                parts.join([".", ":", "+", "_"][level as usize])
            };
            name += &format!("-{}", self.nest(&threads, Placement::Device, &leaf, &join));
        }
        if self.spaces().contains(&Space::Shared) {
            let spaces = self.spaces().into_iter().enumerate();
            name += "-";
            name.extend(
                spaces.map(|(location, space)| location_name(location) + &space.name()[..1]),
            );
        }
        if self.accesses != usual {
            name += &format!("-{}", self.accesses.name());
        }
        let scoped = |node: &Node| self.qualifiers(node).ends_with(self.scope.name());
        if self.scope != Scope::Gpu && self.cycle.nodes.iter().any(scoped) {
            name += &format!("-{}", self.scope.name());
        }
        name
    }

    /// Groups `threads`, which share `level`, into the levels below it.
    fn nest(
        &self,
        threads: &[usize],
        level: Placement,
        leaf: &dyn Fn(usize) -> String,
        join: &dyn Fn(Placement, Vec<String>) -> String,
    ) -> String {
        let Some(&inner) = Placement::ALL.get((level as usize).wrapping_sub(1)) else {
            return join(level, threads.iter().map(|&thread| leaf(thread)).collect());
        };
        let groups = self.cycle.groups(inner);
        let leaders = threads.iter().filter(|&&thread| groups[thread] == thread);
        let members = |&leader: &usize| {
            threads.iter().copied().filter(|&t| groups[t] == leader).collect::<Vec<_>>()
        };
        join(level, leaders.map(|leader| self.nest(&members(leader), inner, leaf, join)).collect())
    }

    pub fn text(&self, name: &str) -> String {
        let (mut columns, mut atoms, observed) = self.columns();
        let (locations, values) = (self.cycle.locations(), self.cycle.values());
        let threads: Vec<usize> = (0..columns.len()).collect();
        let mut observers = Vec::new();
        for (location, &user) in observed.iter().enumerate() {
            let writes = (0..values.len())
                .filter(|&at| locations[at] == location)
                .map(|at| values[at])
                .max();
            let writes = writes.unwrap_or(0);
            // The final value fixes the order of two writes. More need a thread that watches them.
            if writes > 2 {
                let mut column = Column::default();
                let address = column.register("b64", Some(location));
                for value in 1..writes {
                    let register = column.register("s32", None);
                    column.cells.push(format!("ld.relaxed.sys.s32 {register}, [{address}]"));
                    atoms.push(format!("{}:{register}={value}", columns.len()));
                }
                observers.push((user, columns.len()));
                columns.push(column);
            }
            atoms.extend((writes > 1).then(|| format!("{}={writes}", location_name(location))));
        }
        let leaf = |thread: usize| {
            let watchers = observers.iter().filter(|observer| observer.0 == thread);
            watchers
                .fold(format!("P{thread}"), |names, observer| format!("{names} P{}", observer.1))
        };
        let join = |level: Placement, parts: Vec<String>| match level {
            Placement::Cluster if parts.len() == 1 => parts.concat(),
            _ => format!(
                "({} {})",
                ["warp", "cta", "cluster", "device"][level as usize],
                parts.join(" ")
            ),
        };
        let tree = self.nest(&threads, Placement::Device, &leaf, &join);
        let spaces = self.spaces().into_iter().enumerate();
        let map: Vec<_> = spaces
            .map(|(location, space)| format!("{}: {}", location_name(location), space.name()))
            .collect();
        let mut text = format!("GPU_PTX {name}\n\"{}\"\n{{\n", self.edges());
        for (thread, column) in columns.iter().enumerate() {
            text.extend(column.declarations.iter().map(|line| format!("{thread}:{line}\n")));
        }
        let (table, map, condition) = (table(&columns), map.join(", "), atoms.join(" /\\ "));
        text + &format!("}}\n{table}\nscopeTree\n{tree}\n\n{map}\n\nexists\n({condition})\n")
    }

    /// The threads, the condition's atoms on registers, and a thread that uses each location.
    fn columns(&self) -> (Vec<Column>, Vec<String>, Vec<usize>) {
        let mut accesses = self.cycle.locations().into_iter().zip(self.cycle.values());
        let (mut columns, mut atoms) = (Vec::new(), Vec::new());
        let mut users = vec![0; self.cycle.location_count()];
        for (thread, nodes) in self.cycle.threads().enumerate() {
            let mut column = Column::default();
            let (mut link, mut loaded) = (Link::Nothing, String::new());
            let mut steps = nodes.iter().zip(&mut accesses);
            while let Some((mut node, (location, mut value))) = steps.next() {
                users[location] = thread;
                let register = column.register("s32", None);
                let address = column.register("b64", Some(location));
                order_after(&mut column, link, &loaded, &address);
                let qualifiers = self.qualifiers(node);
                if !node.write {
                    atoms.push(format!("{thread}:{register}={value}"));
                }
                if let Some((write, written)) =
                    (node.link() == Link::Atomic).then(|| steps.next()).flatten()
                {
                    let order = match (
                        node.order == Some(Order::Acquire),
                        write.order == Some(Order::Release),
                    ) {
                        (false, false) => Order::Relaxed,
                        (true, false) => Order::Acquire,
                        (false, true) => Order::Release,
                        (true, true) => Order::AcqRel,
                    };
                    (node, value) = (write, written.1);
                    let strength = Strength { order, scope: self.scope };
                    column
                        .cells
                        .push(format!("atom.{strength}.exch.b32 {register}, [{address}], {value}"));
                } else if !node.write {
                    column.cells.push(format!("ld{qualifiers}.s32 {register}, [{address}]"));
                } else {
                    if link == Link::Data {
                        column.cells.push(format!("and.b32 {register}, {loaded}, {UNSET_BIT}"));
                        column.cells.push(format!("add.s32 {register}, {register}, {value}"));
                    } else {
                        column.cells.push(format!("mov.s32 {register}, {value}"));
                    }
                    column.cells.push(format!("st{qualifiers}.s32 [{address}], {register}"));
                }
                (link, loaded) = (node.link(), register);
            }
            columns.push(column);
        }
        (columns, atoms, users)
    }

    /// The cycle in diy's spelling.
    fn edges(&self) -> String {
        let nodes = &self.cycle.nodes;
        let spell = |(from, to): (&Node, &Node)| {
            let [a, b] = [from, to].map(|node| if node.write { 'W' } else { 'R' });
            let communication = if !from.write {
                "Fr"
            } else if to.write {
                "Ws"
            } else {
                "Rf"
            };
            let place = if from.ends_location() { 'd' } else { 's' };
            match (from.next, from.link()) {
                (Edge::External(_), _) => format!("{communication}e"),
                (Edge::Internal, _) => format!("{communication}i"),
                (_, Link::Atomic) => "Rmw".to_owned(),
                (_, Link::Nothing) => format!("Po{place}{a}{b}"),
                (_, Link::Address) => format!("DpAddr{place}{b}"),
                (_, Link::Data) => format!("DpData{place}{b}"),
                (_, Link::Control) => format!("DpCtrl{place}{b}"),
                (_, Link::Fence(strength)) => format!("{}{place}{a}{b}", fence_spelling(strength)),
            }
        };
        nodes.iter().zip(nodes.iter().cycle().skip(1)).map(spell).collect::<Vec<_>>().join(" ")
    }
}

/// No stored value has this bit, which ptxas cannot know; so masking with it keeps a dependency.
const UNSET_BIT: u32 = 1 << 31;

/// Adds what orders the next access, at `address`, after the one that set `loaded`.
fn order_after(column: &mut Column, link: Link, loaded: &str, address: &str) {
    match link {
        Link::Fence(strength) => column.cells.push(fence_spelling(strength)),
        Link::Address => {
            let (zero, wide) = (column.register("b32", None), column.register("b64", None));
            column.cells.push(format!("and.b32 {zero}, {loaded}, {UNSET_BIT}"));
            column.cells.push(format!("cvt.u64.u32 {wide}, {zero}"));
            column.cells.push(format!("add.u64 {address}, {address}, {wide}"));
        }
        Link::Control => {
            let predicate = column.register("pred", None);
            column.cells.push(format!("setp.eq.s32 {predicate}, {loaded}, 0"));
            column.cells.push(format!("@{predicate} bra L{predicate}"));
            column.cells.push(format!("L{predicate}:"));
        }
        Link::Nothing | Link::Data | Link::Atomic => {}
    }
}

fn thread_links(thread: &[Node]) -> String {
    let spell = |pair: &[Node]| {
        let link = match (pair[0].next, pair[0].link()) {
            (Edge::Internal, _) => "int".to_owned(),
            (_, Link::Fence(strength)) => fence_spelling(strength),
            (_, Link::Nothing) => "po".to_owned(),
            (_, Link::Address) => "addr".to_owned(),
            (_, Link::Data) => "data".to_owned(),
            (_, Link::Control) => "ctrl".to_owned(),
            (_, Link::Atomic) => "rmw".to_owned(),
        };
        let marks = pair.iter().map(|node| match node.order {
            Some(Order::Acquire) => ".acq",
            Some(Order::Release) => ".rel",
            _ => "",
        });
        link + &marks.collect::<String>()
    };
    thread.windows(2).map(spell).collect::<Vec<_>>().join("-")
}

fn table(columns: &[Column]) -> String {
    let height = columns.iter().map(|column| column.cells.len()).max().unwrap_or(0);
    let line = |row: usize| {
        let cell = |(thread, column): (usize, &Column)| {
            let heading = format!("P{thread}");
            let width = column.cells.iter().chain([&heading]).map(String::len).max().unwrap_or(0);
            let text = if row == 0 {
                &heading
            } else {
                column.cells.get(row - 1).map_or("", String::as_str)
            };
            format!(" {text:width$} ")
        };
        columns.iter().enumerate().map(cell).collect::<Vec<_>>().join("|") + ";\n"
    };
    (0..=height).map(line).collect()
}
