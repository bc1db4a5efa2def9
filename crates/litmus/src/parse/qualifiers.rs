//! The dotted words after an opcode. The dialects put them in different orders, so any order will do.

use memory_model::{Order, Scope, Strength};

use crate::Space;
use crate::instruction::{Comparison, Type, Update};

/// The qualifiers that no question has claimed yet.
pub(super) struct Qualifiers<'a> {
    left: Vec<&'a str>,
}

const TYPES: [(&str, Type); 8] = [
    ("s32", Type::S32),
    ("u32", Type::U32),
    ("b32", Type::U32),
    ("pred", Type::U32),
    ("s64", Type::S64),
    ("u64", Type::U64),
    ("b64", Type::U64),
    ("b128", Type::B128),
];

/// The hint that takes an operand.
pub(super) const CACHE_POLICY: &str = "L2::cache_hint";

const PLAIN_WORDS: &str = "global shared shared::cta shared::cluster const volatile mmio nc ca cg cs lu cv wb wt v2 v4 \
    to lo uni gl proxy alias surface texture constant generic sync arrive wait aligned async bulk reduce bulk_group mbarrier \
    mbarrier::complete_tx::bytes noinc noComplete parity init inval arrive_drop expect_tx complete_tx test_wait try_wait mma_async";

fn is_hint(word: &str) -> bool {
    let priorities =
        ["evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate"];
    match word.split_once("::") {
        Some(("L1", hint)) => priorities.contains(&hint),
        Some(("L2", hint)) => {
            priorities.contains(&hint) || ["64B", "128B", "256B", "cache_hint"].contains(&hint)
        }
        _ => false,
    }
}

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

    /// One that nothing has claimed, and that no instruction which the model has could take.
    pub fn foreign(&self) -> Option<&'a str> {
        let is_known = |word: &str| {
            PLAIN_WORDS.split(' ').any(|known| known == word)
                || is_hint(word)
                || type_named(word).is_some()
                || Order::ALL.iter().any(|order| order.name() == word)
                || Scope::ALL.iter().any(|scope| scope.name() == word)
                || Update::from_name(word).is_some()
                || Comparison::from_name(word).is_some()
        };
        self.left.iter().copied().find(|word| !is_known(word))
    }

    /// Claims those that only advise a cache.
    pub fn skip_hints(&mut self) {
        self.left.retain(|word| !is_hint(word) || *word == CACHE_POLICY);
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
