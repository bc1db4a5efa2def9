//! Warps that hand buffers to each other in a loop.

use std::fmt::Write;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// The loop starts this many iterations early, for the actions that run ahead.
pub const LEAD: i64 = 3;

/// One lane does each of these, but for the named barriers. A cell or a barrier is one of a stage's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read(i64),
    Write(i64),
    Copy(i64),
    Commit,
    Drain(usize),
    /// A named barrier, its count in warps, and whether to wait.
    Meet(i64, i64, bool),
    Arrive(i64),
    ArriveAfterCopies(i64),
    /// An `mbarrier`, and what to add to the parity.
    Await(i64, i64),
    /// Arrives, and starts a bulk copy to a cell that the phase then waits for.
    Load(i64, i64),
}

/// In iteration `i`, an action is done for item `i + ahead` if the items from that less `behind`
/// to that plus `beyond` exist. With `always`, it is done anyway, on stage 0.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub action: Action,
    pub ahead: i64,
    pub behind: i64,
    pub beyond: i64,
    pub always: bool,
}

#[derive(Debug)]
pub struct Program {
    pub stages: i64,
    /// The arrivals that each of a stage's two `mbarrier`s needs.
    pub counts: [i64; 2],
    pub warps: Vec<Vec<Step>>,
    pub mutated: bool,
}

fn each(action: Action) -> Step {
    Step { action, ahead: 0, behind: 0, beyond: 0, always: false }
}

impl Program {
    pub fn random(seed: u64) -> Program {
        use Action::*;
        let mut random = StdRng::seed_from_u64(seed);
        let (stages, readers) = (random.random_range(1..=3), random.random_range(1..=2));
        let always = |action| Step { always: true, ..each(action) };
        let with_readers = |writer: Vec<Step>, reader: Vec<Step>| {
            [vec![writer], vec![reader; readers as usize]].concat()
        };
        let (mut stages, kind) = (stages, random.random_range(0..5));
        let warps = match kind {
            0 => {
                stages += 1;
                let warp = |number| {
                    let fetch = Step { ahead: stages - 1, ..each(Copy(number)) };
                    vec![
                        each(Drain(stages as usize - 2)),
                        always(Meet(0, 2, true)),
                        fetch,
                        always(Commit),
                        each(Read(1 - number)),
                    ]
                };
                vec![warp(0), warp(1)]
            }
            1 => {
                let [full, empty] =
                    [0, 1].map(|barrier| move |waits| Meet(barrier, readers + 1, waits));
                let writer = vec![
                    Step { behind: stages, ..each(empty(true)) },
                    each(Write(0)),
                    each(full(false)),
                ];
                with_readers(
                    writer,
                    vec![
                        each(full(true)),
                        each(Read(0)),
                        Step { beyond: stages, ..each(empty(false)) },
                    ],
                )
            }
            _ => {
                let fill = match kind {
                    2 => vec![Write(0), Arrive(0)],
                    3 => vec![Copy(0), ArriveAfterCopies(0)],
                    _ => vec![Load(0, 0)],
                };
                let writer = [Await(1, 1)].into_iter().chain(fill).map(each).collect();
                with_readers(writer, [Await(0, 0), Read(0), Arrive(1)].map(each).into())
            }
        };
        let mut program = Program { stages, counts: [1, readers], warps, mutated: false };
        (0..random.random_range(0..3)).for_each(|_| program.mutate(&mut random));
        program
    }

    fn mutate(&mut self, random: &mut StdRng) {
        self.mutated = true;
        let warp = random.random_range(0..self.warps.len());
        let steps = &mut self.warps[warp];
        let (at, other) =
            (random.random_range(0..steps.len()), random.random_range(0..steps.len()));
        let several = steps.len() > 1;
        match (random.random_range(0..9), &mut steps[at].action) {
            (0, _) if several => _ = steps.remove(at),
            (1, _) => steps.swap(at, other),
            (2, _) => steps.insert(other, steps[at]),
            (3, _) => steps[at].ahead += if steps[at].ahead < LEAD { 1 } else { -1 },
            (4, _) => steps[at].beyond += 1,
            (5, _) => steps[at].behind += random.random_range(1..4),
            (_, Action::Drain(left)) => *left += 1,
            (_, Action::Await(_, flip)) => *flip ^= 1,
            (_, Action::Meet(_, _, waits)) => *waits ^= true,
            (_, Action::Read(cell)) => steps[at].action = Action::Write(*cell),
            (6, _) => self.counts[1] = 3 - self.counts[1],
            _ => steps.insert(at, each(Action::Read(0))),
        }
    }

