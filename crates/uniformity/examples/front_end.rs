//! Measures the front end and the analysis on source files.
//!
//! Usage: front_end lift|reprint|llvm FILE... [-- COMPILER FLAGS]
//!
//! `lift` validates each kernel, times it, and checks the analysis against the interpreter.
//! `reprint` assembles each file's reprinted PTX. `llvm` compares the branches of OpenCL files with
//! LLVM's analysis, and needs `opt` beside clang.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use kernel::compile::Compiler;
use kernel::interpret::{Fill, Launch, Machine, Memory, Observer, Races, ThreadId};
use kernel::{Exit, Kernel, Program, Value};
use report::Source;
use uniformity::{Uniformity, Variance};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Default)]
struct Totals {
    counts: std::collections::BTreeMap<&'static str, usize>,
    milliseconds: Vec<f64>,
    parsed: (usize, f64),
}

impl Totals {
    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

/// Notices a value that differs between threads along axes where it was called invariant.
struct Oracle<'u> {
    uniformity: &'u Uniformity<'u>,
    race_free: bool,
    seen: HashMap<(Value, Vec<u64>, [u32; 6]), u64>,
    wrong: bool,
}

impl Observer for Oracle<'_> {
    fn value(&mut self, id: ThreadId, inst: Value, iterations: &[u64], bits: u64) {
        let variance = self.uniformity.of(inst);
        let axes = if self.race_free { variance.possible } else { variance.despite_races };
        let class = std::array::from_fn(|axis| {
            [id.thread, id.block][axis / 3][axis % 3] * u32::from(axes >> axis & 1)
        });
        self.wrong |= *self.seen.entry((inst, iterations.to_vec(), class)).or_insert(bits) != bits;
    }
}

fn is_refuted(uniformity: &Uniformity<'_>) -> bool {
    // Preconditions on sizes would end the run, and have no bearing on invariance.
    let mut kernel = uniformity.kernel.clone();
    let assumptions =
        kernel.insts.iter_mut().filter(|inst| matches!(inst.op, kernel::Op::Assume(_)));
    assumptions.for_each(|inst| inst.op = kernel::Op::Print);
    let launch = Launch::new([2, 2, 1], [4, 2, 1]);
    let mut races = Races::new(&kernel, launch);
    let machine = || {
        let mut machine = Machine::new(
            &kernel,
            launch,
            vec![vec![16]; kernel.parameters.len()],
            Memory::new(Fill::Random(1)),
        );
        machine.steps = 20_000;
        machine
    };
    machine().run(&mut races);
    let mut oracle = Oracle {
        uniformity,
        race_free: races.collisions.is_empty(),
        seen: HashMap::new(),
        wrong: false,
    };
    machine().run(&mut oracle);
    oracle.wrong
}

fn kernels(ptx: &Source) -> Result<Vec<Kernel>> {
    let program = Program::new(ptx)?;
    Ok(program
        .entries(ptx.name(), None)
        .unwrap_or_default()
        .iter()
        .map(|entry| program.lift(entry))
        .collect())
}

fn lift(ptx: &Source, totals: &mut Totals) -> Result<()> {
    let started = Instant::now();
    let kernels = kernels(ptx)?;
    let analyses: Vec<_> = kernels.iter().map(Uniformity::new).collect();
    totals.milliseconds.push(started.elapsed().as_secs_f64() * 1e3);
    for analysis in &analyses {
        analysis.kernel.validate()?;
        if is_refuted(analysis) {
            return Err("a value that was called invariant differs".into());
        }
    }
    Ok(())
}

