//! The options of `warpcheck explore`, and the model and search that they describe.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use explore::{Checkpoints, Deadlock, Options, Reduction};
use model::{Model, ReadOptions};
use report::Source;

use crate::values;

const MAX_THREADS: i64 = 4096;

#[derive(clap::Args, Clone, Default)]
pub struct Arguments {
    /// .tla, .pml, .pnml, .dve, .slco, .exp, .aut or .gpf files; a name without an extension stands for a .gpf
    #[arg(required = true, value_name = "MODEL")]
    pub models: Vec<PathBuf>,
    /// Print one JSON object for each model
    #[arg(long)]
    pub json: bool,

    /// Any state in which nothing can move is a violation, even where every process has ended
    #[arg(short, long, help_heading = "Checks")]
    pub deadlock: bool,
    /// Do not look for deadlocks
    #[arg(long, conflicts_with = "deadlock", help_heading = "Checks")]
    pub no_deadlock: bool,
    /// A condition that must be true in every state; may be repeated
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = "Checks")]
    pub invariant: Vec<String>,
    /// A formula that must be true of every run, over conditions and "action labels"
    #[arg(long, value_name = "FORMULA", help_heading = "Checks")]
    pub ltl: Option<String>,
    /// Consider only the runs in which a process that stays enabled moves in the end
    #[arg(long, visible_alias = "weak-fairness", help_heading = "Checks")]
    pub fair: bool,
    /// The last process of the network is a monitor, and its state 1 is a violation
    #[arg(short = 'p', long, help_heading = "Checks")]
    pub property: bool,
    /// Add a monitor to the network; its state 1 is a violation
    #[arg(long, value_name = "FILE.aut", help_heading = "Checks")]
    pub monitor: Option<PathBuf>,
    /// What a store outside a variable's type does
    #[arg(long, value_enum, default_value_t, help_heading = "Checks")]
    pub overflow: Overflow,
    /// What becomes of a visible action that no vector of an .exp names
    #[arg(long, value_enum, default_value_t, help_heading = "Checks")]
    pub unlisted: Unlisted,

    /// Partial-order reduction; alone, it takes the kind that removes most
    #[arg(long, value_enum, value_name = "KIND", num_args = 0..=1, require_equals = true, default_missing_value = "best", help_heading = "Search")]
    pub por: Option<Por>,
    /// Apply the cycle proviso even where the checks do not need it
    #[arg(long, help_heading = "Search")]
    pub cycle_proviso: bool,
    /// The engine
    #[arg(long, value_enum, default_value_t, help_heading = "Search")]
    pub device: Device,
    /// The time for each model [default: no limit]
    #[arg(long, value_name = "SECONDS", value_parser = values::timeout, help_heading = "Search")]
    pub timeout: Option<Duration>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS), help_heading = "Search")]
    pub threads: Option<u16>,
    /// The most memory for the engine to use, such as 8G [default: most of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, help_heading = "Search")]
    pub memory: Option<u64>,
    /// Where to put states that do not fit in memory [default: TMPDIR, else /var/tmp]
    #[arg(long, value_name = "FOLDER", help_heading = "Search")]
    pub spill: Option<PathBuf>,
    /// Answer unknown when the states do not fit in memory
    #[arg(long, conflicts_with = "spill", help_heading = "Search")]
    pub no_spill: bool,
    /// Save the search here at intervals, and on Ctrl-C or SIGTERM
    #[arg(long, value_name = "FOLDER", help_heading = "Search")]
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds, requires = "checkpoint", help_heading = "Search")]
    pub checkpoint_interval: Option<Duration>,
    /// Go on from the checkpoint
    #[arg(long, requires = "checkpoint", help_heading = "Search")]
    pub resume: bool,

    /// Write the state space, as .aut or .dot
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    pub export: Option<PathBuf>,
    /// Write a violation's trace as JSON; for TLA+, as ITF if the name ends in .itf.json
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    pub save_trace: Option<PathBuf>,
    /// Draw a violation's trace as a sequence chart
    #[arg(long, value_name = "FILE.html", help_heading = "Results")]
    pub chart: Option<PathBuf>,
    /// Replay a saved trace against the model and the checks, in place of a search
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    pub replay: Option<PathBuf>,

    #[command(flatten)]
    pub tla: super::specification::Arguments,
    #[command(flatten)]
    pub promela: super::promela::Arguments,
    #[command(flatten)]
    pub net: super::net::Arguments,
    #[command(flatten)]
    pub original: Original,
}

