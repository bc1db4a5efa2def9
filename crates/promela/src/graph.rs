//! A body as an automaton: the places where control can rest, and the steps from each.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::syntax::{Action, Expr, Grouping, Kind, Proctype, Statement};
use crate::token::{Place, Sources};

/// The most steps that may leave one node.
const MAX_EDGES: usize = 4096;

#[derive(Clone)]
pub struct Edge {
    pub action: Action,
    pub text: String,
    pub place: Place,
    pub target: usize,
    /// Whether the process goes on from the target with no other in between.
    pub is_atomic: bool,
    /// The node's other edges that keep this one from being taken while they can be.
    pub yields_to: Vec<usize>,
    /// The end, accept and progress labels of the options that it starts. SPIN moves them to its target.
    labels: Vec<String>,
}

#[derive(Default)]
pub struct Node {
    pub edges: Vec<Edge>,
    pub grouping: Grouping,
    pub labels: Vec<String>,
    pub place: Place,
    pub is_reachable: bool,
    /// For the head of a loop, the last node that leads back to it.
    pub loop_end: Option<usize>,
}

impl Node {
    pub fn has_label(&self, prefix: &str) -> bool {
        self.labels.iter().any(|label| label.starts_with(prefix))
    }
}

/// The nodes are in the order of the text, and the last is the end of the body.
pub struct Graph {
    pub nodes: Vec<Node>,
    pub start: usize,
}

enum Role<'a> {
    Action(&'a Action, &'a str),
    Goto(&'a str),
    Break,
    Choice(Vec<usize>),
    /// Stands before the first statement of a block.
    Enter,
    End,
}

/// A point of the text, before jumps are resolved and choices flattened.
struct Point<'a> {
    role: Role<'a>,
    next: usize,
    labels: Vec<String>,
    place: Place,
    context: Context,
}

#[derive(Clone, Default)]
struct Context {
    grouping: Grouping,
    /// The `unless` statements around it, the outermost first.
    escapes: Vec<usize>,
}

struct Builder<'a> {
    sources: &'a Sources,
    points: Vec<Point<'a>>,
    /// Where the escape of each `unless` starts.
    escapes: Vec<usize>,
    /// For each open loop, the points that leave it.
    breaks: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(proctype: &Proctype, sources: &Sources) -> Result<Graph> {
        let mut builder =
            Builder { sources, points: Vec::new(), escapes: Vec::new(), breaks: Vec::new() };
        let exits = builder.sequence(&proctype.body, &Context::default())?;
        let end = builder.add(Role::End, proctype.end, &Context::default());
        builder.link(exits, end);
        builder.link_labels()?;
        let node = |point: &Point| Node {
            grouping: point.context.grouping,
            labels: point.labels.clone(),
            place: point.place,
            ..Node::default()
        };
        let mut nodes: Vec<Node> = builder.points.iter().map(node).collect();
        let start = builder.resolve(0).0;
        let mut pending = vec![start];
        while let Some(at) = pending.pop() {
            if std::mem::replace(&mut nodes[at].is_reachable, true) {
                continue;
            }
            let mut edges = Vec::new();
            builder.flatten(at, &[], Vec::new(), &mut edges)?;
            for edge in &edges {
                pending.push(edge.target);
                nodes[edge.target].labels.extend_from_slice(&edge.labels);
                if edge.target <= at {
                    nodes[edge.target].loop_end = nodes[edge.target].loop_end.max(Some(at));
                }
            }
            nodes[at].edges = edges;
        }
        Ok(Graph { nodes, start })
    }

    pub fn end(&self) -> usize {
        self.nodes.len() - 1
    }

    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.nodes.iter().flat_map(|node| &node.edges)
    }
}

impl<'a> Builder<'a> {
    fn add(&mut self, role: Role<'a>, place: Place, context: &Context) -> usize {
        let next = self.points.len() + 1;
        self.points.push(Point { role, next, labels: Vec::new(), place, context: context.clone() });
        next - 1
    }

    fn link(&mut self, exits: Vec<usize>, to: usize) {
        exits.into_iter().for_each(|exit| self.points[exit].next = to);
    }

    /// Returns the points that lead to whatever follows.
    fn sequence(&mut self, statements: &'a [Statement], context: &Context) -> Result<Vec<usize>> {
        let mut exits = Vec::new();
        for statement in statements {
            self.link(exits, self.points.len());
            exits = self.statement(statement, context)?;
        }
        Ok(exits)
    }

    fn statement(&mut self, statement: &'a Statement, context: &Context) -> Result<Vec<usize>> {
        let (first, place) = (self.points.len(), statement.place);
        let exits = match &statement.kind {
            Kind::Action(action, text) => {
                vec![self.add(Role::Action(action, text), place, context)]
            }
            Kind::Goto(label) => {
                self.add(Role::Goto(label), place, context);
                Vec::new()
            }
            Kind::Break => {
                self.add(Role::Break, place, context);
                let outside = || self.sources.error(place, "this `break` is in no loop");
                self.breaks.last_mut().ok_or_else(outside)?.push(first);
                Vec::new()
            }
            Kind::If(options) | Kind::Do(options) => {
                let is_loop = matches!(statement.kind, Kind::Do(_));
                self.add(Role::End, place, context);
                self.breaks.extend(is_loop.then(Vec::new));
                let (mut starts, mut exits) = (Vec::new(), Vec::new());
                for option in options {
                    starts.push(self.points.len());
                    exits.extend(self.block(option, place, context)?);
                }
                self.points[first].role = Role::Choice(starts);
                if is_loop {
                    self.link(exits, first);
                    exits = self.breaks.pop().expect("it was pushed");
                }
                exits
            }
            Kind::Block(grouping, body) if *grouping <= context.grouping => {
                self.block(body, place, context)?
            }
            Kind::Block(grouping, body) => {
                self.add(Role::Enter, place, context);
                // A d_step can be escaped from only before it starts.
                let escapes =
                    if *grouping == Grouping::DStep { Vec::new() } else { context.escapes.clone() };
                self.block(body, place, &Context { grouping: *grouping, escapes })?
            }
            Kind::Unless(parts) => {
                let (mut inner, number) = (context.clone(), self.escapes.len());
                inner.escapes.push(number);
                self.escapes.push(0);
                let exits = self.statement(&parts[0], &inner)?;
                self.escapes[number] = self.points.len();
                [exits, self.statement(&parts[1], context)?].concat()
            }
        };
        self.points[first].labels.extend_from_slice(&statement.labels);
        Ok(exits)
    }

