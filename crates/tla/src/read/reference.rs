//! What a name stands for where it is used, and its arguments.

use tree_sitter::Node;

use super::syntax::{last, parts};
use super::{Context, Entry, Local, Reader, Result};
use crate::expr::{Expr, Kind, Place};
use crate::operators::Operator;

/// Something that can be applied.
pub enum Target {
    /// A definition, with the arguments for its hidden parameters.
    Definition(usize, Vec<Expr>),
    /// A position among the locals.
    Local(usize),
    /// An operator of the language itself, and how many arguments it takes.
    BuiltIn(Kind, usize),
    /// `#` or `\notin`.
    Negated(Kind),
}

fn built_in(name: &str, copy: u32) -> Option<Target> {
    let (kind, count) = match name.strip_prefix('\\')? {
        "neq" => return Some(Target::Negated(Kind::Strict(Operator::Equal))),
        "notin" => return Some(Target::Negated(Kind::In)),
        "lnot" => (Kind::Strict(Operator::Not), 1),
        "union" => (Kind::Strict(Operator::BigUnion), 1),
        "powerset" => (Kind::PowerSet, 1),
        "domain" => (Kind::Domain, 1),
        "enabled" => (Kind::Enabled(copy), 1),
        "unchanged" => (Kind::Unchanged, 1),
        "always" => (Kind::Always, 1),
        "eventually" => (Kind::Eventually, 1),
        "prime" => (Kind::Prime, 1),
        "implies" => (Kind::Implies, 2),
        "equiv" | "iff" => (Kind::Strict(Operator::Equivalent), 2),
        "leads_to" => (Kind::LeadsTo, 2),
        "cdot" => (Kind::Compose, 2),
        "land" => (Kind::And, 2),
        "lor" => (Kind::Or, 2),
        "eq" => (Kind::Strict(Operator::Equal), 2),
        "in" => (Kind::In, 2),
        "subseteq" => (Kind::Subseteq, 2),
        "cup" => (Kind::Strict(Operator::Cup), 2),
        "cap" => (Kind::Strict(Operator::Cap), 2),
        "setminus" => (Kind::Strict(Operator::Minus), 2),
        "times" => (Kind::Product, 2),
        _ => return None,
    };
    Some(Target::BuiltIn(kind, count))
}

impl Context {
    pub fn local(&self, position: usize, place: Place) -> Expr {
        Expr::new(Kind::Local((self.locals.len() - 1 - position) as u32), Vec::new(), place)
    }

    fn outermost(&self, count: usize, place: Place) -> Vec<Expr> {
        (0..count).map(|position| self.local(position, place)).collect()
    }
}

impl Reader {
    fn target(&self, c: &Context, name: &str, place: Place) -> Result<Target> {
        if let Some(position) = c.locals.iter().rposition(|local| local.name == name) {
            return Ok(Target::Local(position));
        }
        let written = &self.program.sources[place.source as usize].text()
            [place.start as usize..place.end as usize];
        let shown = if name.starts_with('\\') { written } else { name };
        match c.scope.get(name) {
            Some(&Entry::Definition(id)) => {
                Ok(Target::Definition(id, c.outermost(self.program.definitions[id].hidden, place)))
            }
            Some(_) => Err(self.program.error(place, format!("`{shown}` has no value"))),
            None if name == "\\plus_arrow" => Ok(Target::BuiltIn(
                Kind::Unsupported(self.program.names.intern(&format!("`{shown}`"))),
                2,
            )),
            None => built_in(name, c.copy).ok_or_else(|| {
                let error = self.program.error(place, format!("`{shown}` is not defined"));
                match super::library::home(shown) {
                    Some(module) => error.help(format!("add `EXTENDS {module}`")),
                    None => error,
                }
            }),
        }
    }