/// The options that only GPUexplore's users know.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "As in GPUexplore")]
pub struct Original {
    /// 1 numbers the rounds of the search, 2 counts the states after each, 3 also lists them at the end
    #[arg(short = 'v', value_name = "NUM", default_value_t)]
    pub verbosity: u32,
    /// Write every state vector
    #[arg(long, value_name = "FILE")]
    pub dump: Option<PathBuf>,
    /// Use at most the memory of this many 32-bit integers, or 64 MiB if that is more
    #[arg(short = 'q', value_name = "NUM")]
    table_integers: Option<u64>,
    /// Blocks; the search sizes itself, so this and the next two change nothing
    #[arg(short = 'b', value_name = "NUM")]
    blocks: Option<u64>,
    /// Threads in a block
    #[arg(short = 't', value_name = "NUM")]
    block_threads: Option<u64>,
    /// Iterations in a launch
    #[arg(short = 'k', value_name = "NUM")]
    iterations: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Overflow {
    #[default]
    Wrap,
    Error,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Unlisted {
    #[default]
    Blocked,
    Local,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Por {
    Best,
    None,
    Ample,
    Cluster,
    Stubborn,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Device {
    #[default]
    Auto,
    Gpu,
    Cpu,
}

fn parse_bytes(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

impl Arguments {
    /// A model with the properties that the options add.
    pub fn read_model(&self, path: &std::path::Path) -> model::Result<Model> {
        let options = ReadOptions {
            last_is_monitor: self.property,
            monitor: self.monitor.clone(),
            unlisted_actions_are_local: self.unlisted == Unlisted::Local,
        };
        let mut model = Model::read(path, &options)?;
        self.add_checks(&mut model).map(|()| model)
    }

    pub fn add_checks(&self, model: &mut Model) -> model::Result<()> {
        model.overflow_is_fault = self.overflow == Overflow::Error;
        self.invariant
            .iter()
            .try_for_each(|text| model.add_invariant(&Source::new("--invariant", text)))?;
        self.ltl.iter().try_for_each(|text| model.add_ltl(&Source::new("--ltl", text)))?;
        if self.fair {
            model.assume_weak_fairness()?;
        }
        Ok(())
    }

    /// The deadlock check, if the options name one.
    pub fn named_deadlock(&self) -> Option<Deadlock> {
        let any = self.deadlock.then_some(Deadlock::Any);
        any.or(self.no_deadlock.then_some(Deadlock::Unchecked))
    }

    /// The files that a run may write, checkpoints aside.
    pub fn outputs(&self) -> impl Iterator<Item = &std::path::Path> {
        let outputs = [&self.export, &self.save_trace, &self.chart, &self.original.dump];
        outputs.into_iter().filter_map(Option::as_deref)
    }

    /// The search, with the deadlock check that a model has by default unless the options name one.
    pub fn options(&self, deadlock: Deadlock) -> Options {
        // /tmp is often memory itself.
        let lasting = PathBuf::from("/var/tmp");
        let temporary = if std::env::var_os("TMPDIR").is_none() && lasting.is_dir() {
            lasting
        } else {
            std::env::temp_dir()
        };
        Options {
            deadlock: self.named_deadlock().unwrap_or(deadlock),
            reductions: match self.por {
                None | Some(Por::None) => Vec::new(),
                Some(Por::Best) => vec![Reduction::Ample, Reduction::Cluster, Reduction::Stubborn],
                Some(Por::Ample) => vec![Reduction::Ample],
                Some(Por::Cluster) => vec![Reduction::Cluster],
                Some(Por::Stubborn) => vec![Reduction::Stubborn],
            },
            cycle_proviso: self.cycle_proviso,
            takes_shortcuts: false,
            seeks_zero_measures: false,
            device: match self.device {
                Device::Auto => explore::Device::Auto,
                Device::Gpu => explore::Device::Gpu,
                Device::Cpu => explore::Device::Cpu,
            },
            threads: self.threads.map(usize::from),
            memory: self.memory.or(self
                .original
                .table_integers
                .map(|count| count.saturating_mul(4).max(64 << 20))),
            spill_folder: (!self.no_spill).then(|| self.spill.clone().unwrap_or(temporary)),
            checkpoints: self.checkpoint.clone().map(|folder| Checkpoints {
                folder,
                interval: self.checkpoint_interval.unwrap_or(Duration::from_secs(600)),
                resume: self.resume,
            }),
        }
    }
}
