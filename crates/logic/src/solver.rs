//! Z3 as a child process, under limits on work and memory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::prover::Model;
use crate::smt::{self, Theory};
use crate::term::Term;

const MEGABYTES: u32 = 350;
const LONGEST_LIFE: Duration = Duration::from_secs(1 << 20);
const END: &str = "end-of-answer";

/// The first commands. By the standard a solver keeps no models unless asked, and may confirm each
/// command. Z3's cuts from Hermite normal forms stall on the large coefficients that wrapping brings.
const OPENING: &str = "(set-option :print-success false)(set-option :produce-models true)\
    (set-option :smt.arith.enable_hnf false)(push 1)";

/// A process lives this much longer than its first proof may, and so can serve later ones.
const SPARE_LIFE: Duration = Duration::from_secs(5);

/// Processes that no proof is using. Resetting one takes a tenth of the time of starting one.
static IDLE: Mutex<Vec<Process>> = Mutex::new(Vec::new());

/// Ends the solvers that wait for another proof. They also end by themselves when this process does.
pub fn end_idle_solvers() {
    IDLE.lock().iter_mut().for_each(|idle| idle.clear());
}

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

    /// One that will outlive this solver's proof.
    fn idle_process(&self) -> Option<Process> {
        let end = Instant::now() + self.lifetime?.min(LONGEST_LIFE);
        let is_fit =
            |process: &Process| process.program == self.program && process.end >= Some(end);
        std::iter::from_fn(|| IDLE.lock().ok()?.pop()).find(is_fit)
    }

    fn converse(&mut self, query: &Query<'_>) -> Option<(Reply, u64)> {
        let started = || Process::start(&self.program, self.lifetime).ok();
        let mut process = self.process.take().or_else(|| self.idle_process()).or_else(started)?;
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

impl Drop for Solver {
    fn drop(&mut self) {
        // After a reset its answers, and its count of work, are those of a new process.
        if let Some(mut process) = self.process.take().filter(|process| process.end.is_some())
            && process.questions.send(format!("(reset){OPENING}")).is_ok()
            && let Ok(mut idle) = IDLE.lock()
        {
            process.work = 0;
            idle.push(process);
        }
    }
}

/// A running solver, killed on drop.
struct Process {
    program: PathBuf,
    /// The latest deadline that it can serve, if it ends itself.
    end: Option<Instant>,
    /// Its count of work at the last answer.
    work: u64,
    child: Child,
    questions: Sender<String>,
    lines: Receiver<String>,
}

impl Process {
    fn start(program: &Path, lifetime: Option<Duration>) -> std::io::Result<Process> {
        let lifetime = lifetime.map(|lifetime| lifetime.min(LONGEST_LIFE) + SPARE_LIFE);
        let end = lifetime.map(|lifetime| Instant::now() + lifetime);
        let mut child = Command::new(program)
            .args(["-in".into(), format!("-memory:{MEGABYTES}")])
            .args(lifetime.map(|lifetime| format!("-T:{}", lifetime.as_secs() + 2)))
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
        Ok(Process { program: program.to_owned(), end, work: 0, child, questions, lines })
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
