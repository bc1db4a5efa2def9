mod annotations;
mod kernels;
mod signals;
mod soundness;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;
