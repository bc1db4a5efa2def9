//! The dotted words after an opcode. The dialects put them in different orders, so any order will do.

use memory_model::{Order, Scope, Strength};

use crate::Space;
use crate::instruction::Type;

/// The qualifiers that no question has claimed yet.
pub(super) struct Qualifiers<'a> {
    left: Vec<&'a str>,
}

const TYPES: [(&str, Type); 7] = [
    ("s32", Type::S32),
    ("u32", Type::U32),
    ("b32", Type::U32),
    ("pred", Type::U32),
    ("s64", Type::S64),
    ("u64", Type::U64),
    ("b64", Type::U64),
];

pub(super) fn type_named(name: &str) -> Option<Type> {
    TYPES.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

impl<'a> Qualifiers<'a> {
    /// Splits a mnemonic into its opcode and the rest.
    pub fn split(mnemonic: &'a str) -> (&'a str, Qualifiers<'a>) {
        let mut parts = mnemonic.split('.');
        (parts.next().unwrap_or_default(), Qualifiers { left: parts.collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// One that nothing has claimed.
    pub fn leftover(&self) -> Option<&'a str> {
        self.left.first().copied()
    }

    /// Claims the first qualifier that `meaning` understands.
    pub fn take<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let found = self.left.iter().enumerate().find_map(|(at, word)| Some((at, meaning(word)?)));
        found.map(|(at, value)| {
            self.left.remove(at);
            value
        })
    }

    pub fn one_of(&mut self, words: &[&'static str]) -> Option<&'static str> {
        self.take(|word| words.iter().copied().find(|&known| known == word))
    }

    pub fn flag(&mut self, word: &'static str) -> bool {
        self.one_of(&[word]).is_some()
    }

    pub fn ty(&mut self) -> Type {
        self.take(type_named).unwrap_or(Type::Untyped)
    }

    pub fn space(&mut self) -> Option<Space> {
        let word = self.one_of(&["global", "shared", "shared::cta", "shared::cluster"])?;
        Some(if word == "global" { Space::Global } else { Space::Shared })
    }

    pub fn scope(&mut self) -> Option<Scope> {
        self.take(|word| Scope::ALL.into_iter().find(|scope| scope.name() == word))
    }

    /// The order and scope, where the order must be one of `orders`, and is the first by default.
    pub fn strength(&mut self, orders: &[Order], scope: Option<Scope>) -> Result<Strength, String> {
        let given = self.take(|word| orders.iter().copied().find(|order| order.name() == word));
        match (given.unwrap_or(orders[0]), self.scope().or(scope)) {
            (Order::Weak, None) if given.is_none() && self.flag("volatile") => {
                Ok(Strength { order: Order::Relaxed, scope: Scope::Sys })
            }
            (Order::Weak, None) => Ok(Strength::WEAK),
            (Order::Weak, Some(scope)) => {
                let strong: Vec<_> =
                    orders[1..].iter().map(|o| format!("`.{}`", o.name())).collect();
                Err(format!("the scope `.{}` needs {} here", scope.name(), strong.join(" or ")))
            }
            (order, Some(scope)) => Ok(Strength { order, scope }),
            (order, None) => Err(format!(
                "`.{}` needs a scope: `.cta`, `.cluster`, `.gpu` or `.sys`",
                order.name()
            )),
        }
    }
}