    /// How many arguments each of its parameters takes.
    fn parameters(&self, c: &Context, target: &Target) -> Vec<usize> {
        match target {
            Target::Definition(id, _) => self.program.definitions[*id].parameters.clone(),
            Target::Local(position) => c.locals[*position].parameters.clone(),
            Target::BuiltIn(_, count) => vec![0; *count],
            Target::Negated(_) => vec![0; 2],
        }
    }

    fn check_count(&self, place: Place, wanted: usize, given: usize) -> Result<()> {
        if wanted == given {
            return Ok(());
        }
        let plural = if wanted == 1 { "" } else { "s" };
        Err(self.program.error(place, format!("this takes {wanted} argument{plural}, not {given}")))
    }

    fn apply(&self, c: &Context, target: Target, args: Vec<Expr>, place: Place) -> Result<Expr> {
        self.check_count(place, self.parameters(c, &target).len(), args.len())?;
        Ok(match target {
            Target::Definition(id, hidden) => {
                Expr::new(Kind::Call(id), [hidden, args].concat(), place)
            }
            Target::Local(position) if args.is_empty() => c.local(position, place),
            Target::Local(position) => {
                Expr::new(Kind::Invoke, [vec![c.local(position, place)], args].concat(), place)
            }
            Target::BuiltIn(kind, _) => Expr::new(kind, args, place),
            Target::Negated(kind) => {
                Expr::new(Kind::Strict(Operator::Not), vec![Expr::new(kind, args, place)], place)
            }
        })
    }

    pub(super) fn named(
        &self,
        c: &Context,
        name: &str,
        place: Place,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        self.apply(c, self.target(c, name, place)?, args, place)
    }

    /// A name or a symbol with the arguments that are written for it, behind any `I!`.
    pub(super) fn application(&mut self, c: &mut Context, node: Node) -> Result<Expr> {
        let (target, written) = self.callee(c, node)?;
        let args = self.arguments(c, node, &self.parameters(c, &target), &written)?;
        self.apply(c, target, args, c.file.place(node))
    }

    fn arguments(
        &mut self,
        c: &mut Context,
        at: Node,
        parameters: &[usize],
        written: &[Node],
    ) -> Result<Vec<Expr>> {
        self.check_count(c.file.place(at), parameters.len(), written.len())?;
        let argument = |(&count, &node): (&usize, &Node)| {
            if count == 0 {
                return self.expression(c, node);
            }
            let (depth, place) = (c.locals.len(), c.file.place(node));
            c.locals.extend((0..count).map(|_| Local::hidden()));
            let operands =
                (depth..depth + count).map(|position| c.local(position, place)).collect();
            let body = self.operator_applied(c, node, operands);
            c.locals.truncate(depth);
            Ok(Expr::new(Kind::Lambda(count as u32), vec![body?], place))
        };
        parameters.iter().zip(written).map(argument).collect()
    }

    /// An operator that is passed as an argument, applied to the innermost locals.
    pub(super) fn operator_applied(
        &mut self,
        c: &mut Context,
        node: Node,
        operands: Vec<Expr>,
    ) -> Result<Expr> {
        let place = c.file.place(node);
        if node.kind() == "lambda" {
            let mut names = parts(node);
            let body = names.pop().expect("a lambda has a body");
            self.check_count(place, names.len(), operands.len())?;
            let first = c.locals.len() - operands.len();
            for (local, name) in c.locals[first..].iter_mut().zip(names) {
                local.name = c.file.text(name).to_owned();
            }
            return self.expression(c, body);
        }
        if !matches!(node.kind(), "identifier_ref" | "prefixed_op")
            && !node.kind().ends_with("op_symbol")
        {
            return Err(self.error(c, node, "an operator is needed here"));
        }
        let target = self.callee(c, node)?.0;
        self.apply(c, target, operands, place)
    }

