//! Finds a run of a graph that an automaton accepts, by Emerson and Lei's method: a component of the
//! product is accepted, or rejected, or searched again without the steps that must not recur.

use std::collections::VecDeque;

use explore::Watcher;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::automaton::Automaton;
use crate::search::Graph;

/// The graph's states. The last is the same as the one at `cycle_start`.
pub struct Lasso {
    pub states: Vec<usize>,
    pub cycle_start: usize,
}

pub struct Interrupted;

/// A state of the graph, and one of the automaton.
type Node = (u32, u32);

/// Part of the product that may hold an accepted cycle.
struct Region {
    nodes: Vec<Node>,
    banned: FixedBitSet,
    /// The unwanted marks that are taken to recur.
    tolerated: FixedBitSet,
}

/// The rank of a node that is outside the region, or whose component is complete.
const DONE: u32 = u32::MAX;

struct Product<'a> {
    graph: &'a Graph,
    automaton: &'a Automaton,
    /// By the automaton's state: Tarjan's low link, or 0 for a node that has not been visited.
    ranks: Vec<Vec<u32>>,
    watcher: &'a dyn Watcher,
}

struct Frame {
    node: Node,
    rank: u32,
    /// The next edge of the graph, and the next move of the automaton on it.
    edge: usize,
    choice: usize,
}

pub fn find(
    graph: &Graph,
    automaton: &Automaton,
    watcher: &dyn Watcher,
) -> Result<Option<Lasso>, Interrupted> {
    let ranks = automaton.moves.iter().map(|_| vec![DONE; graph.ends.len()]).collect();
    let mut product = Product { graph, automaton, ranks, watcher };
    let tolerated = FixedBitSet::with_capacity(automaton.marks);
    let mut banned = tolerated.clone();
    automaton.condition.add_forbidden(&mut banned);
    let mut regions = vec![Region { nodes: product.candidates()?, banned, tolerated }];
    while let Some(region) = regions.pop() {
        if let Some(component) = product.search(&region, &mut regions)? {
            return Ok(Some(product.lasso(&component, &region.banned)));
        }
    }
    Ok(None)
}

