//! The pattern by which one thread hands data to another: an access, a signal, a poll, an access.
//!
//! Whether it orders the two accesses is for the memory model to say.

use kernel::{Distance, Ordering};
use memory_model::{Access, Action, Completion, Event, Execution, Model, Order, Proxy, Scope};

/// A fence on one side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    pub ordering: Ordering,
    /// Whether the thread that accesses the data makes it, where another one signals or polls.
    pub by_accessor: bool,
}

/// The signal or the poll, and what stands between it and the access.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Half {
    pub ordering: Ordering,
    pub fences: Vec<Fence>,
    /// Whether another thread of the block makes the access, with a barrier between the two.
    pub relayed: bool,
}

/// How two accesses are linked through memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handover {
    pub release: Half,
    pub acquire: Half,
    pub distance: Distance,
}

/// What the signal and the poll look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Flag,
    Lock,
    Counter,
}

/// What a litmus test needs beyond the pattern. Each pair is about the releasing side, then the other.
#[derive(Clone, Copy, Debug)]
pub struct Details {
    pub style: Style,
    /// Whether the signal and the poll are atomic operations.
    pub atomic: [bool; 2],
    /// Whether each access writes.
    pub writes: [bool; 2],
}

#[derive(Clone, Copy)]
enum Step {
    Data,
    Signal(Ordering),
    Fence(Ordering),
    Barrier,
}

/// The strongest that a signal or a poll can be.
pub const IDEAL: Ordering = Ordering { order: Order::AcqRel, scope: Scope::Sys };

impl Half {
    /// A signal or a poll with at most one fence.
    pub fn new(ordering: Ordering, fence: Option<Fence>) -> Half {
        let relayed = fence.is_some_and(|fence| fence.by_accessor);
        Half { ordering, fences: fence.into_iter().collect(), relayed }
    }

    /// The steps of its threads, from the access to the signal.
    fn threads(&self) -> Vec<Vec<Step>> {
        let fences = |by_accessor: bool| {
            let own = self.fences.iter().filter(move |fence| fence.by_accessor == by_accessor);
            own.map(|fence| Step::Fence(fence.ordering))
        };
        let accessor = [Step::Data].into_iter().chain(fences(true));
        let signaller = fences(false).chain([Step::Signal(self.ordering)]);
        if self.relayed {
            let barrier = [Step::Barrier];
            vec![accessor.chain(barrier).collect(), barrier.into_iter().chain(signaller).collect()]
        } else {
            vec![accessor.chain(signaller).collect()]
        }
    }

    fn widened(&self) -> Half {
        let wide =
            |ordering: Ordering| Ordering { scope: ordering.scope.max(Scope::Gpu), ..ordering };
        let fences =
            self.fences.iter().map(|&fence| Fence { ordering: wide(fence.ordering), ..fence });
        Half { ordering: wide(self.ordering), fences: fences.collect(), relayed: self.relayed }
    }
}

impl Handover {
    /// Each thread's side, 0 for the releasing one, and its steps.
    fn threads(&self) -> Vec<(usize, Vec<Step>)> {
        let backwards = |steps: Vec<Step>| (1, steps.into_iter().rev().collect());
        let acquiring = self.acquire.threads().into_iter().rev().map(backwards);
        self.release.threads().into_iter().map(|steps| (0, steps)).chain(acquiring).collect()
    }

    /// Whether a poll that sees the signal must be followed by a read that sees the data.
    pub fn is_ordered(&self) -> bool {
        let [data, flag] =
            [0, 1].map(|location| Access { location, address: location, proxy: Proxy::Generic });
        let (mut places, mut events) =
            (Vec::new(), vec![Event::initial(0, 0), Event::initial(1, 1)]);
        let (mut signals, mut barriers) = (Vec::new(), Vec::new());
        for (thread, (side, steps)) in self.threads().into_iter().enumerate() {
            places.push(self.distance.places()[side]);
            let access = [Action::Write, Action::Read][side];
            for step in steps {
                let (action, strength) = match step {
                    Step::Data => (access(data), Ordering::WEAK),
                    Step::Signal(ordering) => (access(flag), ordering),
                    Step::Fence(ordering) => (Action::Fence, ordering),
                    Step::Barrier => (Action::Barrier, Ordering::WEAK),
                };
                signals.extend(matches!(step, Step::Signal(_)).then_some(events.len()));
                barriers.extend(matches!(step, Step::Barrier).then_some(events.len()));
                events.push(Event { thread: Some(thread), action, strength });
            }
        }
        let stale_read = events.len() - 1;
        let mut execution = Execution::new(places, events);
        execution.reads_from.insert(signals[0], signals[1]);
        execution.reads_from.insert(0, stale_read);
        barriers.chunks(2).for_each(|pair| execution.barriers.insert(pair[0], pair[1]));
        matches!(
            Model::default().complete(&mut execution, &[], &|| false),
            Completion::Forbidden(_)
        )
    }

