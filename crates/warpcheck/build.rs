//! The program carries the examples, so it is built again when one is added.

fn main() {
    println!("cargo::rerun-if-changed=carried");
}