fn reprint(ptx: &Source) -> Result<()> {
    let file = tempfile::Builder::new().suffix(".ptx").tempfile()?;
    std::fs::write(&file, ptx::parse(ptx)?.to_string())?;
    let mut ptxas = Command::new(toolchain::NVCC.find()?.with_file_name("ptxas"));
    let output =
        ptxas.args(["-arch=sm_80", "-c", "-g", "-o", "/dev/null"]).arg(file.path()).output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// Whether LLVM finds the branches at each line and column divergent.
fn llvm_branches(file: &Path) -> Result<HashMap<(u32, u32), bool>> {
    let (clang, module) =
        (toolchain::CLANG.find()?.canonicalize()?, tempfile::NamedTempFile::new()?);
    let mut command = Command::new(&clang);
    // LLVM knows the card's registers, but would take OpenCL's built-ins for unknown calls.
    for (name, register) in [
        ("local_id", "tid"),
        ("local_size", "ntid"),
        ("group_id", "ctaid"),
        ("num_groups", "nctaid"),
    ] {
        let [x, y, z] =
            kernel::AXES.map(|axis| format!("__nvvm_read_ptx_sreg_{register}_{axis}()"));
        command.arg(format!("-Dget_{name}(d)=((size_t)((d) == 0 ? {x} : (d) == 1 ? {y} : {z}))"));
    }
    command.args([
        "-Dget_global_id(d)=(get_group_id(d) * get_local_size(d) + get_local_id(d))",
        "-Dget_global_size(d)=(get_num_groups(d) * get_local_size(d))",
    ]);
    command.args([
        "-x",
        "cl",
        "-w",
        "--target=nvptx64-nvidia-nvcl",
        "-O1",
        "-Xclang",
        "-disable-llvm-passes",
        "-g",
        "-S",
        "-emit-llvm",
        "-include",
    ]);
    command
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernel/include/warpcheck.h"))
        .arg(file)
        .arg("-o")
        .arg(module.path())
        .output()?;
    let mut opt = Command::new(clang.with_file_name("opt"));
    let output = opt
        .args([
            "-S",
            "-inline-threshold=100000",
            "-force-remove-attribute=noinline",
            "-passes=forceattrs,cgscc(inline),function(sroa,print<uniformity>)",
        ])
        .arg(module.path())
        .output()?;
    let (text, analysis) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let number = |line: &str, key: &str| {
        line.split(key).nth(1)?.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    let position = |line: &str| {
        Some((number(line, "!")?, (number(line, "DILocation(line: ")?, number(line, "column: ")?)))
    };
    let positions: HashMap<u32, (u32, u32)> = text.lines().filter_map(position).collect();
    let is_entry = |name: &str| {
        text.lines().any(|line| line.contains("ptx_kernel") && line.contains(&format!("@{name}(")))
    };
    let mut branches = HashMap::new();
    for function in analysis
        .split("UniformityInfo for function '")
        .filter(|part| part.split('\'').next().is_some_and(is_entry))
    {
        for line in function.lines().filter(|line| line.contains(" br i1 ")) {
            if let Some(&position) = number(line, "!dbg !").and_then(|id| positions.get(&id)) {
                *branches.entry(position).or_insert(false) |= line.contains("DIVERGENT");
            }
        }
    }
    Ok(branches)
}

fn compare(file: &Path, ptx: &Source, totals: &mut Totals) -> Result<()> {
    let theirs = llvm_branches(file)?;
    for kernel in kernels(ptx)? {
        let (uniformity, written) = (Uniformity::new(&kernel), kernel.written());
        for block in kernel.block_ids() {
            let location = kernel.places.locate(kernel[block].place);
            let (Exit::Branch(condition, ..), Some(&divergent)) =
                (kernel[block].exit, theirs.get(&(location.line, location.column)))
            else {
                continue;
            };
            let reads_written = || {
                let slice = kernel.slice([condition]);
                kernel.values().any(|value| {
                    slice[value.index()]
                        && kernel[value].op.access().is_some()
                        && kernel.targets(value).iter().any(|region| written[region.index()])
                })
            };
            totals.count(
                match (divergent, uniformity.branch(block).possible & Variance::THREADS != 0) {
                    (true, false) => "branches uniform only for us",
                    (false, true) if reads_written() => {
                        "branches uniform only for LLVM, on written memory"
                    }
                    (false, true) => {
                        println!("{location} is uniform only for LLVM");
                        "branches uniform only for LLVM"
                    }
                    _ => "branches on which both agree",
                },
            );
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut parts = arguments.split(|argument| argument == "--");
    let (mode, files) =
        parts.next().and_then(<[String]>::split_first).ok_or("name a mode and some files")?;
    let (flags, mut totals) = (parts.next().unwrap_or_default(), Totals::default());
    for file in files.iter().map(Path::new) {
        let source = Source::read(file)?;
        let header = source
            .text()
            .lines()
            .nth(1)
            .filter(|line| line.contains("--local_size") || line.contains("--blockDim"));
        let defines = header
            .iter()
            .flat_map(|line| line.split_whitespace())
            .filter(|word| word.starts_with("-D"));
        let flags = defines.map(String::from).chain(flags.iter().cloned()).collect();
        let Ok(ptx) =
            (Compiler { flags, gpuverify: header.is_some(), ..Compiler::default() }).ptx(file)
        else {
            totals.count("files that do not compile");
            continue;
        };
        let started = Instant::now();
        drop(ptx::parse(&ptx));
        totals.parsed =
            (totals.parsed.0 + ptx.text().len(), totals.parsed.1 + started.elapsed().as_secs_f64());
        let result = match mode.as_str() {
            "lift" => lift(&ptx, &mut totals),
            "reprint" => reprint(&ptx),
            _ => compare(file, &ptx, &mut totals),
        };
        totals.count(
            if result.inspect_err(|cause| println!("{}: {cause}", file.display())).is_ok() {
                "files that pass"
            } else {
                "files that fail"
            },
        );
    }
    println!(
        "{:#?}\nparsed at {:.0} MB/s",
        totals.counts,
        totals.parsed.0 as f64 / totals.parsed.1 / 1e6
    );
    totals.milliseconds.sort_by(f64::total_cmp);
    if let Some(most) = totals.milliseconds.last() {
        println!(
            "lifted and analysed in {:.2} ms at the median, {most:.0} ms at most",
            totals.milliseconds[totals.milliseconds.len() / 2]
        );
    }
    Ok(())
}
