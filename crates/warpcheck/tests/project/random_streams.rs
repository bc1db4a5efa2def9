//! Random host programs of launches, events and waits, against an oracle that lists every element
//! which each launch accesses and every launch that it must follow.
//!
//! `WARPCHECK_SEEDS=FROM..TO` runs more batches.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use rand::prelude::*;
use report::Verdict;

use crate::Folder;

#[path = "../../../kernel/tests/support/seeds.rs"]
mod support;

const PROGRAMS: usize = 24;
const THREADS: usize = 32;
const BUFFERS: usize = 3;
/// The legacy default stream, two that wait for it, and one that does not.
const STREAMS: [&str; 4] = ["0", "s[1]", "s[2]", "s[3]"];

const PRELUDE: &str = "
static void launch(void (*kernel)(float *, float *), cudaStream_t on, bool early, float *in, float *out) {
    cudaLaunchAttribute attribute = {};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = early;
    cudaLaunchConfig_t how = {dim3(1), dim3(32), 0, on, &attribute, 1};
    cudaLaunchKernelEx(&how, kernel, in, out);
}
#define START \\
    float *b[3], host[1]; cudaStream_t s[4]; cudaEvent_t e[2]; \\
    for (auto &buffer : b) cudaMalloc(&buffer, 1024); \\
    for (auto &event : e) cudaEventCreate(&event); \\
    cudaStreamCreate(s + 1); cudaStreamCreate(s + 2); \\
    cudaStreamCreateWithFlags(s + 3, cudaStreamNonBlocking);
";

/// Launches, by their numbers.
type Launches = BTreeSet<usize>;
/// Elements, each with its buffer.
type Footprint = BTreeSet<(usize, usize)>;

#[derive(Default)]
struct Program {
    kernels: String,
    host: String,
    /// What the next work on each stream follows, what each event does, and what the host has awaited.
    streams: [Launches; 4],
    events: [Launches; 2],
    awaited: Launches,
    /// For each stream whose last work is a launch, what that launch follows.
    last: [Option<Launches>; 4],
    /// What each launch reads and writes.
    footprints: Vec<[Footprint; 2]>,
    /// Whether each kernel races with an earlier one.
    races: BTreeMap<String, bool>,
}

impl Program {
    /// What new work on a stream follows through the host and through other streams.
    fn implied(&self, stream: usize) -> Launches {
        let others: &[usize] = [&[1, 2][..], &[0], &[0], &[]][stream];
        others
            .iter()
            .flat_map(|&other| &self.streams[other])
            .chain(&self.awaited)
            .copied()
            .collect()
    }

    fn submit(&mut self, stream: usize) -> Launches {
        let implied = self.implied(stream);
        self.streams[stream].extend(implied);
        self.last[stream] = None;
        self.streams[stream].clone()
    }

    fn launch(&mut self, name: String, stream: usize, random: &mut StdRng) {
        let from = random.random_range(0..BUFFERS);
        let to = (from + random.random_range(1..BUFFERS)) % BUFFERS;
        let [(load, reads), (store, writes)] = [from, to].map(|buffer| {
            let start = *[0, 0, 1, 31, 32, 63, 64].choose(random).unwrap();
            let step = random.random_range(1..3);
            let elements = (0..THREADS).map(|thread| (buffer, start + step * thread));
            (format!("{start} + {step} * threadIdx.x"), elements.collect::<Footprint>())
        });
        // A dependent launch loads before its wait, while the kernel before may still run.
        let early = self.last[stream].clone().filter(|_| stream > 0 && random.random_bool(0.5));
        let early = early.map(|before| &before | &self.implied(stream));
        let (number, follows) = (self.footprints.len(), self.submit(stream));
        let load_follows = early.as_ref().unwrap_or(&follows);
        let races = self.footprints.iter().enumerate().any(|(other, [read, written])| {
            !load_follows.contains(&other) && !reads.is_disjoint(written)
                || !follows.contains(&other) && !writes.is_disjoint(&(read | written))
        });
        let wait = if early.is_some() { "cudaGridDependencySynchronize();" } else { "" };
        let body = format!("float x = in[{load}]; {wait} out[{store}] = x;");
        writeln!(self.kernels, "__global__ void {name}(float *in, float *out) {{ {body} }}")
            .unwrap();
        let (on, is_early) = (STREAMS[stream], early.is_some());
        self.host += &match is_early || random.random() {
            true => format!("launch({name}, {on}, {is_early}, b[{from}], b[{to}]);\n"),
            false => format!("{name}<<<1, {THREADS}, 0, {on}>>>(b[{from}], b[{to}]);\n"),
        };
        self.races.insert(name, races);
        self.footprints.push([reads, writes]);
        self.streams[stream].insert(number);
        self.last[stream] = Some(follows);
    }

    /// Adds a call that may order launches.
    fn order(&mut self, stream: usize, random: &mut StdRng) {
        let (on, event) = (STREAMS[stream], random.random_range(0..2));
        let (call, awaited) = match random.random_range(0..16) {
            0..6 => {
                self.events[event] = self.submit(stream);
                (format!("cudaEventRecord(e[{event}], {on})"), Launches::new())
            }
            6..12 => {
                self.submit(stream);
                self.streams[stream].extend(&self.events[event]);
                (format!("cudaStreamWaitEvent({on}, e[{event}])"), Launches::new())
            }
            12 => (format!("cudaEventSynchronize(e[{event}])"), self.events[event].clone()),
            13 => (
                format!("cudaStreamSynchronize({on})"),
                &self.streams[stream] | &self.implied(stream),
            ),
            14 => {
                ("cudaMemcpy(host, b[0] + 255, 4, cudaMemcpyDeviceToHost)".into(), self.submit(0))
            }
            _ => ("cudaDeviceSynchronize()".into(), (0..self.footprints.len()).collect()),
        };
        self.awaited.extend(awaited);
        writeln!(self.host, "{call};").unwrap();
    }
}

#[test]
fn a_kernel_is_violated_just_when_it_meets_one_that_nothing_orders_before_it() {
    for seed in support::seeds() {
        let (mut random, mut source) = (StdRng::seed_from_u64(seed), PRELUDE.to_owned());
        let mut races = BTreeMap::new();
        for number in 0..PROGRAMS {
            let (mut program, mut stream) = (Program::default(), 1);
            for launch in 0..4 {
                program.launch(format!("k{number}_{launch}"), stream, &mut random);
                for _ in 0..*[0, 0, 1, 3, 5].choose(&mut random).unwrap() {
                    program.order(stream, &mut random);
                    stream = random.random_range(0..STREAMS.len());
                }
            }
            let Program { kernels, host, .. } = &program;
            writeln!(source, "{kernels}void run{number}() {{ START\n{host}}}").unwrap();
            races.append(&mut program.races);
        }
        let output = Folder::new(&[("k.cu", &source)]).expect("k.cu --arch sm_90 --json", 1, &[]);
        let report: verify::FileReport = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(report.kernels.len(), races.len());
        for kernel in &report.kernels {
            let wanted = if races[&kernel.name] { Verdict::Violated } else { Verdict::Holds };
            assert_eq!(kernel.verdict, wanted, "batch {seed}, {}:\n{source}", kernel.name);
        }
    }
}
