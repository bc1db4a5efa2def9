//! `warpcheck litmus generate`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use litmus::generate::{
    Accesses, Cycle, MAX_CRITICAL_THREADS, Ordering, Placement, Sweep, generate, hopper,
};
use litmus::{Scope, Space};
use report::{Diagnostic, Source, Status};

use crate::terminal;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cycles").required(true))]
pub struct Arguments {
    /// One test: a cycle of edges in diy's or litmus7's spelling, or a name such as MP, Z6.0 or 40.SB
    #[arg(value_name = "EDGE", group = "cycles")]
    edges: Vec<String>,
    /// Whole families: their names or cycles, `all` for every named cycle, or `hopper` for copies, clusters and proxies
    #[arg(long, value_name = "NAME", value_delimiter = ',', group = "cycles")]
    family: Vec<String>,
    /// The families of every critical cycle of up to this many threads
    #[arg(long, value_name = "N", group = "cycles", value_parser = clap::value_parser!(u8).range(2..=MAX_CRITICAL_THREADS as i64))]
    threads: Option<u8>,
    /// What may order each pair of accesses in a thread [default: po; for a family, all]
    #[arg(long, value_delimiter = ',', value_parser = one_of(Ordering::ALL, Ordering::name))]
    orderings: Vec<Ordering>,
    /// The scopes of strong accesses and fences [default: gpu; for a family, cta,gpu]
    #[arg(long, value_delimiter = ',', value_parser = one_of(Scope::ALL, Scope::name))]
    scopes: Vec<Scope>,
    /// What each pair of communicating threads shares [default: device; for a family, block,device]
    #[arg(long, value_delimiter = ',', value_parser = one_of(Placement::ALL, Placement::name))]
    placements: Vec<Placement>,
    /// Where each location lies [default: global; for a family, global,shared]
    #[arg(long, value_delimiter = ',', value_parser = one_of([Space::Global, Space::Shared], Space::name))]
    spaces: Vec<Space>,
    /// How plain accesses are written [default: relaxed; for litmus7's spelling, cg]
    #[arg(long, value_delimiter = ',', value_parser = one_of(Accesses::ALL, Accesses::name))]
    accesses: Vec<Accesses>,
    /// The folder to write into, or for one test a .litmus file [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let named =
        move |text: String| all.into_iter().find(|&each| name(each) == text).ok_or("unknown");
    PossibleValuesParser::new(all.map(name)).try_map(named)
}

fn cycle(text: &str) -> Result<Cycle, Diagnostic> {
    let families = || {
        format!(
            "the families are {}, and N.MP, N.SB, N.LB and N.2W for N up to 512; --family also takes {}",
            Vec::from_iter(Cycle::family_names()).join(", "),
            hopper::FAMILIES.join(", ")
        )
    };
    Cycle::named(text).map_or_else(|| Cycle::parse(&Source::new("the cycle", text)), Ok).map_err(
        |fault| {
            if text.contains(' ') { fault } else { fault.note(families()) }
        },
    )
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let _progress = terminal::working("generating");
        let (modern, family): (Vec<_>, Vec<_>) =
            self.family.iter().partition(|name| hopper::FAMILIES.contains(&name.as_str()));
        let (cycles, usual) = match self.threads {
            Some(threads) => (Cycle::critical(threads.into()), Sweep::family()),
            None if family == ["all"] => {
                (Cycle::family_names().filter_map(Cycle::named).collect(), Sweep::family())
            }
            None if self.edges.is_empty() => {
                (family.iter().map(|name| cycle(name)).collect::<Result<_, _>>()?, Sweep::family())
            }
            None => (vec![cycle(&self.edges.join(" "))?], Sweep::single()),
        };
        fn or<T>(given: Vec<T>, usual: Vec<T>) -> Vec<T> {
            if given.is_empty() { usual } else { given }
        }
        let sweep = Sweep {
            orderings: or(self.orderings, usual.orderings),
            scopes: or(self.scopes, usual.scopes),
            placements: or(self.placements, usual.placements),
            spaces: or(self.spaces, usual.spaces),
            accesses: self.accesses,
        };
        let mut tests = if cycles.is_empty() { Vec::new() } else { generate(&cycles, &sweep)? };
        let mut names = std::collections::HashSet::new();
        tests.extend(
            modern
                .iter()
                .flat_map(|name| hopper::family(name))
                .filter(|test| names.insert(test.name.clone())),
        );
        let folder = self.output.as_ref().filter(|path| {
            path.extension().is_none_or(|ending| !ending.eq_ignore_ascii_case("litmus"))
        });
        match (folder, &self.output, &tests[..]) {
            (Some(folder), ..) => {
                tests.iter().try_for_each(|test| {
                    super::write(&folder.join(format!("{}.litmus", test.name)), &test.text)
                })?;
                let noun = if tests.len() == 1 { "test" } else { "tests" };
                terminal::print(format!("wrote {} {noun} to {}", tests.len(), folder.display()));
            }
            (None, Some(file), [only]) => super::write(file, &only.text)?,
            (None, None, [only]) => terminal::print(only.text.trim_end()),
            _ => anyhow::bail!("that makes {} tests; name a folder for them with -o", tests.len()),
        }
        Ok(Status::Success)
    }
}
