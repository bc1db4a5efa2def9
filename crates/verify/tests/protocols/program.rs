//! Warps that hand buffers to each other in a loop.

use std::fmt::Write;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// The loop starts this many iterations early, for the actions that run ahead.
pub const LEAD: i64 = 3;

const COMMIT: &str = "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64";
const WARP_SYNC: &str = "bar.warp.sync 0xffffffff;";
const SETTLE: &str = "bar.warp.sync 0xffffffff; tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned; \
    tcgen05.fence::before_thread_sync; bar.warp.sync 0xffffffff;";

/// One lane does each of these, unless it takes a warp. A cell or a barrier is one of a stage's.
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
    /// A product that reads a cell, and writes as many columns further into tensor memory.
    Multiply(i64),
    ArriveAfterProducts(i64),
    /// The whole warp loads from those columns, stores to them, or waits for both.
    Fetch(i64),
    Put(i64),
    Settle,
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
        let (mut stages, kind) = (random.random_range(1..=3), random.random_range(0..8));
        // The products of two warps would race with each other.
        let readers = if matches!(kind, 5 | 6) { 1 } else { random.random_range(1..=2) };
        let always = |action| Step { always: true, ..each(action) };
        let with_readers = |writer: Vec<Step>, reader: Vec<Step>| {
            [vec![writer], vec![reader; readers as usize]].concat()
        };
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
                let (read, multiply) =
                    (vec![Read(0), Arrive(1)], vec![Multiply(0), ArriveAfterProducts(1)]);
                let (fill, empty) = match kind {
                    2 => (vec![Write(0), Arrive(0)], read),
                    3 => (vec![Copy(0), ArriveAfterCopies(0)], read),
                    4 => (vec![Load(0, 0)], read),
                    5 => (vec![Load(0, 0)], multiply),
                    6 => (vec![Put(0), Settle, Arrive(0)], multiply),
                    _ => (
                        vec![Multiply(0), ArriveAfterProducts(0)],
                        vec![Fetch(0), Settle, Arrive(1)],
                    ),
                };
                let writer = [Await(1, 1)].into_iter().chain(fill).map(each).collect();
                with_readers(writer, [Await(0, 0)].into_iter().chain(empty).map(each).collect())
            }
        };
        let mut program = Program { stages, counts: [1, readers], warps, mutated: false };
        (0..random.random_range(0..3)).for_each(|_| program.mutate(&mut random));
        program
    }

    /// Whether a warp reads a cell and commits products. The commit does not release that read.
    pub fn commits_after_reading(&self) -> bool {
        self.warps.iter().any(|steps| {
            steps.iter().any(|step| matches!(step.action, Action::Read(_) | Action::Write(_)))
                && steps.iter().any(|step| matches!(step.action, Action::ArriveAfterProducts(_)))
        })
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
        let mut text = ".version 8.7\n.target sm_100a\n.address_size 64\n.global .u32 total;\n\
            .visible .entry pipeline(.param .u32 pipeline_param_0, .param .u64 pipeline_param_1) {\n\
            .reg .b32 %n, %i, %j, %warp, %stage, %phase, %cells, %barriers, %x, %base, %columns; .reg .b64 %in, %tile; .reg .pred %first, %p, %q;\n\
            .shared .align 128 .b8 cells[32768]; .shared .align 8 .b8 barriers[96]; .shared .align 4 .b32 slot;\n\
            ld.param.u32 %n, [pipeline_param_0]; ld.param.u64 %in, [pipeline_param_1];\n\
            mov.u32 %x, %tid.x; shr.u32 %warp, %x, 5; setp.eq.u32 %p, %x, 0; mov.u32 %x, %laneid; setp.eq.u32 %first, %x, 0;\n"
            .to_owned();
        for at in 0..12 {
            writeln!(
                text,
                "@%p mbarrier.init.shared.b64 [barriers+{}], {};",
                8 * at,
                if at < 8 { self.counts[at % 2] } else { 1 }
            )
            .unwrap();
        }
        let is_product = |step: &Step| {
            matches!(step.action, Action::Multiply(_) | Action::Fetch(_) | Action::Put(_))
        };
        let allocates = self.warps.iter().flatten().any(is_product);
        if allocates {
            text += "setp.eq.u32 %p, %warp, 0; @%p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 256;\n";
        }
        text += "bar.sync 0;\n";
        if allocates {
            text += "ld.shared.u32 %base, [slot];\n";
        }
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
        if allocates {
            text += &format!(
                "mov.u32 %x, barriers; mad.lo.u32 %x, %warp, 8, %x; @!%first bra SETTLE; {COMMIT} [%x+64];\n\
                 LAST: mbarrier.try_wait.parity.shared.b64 %q, [%x+64], 0; @!%q bra LAST;\n\
                 SETTLE: {SETTLE} bar.sync 15; setp.eq.u32 %p, %warp, 0;\n\
                 @%p tcgen05.dealloc.cta_group::1.sync.aligned.b32 %base, 256;\n"
            );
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
        let cell = |cell: i64| format!("[%cells+{}]", 4096 * cell);
        let barrier = |barrier: i64| format!("[%barriers+{}]", 8 * barrier);
        let columns = |cell: i64| {
            format!(
                "tcgen05.fence::after_thread_sync; mad.lo.u32 %columns, %stage, 64, %base; add.u32 %columns, %columns, {};",
                32 * cell
            )
        };
        let action = match step.action {
            Action::Read(own) => {
                format!("ld.shared.u32 %x, {}; red.global.add.u32 [total], %x;", cell(own))
            }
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
            Action::Multiply(own) => format!(
                "{} add.u32 %x, %cells, {}; shr.u32 %x, %x, 4; and.b32 %x, %x, 0x3fff; cvt.u64.u32 %tile, %x; or.b64 %tile, %tile, 0x401000080000;\n\
                 fence.proxy.async; tcgen05.mma.cta_group::1.kind::f16 [%columns], %tile, %tile, 0x8080010, %first;",
                columns(own),
                4096 * own
            ),
            Action::ArriveAfterProducts(own) => format!("{COMMIT} {};", barrier(own)),
            Action::Fetch(own) => format!(
                "{WARP_SYNC} {} tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%x}}, [%columns];",
                columns(own)
            ),
            Action::Put(own) => format!(
                "{WARP_SYNC} {} tcgen05.st.sync.aligned.32x32b.x1.b32 [%columns], {{%j}};",
                columns(own)
            ),
            Action::Settle => SETTLE.to_owned(),
        };
        let alone = if matches!(
            step.action,
            Action::Meet(..) | Action::Fetch(_) | Action::Put(_) | Action::Settle
        ) {
            String::new()
        } else {
            format!("@!%first bra {skip};")
        };
        format!(
            "{item} {alone}\nrem.u32 %stage, %j, {stages}; div.u32 %phase, %j, {stages};\n\
             mov.u32 %x, cells; mad.lo.u32 %cells, %stage, 8192, %x; mov.u32 %x, barriers; mad.lo.u32 %barriers, %stage, 16, %x;\n\
             {action}\n{skip}:\n"
        )
    }
}
