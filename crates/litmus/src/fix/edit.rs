//! Writes choices into a test's text, changing as little of it as it can.

use std::collections::BTreeMap;

use memory_model::{Order, Scope, Strength};
use report::Span;

use super::sites::{Choice, Site};
use crate::generate::fence_spelling;
use crate::instruction::{Instruction, Op};
use crate::spelling::spelling;
use crate::{Dialect, Test};

/// The whole source with the choices made, and a line about each change.
pub(super) fn apply(test: &Test, sites: &[Site], picks: &[u8]) -> (String, Vec<String>) {
    let text = test.source.text();
    let (mut edits, mut changes): (Vec<(Span, String)>, _) = (Vec::new(), Vec::new());
    // The fences to put before each instruction, by its offset.
    let mut fences: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (site, &pick) in sites.iter().zip(picks).filter(|(_, pick)| **pick != 0) {
        let thread = &test.threads[site.thread];
        let (number, instruction) = (thread.number, &thread.code[site.instruction]);
        let new = match site.choices[pick as usize].0 {
            Choice::Order(action) => spelling(action),
            Choice::Strength(strength)
                if !site.inserted && !matches!(instruction.op, Op::Fence(_)) =>
            {
                access_spelling(test, instruction, strength)
            }
            Choice::Strength(strength) if test.dialect == Dialect::GpuPtx => {
                fence_spelling(strength)
            }
            Choice::Strength(strength) => format!("fence.{strength}"),
            Choice::Nothing => continue,
        };
        let old = test.spelling(instruction);
        if site.inserted {
            changes.push(format!("P{number}: put `{new}` before `{old}`"));
            fences.entry(instruction.span.start).or_default().push(new);
        } else {
            changes.push(format!("P{number}: use `{new}` for `{old}`"));
            edits.push((instruction.mnemonic.clone(), new));
        }
    }
    if test.dialect == Dialect::Nvidia {
        for (start, fences) in fences {
            let indent =
                text[..start].rsplit('\n').next().filter(|before| before.trim().is_empty());
            let gap =
                indent.map_or(" ".to_owned(), |indent| format!("{}{indent}", line_ending(text)));
            edits.push((
                start..start,
                fences.iter().map(|fence| format!("{fence};{gap}")).collect(),
            ));
        }
    } else {
        edits =
            test.rows.iter().filter_map(|cells| edit_row(test, cells, &fences, &edits)).collect();
    }
    (spliced(text, 0..text.len(), edits), changes)
}

fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn spliced(text: &str, extent: Span, mut edits: Vec<(Span, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut result, mut at) = (String::new(), extent.start);
    for (span, new) in edits {
        result += &text[at..span.start];
        result += &new;
        at = span.end;
    }
    result + &text[at..extent.end]
}

/// A row with its changed cells, after new rows for its fences. A label moves up to the first fence.
fn edit_row(
    test: &Test,
    cells: &[Span],
    fences: &BTreeMap<usize, Vec<String>>,
    edits: &[(Span, String)],
) -> Option<(Span, String)> {
    let text = test.source.text();
    let row = cells.first()?.start..cells.last()?.end;
    if fences.range(row.clone()).next().is_none()
        && !edits.iter().any(|edit| row.contains(&edit.0.start))
    {
        return None;
    }
    let column = |cell: &Span| {
        let own = edits.iter().filter(|edit| cell.contains(&edit.0.start)).cloned().collect();
        let Some((&start, fences)) = fences.range(cell.clone()).next() else {
            return vec![spliced(text, cell.clone(), own)];
        };
        let before = &text[cell.start..start];
        let indent = &before[..before.len() - before.trim_start_matches([' ', '\t']).len()];
        let lines = fences.iter().cloned().chain([spliced(text, start..cell.end, own)]);
        lines
            .enumerate()
            .map(|(index, line)| format!("{}{line}", if index == 0 { before } else { indent }))
            .collect()
    };
    let columns: Vec<Vec<String>> = cells.iter().map(column).collect();
    let height = columns.iter().map(Vec::len).max()?;
    let line = |index: usize| {
        let padded = columns.iter().zip(cells).map(|(lines, cell)| {
            let line = (index + lines.len())
                .checked_sub(height)
                .map_or("", |at| lines[at].trim_end_matches(' '));
            format!(
                "{:width$}",
                format!("{line} "),
                width = text[cell.clone()].chars().count().min(200)
            )
        });
        padded.collect::<Vec<_>>().join("|")
    };
    Some((row, (0..height).map(line).collect::<Vec<_>>().join(&format!(";{}", line_ending(text)))))
}

/// The access's mnemonic with a new order and scope, where its dialect has them.
fn access_spelling(test: &Test, instruction: &Instruction, strength: Strength) -> String {
    let cache_operator = instruction.op.access().and_then(|access| access.cache_operator);
    let replaced = |word: &str| {
        Order::ALL.iter().any(|order| order.name() == word)
            || Scope::ALL.iter().any(|scope| scope.name() == word)
            || ["volatile", "mmio"].contains(&word)
            || cache_operator == Some(word)
    };
    let mnemonic = &test.source.text()[instruction.mnemonic.clone()];
    let mut words: Vec<String> =
        mnemonic.split('.').filter(|word| !replaced(word)).map(str::to_owned).collect();
    let names_the_operation = |word: &&String| {
        ["arrive", "arrive_drop", "expect_tx", "test_wait", "try_wait", "parity"]
            .contains(&word.as_str())
    };
    let after_opcode = 1 + words[1..].iter().take_while(names_the_operation).count();
    words.insert(
        if test.dialect == Dialect::Nvidia { words.len() } else { after_opcode },
        strength.to_string(),
    );
    words.join(".")
}
