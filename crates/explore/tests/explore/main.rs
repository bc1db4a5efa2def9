//! The engines against the reference interpreter, and the features built on them.

mod agreement;
mod large;
mod oracle;
mod random;
mod traces;

use explore::{Device, Options, Outcome, Solo};
use model::Model;
use report::Source;

fn dve(text: &str) -> Model {
    Model::from_dve(&Source::new("test.dve", text))
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn on(device: Device) -> Options {
    Options { device, threads: Some(2), memory: Some(1 << 30), ..Options::default() }
}

fn check(model: &Model, options: &Options) -> Outcome {
    explore::check(model, options, &Solo, &()).unwrap()
}

/// Runs a test on the CPU, and on the GPU if there is one.
fn on_each_engine(name: &str, test: impl Fn(Device)) {
    test(Device::Cpu);
    if let Some(_card) = gpu::Device::for_test(&format!("{name} on the GPU")) {
        test(Device::Gpu);
    }
}
