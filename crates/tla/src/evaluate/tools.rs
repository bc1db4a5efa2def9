//! The operators of TLC's that print, remember or draw at random.

use rand::prelude::*;

use super::{Cause, Evaluator, Result, Scope, at, failure};
use crate::expr::{Expr, Tool};
use crate::value::Value;

impl Evaluator<'_> {
    /// Makes what is drawn from here on depend on nothing else than the seed.
    pub fn reseed(&mut self, seed: u64) {
        self.random = SmallRng::seed_from_u64(seed);
    }

    pub(super) fn tool(&mut self, tool: Tool, expr: &Expr, scope: Scope) -> Result {
        let (names, first) = (self.names, self.value(&expr.args[0], scope)?);
        let unsupported = |what: &str| {
            let message = format!("{what}({}) is not supported", first.brief(names));
            Err(failure(Cause::Unsupported, expr.place, message))
        };
        match (tool, &first) {
            (Tool::Print, _) => {
                self.printed.iter_mut().for_each(|lines| lines.push(first.show(names).to_string()));
                self.value(&expr.args[1], scope)
            }
            (Tool::Get, Value::Str(name)) if names.text(*name) == "level" => Ok(Value::Int(
                self.depth as i32 + i32::from(self.is_primed && !self.current.is_empty()),
            )),
            (Tool::Get, Value::Str(name)) if names.text(*name) == "config" => {
                let text = |text| Value::Str(names.intern(text));
                Ok(Value::function(vec![
                    (text("mode"), text("bfs")),
                    (text("worker"), Value::Int(1)),
                ]))
            }
            // Specifications ask this to learn whether `\cdot` can be used.
            (Tool::Get, Value::Str(name)) if names.text(*name).ends_with("Tool.cdot") => {
                Ok(Value::Str(names.intern("true")))
            }
            (Tool::Get, Value::Int(_)) => at(
                expr,
                self.registers.get(&first).cloned().ok_or("this register was never set".into()),
            ),
            (Tool::Set, Value::Int(_)) => {
                let value = self.value(&expr.args[1], scope)?;
                self.registers.insert(first, value);
                Ok(Value::Bool(true))
            }
            (Tool::Get, _) => unsupported("TLCGet"),
            (Tool::Set, _) => unsupported("TLCSet"),
            (Tool::RandomElement, _) => {
                let drawn = at(expr, first.as_set(names))?.choose(&mut self.random).cloned();
                at(expr, drawn.ok_or("the empty set has no element to draw".into()))
            }
            (Tool::RandomSubset, _) => {
                let (count, set) =
                    (at(expr, first.as_int(names))?, self.value(&expr.args[1], scope)?);
                let drawn = at(expr, set.as_set(names))?
                    .choose_multiple(&mut self.random, count.max(0) as usize);
                Ok(Value::set(drawn.cloned().collect()))
            }
        }
    }
}