    fn block(
        &mut self,
        body: &'a [Statement],
        place: Place,
        context: &Context,
    ) -> Result<Vec<usize>> {
        static SKIP: Action = Action::Condition(Expr::Number(1));
        if body.is_empty() {
            Ok(vec![self.add(Role::Action(&SKIP, "skip"), place, context)])
        } else {
            self.sequence(body, context)
        }
    }

    fn link_labels(&mut self) -> Result<()> {
        let mut labels = FxHashMap::<String, Vec<usize>>::default();
        for (at, point) in self.points.iter().enumerate() {
            point.labels.iter().for_each(|label| labels.entry(label.clone()).or_default().push(at));
        }
        for point in &mut self.points {
            let Role::Goto(label) = point.role else { continue };
            let all = labels.get(label).ok_or_else(|| {
                self.sources.error(point.place, format!("there is no label `{label}`"))
            })?;
            point.next = match all[..] {
                [only] => only,
                _ => {
                    return Err(self
                        .sources
                        .error(point.place, format!("there are several labels `{label}`")));
                }
            };
        }
        Ok(())
    }

    /// Follows jumps, which are no steps. Also says whether the way lies within atomic sequences.
    fn resolve(&self, mut at: usize) -> (usize, bool) {
        let mut is_atomic = true;
        for _ in 0..self.points.len() {
            let point = &self.points[at];
            is_atomic &= point.context.grouping != Grouping::Plain;
            if !matches!(point.role, Role::Goto(_) | Role::Break) || !point.labels.is_empty() {
                break;
            }
            at = point.next;
        }
        (at, is_atomic)
    }

    /// Adds the first steps from a point. Those of the `known` escapes are there already.
    fn flatten(
        &self,
        at: usize,
        known: &[usize],
        mut yields_to: Vec<usize>,
        edges: &mut Vec<Edge>,
    ) -> Result<()> {
        let Point { role, next, place, context, .. } = &self.points[at];
        let all = [known, &context.escapes].concat();
        for &escape in context.escapes.iter().filter(|it| !known.contains(it)) {
            let first = edges.len();
            self.flatten(self.escapes[escape], &all, yields_to.clone(), edges)?;
            yields_to.extend(first..edges.len());
        }
        let skip = Action::Condition(Expr::Number(1));
        let (action, text) = match role {
            Role::End => return Ok(()),
            Role::Enter => return self.flatten(*next, &all, yields_to, edges),
            Role::Choice(options) => {
                return self.choice(options, context.grouping, &all, yields_to, edges);
            }
            Role::Action(action, text) => ((*action).clone(), (*text).to_owned()),
            Role::Goto(label) => (skip, format!("goto {label}")),
            Role::Break => (skip, "break".to_owned()),
        };
        if edges.len() == MAX_EDGES {
            return Err(self
                .sources
                .error(*place, format!("over {MAX_EDGES} options start at one place")));
        }
        let (target, stays) = self.resolve(*next);
        let is_atomic = stays && context.grouping != Grouping::Plain;
        edges.push(Edge {
            action,
            text,
            place: *place,
            target,
            is_atomic,
            yields_to,
            labels: Vec::new(),
        });
        Ok(())
    }

    /// An `else` comes after the other options. As in SPIN, it yields to all the edges before it,
    /// those of an enclosing choice too.
    fn choice(
        &self,
        options: &[usize],
        grouping: Grouping,
        known: &[usize],
        yields_to: Vec<usize>,
        edges: &mut Vec<Edge>,
    ) -> Result<()> {
        let is_else = |&&option: &&usize| {
            let first =
                self.points[option..].iter().find(|point| !matches!(point.role, Role::Enter));
            first.is_some_and(|point| matches!(point.role, Role::Action(Action::Else, _)))
        };
        let (last, others): (Vec<&usize>, Vec<_>) = options.iter().partition(is_else);
        if let Some(&&second) = last.get(1) {
            return Err(self.sources.error(self.points[second].place, "this is a second `else`"));
        }
        let first = edges.len();
        for (&option, is_else) in
            others.into_iter().map(|it| (it, false)).chain(last.into_iter().map(|it| (it, true)))
        {
            let before = edges.len();
            let earlier = if is_else {
                0..before
            } else if grouping == Grouping::DStep {
                first..before
            } else {
                0..0
            };
            self.flatten(option, known, yields_to.iter().copied().chain(earlier).collect(), edges)?;
            let is_special = |label: &&String| {
                ["end", "accept", "progress"].iter().any(|it| label.starts_with(it))
            };
            edges[before..].iter_mut().for_each(|edge| {
                edge.labels.extend(self.points[option].labels.iter().filter(is_special).cloned())
            });
        }
        Ok(())
    }
}
