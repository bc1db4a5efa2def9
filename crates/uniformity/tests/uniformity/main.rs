mod analysis;
mod coarsening;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;
