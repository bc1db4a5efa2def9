use std::path::Path;

use kernel::compile::Compiler;
use kernel::interpret::{Fill, Launch, Machine, Memory, Outcome, Races};
use kernel::{Kernel, Op, emit};
use report::Source;
use uniformity::Coarsening;

use crate::support::{self, random};

type Output = std::collections::BTreeMap<(String, i64), u64>;

/// What a launch writes, if it ends with no race or fault.
fn output(kernel: &Kernel, launch: Launch, n: i32) -> Option<Output> {
    let mut machine =
        Machine::new(kernel, launch, support::arguments(kernel, n), Memory::new(Fill::Indices));
    machine.steps = 20_000_000;
    let mut races = Races::new(kernel, launch);
    let clean = machine.run(&mut races) == Outcome::Finished
        && races.collisions.is_empty()
        && races.faults.is_empty();
    clean.then(|| machine.memory.changes(kernel))
}

#[test]
fn the_examples_give_identical_output_and_assemble() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/kernels/coarsen");
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 12);
    let mut merged = Vec::new();
    for file in files {
        let mut kernel = support::lift(&Compiler::default().ptx(&file).unwrap()).remove(0);
        emit::fix_rounding(&mut kernel);
        let axis = u8::from(std::fs::read_to_string(&file).unwrap().contains("--axis y"));
        let (block, n) = match &*kernel.name {
            "tiled_matmul" | "transpose" => ([32, 32, 1], 32),
            _ if axis == 1 => ([4, 16, 1], 13),
            _ => ([64, 1, 1], 13),
        };
        let block = if kernel.name == "convolve" { [4, 8, 1] } else { block };
        let expected = output(&kernel, Launch::new([1; 3], block), n).expect(&kernel.name);
        assert!(!expected.is_empty(), "{}", kernel.name);
        for factor in [2, 4, 8] {
            let plan = Coarsening { axis, factor, stride: (factor == 4).then_some(2) };
            let coarse = plan.apply(&kernel::unroll(kernel.clone())).unwrap();
            coarse.validate().unwrap();
            let launch = Launch::new([1; 3], plan.block(block).unwrap());
            assert!(
                output(&coarse, launch, n).as_ref() == Some(&expected),
                "{} by {factor}",
                kernel.name
            );
            merged.extend((factor == 2).then_some(coarse));
        }
    }
    let ptx = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
    std::fs::write(&ptx, emit::module(&merged.iter().collect::<Vec<_>>(), "sm_90").unwrap())
        .unwrap();
    let ptxas = toolchain::NVCC.find().unwrap().with_file_name("ptxas");
    assert!(
        std::process::Command::new(ptxas)
            .args(["-arch=sm_90", "-O0", "-o", "/dev/null"])
            .arg(ptx.path())
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn random_kernels_give_identical_output_through_ptx() {
    let (launch, mut compared) = (Launch::new([2, 1, 1], [4, 2, 1]), 0);
    for seed in support::seeds() {
        let (text, texts) = random::file("cl", seed, 80);
        for (kernel, axis) in support::lift(&support::compile("cl", &text))
            .iter()
            .flat_map(|kernel| [(kernel, 0), (kernel, 1)])
        {
            let plan = Coarsening { axis, factor: 2, stride: None };
            // The order of atomics shows in their results.
            let ordered = kernel.insts.iter().all(|inst| !matches!(inst.op, Op::Atomic(..)));
            let (Some(expected), Ok(coarse), true) =
                (output(kernel, launch, 5), plan.apply(&kernel::unroll(kernel.clone())), ordered)
            else {
                continue;
            };
            let printed = support::lift(&Source::new(
                "coarse.ptx",
                emit::module(&[&coarse], "sm_80").unwrap(),
            ))
            .remove(0);
            let actual =
                output(&printed, Launch { block: plan.block(launch.block).unwrap(), ..launch }, 5);
            let values = |output: Output| {
                output.into_iter().map(|((_, offset), word)| (offset, word)).collect::<Vec<_>>()
            };
            assert!(
                actual.map(values) == Some(values(expected)),
                "axis {axis}\n{}",
                texts[kernel.name[1..].parse::<usize>().unwrap()]
            );
            compared += 1;
        }
    }
    assert!(compared > 30);
}

#[test]
fn invariant_loads_are_made_once_and_warp_code_is_refused() {
    let text = "__global__ void k(float *a, float *b) { a[threadIdx.x] = b[blockIdx.x]; }
        __global__ void w(int *a) {
            a[threadIdx.x] = __shfl_sync(~0u, a[0], 1); }";
    let (kernels, plan) = (
        support::lift(&support::compile("cu", text)),
        Coarsening { axis: 0, factor: 4, stride: None },
    );
    let coarse = plan.apply(&kernels[0]).unwrap();
    let count = |writes| {
        coarse
            .insts
            .iter()
            .filter(|inst| inst.op.access().is_some() && inst.op.writes() == writes)
            .count()
    };
    assert_eq!((count(false), count(true)), (1, 4));
    let refusal = plan.apply(&kernels[1]).unwrap_err();
    assert!(refusal.what.contains("warp"));
    assert_eq!(kernels[1].places.locate(refusal.place).line, 3);
}
