//! The Model Checking Contest's formulas: reachability, bounds and LTL.

use model::{BinaryOp, ExprId, Model, Temporal};
use report::Source;
use roxmltree::Node;

use crate::xml::{File, elements, text};
use crate::{Net, Result};

pub enum Formula {
    /// Some reachable marking satisfies it.
    Possible(ExprId),
    /// Every one does.
    Invariant(ExprId),
    /// The most that a count of tokens comes to.
    Bound(ExprId),
    Linear(Temporal<ExprId>),
}

/// The condition that no transition is enabled.
pub fn deadlock(model: &mut Model) -> ExprId {
    let moves = model.exprs.any(&Vec::from_iter(model.transitions.iter().map(|it| it.guard)));
    model.exprs.not(moves)
}

struct Reader<'a> {
    file: &'a File<'a>,
    net: &'a mut Net,
}

impl Net {
    /// The `id` of each formula that has been added.
    pub fn formula_names(&self) -> impl Iterator<Item = &str> {
        self.formulas.iter().map(|it| it.0.as_str())
    }

    /// Keeps only the formulas whose `id` is wanted.
    pub fn retain_formulas(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.formulas.retain(|it| is_wanted(&it.0));
    }

    /// Adds the formulas of a `<property-set>`.
    pub fn add_formulas(&mut self, source: &Source) -> Result<()> {
        let file = File::parse(source, "property-set")?;
        let root = file.document.root_element();
        file.required(root, "property")?;
        for property in elements(root).filter(|it| it.has_tag_name("property")) {
            let (name, mut reader) =
                (text(file.required(property, "id")?), Reader { file: &file, net: self });
            let formula =
                reader.formula(reader.only_operand(file.required(property, "formula")?)?)?;
            self.formulas.push((name, formula));
        }
        Ok(())
    }
}

impl<'a> Reader<'a> {
    fn operands<const N: usize>(&self, node: Node<'a, 'a>) -> Result<[Node<'a, 'a>; N]> {
        let all = Vec::from_iter(elements(node));
        all.try_into().map_err(|all: Vec<_>| {
            self.file.error(node, format!("this takes {N} operands, not {}", all.len()))
        })
    }

    fn only_operand(&self, node: Node<'a, 'a>) -> Result<Node<'a, 'a>> {
        self.operands(node).map(|[only]| only)
    }

    fn formula(&mut self, node: Node<'a, 'a>) -> Result<Formula> {
        let name = node.tag_name().name();
        if name == "place-bound" {
            return self.tokens(node).map(Formula::Bound);
        }
        let path = matches!(name, "all-paths" | "exists-path")
            .then(|| self.only_operand(node).and_then(|it| self.path(it)))
            .transpose()?;
        match (name, path) {
            ("all-paths", Some(Temporal::Always(inner)))
                if let Temporal::Atom(condition) = *inner =>
            {
                Ok(Formula::Invariant(condition))
            }
            ("exists-path", Some(Temporal::Eventually(inner)))
                if let Temporal::Atom(condition) = *inner =>
            {
                Ok(Formula::Possible(condition))
            }
            ("all-paths", Some(path)) => Ok(Formula::Linear(path)),
            _ => Err(self
                .file
                .error(node, "this is not a reachability, bound or LTL formula")
                .note("CTL is not supported")),
        }
    }

    fn path(&mut self, node: Node<'a, 'a>) -> Result<Temporal<ExprId>> {
        let name = node.tag_name().name();
        let atom = match name {
            "negation" | "next" | "globally" | "finally" => {
                return Ok(match (name, self.path(self.only_operand(node)?)?) {
                    ("negation", Temporal::Atom(atom)) => {
                        Temporal::Atom(self.net.model.exprs.not(atom))
                    }
                    ("negation", inner) => Temporal::Not(Box::new(inner)),
                    ("next", inner) => Temporal::Next(Box::new(inner)),
                    ("globally", inner) => Temporal::Always(Box::new(inner)),
                    (_, inner) => Temporal::Eventually(Box::new(inner)),
                });
            }
            "until" => {
                let mut side =
                    |name| self.path(self.only_operand(self.file.required(node, name)?)?);
                return Ok(Temporal::Until(Box::new([side("before")?, side("reach")?])));
            }
            "conjunction" | "disjunction" => return self.junction(node, name == "conjunction"),
            "true" | "false" => self.net.model.exprs.constant((name == "true").into()),
            "integer-le" => {
                let [a, b] = self.operands(node)?;
                let (a, b) = (self.integer(a)?, self.integer(b)?);
                self.net.model.exprs.binary(BinaryOp::Le, a, b)
            }
            "is-fireable" => {
                let guard = |it: Node| {
                    let number = self
                        .net
                        .transitions
                        .get(&text(it))
                        .filter(|_| it.has_tag_name("transition"));
                    let number = number.ok_or_else(|| {
                        self.file.error(it, format!("the net has no transition `{}`", text(it)))
                    })?;
                    Ok(self.net.model.transitions[*number].guard)
                };
                let guards: Vec<ExprId> = elements(node).map(guard).collect::<Result<_>>()?;
                self.net.model.exprs.any(&guards)
            }
            "deadlock" => deadlock(&mut self.net.model),
            "all-paths" | "exists-path" => {
                return Err(self.file.error(node, "CTL is not supported"));
            }
            _ => return Err(self.file.error(node, format!("`<{name}>` is not a condition"))),
        };
        Ok(Temporal::Atom(atom))
    }

    /// The operands that speak of one marking become one atom.
    fn junction(&mut self, node: Node<'a, 'a>, is_conjunction: bool) -> Result<Temporal<ExprId>> {
        let (mut atoms, mut others) = (Vec::new(), Vec::new());
        for operand in elements(node) {
            match self.path(operand)? {
                Temporal::Atom(atom) => atoms.push(atom),
                other => others.push(other),
            }
        }
        if others.len() > 64 {
            return Err(self.file.error(node, "this joins over 64 temporal formulas"));
        }
        let (exprs, join): (_, fn(_) -> _) =
            (&mut self.net.model.exprs, if is_conjunction { Temporal::And } else { Temporal::Or });
        let atom =
            Temporal::Atom(if is_conjunction { exprs.all(&atoms) } else { exprs.any(&atoms) });
        Ok(others.into_iter().fold(atom, |all, other| join(Box::new([all, other]))))
    }

    fn integer(&mut self, node: Node<'a, 'a>) -> Result<ExprId> {
        match node.tag_name().name() {
            "integer-constant" => {
                self.file.number(node).map(|it| self.net.model.exprs.constant(it))
            }
            "tokens-count" => self.tokens(node),
            other => Err(self.file.error(node, format!("`<{other}>` is not a number"))),
        }
    }

    fn tokens(&mut self, node: Node<'a, 'a>) -> Result<ExprId> {
        let place = |it: Node| {
            let place =
                self.net.places.get(&text(it)).copied().filter(|_| it.has_tag_name("place"));
            place.ok_or_else(|| self.file.error(it, format!("the net has no place `{}`", text(it))))
        };
        let mut terms: Vec<ExprId> = elements(node).map(place).collect::<Result<_>>()?;
        let model = &mut self.net.model;
        while terms.len() > 1 {
            terms = terms
                .chunks(2)
                .map(|pair| {
                    pair[1..].iter().fold(pair[0], |a, &b| model.exprs.binary(BinaryOp::Add, a, b))
                })
                .collect();
        }
        terms.pop().ok_or_else(|| self.file.error(node, "this names no place"))
    }
}