impl Product<'_> {
    fn initial(&self) -> Vec<Node> {
        (0..self.graph.initial as u32).map(|state| (state, 0)).collect()
    }

    /// The reachable nodes that may lie on an accepted cycle, the farthest first. Most of a node's
    /// successors are then finished before it, so that the search reads the graph nearly in order.
    fn candidates(&self) -> Result<Vec<Node>, Interrupted> {
        let Product { graph, automaton, .. } = self;
        let mut reached = vec![FixedBitSet::with_capacity(graph.ends.len()); self.ranks.len()];
        reached[0].insert_range(..graph.initial);
        let (mut nodes, mut done) = (self.initial(), 0);
        while let Some(&(state, owed)) = nodes.get(done) {
            for &(to, letter) in &graph.edges[graph.edges_of(state as usize)] {
                for &owed in &automaton.moves[owed as usize][letter as usize] {
                    if !reached[owed as usize].put(to as usize) {
                        nodes.push((to, owed));
                    }
                }
            }
            done += 1;
            if done.is_multiple_of(1 << 16) && self.watcher.is_interrupted() {
                return Err(Interrupted);
            }
        }
        nodes.retain(|node| !automaton.is_transient[node.1 as usize]);
        nodes.reverse();
        Ok(nodes)
    }

    fn rank(&mut self, (state, owed): Node) -> &mut u32 {
        &mut self.ranks[owed as usize][state as usize]
    }

    /// For each letter, whether it has no banned mark.
    fn free_letters(&self, banned: &FixedBitSet) -> Vec<bool> {
        self.automaton.letter_marks.iter().map(|marks| marks.is_disjoint(banned)).collect()
    }

    /// Each step whose letter is free, with that letter.
    fn steps(&self, (state, owed): Node, is_free: &[bool]) -> impl Iterator<Item = (Node, usize)> {
        let edges = self.graph.edges[self.graph.edges_of(state as usize)].iter();
        edges.filter(|edge| is_free[edge.1 as usize]).flat_map(move |&(to, letter)| {
            self.automaton.moves[owed as usize][letter as usize]
                .iter()
                .map(move |&owed| ((to, owed), letter as usize))
        })
    }

    /// Tarjan's algorithm. Returns an accepted component, and adds those that need another look.
    fn search(
        &mut self,
        region: &Region,
        later: &mut Vec<Region>,
    ) -> Result<Option<Vec<Node>>, Interrupted> {
        let (graph, automaton) = (self.graph, self.automaton);
        let is_free = self.free_letters(&region.banned);
        region.nodes.iter().for_each(|&node| *self.rank(node) = 0);
        let (mut frames, mut open, mut count) = (Vec::<Frame>::new(), Vec::new(), 0u32);
        let (mut seen, mut roots) =
            (FixedBitSet::with_capacity(automaton.marks), region.nodes.iter().copied());
        let mut entering = None;
        loop {
            if frames.is_empty() {
                entering = roots.find(|&root| *self.rank(root) == 0);
            }
            if let Some(node) = entering.take() {
                count += 1;
                *self.rank(node) = count;
                open.push(node);
                frames.push(Frame {
                    node,
                    rank: count,
                    edge: graph.edges_of(node.0 as usize).start,
                    choice: 0,
                });
                if count.is_multiple_of(1 << 16) && self.watcher.is_interrupted() {
                    return Err(Interrupted);
                }
            }
            let Some(frame) = frames.last_mut() else { return Ok(None) };
            let (node, mut low) = (frame.node, *self.rank(frame.node));
            // A step into a new node is looked at again once that node is finished.
            while entering.is_none() && frame.edge < graph.ends[node.0 as usize] {
                let (to, letter) = graph.edges[frame.edge];
                match automaton.moves[node.1 as usize][letter as usize].get(frame.choice) {
                    Some(&owed) if is_free[letter as usize] => match *self.rank((to, owed)) {
                        0 => entering = Some((to, owed)),
                        rank => (low, frame.choice) = (low.min(rank), frame.choice + 1),
                    },
                    _ => (frame.edge, frame.choice) = (frame.edge + 1, 0),
                }
            }
            *self.rank(node) = low;
            if entering.is_some() || frames.pop().is_some_and(|frame| frame.rank != low) {
                continue;
            }
            let start = open.iter().rposition(|&it| it == node).expect("it is open");
            if self.collect_marks(&open[start..], &is_free, &mut seen) {
                if automaton.condition.holds(&seen, &|_| false) {
                    return Ok(Some(open.split_off(start)));
                }
                self.refine(&open[start..], region, &seen, later);
            }
            open.drain(start..).for_each(|node| *self.rank(node) = DONE);
        }
    }

    /// The marks within a component that has just been completed. False if it has no step.
    fn collect_marks(&self, component: &[Node], is_free: &[bool], seen: &mut FixedBitSet) -> bool {
        let mut has_step = false;
        seen.clear();
        for &node in component {
            for ((state, owed), letter) in self.steps(node, is_free) {
                if self.ranks[owed as usize][state as usize] != DONE {
                    has_step = true;
                    seen.union_with(&self.automaton.letter_marks[letter]);
                }
            }
            seen.union_with(&self.automaton.state_marks[node.1 as usize]);
        }
        has_step
    }

    fn refine(
        &self,
        component: &[Node],
        region: &Region,
        seen: &FixedBitSet,
        later: &mut Vec<Region>,
    ) {
        let Region { banned, tolerated, .. } = region;
        let may_hold = |kept: Option<usize>| {
            self.automaton.condition.holds(seen, &|mark| !tolerated[mark] && Some(mark) != kept)
        };
        if !may_hold(None) {
            return;
        }
        let doubtful: Vec<usize> =
            seen.intersection(&self.automaton.unwanted).filter(|&mark| !tolerated[mark]).collect();
        let mut needed: Vec<usize> =
            doubtful.iter().copied().filter(|&mark| !may_hold(Some(mark))).collect();
        let with = |set: &FixedBitSet, more: &[usize]| {
            let mut set = set.clone();
            set.extend(more.iter().copied());
            set
        };
        if needed.is_empty() {
            needed.push(doubtful[0]);
            later.push(Region {
                nodes: component.into(),
                banned: banned.clone(),
                tolerated: with(tolerated, &needed),
            });
        }
        later.push(Region {
            nodes: component.into(),
            banned: with(banned, &needed),
            tolerated: tolerated.clone(),
        });
    }

    /// A shortest way in, and then a cycle that sees every mark that the component has.
    fn lasso(&self, component: &[Node], banned: &FixedBitSet) -> Lasso {
        let inside: rustc_hash::FxHashSet<Node> = component.iter().copied().collect();
        let (none, initial) = (FixedBitSet::new(), self.initial());
        let mut path = match initial.iter().find(|node| inside.contains(node)) {
            Some(&node) => vec![node],
            None => {
                self.shortest(&initial, &none, &|_| true, &|node, _| inside.contains(&node))
                    .expect("it was reached")
                    .0
            }
        };
        let (cycle_start, start) = (path.len() - 1, path[path.len() - 1]);
        let mut missing = self.automaton.unwanted.clone();
        missing.toggle_range(..);
        let marks = |node: Node, letter: usize| {
            &self.automaton.letter_marks[letter] | &self.automaton.state_marks[node.1 as usize]
        };
        let is_inside = |node| inside.contains(&node);
        while let Some((more, letter)) =
            self.shortest(&path[path.len() - 1..], banned, &is_inside, &|node, letter| {
                !marks(node, letter).is_disjoint(&missing)
            })
        {
            path.extend(&more[1..]);
            missing.difference_with(&marks(path[path.len() - 1], letter));
        }
        if path.len() == cycle_start + 1 || path[path.len() - 1] != start {
            let back = self
                .shortest(&path[path.len() - 1..], banned, &is_inside, &|node, _| node == start);
            path.extend(&back.expect("a component is connected").0[1..]);
        }
        Lasso { states: path.into_iter().map(|node| node.0 as usize).collect(), cycle_start }
    }

    /// The nodes up to the end of the nearest step that is a goal, and that step's letter.
    fn shortest(
        &self,
        sources: &[Node],
        banned: &FixedBitSet,
        is_allowed: &dyn Fn(Node) -> bool,
        is_goal: &dyn Fn(Node, usize) -> bool,
    ) -> Option<(Vec<Node>, usize)> {
        let mut parents: FxHashMap<Node, Option<Node>> =
            sources.iter().map(|&it| (it, None)).collect();
        let (mut queue, is_free) =
            (VecDeque::from_iter(sources.iter().copied()), self.free_letters(banned));
        while let Some(from) = queue.pop_front() {
            for (to, letter) in self.steps(from, &is_free).filter(|step| is_allowed(step.0)) {
                if is_goal(to, letter) {
                    let mut path = vec![to];
                    path.extend(std::iter::successors(Some(from), |node| parents[node]));
                    path.reverse();
                    return Some((path, letter));
                }
                parents.entry(to).or_insert_with(|| {
                    queue.push_back(to);
                    Some(from)
                });
            }
        }
        None
    }
}
