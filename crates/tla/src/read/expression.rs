//! From the syntax of an expression to an [`Expr`].

use itertools::Itertools;
use tree_sitter::Node;

use super::syntax::{last, parts};
use super::{Context, Local, Reader, Result};
use crate::expr::{Expr, Kind, Place};
use crate::operators::Operator;

/// What a bound element is called: a name, or a tuple that is taken apart.
enum Pattern {
    Name(String),
    Tuple(Vec<Pattern>),
}

impl Reader {
    pub(super) fn expression(&mut self, c: &mut Context, node: Node) -> Result<Expr> {
        let (file, all) = (c.file.clone(), parts(node));
        let place = file.place(node);
        let new = |kind, args| Ok(Expr::new(kind, args, place));
        let values = || all.iter().copied().filter(|part| !is_punctuation(*part));
        let kind = match node.kind() {
            "nat_number" | "binary_number" | "octal_number" | "hex_number" => {
                let radix = match &node.kind()[..1] {
                    "n" => 10,
                    "b" => 2,
                    "o" => 8,
                    _ => 16,
                };
                let number = i32::from_str_radix(file.text(*all.last().unwrap_or(&node)), radix);
                let number =
                    number.map_err(|_| self.error(c, node, "this number is over 32 bits"))?;
                return new(Kind::Int(number), Vec::new());
            }
            "real_number" => return Ok(self.unsupported("a real number", place)),
            "string" => {
                return new(Kind::Str(self.program.names.intern(&file.string(node))), Vec::new());
            }
            "boolean" => return new(Kind::Bool(file.text(node) == "TRUE"), Vec::new()),
            "string_set" => Kind::Strings,
            "boolean_set" => {
                let both =
                    [false, true].map(|truth| Expr::new(Kind::Bool(truth), Vec::new(), place));
                return new(Kind::Strict(Operator::SetOf), both.into());
            }
            "parentheses" => return self.expression(c, all[0]),
            "label" => {
                let expr = self.expression(c, last(node))?;
                self.new_labels.push((file.text(all[0]).to_owned(), c.locals.len(), expr.clone()));
                return Ok(expr);
            }
            "prev_func_val" => return self.named(c, "@", place, Vec::new()),
            "bound_infix_op" if all[1].kind() == "times" => {
                let (mut factors, mut rest) = (vec![all[2]], all[0]);
                while let ("bound_infix_op", [left, symbol, right]) =
                    (rest.kind(), &parts(rest)[..])
                    && symbol.kind() == "times"
                {
                    factors.push(*right);
                    rest = *left;
                }
                factors.push(rest);
                return new(Kind::Product, self.list(c, factors.into_iter().rev())?);
            }
            "bound_infix_op" | "bound_prefix_op" | "bound_postfix_op" => {
                return self.operation(c, node);
            }
            "identifier_ref" | "nat_number_set" | "int_number_set" | "real_number_set"
            | "bound_op" | "bound_nonfix_op" | "prefixed_op" | "subexpression" => {
                return self.application(c, node);
            }
            "bounded_quantification" => {
                let kind = if all[0].kind() == "forall" { Kind::Forall } else { Kind::Exists };
                return self.quantified(c, kind, &self.bounds(c, node), last(node), place);
            }
            "unbounded_quantification" => {
                let text = file.text(all[0]);
                let mut expr = self.unsupported(&format!("`{text}` without a set"), place);
                if all[0].kind().starts_with("temporal") {
                    expr = Expr::new(
                        Kind::Always,
                        vec![self.unsupported(&format!("`{text}`"), place)],
                        place,
                    );
                }
                return Ok(expr);
            }
            "choose" if all.len() == 2 => {
                return Ok(self.unsupported("CHOOSE without a set", place));
            }
            "choose" => {
                return self.comprehension(
                    c,
                    Kind::Choose,
                    vec![(self.pattern(c, all[0]), all[2])],
                    all[3],
                    place,
                );
            }
            "set_filter" => {
                return self.comprehension(
                    c,
                    Kind::Filter,
                    self.bounds(c, node),
                    last(node),
                    place,
                );
            }
            "set_map" => {
                return self.comprehension(c, Kind::Image, self.bounds(c, node), all[0], place);
            }
            "function_literal" => return self.function(c, node),
            "function_evaluation" => {
                return new(
                    Kind::Apply,
                    vec![self.expression(c, all[0])?, self.key(c, &all[1..])?],
                );
            }
            "record_value" => {
                return new(Kind::Apply, vec![self.expression(c, all[0])?, self.field(c, all[1])]);
            }
            "record_literal" | "set_of_records" => {
                let mut fields = Vec::<(u32, [Expr; 2])>::new();
                for (name, value) in values().tuples() {
                    let order = self.program.names.intern(file.text(name));
                    if fields.iter().any(|field| field.0 == order) {
                        return Err(self.error(c, name, "this field is given twice"));
                    }
                    fields.push((order, [self.field(c, name), self.expression(c, value)?]));
                }
                fields.sort_by_key(|field| field.0);
                let kind = if node.kind() == "set_of_records" {
                    Kind::Records
                } else {
                    Kind::Strict(Operator::MapOf)
                };
                return new(kind, fields.into_iter().flat_map(|field| field.1).collect());
            }
            "except" => {
                let mut function = self.expression(c, all[0])?;
                for &update in &all[1..] {
                    function = self.update(c, function, &parts(parts(update)[0]), last(update))?;
                }
                return Ok(function);
            }
            "fairness" => {
                let kind = if file.text(node).starts_with('W') {
                    Kind::WeakFairness(c.copy)
                } else {
                    Kind::StrongFairness(c.copy)
                };
                return new(kind, self.list(c, all.iter().rev().copied())?);
            }
            "case" => {
                let text = self.program.names.intern("no arm of this CASE applies");
                let mut rest = Expr::new(Kind::Fail(text), Vec::new(), place);
                for arm in values().collect_vec().into_iter().rev() {
                    let mut args =
                        self.list(c, parts(arm).into_iter().filter(|it| !is_punctuation(*it)))?;
                    if arm.kind() == "other_arm" {
                        rest = args.remove(0);
                    } else {
                        args.push(rest);
                        rest = Expr::new(Kind::If, args, place);
                    }
                }
                return Ok(rest);
            }
            "let_in" => {
                let scope =
                    all.iter().any(|&unit| self.is_lifted(c, unit)).then(|| c.scope.clone());
                let expr = self.let_in(c, &all);
                let checked = self.check_defined(c, node);
                c.scope = scope.unwrap_or_else(|| std::mem::take(&mut c.scope));
                return checked.and(expr);
            }
            "conj_list" | "disj_list" => {
                let kind = if node.kind() == "conj_list" { Kind::And } else { Kind::Or };
                return new(kind, self.list(c, all.iter().map(|&item| last(item)))?);
            }
            "finite_set_literal" => Kind::Strict(Operator::SetOf),
            "tuple_literal" => Kind::Strict(Operator::TupleOf),
            "set_of_functions" => Kind::Functions,
            "step_expr_or_stutter" => Kind::StepOrStutter,
            "step_expr_no_stutter" => Kind::Step,
            "if_then_else" => Kind::If,
            _ => return Err(self.error(c, node, "an expression is needed here")),
        };
        new(kind, self.list(c, values())?)
    }

