//! PNML's place/transition nets.

use std::collections::BTreeMap;
use std::path::Path;

use model::{BinaryOp, Domain, Effect, Expr, MAX_CELLS, Model, Move, Role, Transition};
use report::Source;
use roxmltree::Node;
use rustc_hash::FxHashMap;

use crate::xml::{File, child, elements, text};
use crate::{Net, Result};

const TOKENS: Domain = Domain { min: 0, max: i32::MAX };

#[derive(Clone, Copy)]
enum Object<'a> {
    Place(usize),
    Transition(usize),
    Reference(Node<'a, 'a>),
}

/// All the arcs between one place and one transition.
#[derive(Clone, Copy, Default)]
struct Arcs {
    takes: i32,
    puts: i32,
    reads: i32,
    inhibits_from: Option<i32>,
}

struct Reader<'a> {
    file: &'a File<'a>,
    model: Model,
    objects: FxHashMap<&'a str, Object<'a>>,
    transitions: Vec<(&'a str, BTreeMap<usize, Arcs>)>,
    arcs: Vec<Node<'a, 'a>>,
    units: Vec<Node<'a, 'a>>,
}

impl Net {
    /// Reads a PNML file that holds one net.
    pub fn read(path: &Path) -> Result<Net> {
        let source = Source::read(path)?;
        let file = File::parse(&source, "pnml")?;
        let net = file.required(file.document.root_element(), "net")?;
        if let Some(second) = net.next_siblings().skip(1).find(|it| it.has_tag_name("net")) {
            return Err(file.error(second, "the file holds a second net"));
        }
        let is_coloured = |node: &Node| {
            matches!(node.tag_name().name(), "hlinitialMarking" | "hlinscription" | "declaration")
        };
        let kind = net.attribute("type").unwrap_or_default().to_lowercase();
        if ["symmetric", "highlevel", "hlpng"].iter().any(|it| kind.contains(it))
            || net.descendants().any(|it| is_coloured(&it))
        {
            return Err(file
                .error(net, "coloured nets are not supported")
                .help("unfold it to a place/transition net"));
        }
        let (objects, transitions, arcs, units) = Default::default();
        let mut reader =
            Reader { file: &file, model: Model::default(), objects, transitions, arcs, units };
        reader.page(net)?;
        if reader.model.initial.is_empty() {
            return Err(file.error(net, "the net has no place"));
        }
        std::mem::take(&mut reader.arcs).into_iter().try_for_each(|arc| reader.arc(arc))?;
        reader.model.files.push(path.to_owned());
        reader.finish()
    }
}

impl<'a> Reader<'a> {
    fn label(&self, node: Node<'a, 'a>, name: &str) -> Result<Option<i32>> {
        child(node, name)
            .map(|label| self.file.number(self.file.required(label, "text")?))
            .transpose()
    }

    fn page(&mut self, page: Node<'a, 'a>) -> Result<()> {
        for node in elements(page) {
            let id = || self.file.attribute(node, "id");
            let object = match node.tag_name().name() {
                "place" => {
                    if self.model.initial.len() == MAX_CELLS {
                        return Err(self.file.error(
                            node,
                            format!("the net is over the limit of {MAX_CELLS} places"),
                        ));
                    }
                    if self.label(node, "capacity")?.is_some_and(|it| it > 0) {
                        return Err(self
                            .file
                            .error(node, "capacities are not supported")
                            .help("add a complementary place"));
                    }
                    let tokens = self.label(node, "initialMarking")?.unwrap_or(0);
                    let place =
                        self.model.add_variable(id()?.to_owned(), TOKENS, Role::Scalar, &[tokens]);
                    self.model.expose(place);
                    Object::Place(place)
                }
                "transition" => {
                    self.transitions.push((id()?, BTreeMap::new()));
                    Object::Transition(self.transitions.len() - 1)
                }
                "referencePlace" | "referenceTransition" => Object::Reference(node),
                other => {
                    match other {
                        "page" => self.page(node)?,
                        "arc" => self.arcs.push(node),
                        "toolspecific" if node.attribute("tool") == Some("nupn") => {
                            self.units
                                .extend(node.descendants().filter(|it| it.has_tag_name("places")));
                        }
                        _ => {}
                    }
                    continue;
                }
            };
            if self.objects.insert(id()?, object).is_some() {
                return Err(self.file.error(node, format!("`{}` is declared twice", id()?)));
            }
        }
        Ok(())
    }

