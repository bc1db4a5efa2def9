mod annotations;
mod kernels;
mod signals;
mod soundness;
mod structure;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;