    fn callee<'t>(&mut self, c: &mut Context, node: Node<'t>) -> Result<(Target, Vec<Node<'t>>)> {
        if matches!(node.kind(), "prefixed_op" | "subexpression") {
            return self.selected(c, node);
        }
        let (name, written) = split(node);
        Ok((self.target(c, &c.file.symbol(name), c.file.place(name))?, written))
    }

    /// `I(x)!Op`, `Op!2` or `Op!label`.
    fn selected<'t>(&mut self, c: &mut Context, node: Node<'t>) -> Result<(Target, Vec<Node<'t>>)> {
        let place = c.file.place(node);
        let mut steps = parts(parts(node)[0]);
        steps.push(last(node));
        let unwrapped =
            |step: Node<'t>| if step.kind().starts_with("subexpr_") { last(step) } else { step };
        let mut steps = steps.into_iter().map(unwrapped);
        let (mut instance, mut hidden) = (None::<std::rc::Rc<super::Instance>>, Vec::new());
        let (mut id, written) = loop {
            let step = steps
                .next()
                .ok_or_else(|| self.error(c, node, "this names a module, not a value"))?;
            let (name, written) = split(step);
            let text = c.file.symbol(name);
            match instance.as_ref().map_or(&c.scope, |it| &it.scope).get(&text).cloned() {
                Some(Entry::Instance(inner)) => {
                    if instance.is_none() {
                        hidden = c.outermost(inner.hidden, place);
                    }
                    hidden.truncate(inner.hidden);
                    hidden.extend(self.arguments(c, step, &inner.parameters, &written)?);
                    instance = Some(inner);
                }
                Some(Entry::Definition(id)) => {
                    let count = self.program.definitions[id].hidden;
                    if instance.is_none() {
                        hidden = c.outermost(count, place);
                    }
                    hidden.truncate(count);
                    break (id, written);
                }
                _ => {
                    return Err(self.error(
                        c,
                        name,
                        format!("`{}` is not defined here", c.file.text(name)),
                    ));
                }
            }
        };
        for step in steps {
            let whole = self.program.definitions[id].clone();
            let body = whole
                .body
                .as_ref()
                .filter(|it| !matches!(it.kind, Kind::Call(_)) || whole.hidden == 0);
            let part = match step.kind() {
                "colon" => body,
                "child_id" | "langle_bracket" | "rangle_bracket" => body.and_then(|body| {
                    let number = c
                        .file
                        .text(step)
                        .parse()
                        .unwrap_or(if step.kind().starts_with('l') { 1 } else { 2 });
                    body.args
                        .get(usize::checked_sub(number, 1)?)
                        .filter(|_| has_written_operands(body))
                }),
                _ => self.labels.get(&(id, c.file.text(step).to_owned())),
            };
            let unknown = || {
                Expr::new(
                    Kind::Unsupported(self.program.names.intern("this subexpression name")),
                    Vec::new(),
                    place,
                )
            };
            let body = Some(part.cloned().unwrap_or_else(unknown));
            self.program.definitions.push(crate::expr::Definition {
                body,
                name: c.file.text(node).to_owned(),
                ..whole
            });
            id = self.program.definitions.len() - 1;
        }
        Ok((Target::Definition(id, hidden), written))
    }
}

/// Whether an expression's operands are those of its text, in order.
fn has_written_operands(expr: &Expr) -> bool {
    use Operator::{MapOf, Not};
    matches!(expr.kind, Kind::And | Kind::Or | Kind::Implies | Kind::If | Kind::In | Kind::Call(_))
        || matches!(expr.kind, Kind::Strict(operator) if !matches!(operator, MapOf | Not))
}

/// The operator and the operands of an application.
fn split(node: Node) -> (Node, Vec<Node>) {
    let mut all = parts(node);
    match node.kind() {
        "bound_op" | "bound_nonfix_op" | "bound_prefix_op" => (all.remove(0), all),
        "bound_infix_op" | "bound_postfix_op" => (all.remove(1), all),
        _ => (node, Vec::new()),
    }
}