    fn resolve(&self, mut node: Node<'a, 'a>, mut attribute: &str) -> Result<Object<'a>> {
        for _ in 0..=self.objects.len() {
            let id = self.file.attribute(node, attribute)?;
            match *self.objects.get(id).ok_or_else(|| {
                self.file.error(node, format!("there is no place or transition `{id}`"))
            })? {
                Object::Reference(reference) => (node, attribute) = (reference, "ref"),
                object => return Ok(object),
            }
        }
        Err(self.file.error(node, "this reference leads back to itself"))
    }

    fn arc(&mut self, node: Node<'a, 'a>) -> Result<()> {
        let (place, transition, is_input) =
            match (self.resolve(node, "source")?, self.resolve(node, "target")?) {
                (Object::Place(place), Object::Transition(transition)) => (place, transition, true),
                (Object::Transition(transition), Object::Place(place)) => {
                    (place, transition, false)
                }
                _ => {
                    return Err(self.file.error(node, "an arc must join a place and a transition"));
                }
            };
        // Tools spell an arc's kind in these three ways.
        let label = child(node, "type").or_else(|| child(node, "arctype"));
        let kind = label.map(|it| {
            it.attribute("value")
                .map_or_else(|| text(child(it, "text").unwrap_or(it)), str::to_owned)
        });
        let kind = kind
            .or_else(|| node.attribute("type").map(str::to_owned))
            .unwrap_or_else(|| "normal".to_owned());
        let weight = self.label(node, "inscription")?.unwrap_or(1);
        let arcs = self.transitions[transition].1.entry(place).or_default();
        match (kind.as_str(), is_input) {
            ("normal", _) => {
                let total = if is_input { &mut arcs.takes } else { &mut arcs.puts };
                *total = total.checked_add(weight).ok_or_else(|| {
                    self.file.error(node, "the weights of these arcs overflow 32 bits")
                })?;
            }
            ("inhibitor", true) => {
                arcs.inhibits_from = Some(weight.min(arcs.inhibits_from.unwrap_or(weight)))
            }
            ("read" | "test", true) => arcs.reads = weight.max(arcs.reads),
            _ => {
                return Err(self
                    .file
                    .error(node, format!("an arc of the kind `{kind}` is not supported here")));
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Net> {
        let (mut model, mut transitions) = (self.model, FxHashMap::default());
        let places =
            Vec::from_iter((0..model.initial.len()).map(|cell| model.exprs.add(Expr::Cell(cell))));
        let place = |id: &str| {
            if let Some(&Object::Place(place)) = self.objects.get(id) { Some(place) } else { None }
        };
        model.exclusive_cells = self
            .units
            .into_iter()
            .map(|unit| text(unit).split_whitespace().filter_map(place).collect())
            .collect();
        let (process, one) = (model.add_process("net", 1, 0), model.exprs.constant(1));
        model.is_petri_net = true;
        for (id, all) in self.transitions {
            let (mut tests, mut effects) = (Vec::new(), Vec::new());
            for (cell, Arcs { takes, puts, reads, inhibits_from }) in all {
                let (target, exprs) = (places[cell], &mut model.exprs);
                tests.extend(
                    (takes.max(reads) > 0)
                        .then(|| exprs.with_constant(BinaryOp::Ge, target, takes.max(reads))),
                );
                tests.extend(
                    inhibits_from.map(|least| exprs.with_constant(BinaryOp::Lt, target, least)),
                );
                effects.extend((puts != takes).then(|| Effect {
                    target,
                    value: exprs.with_constant(BinaryOp::Add, target, puts - takes),
                }));
            }
            let (guard, label) = (model.exprs.all(&tests), model.label_id(id));
            let (moves, label) = (
                vec![Move { process, test: one, edges: Some(vec![(0, 0)]) }],
                model.exprs.constant(label),
            );
            transitions.insert(id.to_owned(), model.transitions.len());
            model.add_transition(Transition { moves, guard, choices: one, effects, label })?;
        }
        // A net has no end, so every marking that enables nothing is a deadlock.
        let never = model.exprs.constant(0);
        model.end.push(never);
        let places = model.variables.iter().map(|it| it.name.clone()).zip(places).collect();
        Ok(Net { model, places, transitions, formulas: Vec::new() })
    }
}