    /// The same with no scope narrower than the card.
    pub fn widened(&self) -> Handover {
        Handover { release: self.release.widened(), acquire: self.acquire.widened(), ..*self }
    }

    /// Whether the releasing side would do with a perfect partner, and whether the acquiring one would.
    pub fn sound_halves(&self) -> [bool; 2] {
        let ideal = Half::new(IDEAL, None);
        [
            Handover { acquire: ideal.clone(), ..self.clone() }.is_ordered(),
            Handover { release: ideal, ..self.clone() }.is_ordered(),
        ]
    }

    /// A litmus test whose outcome is that the poll sees the signal and the accesses pass each other.
    pub fn litmus(&self, Details { style, atomic, writes }: Details) -> String {
        let (word, start, seen) = match style {
            Style::Flag => ("flag", 0, 1),
            Style::Lock => ("lock", 1, 0),
            Style::Counter => ("count", 0, 1),
        };
        let (mut columns, mut outcome) = (Vec::new(), Vec::new());
        for (thread, (side, steps)) in self.threads().into_iter().enumerate() {
            let mut column = Vec::new();
            for step in steps {
                column.push(match step {
                    Step::Data if writes[side] => {
                        outcome.extend((side == 1 && writes[0]).then(|| "data == 1".to_owned()));
                        format!("st.weak data, {}", side + 1)
                    }
                    Step::Data => {
                        outcome.push(format!("P{thread}:r1 == {}", if side == 0 { 2 } else { 0 }));
                        "ld.weak r1, data".to_owned()
                    }
                    Step::Signal(ordering) => {
                        outcome.extend((side == 1).then(|| format!("P{thread}:r0 == {seen}")));
                        match (side, atomic[side], style) {
                            (0, false, _) => format!("st.{ordering} {word}, {seen}"),
                            (_, false, _) => format!("ld.{ordering} r0, {word}"),
                            (_, _, Style::Counter) => format!("atom.{ordering}.add r0, {word}, 1"),
                            (0, ..) => format!("atom.{ordering}.exch r0, {word}, {seen}"),
                            (_, _, Style::Lock) => format!("atom.{ordering}.cas r0, {word}, 0, 1"),
                            _ => format!("atom.{ordering}.add r0, {word}, 0"),
                        }
                    }
                    Step::Fence(ordering) => format!("fence.{ordering}"),
                    Step::Barrier => format!("bar.cta.sync {side}"),
                });
            }
            columns.push((place(self.distance, side), column));
        }
        table(&format!("{word}-handover"), &format!("data=0; {word}={start};"), &columns, &outcome)
    }
}

/// A litmus test in which two accesses to one word, of too narrow a scope, are not atomic.
pub fn lost_update(orderings: [Ordering; 2], distance: Distance) -> String {
    let columns = [0, 1].map(|side| {
        let relaxed = Ordering { order: Order::Relaxed, ..orderings[side] };
        (place(distance, side), vec![format!("atom.{relaxed}.add r0, word, 1")])
    });
    table("lost-update", "word=0;", &columns, &["P0:r0 == 0".into(), "P1:r0 == 0".into()])
}

fn place(distance: Distance, side: usize) -> String {
    let cluster = if distance == Distance::Cluster { ",cluster 0" } else { "" };
    format!("cta {}{cluster}", distance.places()[side].cta)
}

fn table(name: &str, start: &str, threads: &[(String, Vec<String>)], outcome: &[String]) -> String {
    litmus::generate::table(name, start, threads, &outcome.join(" /\\ ")).text
}
