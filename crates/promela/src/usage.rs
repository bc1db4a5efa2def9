//! How a model uses its variables and labels: what needs no storage, what is dead, and which steps
//! no other process can see.

use fixedbitset::FixedBitSet;
use model::BinaryOp;
use rustc_hash::FxHashSet;

use crate::Result;
use crate::graph::{Edge, Graph, Node};
use crate::syntax::{Action, Expr, Member, Part, Reference, Remote, Syntax};
use crate::token::{Place, Sources};

#[derive(Default)]
pub struct Usage {
    pub read: FixedBitSet,
    /// By a statement, rather than as it is created.
    pub stored: FixedBitSet,
    /// Read for its value, rather than only as the channel of an operation.
    pub copied: FixedBitSet,
    /// The channel variables whose length or contents an expression asks about.
    pub inspected: FixedBitSet,
    /// The locals that another process or a property reads.
    shared: FixedBitSet,
    /// The labels that are asked about, each with its proctype.
    watched: FxHashSet<(usize, String)>,
    pub counts_processes: bool,
    pub has_priorities: bool,
    pub reads_last: bool,
    pub asks_enabled: bool,
    /// For each proctype and node, the variables whose values may still matter.
    pub live: Vec<Vec<FixedBitSet>>,
    /// For each proctype and node, whether the steps from it touch nothing but the process's own variables.
    pub is_local: Vec<Vec<bool>>,
    /// The same, apart from the channels that they send to or receive from.
    pub is_local_but_for_channels: Vec<Vec<bool>>,
}

impl Syntax {
    pub fn proctype_named(&self, name: &str) -> Option<usize> {
        self.proctypes.iter().position(|it| it.name == name)
    }

    pub fn local_named(&self, proctype: usize, name: &str) -> Option<usize> {
        self.variables.iter().position(|it| it.owner == Some(proctype) && it.name == name)
    }
}

impl Usage {
    /// Also checks the names of proctypes, and what is named in them from outside.
    pub fn new(
        syntax: &Syntax,
        graphs: &[Graph],
        claims: &[Graph],
        sources: &Sources,
    ) -> Result<Usage> {
        let none = FixedBitSet::with_capacity(syntax.variables.len());
        let mut usage = Usage {
            read: none.clone(),
            stored: none.clone(),
            copied: none.clone(),
            inspected: none.clone(),
            shared: none,
            ..Usage::default()
        };
        let (mut parts, mut tallies) = (Vec::new(), FxHashSet::default());
        let mut note = |part| parts.push(part);
        for Edge { action, place, .. } in graphs.iter().chain(claims).flat_map(Graph::edges) {
            action.walk(&mut note);
            tallies.extend(tally_of(action));
            usage.has_priorities |= matches!(action, Action::SetPriority(_));
            let Action::Run(run) = action else { continue };
            (usage.counts_processes, usage.has_priorities) =
                (true, usage.has_priorities || run.priority.is_some());
            let wanted =
                syntax.proctypes[find(syntax, sources, &run.proctype, *place)?].parameters.len();
            if wanted != run.arguments.len() {
                return Err(sources.error(
                    *place,
                    format!(
                        "`{}` takes {wanted} values, not {}",
                        run.proctype,
                        run.arguments.len()
                    ),
                ));
            }
        }
        let initialisers =
            syntax.proctypes.iter().flat_map(|it| &it.initialisers).chain(&syntax.initialisers);
        let mut exprs: Vec<&Expr> = initialisers.map(|it| &it.1).collect();
        exprs.extend(syntax.proctypes.iter().flat_map(|it| &it.provided));
        exprs.extend(
            syntax
                .formulas
                .iter()
                .flat_map(|it| it.1.atoms())
                .chain(syntax.invariants.iter().map(|it| &it.1)),
        );
        exprs.into_iter().for_each(|expr| expr.walk(&mut note));
        for part in parts {
            match part {
                Part::Store(target) => usage.stored.insert(target.variable),
                Part::Channel(channel) => usage.read.insert(channel.variable),
                Part::Expr(Expr::Read(it)) if !tallies.contains(&std::ptr::from_ref(it)) => {
                    usage.copied.insert(it.variable)
                }
                Part::Expr(Expr::Remote(remote)) => {
                    usage.note_remote(syntax, graphs, sources, remote)?
                }
                Part::Expr(Expr::Length(channel) | Expr::IsFull(channel)) => {
                    usage.inspected.insert(channel.variable)
                }
                Part::Expr(Expr::Poll(receive)) => usage.inspected.insert(receive.channel.variable),
                Part::Expr(Expr::ProcessCount) => usage.counts_processes = true,
                Part::Expr(Expr::Priority(_)) => usage.has_priorities = true,
                Part::Expr(Expr::Last) => usage.reads_last = true,
                Part::Expr(Expr::Enabled(_)) => usage.asks_enabled = true,
                Part::Expr(_) => {}
            }
        }
        usage.has_priorities |= syntax.proctypes.iter().any(|it| it.priority.is_some());
        usage.copied.union_with(&usage.shared);
        usage.read.union_with(&usage.copied);
        for (proctype, graph) in graphs.iter().enumerate() {
            usage.live.push(usage.liveness(syntax, proctype, graph));
            usage.is_local.push(usage.locality(syntax, proctype, graph, false));
            usage.is_local_but_for_channels.push(usage.locality(syntax, proctype, graph, true));
        }
        Ok(usage)
    }

