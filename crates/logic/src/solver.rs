//! Z3 as a child process, under limits on work and memory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::prover::Model;
use crate::smt::{self, Theory};
use crate::term::Term;

const MEGABYTES: u32 = 350;
const END: &str = "end-of-answer";

/// The first commands. By the standard a solver keeps no models unless asked, and may confirm each command.
const OPENING: &str = "(set-option :print-success false)(set-option :produce-models true)(push 1)";

/// A formula in SMT-LIB, and how to decide it.
pub struct Query<'q> {
    pub declarations: &'q str,
    pub formula: Term,
    /// The terms whose values make a solution.
    pub unknowns: &'q [Term],
    pub theory: Theory,
    /// The most work, in Z3's own count.
    pub rlimit: u64,
    /// When to stop waiting, whatever work is left.
    pub backstop: Duration,
}

pub enum Reply {
    Unsatisfiable,
    Satisfiable(Model),
    Unknown,
    /// The process died, or was still working at the backstop.
    Lost,
}

/// A solver that is started when it is first asked.
pub struct Solver {
    program: PathBuf,
    lifetime: Option<Duration>,
    process: Option<Process>,
}

impl Solver {
    /// One whose process ends itself after a lifetime, even if this one is killed.
    pub fn new(program: PathBuf, lifetime: Option<Duration>) -> Solver {
        Solver { program, lifetime, process: None }
    }

    /// Returns the reply, and the work that it took.
    pub fn check(&mut self, query: &Query<'_>) -> (Reply, u64) {
        self.converse(query).unwrap_or((Reply::Lost, query.rlimit))
    }

    fn converse(&mut self, query: &Query<'_>) -> Option<(Reply, u64)> {
        let started = || Process::start(&self.program, self.lifetime).ok();
        let mut process = self.process.take().or_else(started)?;
        let Query { declarations, rlimit, backstop, .. } = *query;
        let (formula, check) = (smt::name(query.formula), query.theory.command());
        let answer = process.ask(
            &format!(
                "(pop 1)(push 1)(set-option :rlimit 0)\n{declarations}(assert {formula})\n\
                 (set-option :rlimit {rlimit}){check}(set-option :rlimit 0)(get-info :rlimit)"
            ),
            backstop,
        )?;
        // After an error, such as running out of memory, its state is not to be trusted.
        if answer.contains("(error") {
            return Some((Reply::Unknown, rlimit));
        }
        let (outcome, count) = answer.split_once("(:rlimit")?;
        let count: u64 = count.trim().trim_end_matches(')').parse().ok()?;
        // The count that Z3 prints has 32 bits.
        let work = count.wrapping_sub(std::mem::replace(&mut process.work, count)) as u32;
        let reply = match outcome.trim() {
            "unsat" => Reply::Unsatisfiable,
            "sat" if query.unknowns.is_empty() => Reply::Satisfiable(Model::default()),
            "sat" => {
                let names: Vec<String> = query.unknowns.iter().copied().map(smt::name).collect();
                let command = format!("(get-value ({}))", names.join(" "));
                Reply::Satisfiable(smt::values(&process.ask(&command, backstop)?))
            }
            _ => Reply::Unknown,
        };
        self.process = Some(process);
        Some((reply, work.into()))
    }
}

/// A running solver, killed on drop.
struct Process {
    /// Its count of work at the last answer.
    work: u64,
    child: Child,
    questions: Sender<String>,
    lines: Receiver<String>,
}

impl Process {
    fn start(program: &Path, lifetime: Option<Duration>) -> std::io::Result<Process> {
        let mut child = Command::new(program)
            .args(["-in".into(), format!("-memory:{MEGABYTES}")])
            .args(lifetime.map(|lifetime| format!("-T:{}", lifetime.as_secs().min(1 << 20) + 2)))
            // These cuts stall on the large coefficients that wrapping brings.
            .arg("smt.arith.enable_hnf=false")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (mut input, output) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        // Either pipe can block for ever, so each has a thread.
        let ((questions, asked), (heard, lines)) = (channel::<String>(), channel());
        std::thread::spawn(move || {
            asked.iter().try_for_each(|text| input.write_all(text.as_bytes()))
        });
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| heard.send(line))
        });
        let _ = questions.send(OPENING.to_owned());
        Ok(Process { work: 0, child, questions, lines })
    }

    /// What the solver prints for some commands. `None` if it died or overran, and must be dropped.
    fn ask(&mut self, commands: &str, limit: Duration) -> Option<String> {
        self.questions.send(format!("{commands}\n(echo \"{END}\")\n")).ok()?;
        let (deadline, mut answer) = (Instant::now() + limit, String::new());
        loop {
            match self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                .ok()?
            {
                // The standard echoes a string with its quotes, and Z3 without.
                line if line.trim().trim_matches('"') == END => return Some(answer),
                line => answer += &(line + "\n"),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
