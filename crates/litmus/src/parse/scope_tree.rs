//! `(device (kernel (cta (warp P0) (warp P1))))`.

use memory_model::Place;

use super::cursor::{Cursor, Parsed};
use crate::Test;

/// The names of each level, outermost first.
const LEVELS: [&[&str]; 6] = [
    &["system", "sys"],
    &["device", "gpu"],
    &["kernel", "grid"],
    &["cluster"],
    &["cta", "block", "work_group"],
    &["warp", "sub_group"],
];
const DEVICE: usize = 1;
const CLUSTER: usize = 3;
const CTA: usize = 4;
const WARP: usize = 5;

/// Places every thread. Where a level below the device is left out, nothing shares it.
pub(super) fn read(cursor: &mut Cursor, test: &mut Test) -> Parsed<()> {
    let start = cursor.peek().span.start;
    let mut tree = Tree { placed: vec![false; test.threads.len()], test, nodes: 0 };
    while cursor.sees("(") {
        tree.node(cursor, [None; LEVELS.len()], 0)?;
    }
    match tree.placed.iter().position(|placed| !placed) {
        None => Ok(()),
        Some(missing) => {
            let thread = &test.threads[missing];
            let message = format!("thread P{} is missing from the scope tree", thread.number);
            let error = cursor.error(&(start.min(cursor.at)..cursor.at), message);
            Err(error.at(cursor.source, thread.span.clone(), "this thread"))
        }
    }
}

struct Tree<'a> {
    test: &'a mut Test,
    placed: Vec<bool>,
    nodes: u32,
}

/// The enclosing node at each level.
type Ancestors = [Option<u32>; LEVELS.len()];

impl Tree<'_> {
    fn node(&mut self, cursor: &mut Cursor, mut above: Ancestors, outermost: usize) -> Parsed<()> {
        cursor.expect("(")?;
        let name = cursor.peek();
        let Some(level) = LEVELS.iter().position(|names| names.contains(&name.text)) else {
            return Err(cursor.unexpected("`device`, `kernel`, `cluster`, `cta` or `warp`"));
        };
        if level < outermost {
            let message = format!("a {} cannot lie in a {}", name.text, LEVELS[outermost - 1][0]);
            return Err(cursor.error(&name.span, message));
        }
        cursor.take();
        above[level] = Some(self.fresh());
        while !cursor.eat(")") {
            if cursor.sees("(") {
                self.node(cursor, above, level + 1)?;
            } else {
                self.leaf(cursor, above)?;
            }
        }
        Ok(())
    }

    fn leaf(&mut self, cursor: &mut Cursor, above: Ancestors) -> Parsed<()> {
        let name = cursor.word("a thread, `(` or `)`")?;
        let index = self.test.thread(cursor, &name)?;
        if std::mem::replace(&mut self.placed[index], true) {
            return Err(cursor.error(&name.span, "this thread is in the scope tree twice"));
        }
        let warp = above[WARP].unwrap_or_else(|| self.fresh());
        let cta = above[CTA].unwrap_or(warp);
        let (gpu, cluster) = (above[DEVICE].unwrap_or(0), above[CLUSTER].unwrap_or(cta));
        let thread = &mut self.test.threads[index];
        (thread.place, thread.warp) = (Place { gpu, cluster, cta }, warp);
        Ok(())
    }

    fn fresh(&mut self) -> u32 {
        self.nodes += 1;
        self.nodes
    }
}