    /// The grammar lets `/\` and `\/` mix, which TLA+ does not.
    fn operation(&mut self, c: &mut Context, node: Node) -> Result<Expr> {
        let junction = |node: Node| {
            let symbol =
                node.child_by_field_name("symbol").filter(|_| node.kind() == "bound_infix_op");
            symbol.map(|it| it.kind()).filter(|kind| matches!(*kind, "land" | "lor"))
        };
        match (junction(node), junction(parts(node)[0])) {
            (Some(outer), Some(inner)) if outer != inner => Err(self.error(
                c,
                parts(node)[1],
                "`/\\` and `\\/` need parentheses where they are mixed",
            )),
            _ => self.application(c, node),
        }
    }

    fn list<'t>(
        &mut self,
        c: &mut Context,
        nodes: impl Iterator<Item = Node<'t>>,
    ) -> Result<Vec<Expr>> {
        nodes.map(|node| self.expression(c, node)).collect()
    }

    fn unsupported(&self, what: &str, place: Place) -> Expr {
        Expr::new(Kind::Unsupported(self.program.names.intern(what)), Vec::new(), place)
    }

    fn field(&self, c: &Context, name: Node) -> Expr {
        let text = self.program.names.intern(c.file.text(name));
        Expr::new(Kind::Str(text), Vec::new(), c.file.place(name))
    }

    /// `f[a, b]` is `f[<<a, b>>]`.
    fn key(&mut self, c: &mut Context, nodes: &[Node]) -> Result<Expr> {
        let mut args = self.list(c, nodes.iter().copied())?;
        let place = args[0].place;
        Ok(if args.len() == 1 {
            args.remove(0)
        } else {
            Expr::new(Kind::Strict(Operator::TupleOf), args, place)
        })
    }

    /// `![a][b] = e` is `![a] = [@ EXCEPT ![b] = e]`.
    fn update(
        &mut self,
        c: &mut Context,
        function: Expr,
        path: &[Node],
        new: Node,
    ) -> Result<Expr> {
        let (step, place) = (parts(path[0]), c.file.place(path[0]));
        let key = match path[0].kind() {
            "except_update_record_field" => self.field(c, step[0]),
            _ => self.key(c, &step)?,
        };
        c.locals.push(Local::plain(if path.len() == 1 { "@" } else { "" }));
        let value = match &path[1..] {
            [] => self.expression(c, new),
            rest => self.update(c, c.local(c.locals.len() - 1, place), rest, new),
        };
        c.locals.pop();
        Ok(Expr::new(Kind::Except, vec![function, key, value?], place))
    }

    fn pattern(&self, c: &Context, node: Node) -> Pattern {
        let names = || parts(node).into_iter().filter(|part| part.kind() == "identifier");
        match node.kind() {
            "identifier" => Pattern::Name(c.file.text(node).to_owned()),
            _ => Pattern::Tuple(names().map(|name| self.pattern(c, name)).collect()),
        }
    }

    /// Each bound name of a node, with its set.
    fn bounds<'t>(&self, c: &Context, node: Node<'t>) -> Vec<(Pattern, Node<'t>)> {
        let mut bounds = Vec::new();
        for bound in parts(node).into_iter().filter(|part| part.kind() == "quantifier_bound") {
            let names = parts(bound).into_iter().take_while(|part| part.kind() != "set_in");
            bounds.extend(names.map(|name| (self.pattern(c, name), last(bound))));
        }
        bounds
    }

    fn quantified(
        &mut self,
        c: &mut Context,
        kind: Kind,
        bounds: &[(Pattern, Node)],
        body: Node,
        place: Place,
    ) -> Result<Expr> {
        let Some(((pattern, set), rest)) = bounds.split_first() else {
            return self.expression(c, body);
        };
        let set = self.expression(c, *set)?;
        let body = self.bind(c, pattern, place, &mut |reader, c| {
            reader.quantified(c, kind, rest, body, place)
        })?;
        Ok(Expr::new(kind, vec![set, body], place))
    }

    pub(super) fn function(&mut self, c: &mut Context, node: Node) -> Result<Expr> {
        self.comprehension(c, Kind::Function, self.bounds(c, node), last(node), c.file.place(node))
    }

    /// Several bound names are one tuple from the product of their sets.
    fn comprehension(
        &mut self,
        c: &mut Context,
        kind: Kind,
        bounds: Vec<(Pattern, Node)>,
        body: Node,
        place: Place,
    ) -> Result<Expr> {
        let (mut patterns, sets): (Vec<_>, Vec<_>) = bounds.into_iter().unzip();
        let mut sets = self.list(c, sets.into_iter())?;
        let (pattern, set) = match sets.len() {
            1 => (patterns.remove(0), sets.remove(0)),
            _ => (Pattern::Tuple(patterns), Expr::new(Kind::Product, sets, place)),
        };
        let body = self.bind(c, &pattern, place, &mut |reader, c| reader.expression(c, body))?;
        Ok(Expr::new(kind, vec![set, body], place))
    }

    /// Reads a body with one more local, and with a `LET` for each part of that which has a name.
    fn bind(
        &mut self,
        c: &mut Context,
        pattern: &Pattern,
        place: Place,
        body: &mut dyn FnMut(&mut Reader, &mut Context) -> Result<Expr>,
    ) -> Result<Expr> {
        fn take_apart(c: &mut Context, pattern: &Pattern, place: Place, items: &mut Vec<Expr>) {
            let position = c.locals.len();
            let parts = match pattern {
                Pattern::Name(name) => return c.locals.push(Local::plain(name)),
                Pattern::Tuple(parts) => parts,
            };
            c.locals.push(Local::hidden());
            for (part, index) in parts.iter().zip(1..) {
                let index = Expr::new(Kind::Int(index), Vec::new(), place);
                items.push(Expr::new(Kind::Apply, vec![c.local(position, place), index], place));
                take_apart(c, part, place, items);
            }
        }
        let (depth, mut items) = (c.locals.len(), Vec::new());
        take_apart(c, pattern, place, &mut items);
        let body = body(self, c);
        c.locals.truncate(depth);
        Ok(items
            .into_iter()
            .rfold(body?, |body, item| Expr::new(Kind::Let, vec![item, body], place)))
    }

    /// Whether a unit of a `LET` becomes a definition of its own, as what may be recursive does.
    fn is_lifted(&self, c: &Context, unit: Node) -> bool {
        let name = || c.file.symbol(unit.child_by_field_name("name").expect("it has a name"));
        match unit.kind() {
            "operator_definition" => self.announced(c, &name()).is_some(),
            "function_definition" => c.file.text(last(unit)).contains(&name()),
            kind => matches!(kind, "module_definition" | "recursive_declaration"),
        }
    }

    fn let_in(&mut self, c: &mut Context, units: &[Node]) -> Result<Expr> {
        let (unit, rest) = (units[0], &units[1..]);
        if rest.is_empty() {
            return self.expression(c, unit);
        }
        // What follows an announcement may be used by the operator that it announces.
        let awaits =
            |later: &Node| later.kind() == "operator_definition" && self.is_lifted(c, *later);
        if self.is_lifted(c, unit) || rest.iter().any(awaits) {
            self.definition(c, unit)?;
            return self.let_in(c, rest);
        }
        let (declared, depth, place) =
            (c.file.parameters(unit), c.locals.len(), c.file.place(unit));
        let name = c.file.symbol(unit.child_by_field_name("name").expect("it has a name"));
        let parameters = declared.iter().map(|local| local.parameters.len()).collect_vec();
        c.locals.extend(declared);
        let mut value = match unit.kind() {
            "function_definition" => self.function(c, unit),
            _ => self.expression(c, last(unit)),
        }?;
        c.locals.truncate(depth);
        if !parameters.is_empty() {
            value = Expr::new(Kind::Lambda(parameters.len() as u32), vec![value], place);
        }
        c.locals.push(Local { name, parameters });
        let body = self.let_in(c, rest);
        c.locals.pop();
        Ok(Expr::new(Kind::Let, vec![value, body?], place))
    }
}

fn is_punctuation(node: Node) -> bool {
    matches!(
        node.kind(),
        "langle_bracket"
            | "rangle_bracket"
            | "rangle_bracket_sub"
            | "maps_to"
            | "all_map_to"
            | "case_box"
            | "case_arrow"
    )
}