    pub fn ptx(&self) -> String {
        let mut text = ".version 8.0\n.target sm_90\n.address_size 64\n\
            .visible .entry pipeline(.param .u32 pipeline_param_0, .param .u64 pipeline_param_1) {\n\
            .reg .b32 %n, %i, %j, %warp, %stage, %phase, %cells, %barriers, %x; .reg .b64 %in; .reg .pred %first, %p, %q;\n\
            .shared .align 16 .b8 cells[128]; .shared .align 8 .b8 barriers[64];\n\
            ld.param.u32 %n, [pipeline_param_0]; ld.param.u64 %in, [pipeline_param_1];\n\
            mov.u32 %x, %tid.x; shr.u32 %warp, %x, 5; setp.eq.u32 %p, %x, 0; mov.u32 %x, %laneid; setp.eq.u32 %first, %x, 0;\n"
            .to_owned();
        for at in 0..8 {
            writeln!(
                text,
                "@%p mbarrier.init.shared.b64 [barriers+{}], {};",
                8 * at,
                self.counts[at % 2]
            )
            .unwrap();
        }
        text += "bar.sync 0;\n";
        for (warp, steps) in self.warps.iter().enumerate() {
            writeln!(
                text,
                "setp.ne.u32 %p, %warp, {warp}; @%p bra END{warp}; mov.u32 %i, -{LEAD};"
            )
            .unwrap();
            writeln!(text, "LOOP{warp}: setp.ge.s32 %p, %i, %n; @%p bra END{warp};").unwrap();
            for (number, step) in steps.iter().enumerate() {
                text += &self.step(step, &format!("SKIP{warp}_{number}"));
            }
            writeln!(text, "add.s32 %i, %i, 1; bra LOOP{warp};\nEND{warp}:").unwrap();
        }
        text + "ret;\n}\n"
    }

    fn step(&self, step: &Step, skip: &str) -> String {
        let (Step { ahead, behind, beyond, .. }, stages) = (step, self.stages);
        let item = match step.always {
            true => "mov.u32 %j, 0;".to_owned(),
            false => format!(
                "add.s32 %j, %i, {ahead}; setp.lt.s32 %p, %j, {behind}; @%p bra {skip}; add.s32 %x, %j, {beyond}; setp.ge.s32 %p, %x, %n; @%p bra {skip};"
            ),
        };
        let cell = |cell: i64| format!("[%cells+{}]", 16 * cell);
        let barrier = |barrier: i64| format!("[%barriers+{}]", 8 * barrier);
        let action = match step.action {
            Action::Read(own) => format!("ld.shared.u32 %x, {};", cell(own)),
            Action::Write(own) => format!("mov.u32 %x, %clock; st.shared.u32 {}, %x;", cell(own)),
            Action::Copy(own) => format!("cp.async.ca.shared.global {}, [%in], 4;", cell(own)),
            Action::Commit => "cp.async.commit_group;".to_owned(),
            Action::Drain(left) => format!("cp.async.wait_group {left};"),
            Action::Meet(own, warps, waits) => format!(
                "mad.lo.u32 %x, %stage, 2, {}; bar.{} %x, {};",
                own + 1,
                if waits { "sync" } else { "arrive" },
                32 * warps
            ),
            Action::Arrive(own) => format!("mbarrier.arrive.shared.b64 _, {};", barrier(own)),
            Action::ArriveAfterCopies(own) => {
                format!("cp.async.mbarrier.arrive.noinc.shared.b64 {};", barrier(own))
            }
            Action::Await(own, flip) => format!(
                "add.u32 %x, %phase, {flip}; and.b32 %x, %x, 1; AGAIN{skip}: mbarrier.try_wait.parity.shared.b64 %q, {}, %x; @!%q bra AGAIN{skip};",
                barrier(own)
            ),
            Action::Load(to, own) => format!(
                "fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, {0}, 16; cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes {1}, [%in], 16, {0};",
                barrier(own),
                cell(to)
            ),
        };
        let alone = if matches!(step.action, Action::Meet(..)) {
            String::new()
        } else {
            format!("@!%first bra {skip};")
        };
        format!(
            "{item} {alone}\nrem.u32 %stage, %j, {stages}; div.u32 %phase, %j, {stages};\n\
             mov.u32 %x, cells; mad.lo.u32 %cells, %stage, 32, %x; mov.u32 %x, barriers; mad.lo.u32 %barriers, %stage, 16, %x;\n\
             {action}\n{skip}:\n"
        )
    }
}
