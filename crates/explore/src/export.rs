//! Writes a state space out. It is enumerated afresh on one thread, since the writing sets the pace.

use std::io::{self, Write};

use model::Model;

use crate::enumerate::Enumeration;
use crate::plan::Plan;
use crate::trace::is_shown;
use crate::{Counts, Deadlock, Error, Options, Value, Watcher};

/// How a state space is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Graph {
    /// The Aldebaran format, for CADP and mCRL2.
    Aut,
    /// Graphviz.
    Dot,
    /// The states alone, as GPUexplore dumps them: the value of each cell, and the packed words.
    Vectors,
}

/// Writes the states that a search with these options visits, and the steps that do not fault.
pub fn export(
    model: &Model,
    options: &Options,
    graph: Graph,
    out: impl Write,
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    let mut plan = Plan::without_guesses(model, Deadlock::Unchecked);
    let code = plan.choose_reduction(options, &())?;
    let program = code.program();
    let most_states = crate::cpu::available_bytes() as usize / (112 + 8 * program.layout.words);
    let may_go_on = |enumeration: &Enumeration| {
        if watcher.is_interrupted() {
            Err(Error::Interrupted)
        } else if enumeration.states.len() > most_states {
            Err(Error::Limit(format!("there is memory to export only {most_states} states")))
        } else {
            Ok(())
        }
    };
    let mut enumeration = Enumeration::new(&code, &model.initial);
    // An `.aut` starts with its counts, and a pipe cannot be rewound.
    let mut totals = Counts::default();
    if graph == Graph::Aut {
        while enumeration.step(|_, _| totals.transitions += 1).is_some() {
            may_go_on(&enumeration)?;
        }
        totals.states = std::mem::take(&mut enumeration.expanded) as u64;
    }
    let mut writer = Writer { model, graph, out, counts: Counts::default() };
    let unwritable = |cause| Error::Disk(format!("cannot write the state space: {cause}"));
    writer.begin(totals).map_err(unwritable)?;
    let mut steps = Vec::new();
    while let Some(source) =
        enumeration.step(|successor, to| steps.push((successor.position, successor.choice, to)))
    {
        may_go_on(&enumeration)?;
        let values = program.layout.unpack(&source);
        let edge = |(position, choice, to): (usize, u32, usize)| {
            let label = program
                .transitions
                .get(position)
                .and_then(|&number| model.label_of(number, choice as i32, &values).ok());
            (label.map_or("(deadlock)", |label| &model.labels[label as usize]), to)
        };
        let edges: Vec<_> = steps.drain(..).map(edge).collect();
        writer.state(&source, &values, &edges).map_err(unwritable)?;
        if writer.counts.states.is_multiple_of(4096) {
            watcher.progress("exporting", writer.counts);
        }
    }
    writer.end().map_err(unwritable)
}

struct Writer<'a, W: Write> {
    model: &'a Model,
    graph: Graph,
    out: W,
    counts: Counts,
}

impl<W: Write> Writer<'_, W> {
    fn begin(&mut self, Counts { states, transitions, .. }: Counts) -> io::Result<()> {
        match self.graph {
            Graph::Aut => writeln!(self.out, "des (0, {transitions}, {states})"),
            Graph::Dot => {
                writeln!(self.out, "digraph states {{\n  node [shape=box];\n  0 [peripheries=2];")
            }
            Graph::Vectors => Ok(()),
        }
    }

    fn state(&mut self, words: &[u64], values: &[i32], edges: &[(&str, usize)]) -> io::Result<()> {
        let (model, number) = (self.model, self.counts.states);
        self.counts.states += 1;
        match self.graph {
            // The format has no way to escape a quote.
            Graph::Aut => edges.iter().try_for_each(|(label, to)| {
                writeln!(self.out, "({number}, \"{}\", {to})", label.replace('"', "'"))
            }),
            Graph::Dot => {
                let cells = (0..values.len()).filter(|&cell| is_shown(model, cell));
                let lines = cells.map(|cell| {
                    quoted(&format!(
                        "{} = {}",
                        model.cell_name(cell),
                        Value::of(model, cell, values[cell])
                    )) + "\\l"
                });
                writeln!(self.out, "  {number} [label=\"{}\"];", lines.collect::<String>())?;
                edges.iter().try_for_each(|(label, to)| {
                    writeln!(self.out, "  {number} -> {to} [label=\"{}\"];", quoted(label))
                })
            }
            Graph::Vectors => {
                let values: Vec<String> = values.iter().map(i32::to_string).collect();
                writeln!(
                    self.out,
                    "{} {}",
                    values.join(","),
                    words.iter().map(|word| format!("{word} ")).collect::<String>()
                )
            }
        }
    }

    fn end(mut self) -> io::Result<()> {
        let states = self.counts.states;
        match self.graph {
            Graph::Aut => Ok(()),
            Graph::Dot => writeln!(self.out, "}}"),
            Graph::Vectors => {
                writeln!(self.out, "nr. of states in hash table: {states} (0 unexplored states)")
            }
        }?;
        self.out.flush()
    }
}

/// Text for the inside of a DOT string, where Graphviz also reads character entities.
fn quoted(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
