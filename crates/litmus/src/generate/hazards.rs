//! Tests of two accesses to one buffer, through any proxies, with some synchronisation between them.

use std::fmt::{Display, Write};

use super::Generated;
use crate::Space;

/// How an access reaches the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// `ld` or `st`
    Plain,
    /// `cp.async`
    Copy,
    /// `cp.async.bulk`
    Bulk,
    /// `cp.reduce.async.bulk`
    Reduce,
    /// `st.async`
    RemoteStore,
    /// `wgmma.mma_async`
    Matrix,
    /// `tld`
    Texture,
    /// `ld.const`
    Constant,
    /// `suld` or `sust`
    Surface,
}

/// One of the two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// Its instruction.
    pub path: Path,
    /// Whether it writes the buffer, rather than read it.
    pub writes: bool,
}

/// What leads from the first access to the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// One thread makes both.
    Program,
    /// Nothing, between threads of a block.
    Nothing,
    /// A barrier of the block.
    Barrier,
    /// An `mbarrier` within the block.
    Mbarrier,
    /// The second thread waits on the `mbarrier` that the first access itself reports to.
    Completion,
    /// The same, from another block.
    RemoteCompletion,
    /// Nothing, between blocks of a cluster.
    RemoteNothing,
    /// An arrival from another block, and its wait, both with the default scope of a block.
    RemoteCta,
    /// The same with the cluster's scope.
    RemoteCluster,
    /// The same, relaxed.
    RemoteRelaxed,
    /// The same, between `sync_restrict` fences.
    RemoteRestricted,
    /// The cluster's barrier.
    Cluster,
    /// The same, with a relaxed arrival.
    ClusterRelaxed,
    /// The same, after a fence.
    ClusterFenced,
    /// A flag that is released to another cluster.
    Flag,
    /// Nothing, between clusters.
    FarNothing,
}

/// Where `fence.proxy.async` stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyFence {
    /// Nowhere.
    None,
    /// After the first access.
    Early,
    /// Before the second.
    Late,
}

/// A test whose outcome is that the second access overtakes the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The accesses, of which at least one writes.
    pub sides: [Side; 2],
    /// Where the buffer lies, and for shared memory whose block holds it.
    pub space: Space,
    /// The side whose block holds a shared buffer.
    pub home: usize,
    /// What leads from one to the other.
    pub link: Link,
    /// Whether the first thread waits for its access, if that is asynchronous, before it goes on.
    pub waits: bool,
    /// The proxy fence.
    pub fence: ProxyFence,
}

impl Path {
    const ALL: [(Path, &'static str); 9] = [
        (Path::Plain, ""),
        (Path::Copy, "cp.async"),
        (Path::Bulk, "bulk"),
        (Path::Reduce, "reduce"),
        (Path::RemoteStore, "st.async"),
        (Path::Matrix, "wgmma"),
        (Path::Texture, "tex"),
        (Path::Constant, "const"),
        (Path::Surface, "surf"),
    ];

    fn is_async_proxy(self) -> bool {
        matches!(self, Path::Bulk | Path::Reduce | Path::Matrix)
    }

    fn is_asynchronous(self) -> bool {
        self.is_async_proxy() || matches!(self, Path::Copy | Path::RemoteStore)
    }
}

impl Side {
    fn exists(self, space: Space) -> bool {
        let is_shared = space == Space::Shared;
        match self.path {
            Path::Plain | Path::Bulk => true,
            Path::Copy => self.writes == is_shared,
            Path::Reduce => self.writes && !is_shared,
            Path::RemoteStore => self.writes && is_shared,
            Path::Matrix => !self.writes && is_shared,
            Path::Texture | Path::Constant => !self.writes && !is_shared,
            Path::Surface => !is_shared,
        }
    }

