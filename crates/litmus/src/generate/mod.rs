//! Tests from cycles of edges, as diy makes them, and families for asynchronous operations.

mod cycle;
mod edge;
mod families;
mod hazards;
pub mod hopper;
mod source;
mod sweep;

use report::Diagnostic;
use rustc_hash::FxHashSet;

pub use self::cycle::Cycle;
pub(crate) use self::cycle::location_name;
pub use self::edge::Placement;
pub use self::families::MAX_CRITICAL_THREADS;
pub use self::hazards::{Hazard, Link, Path, ProxyFence, Side, table};
use self::source::Variant;
pub(crate) use self::source::fence_spelling;
pub use self::sweep::{Accesses, Ordering, Sweep};

/// The most tests that one call makes.
pub const MAX_TESTS: usize = 200_000;

/// The most accesses in all the variants of one cycle, which leaves a long cycle fewer tests.
const MAX_ACCESSES: usize = 10_000_000;

/// A test's text.
#[derive(Clone, Debug)]
pub struct Generated {
    /// Unique within one call, and usable as the name of a file.
    pub name: String,
    /// In the `GPU_PTX` dialect for a cycle, and otherwise in Dat3M's.
    pub text: String,
}

/// Every variant of every cycle. Tests that differ only in the numbering of threads appear once.
pub fn generate(cycles: &[Cycle], sweep: &Sweep) -> Result<Vec<Generated>, Diagnostic> {
    const LONGEST_NAME: usize = 200;
    let (mut tests, mut seen, mut names) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
    for cycle in cycles {
        let (family, cycle) = cycle.in_family();
        let logged = cycle.nodes.iter().any(|node| node.space.is_some());
        let usual = if logged { Accesses::Cg } else { Accesses::Relaxed };
        let most = MAX_TESTS.min(tests.len() + MAX_ACCESSES / cycle.nodes.len().max(1));
        let variants = sweep.variants(&cycle, usual, most - tests.len()).ok_or_else(|| {
            Diagnostic::error(format!("that would be more than {most} tests"))
                .help("narrow --orderings, --scopes, --placements or --spaces")
        })?;
        for variant in variants.into_iter().filter(|variant| seen.insert(fingerprint(variant))) {
            let mut stem = variant.name(&family, usual);
            stem.truncate(LONGEST_NAME);
            let numbered = (1..).map(|serial| format!("{stem}-{serial}"));
            let mut candidates = std::iter::once(stem.clone()).chain(numbered);
            let name = candidates.find(|name| names.insert(name.clone())).unwrap_or_default();
            tests.push(Generated { text: variant.text(&name), name });
        }
    }
    if tests.is_empty() {
        return Err(Diagnostic::error("no test fits these choices").note(
            "shared memory needs threads in one block or cluster, a dependency starts at a read, \
             and a cycle that leaves a block needs two edges between blocks",
        ));
    }
    Ok(tests)
}

/// The same for two variants exactly if their tests are the same but for names.
fn fingerprint(variant: &Variant) -> blake3::Hash {
    let describe = |cycle: Cycle| {
        let accesses = cycle.nodes.iter().map(|node| {
            let scope = (node.link() == edge::Link::Atomic).then_some(variant.scope);
            (node.write, node.space, node.next, variant.qualifiers(node), scope)
        });
        accesses.collect::<Vec<_>>()
    };
    blake3::hash(format!("{:?}", variant.cycle.rotations().map(describe).min()).as_bytes())
}
