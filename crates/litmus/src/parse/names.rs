//! Declaring and finding locations, threads and registers while a test is read.

use std::sync::Arc;

use report::{Source, Span};

use super::cursor::{Cursor, Parsed, Token, thread_number};
use crate::condition::{Proposition, Quantifier};
use crate::instruction::Type;
use crate::test::{Location, Register, Symbol, Thread};
use crate::{Dialect, Space, Test};

/// The most threads, locations, and registers in a thread that a test may have.
pub(crate) const MAX_NAMES: usize = 1024;

const MAX_OFFSET: i64 = 1 << 16;

/// `r0`, `%r0`, `p1` and their like, which are never taken for locations.
pub(super) fn looks_like_register(name: &str) -> bool {
    name.starts_with('%') || name.strip_prefix('r').is_some_and(|n| n.parse::<u32>().is_ok())
}

fn within_limit(cursor: &Cursor, count: usize, span: &Span, what: &str) -> Parsed<()> {
    match count < MAX_NAMES {
        true => Ok(()),
        false => Err(cursor.error(span, format!("a test may have at most {MAX_NAMES} {what}"))),
    }
}

impl Test {
    pub(super) fn empty(source: &Arc<Source>, extent: Span, dialect: Dialect) -> Test {
        Test {
            name: String::new(),
            dialect,
            notes: Vec::new(),
            observed: Vec::new(),
            quantifier: Quantifier::Forall,
            condition: Proposition::TRUE,
            filter: Proposition::TRUE,
            symbols: Vec::new(),
            locations: Vec::new(),
            threads: Vec::new(),
            source: source.clone(),
            extent,
            rows: Vec::new(),
            relaxed_cache_operators: false,
            barriers_await_exited: false,
        }
    }

    pub(super) fn find_symbol(&self, name: &str) -> Option<usize> {
        self.symbols.iter().position(|symbol| symbol.name == name)
    }

    /// The symbol of this name, which is a new global location if it has not been met.
    pub(super) fn symbol_named(&mut self, name: &str) -> usize {
        self.find_symbol(name).unwrap_or_else(|| {
            let (symbol, location) = (self.symbols.len(), self.locations.len());
            self.locations.push(Location {
                symbol,
                initial: 0,
                space: Space::Global,
                placed_by: None,
                ty: Type::Untyped,
                is_declared: false,
                first_use: None,
                array: location,
                offset: 0,
                block: None,
                is_mbarrier: false,
            });
            self.symbols.push(Symbol { name: name.to_owned(), location, address: symbol });
            symbol
        })
    }

    /// The symbol of the word so many bytes after another, which is named as in `x+4`.
    pub(super) fn word(&mut self, symbol: usize, bytes: u32) -> usize {
        let from = &self.locations[self.symbols[symbol].location];
        let (array, offset) = (from.array, from.offset + bytes);
        if bytes == 0 {
            return symbol;
        }
        let word = self.symbol_named(&format!("{}+{offset}", self.location_name(array)));
        let location = &mut self.locations[self.symbols[word].location];
        (location.array, location.offset) = (array, offset);
        word
    }

    /// The same, for a word that the test's text names.
    pub(super) fn named_word(
        &mut self,
        cursor: &Cursor,
        span: &Span,
        symbol: usize,
        bytes: i64,
    ) -> Parsed<usize> {
        within_limit(cursor, self.symbols.len(), span, "locations")?;
        let location = &self.locations[self.symbols[symbol].location];
        if bytes != 0 && self.symbols[symbol].address != location.symbol {
            return Err(cursor.error(span, "an alias is one word, so it takes no offset"));
        } else if !(0..MAX_OFFSET).contains(&bytes) || bytes % 4 != 0 {
            return Err(cursor
                .error(span, format!("an offset is a multiple of 4, from 0 up to {MAX_OFFSET}")));
        }
        Ok(self.word(symbol, bytes as u32))
    }

    pub(super) fn symbol(&mut self, cursor: &Cursor, name: &Token) -> Parsed<usize> {
        within_limit(cursor, self.symbols.len().saturating_sub(1), &name.span, "locations")?;
        let symbol = self.symbol_named(name.text);
        self.locations[self.symbols[symbol].location].first_use.get_or_insert(name.span.clone());
        Ok(symbol)
    }

    pub(super) fn declare(&mut self, cursor: &Cursor, name: &Token) -> Parsed<&mut Location> {
        let symbol = self.symbol(cursor, name)?;
        let location = &mut self.locations[self.symbols[symbol].location];
        location.is_declared = true;
        Ok(location)
    }

    /// Declares a location in a state space.
    pub(super) fn place(&mut self, cursor: &Cursor, name: &Token, space: Space) -> Parsed<()> {
        let location = self.declare(cursor, name)?;
        if location.placed_by.replace(name.span.clone()).is_some() && location.space != space {
            let message = format!("`{}` cannot be both global and shared", name.text);
            return Err(cursor.error(&name.span, message));
        }
        location.space = space;
        Ok(())
    }

    /// Declares a second name for a location: a new virtual address, or the same one again.
    pub(super) fn alias(
        &mut self,
        cursor: &mut Cursor,
        name: &Token,
        new_address: bool,
    ) -> Parsed<()> {
        cursor.expect("aliases")?;
        let original = cursor.word("a location")?;
        let original = self.symbol(cursor, &original)?;
        if self.find_symbol(name.text).is_some() {
            return Err(cursor.error(&name.span, format!("`{}` is already a location", name.text)));
        }
        let Symbol { location, address, .. } = self.symbols[original];
        let address = if new_address { self.symbols.len() } else { address };
        self.symbols.push(Symbol { name: name.text.to_owned(), location, address });
        Ok(())
    }

    pub(super) fn add_thread(&mut self, cursor: &Cursor, thread: Thread) -> Parsed<()> {
        within_limit(cursor, self.threads.len(), &thread.span, "threads")?;
        if self.threads.iter().any(|other| other.number == thread.number) {
            return Err(cursor.error(&thread.span, "this thread appears twice"));
        }
        self.threads.push(thread);
        Ok(())
    }

    pub(super) fn thread(&self, cursor: &Cursor, name: &Token) -> Parsed<usize> {
        let number = thread_number(name.text);
        self.threads.iter().position(|thread| Some(thread.number) == number).ok_or_else(|| {
            cursor.error(&name.span, format!("the table has no thread `{}`", name.text))
        })
    }
}

impl Thread {
    pub(super) fn find_register(&self, name: &str) -> Option<usize> {
        self.registers.iter().position(|register| register.name == name)
    }

    pub(super) fn declare(&mut self, cursor: &Cursor, name: &Token) -> Parsed<usize> {
        if let Some(register) = self.find_register(name.text) {
            return Ok(register);
        }
        within_limit(cursor, self.registers.len(), &name.span, "registers in a thread")?;
        self.registers.push(Register { name: name.text.to_owned(), ..Register::default() });
        Ok(self.registers.len() - 1)
    }
}