    fn name(self) -> String {
        let (plain, direction) = if self.writes { ("st", "W") } else { ("ld", "R") };
        if self.path == Path::Plain {
            plain.to_owned()
        } else {
            format!("{}{direction}", Path::ALL[self.path as usize].1)
        }
    }
}

impl Link {
    const ALL: [(Link, &'static str); 16] = [
        (Link::Program, "po"),
        (Link::Nothing, "nothing"),
        (Link::Barrier, "bar"),
        (Link::Mbarrier, "mbarrier"),
        (Link::Completion, "completion"),
        (Link::RemoteCompletion, "remote.completion"),
        (Link::RemoteNothing, "remote.nothing"),
        (Link::RemoteCta, "remote.cta"),
        (Link::RemoteCluster, "remote.cluster"),
        (Link::RemoteRelaxed, "remote.relaxed"),
        (Link::RemoteRestricted, "remote.restricted"),
        (Link::Cluster, "cluster"),
        (Link::ClusterRelaxed, "cluster.relaxed"),
        (Link::ClusterFenced, "cluster.fenced"),
        (Link::Flag, "flag"),
        (Link::FarNothing, "far.nothing"),
    ];

    pub(super) fn crosses_blocks(self) -> bool {
        self as usize >= Link::RemoteCompletion as usize
    }

    fn is_completion(self) -> bool {
        matches!(self, Link::Completion | Link::RemoteCompletion)
    }

    /// The heading of the second thread.
    fn place(self) -> &'static str {
        match self {
            Link::Flag | Link::FarNothing => "cta 1,cluster 1",
            _ if self.crosses_blocks() => "cta 1,cluster 0",
            _ => "cta 0,cluster 0",
        }
    }

    /// What each thread does, and what the test declares for it.
    fn code(self) -> ([Vec<String>; 2], &'static str) {
        const MBARRIER: &str = "link=mbarrier(1); ";
        let arrive = |how: &str| format!("mbarrier.arrive.{how}.shared::cluster.b64 _, [link]");
        let wait = |how: &str| wait_loop("link", how, 0);
        let lines = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect::<Vec<_>>();
        let meet = |before: &[&str]| {
            [
                lines(&[before, &["barrier.cluster.wait"]].concat()),
                lines(&["barrier.cluster.arrive.relaxed", "barrier.cluster.wait"]),
            ]
        };
        match self {
            Link::Program | Link::Completion | Link::RemoteCompletion => (Default::default(), ""),
            Link::Nothing | Link::RemoteNothing | Link::FarNothing => (Default::default(), ""),
            Link::Barrier => ([lines(&["bar.sync 0"]), lines(&["bar.sync 0"])], ""),
            Link::Mbarrier => (
                [lines(&["mbarrier.arrive.shared::cta.b64 _, [link]"]), wait("acquire.cta")],
                MBARRIER,
            ),
            Link::RemoteCta => ([vec![arrive("release.cta")], wait("acquire.cta")], MBARRIER),
            Link::RemoteCluster => {
                ([vec![arrive("release.cluster")], wait("acquire.cluster")], MBARRIER)
            }
            Link::RemoteRelaxed => {
                ([vec![arrive("relaxed.cluster")], wait("relaxed.cluster")], MBARRIER)
            }
            Link::RemoteRestricted => {
                let releases = [
                    lines(&["fence.release.sync_restrict::shared::cta.cluster"]),
                    vec![arrive("relaxed.cluster")],
                ];
                let acquires = [
                    wait("relaxed.cluster"),
                    lines(&["fence.acquire.sync_restrict::shared::cluster.cluster"]),
                ];
                ([releases.concat(), acquires.concat()], MBARRIER)
            }
            Link::Cluster => (meet(&["barrier.cluster.arrive.release"]), ""),
            Link::ClusterRelaxed => (meet(&["barrier.cluster.arrive.relaxed"]), ""),
            Link::ClusterFenced => {
                (meet(&["fence.release.cluster", "barrier.cluster.arrive.relaxed"]), "")
            }
            Link::Flag => {
                let polls = lines(&[
                    "Lflag: ld.acquire.gpu.global.u32 r9, [flag]",
                    "setp.eq.u32 p0, r9, 0",
                    "@p0 bra Lflag",
                ]);
                ([lines(&["st.release.gpu.global.u32 [flag], 1"]), polls], "flag=0; ")
            }
        }
    }
}

/// Waits for the phase of an `mbarrier` that has this parity.
pub(super) fn wait_loop(mbarrier: &str, how: &str, parity: u32) -> Vec<String> {
    let label = format!("L{mbarrier}{parity}");
    vec![
        format!(
            "{label}: mbarrier.try_wait.parity.{how}.shared::cta.b64 p0, [{mbarrier}], {parity}"
        ),
        format!("@!p0 bra {label}"),
    ]
}

/// One side's part of a test.
#[derive(Default)]
struct Part {
    declarations: String,
    start: Vec<String>,
    wait: Vec<String>,
    /// Where the value that it read ends up.
    seen: String,
}

impl Hazard {
    /// Every hazard that can be written, but for some that would add nothing to the others.
    pub(super) fn all() -> impl Iterator<Item = Hazard> {
        let sides = || {
            Path::ALL
                .into_iter()
                .flat_map(|(path, _)| [true, false].map(|writes| Side { path, writes }))
        };
        let pairs = sides().flat_map(move |first| sides().map(move |second| [first, second]));
        let buffers = [(Space::Shared, 0), (Space::Shared, 1), (Space::Global, 0)];
        let placed = pairs.flat_map(move |sides| buffers.map(|(space, home)| (sides, space, home)));
        let linked = placed.flat_map(|(sides, space, home)| {
            Link::ALL.map(|(link, _)| Hazard {
                sides,
                space,
                home,
                link,
                waits: true,
                fence: ProxyFence::None,
            })
        });
        let fences = [ProxyFence::None, ProxyFence::Early, ProxyFence::Late];
        let varied = linked.flat_map(move |hazard| {
            [true, false]
                .into_iter()
                .flat_map(move |waits| fences.map(|fence| Hazard { waits, fence, ..hazard }))
        });
        varied.filter(|hazard| hazard.exists() && hazard.is_telling())
    }