    fn note_remote(
        &mut self,
        syntax: &Syntax,
        graphs: &[Graph],
        sources: &Sources,
        remote: &Remote,
    ) -> Result<()> {
        let proctype = find(syntax, sources, &remote.proctype, remote.place)?;
        let lacks =
            |what| sources.error(remote.place, format!("`{}` has no {what}", remote.proctype));
        match &remote.member {
            Member::Label(label)
                if !graphs[proctype].nodes.iter().any(|node| node.labels.contains(label)) =>
            {
                return Err(lacks(format!("label `{label}`")));
            }
            Member::Label(label) => _ = self.watched.insert((proctype, label.clone())),
            Member::Variable(name, _) => {
                self.shared.insert(
                    syntax
                        .local_named(proctype, name)
                        .ok_or_else(|| lacks(format!("variable `{name}`")))?,
                );
            }
        }
        Ok(())
    }

    fn liveness(&self, syntax: &Syntax, proctype: usize, graph: &Graph) -> Vec<FixedBitSet> {
        let mut always = self.shared.clone();
        if let Some(provided) = &syntax.proctypes[proctype].provided {
            provided.walk(&mut |part| always.extend(variable_read(part)));
        }
        let mut live = vec![always; graph.nodes.len()];
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (at, node) in graph.nodes.iter().enumerate().rev() {
                for edge in &node.edges {
                    let (mut later, mut read, mut stored) =
                        (live[edge.target].clone(), Vec::new(), Vec::new());
                    edge.action.walk(&mut |part| match part {
                        Part::Store(target) if !syntax.variables[target.variable].is_array => {
                            stored.push(target.variable)
                        }
                        _ => read.extend(variable_read(part)),
                    });
                    stored.into_iter().for_each(|variable| later.remove(variable));
                    later.extend(read);
                    has_grown |= !later.is_subset(&live[at]);
                    live[at].union_with(&later);
                }
            }
        }
        live
    }

    fn locality(
        &self,
        syntax: &Syntax,
        proctype: usize,
        graph: &Graph,
        allows_channels: bool,
    ) -> Vec<bool> {
        let is_watched = |node: &Node| {
            let is_named =
                node.labels.iter().any(|label| self.watched.contains(&(proctype, label.clone())));
            is_named || node.has_label("accept") || node.has_label("progress")
        };
        let is_own =
            |variable: usize| syntax.variables[variable].owner.is_some() && !self.shared[variable];
        let is_local = |edge: &Edge| {
            let mut all = !matches!(edge.action, Action::Run(_) | Action::SetPriority(_));
            edge.action.walk(&mut |part| {
                all &= match part {
                    Part::Channel(it) => {
                        allows_channels && (is_own(it.variable) || !self.stored[it.variable])
                    }
                    Part::Store(target) => is_own(target.variable) || !self.read[target.variable],
                    Part::Expr(Expr::Read(it)) => {
                        is_own(it.variable) || !self.stored[it.variable] || !self.read[it.variable]
                    }
                    Part::Expr(other) => matches!(
                        other,
                        Expr::Number(_) | Expr::Binary(..) | Expr::Conditional(_) | Expr::Pid
                    ),
                }
            });
            all && !is_watched(&graph.nodes[edge.target])
        };
        let mut local: Vec<bool> = graph
            .nodes
            .iter()
            .map(|node| !is_watched(node) && node.edges.iter().all(is_local))
            .collect();
        // A step into an atomic sequence is local only if all of the sequence is.
        let mut has_shrunk = true;
        while std::mem::take(&mut has_shrunk) {
            for (at, node) in graph.nodes.iter().enumerate().rev() {
                if local[at] && node.edges.iter().any(|edge| edge.is_atomic && !local[edge.target])
                {
                    (local[at], has_shrunk) = (false, true);
                }
            }
        }
        local
    }
}

fn find(syntax: &Syntax, sources: &Sources, name: &str, place: Place) -> Result<usize> {
    syntax
        .proctype_named(name)
        .ok_or_else(|| sources.error(place, format!("there is no proctype `{name}`")))
}

fn variable_read(part: Part) -> Option<usize> {
    match part {
        Part::Expr(Expr::Read(reference)) | Part::Channel(reference) => Some(reference.variable),
        _ => None,
    }
}

/// The read in `x = x + 1` and its like, which alone does not make the variable matter.
fn tally_of(action: &Action) -> Option<*const Reference> {
    let Action::Assign(stores) = action else { return None };
    let [(target, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, sides))] = &stores[..] else {
        return None;
    };
    let [Expr::Read(old), Expr::Number(_)] = &**sides else { return None };
    (old.variable == target.variable).then_some(old)
}
