//! The crate's tests, in one program.

mod asynchronous;
mod axioms;
mod card;
mod control;
mod fix;
mod generate;
mod interleavings;
mod meaning;
mod oracle;
mod reading;

use std::collections::BTreeSet;

use litmus::check::{Checked, Options, check};
use litmus::generate::{Cycle, Sweep, generate};
use litmus::{Model, Outcome, Test, parse};
use report::Source;

fn read(text: &str) -> Test {
    parse(Source::new("test", text)).unwrap_or_else(|fault| panic!("{fault}")).remove(0)
}

/// The text of a test. Each thread is its place, a colon, and its instructions between semicolons.
fn table(initial: &str, threads: &[impl AsRef<str>], condition: &str) -> String {
    let threads = threads.iter().map(|thread| thread.as_ref().split_once(':').unwrap());
    let columns: Vec<Vec<String>> = threads
        .enumerate()
        .map(|(number, (place, code))| {
            [format!("P{number}@cta {place}")]
                .into_iter()
                .chain(code.split(';').map(str::to_owned))
                .collect()
        })
        .collect();
    let row = |at: usize| {
        columns.iter().map(|c| c.get(at).map_or("", String::as_str)).collect::<Vec<_>>().join(" | ")
            + " ;\n"
    };
    let rows: String = (0..columns.iter().map(Vec::len).max().unwrap()).map(row).collect();
    format!("PTX test\n{{ {initial} }}\n{rows}{condition}\n")
}

fn test(threads: &[impl AsRef<str>], condition: &str) -> Test {
    read(&table("", threads, condition))
}

fn named(family: &str) -> Test {
    read(&generate(&[Cycle::named(family).unwrap()], &Sweep::single()).unwrap()[0].text)
}

fn under(model: Model) -> Options<'static> {
    // Time limits are tested apart, and must not decide other tests on a slow machine.
    Options { model, timeout: std::time::Duration::from_secs(3600), ..Options::default() }
}

fn checked(test: &Test) -> Checked {
    check(test, &under(Model::Ptx9)).unwrap_or_else(|fault| panic!("{fault}"))
}

fn outcomes(test: &Test, model: Model) -> BTreeSet<Outcome> {
    let listing = check(test, &under(model)).unwrap().listing;
    assert_eq!(listing.incomplete, None, "{}", test.text());
    listing.outcomes.into_iter().collect()
}