    /// Whether a side reaches the buffer in another block's shared memory.
    fn is_remote(&self, side: usize) -> bool {
        self.space == Space::Shared && self.link.crosses_blocks() && self.home != side
    }

    /// Whether PTX has the instructions for it.
    pub fn exists(&self) -> bool {
        let ([first, second], link, is_shared) =
            (self.sides, self.link, self.space == Space::Shared);
        let reaches = |side: usize| {
            let is_remote = self.is_remote(side);
            match self.sides[side].path {
                Path::RemoteStore => is_remote && (side == 1 || link == Link::RemoteCompletion),
                Path::Bulk if is_remote => {
                    self.sides[side].writes && (side == 1 || link == Link::RemoteCompletion)
                }
                path => !is_remote || path == Path::Plain,
            }
        };
        let reports = is_shared
            && first.writes
            && self.waits
            && self.fence != ProxyFence::Early
            && match link {
                Link::Completion => matches!(first.path, Path::Copy | Path::Bulk),
                _ => matches!(first.path, Path::Bulk | Path::RemoteStore) && self.home == 1,
            };
        let in_surface = self.sides.iter().any(|side| side.path == Path::Surface);
        (first.writes || second.writes)
            && self.sides.iter().all(|side| side.exists(self.space))
            && (!in_surface
                || self.sides.iter().all(|side| matches!(side.path, Path::Surface | Path::Texture)))
            && (0..2).all(reaches)
            && (self.home == 0 || link.crosses_blocks())
            && !(is_shared && matches!(link, Link::Flag | Link::FarNothing))
            && (!link.is_completion() || reports)
            && (self.waits || first.path.is_asynchronous())
    }

