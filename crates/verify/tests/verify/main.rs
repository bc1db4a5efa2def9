mod annotations;
mod kernels;
mod soundness;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;