    fn is_telling(&self) -> bool {
        let ([first, second], link) = (self.sides.map(|side| side.path), self.link);
        let is_plain = [first, second] == [Path::Plain; 2];
        let is_cached = |path| matches!(path, Path::Texture | Path::Constant | Path::Surface);
        let tries_every_link = is_plain
            || self.space == Space::Shared && self.sides.iter().filter(|it| it.writes).count() == 1;
        let is_main_link =
            matches!(link, Link::Program | Link::Mbarrier | Link::RemoteCluster | Link::Flag)
                || link.is_completion();
        let may_need_fence =
            second.is_async_proxy() && (!first.is_async_proxy() || link == Link::Flag);
        let is_early_in_vain = self.fence == ProxyFence::Early && link == Link::Program;
        (is_main_link || tries_every_link)
            && !matches!(link, Link::Nothing | Link::RemoteNothing | Link::FarNothing)
            && !(is_plain && matches!(link, Link::Program | Link::Barrier | Link::Flag))
            && (self.fence == ProxyFence::None || may_need_fence && self.waits && !is_early_in_vain)
            && (self.waits || matches!(link, Link::Program | Link::Mbarrier))
            && !([first, second].iter().any(|&it| is_cached(it))
                && [first, second].iter().any(|it| it.is_asynchronous()))
            && !(second == Path::Reduce && self.sides[0].writes)
    }

    /// Such as `RAW-shared+st+mbarrier+fence.late+bulkR`.
    pub fn name(&self) -> String {
        let kind = match self.sides.map(|side| side.writes) {
            [true, true] => "WAW",
            [true, false] => "RAW",
            _ => "WAR",
        };
        let is_placed = self.space == Space::Shared && self.link.crosses_blocks();
        let buffer = format!(
            "{kind}-{}{}",
            self.space.name(),
            if is_placed { ["0", "1"][self.home] } else { "" }
        );
        let only = |is_there: bool, word: &str| is_there.then(|| word.to_owned());
        let parts = [
            Some(buffer),
            Some(self.sides[0].name()),
            only(!self.waits, "nowait"),
            only(self.fence == ProxyFence::Early, "fence"),
            Some(Link::ALL[self.link as usize].1.to_owned()),
            only(self.fence == ProxyFence::Late, "fence"),
            Some(self.sides[1].name()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("+")
    }

    fn part(&self, side: usize) -> Part {
        let (Side { path, writes }, value) = (self.sides[side], side + 1);
        let thread = if self.link == Link::Program { 0 } else { side };
        let (is_shared, is_remote) = (self.space == Space::Shared, self.is_remote(side));
        let window = if !is_shared {
            "global"
        } else if is_remote {
            "shared::cluster"
        } else {
            "shared::cta"
        };
        let (other, full) =
            (format!("{}{side}", if writes { "src" } else { "dst" }), format!("full{side}"));
        let [to, from] = if writes { ["buf", &other] } else { [&other, "buf"] };
        let mut part = Part { seen: format!("P{thread}:r{side}"), ..Part::default() };
        if matches!(path, Path::Copy | Path::Bulk | Path::Reduce) {
            (part.declarations, part.seen) =
                (format!("{other}={}; ", if writes { value } else { 0 }), other.clone());
        }
        let reports = side == 0 && self.link.is_completion();
        let counts_bytes = path == Path::RemoteStore || path == Path::Bulk && writes == is_shared;
        if counts_bytes || reports {
            _ = write!(part.declarations, "{full}=mbarrier(1); ");
            part.wait = wait_loop(&full, "acquire.cta", 0);
        }
        let expect = format!(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{full}], {}",
            if path == Path::Bulk { 16 } else { 4 }
        );
        match counts_bytes {
            true if is_remote => part.wait.insert(0, expect),
            true => part.start.push(expect),
            false => {}
        }
        let group = |wait: &str| {
            vec!["cp.async.bulk.commit_group".to_owned(), format!("cp.async.bulk.{wait} 0")]
        };
        part.start.push(match path {
            Path::Plain if writes => format!("st.weak.{window}.u32 [buf], {value}"),
            Path::Plain => format!("ld.weak.{window}.u32 r{side}, [buf]"),
            Path::Copy => format!("cp.async.ca.shared.global [{to}], [{from}], 4"),
            Path::Bulk if counts_bytes => {
                format!("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{to}], [{from}], 16, [{full}]")
            }
            Path::Bulk => format!("cp.async.bulk.global.shared::cta.bulk_group [{to}], [{from}], 16"),
            Path::Reduce => format!("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [{to}], [{from}], 16"),
            Path::RemoteStore => format!("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [buf], {value}, [{full}]"),
            Path::Matrix => format!("wgmma.mma_async.sync.aligned r{side}, [buf]"),
            Path::Texture => format!("tld.u32 r{side}, [buf]"),
            Path::Constant => format!("ld.const.u32 r{side}, [buf]"),
            Path::Surface if writes => format!("sust.u32 [buf], {value}"),
            Path::Surface => format!("suld.u32 r{side}, [buf]"),
        });
        match path {
            Path::Copy if reports => {
                part.start.push(format!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{full}]"))
            }
            Path::Copy => part.wait = vec!["cp.async.wait_all".to_owned()],
            Path::Bulk | Path::Reduce if !counts_bytes => {
                part.wait = group(if writes { "wait_group" } else { "wait_group.read" })
            }
            Path::Matrix => {
                part.start.insert(0, "wgmma.fence.sync.aligned".to_owned());
                part.wait = ["wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"]
                    .map(str::to_owned)
                    .into();
            }
            _ => {}
        }
        part
    }

    /// The test.
    pub fn generate(&self) -> Generated {
        let ([first, second], ([signal, await_it], declared)) =
            ([0, 1].map(|side| self.part(side)), self.link.code());
        let fence = |place| {
            let window = if self.space == Space::Global {
                "global"
            } else if self.link.crosses_blocks() {
                "shared::cluster"
            } else {
                "shared::cta"
            };
            Vec::from_iter((self.fence == place).then(|| format!("fence.proxy.async.{window}")))
        };
        let waits_in = |is_there: bool| if is_there { first.wait.clone() } else { Vec::new() };
        let is_handed_over = self.link.is_completion();
        let before = [
            first.start.clone(),
            waits_in(self.waits && !is_handed_over),
            fence(ProxyFence::Early),
            signal,
        ]
        .concat();
        let after =
            [waits_in(is_handed_over), await_it, fence(ProxyFence::Late), second.start].concat();
        let threads = match self.link {
            Link::Program => vec![("cta 0,cluster 0", [before, after, second.wait].concat())],
            // Only the block that a copy writes to can wait for it.
            link if self.is_remote(1) => {
                vec![("cta 0,cluster 0", [before, second.wait].concat()), (link.place(), after)]
            }
            link => {
                vec![("cta 0,cluster 0", before), (link.place(), [after, second.wait].concat())]
            }
        };
        let block = if self.space == Space::Shared {
            format!(" @cta {}", self.home)
        } else {
            String::new()
        };
        let outcome = match self.sides.map(|side| side.writes) {
            [true, true] => "buf == 1".to_owned(),
            [true, false] => format!("{} == 0", second.seen),
            _ => format!("{} == 2", first.seen),
        };
        table(
            &self.name(),
            &format!("buf=0{block}; {}{}{declared}", first.declarations, second.declarations),
            &threads,
            &outcome,
        )
    }
}

/// A test in Dat3M's dialect, from each thread's place and instructions.
pub fn table(
    name: &str,
    declarations: &str,
    threads: &[(impl Display, Vec<String>)],
    outcome: &str,
) -> Generated {
    let column = |(number, (place, code)): (usize, &(_, Vec<String>))| {
        [vec![format!("P{number}@{place},gpu 0")], code.clone()].concat()
    };
    let columns: Vec<_> = threads.iter().enumerate().map(column).collect();
    let mut text = format!("PTX {name}\n{{ {} }}\n", declarations.trim_end());
    for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
        let cell = |column: &Vec<String>| {
            let width = column.iter().map(String::len).max().unwrap_or(0);
            format!("{:width$}", column.get(row).map_or("", String::as_str))
        };
        _ = writeln!(text, " {} ;", columns.iter().map(cell).collect::<Vec<_>>().join(" | "));
    }
    Generated { name: name.to_owned(), text: text + &format!("exists ({outcome})\n") }
}
