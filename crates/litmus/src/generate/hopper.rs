//! The families of tests for what PTX has gained since version 7.5.

use super::Generated;
use super::hazards::{Hazard, Link, Path, table, wait_loop};

const OWN: &str = "cta 0,cluster 0";
const NEIGHBOUR: &str = "cta 1,cluster 0";
const FAR: &str = "cta 1,cluster 1";
const LOAD_BULK: &str = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes";

type Family = fn() -> Vec<Generated>;

/// The name of each family. The first stands for all the others.
pub const FAMILIES: [&str; 9] =
    ["hopper", "cp.async", "bulk", "wgmma", "mbarrier", "cluster", "proxies", "vectors", "exit"];

/// The tests of one of the [`FAMILIES`]. A test may be in several.
pub fn family(name: &str) -> Vec<Generated> {
    let is = |family: &str| name == family || name == FAMILIES[0];
    let belongs = |hazard: &Hazard| {
        let has = |paths: &[Path]| hazard.sides.iter().any(|side| paths.contains(&side.path));
        is("cp.async") && has(&[Path::Copy])
            || is("bulk") && has(&[Path::Bulk, Path::Reduce])
            || is("wgmma") && has(&[Path::Matrix])
            || is("proxies") && has(&[Path::Texture, Path::Constant, Path::Surface])
            || is("mbarrier") && matches!(hazard.link, Link::Mbarrier | Link::Completion)
            || is("cluster") && hazard.link.crosses_blocks() && hazard.link != Link::Flag
    };
    let others: [(&str, Family); 6] = [
        ("cp.async", groups),
        ("bulk", bytes),
        ("mbarrier", phases),
        ("cluster", distributed),
        ("vectors", vectors),
        ("exit", exits),
    ];
    let others = others.into_iter().filter(|it| is(it.0)).flat_map(|it| it.1());
    Hazard::all().filter(belongs).map(|hazard| hazard.generate()).chain(others).collect()
}

/// Instructions, from a text with semicolons between them.
fn code(text: &str) -> Vec<String> {
    text.split(';').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

fn wait(mbarrier: &str, parity: u32) -> String {
    wait_loop(mbarrier, "acquire.cta", parity).join(";")
}

/// Two groups, of which a wait covers none, the older or both.
fn groups() -> Vec<Generated> {
    let test = |(operator, bytes): (&str, u32), pending: u32, read: &str| {
        let copy = |to| {
            format!(
                "cp.async.{operator}.shared.global [{to}], [src], {bytes}; cp.async.commit_group"
            )
        };
        let thread = format!(
            "{}; {}; cp.async.wait_group {pending}; ld.shared.u32 r0, [{read}]",
            copy("older"),
            copy("newer")
        );
        table(
            &format!("groups+{operator}+wait{pending}+{read}"),
            "src=1; older=0; newer=0;",
            &[(OWN, code(&thread))],
            "P0:r0 == 0",
        )
    };
    let waits = [("ca", 4), ("cg", 16)]
        .into_iter()
        .flat_map(|kind| (0..3).map(move |pending| (kind, pending)));
    waits
        .flat_map(|(kind, pending)| ["older", "newer"].map(|read| test(kind, pending, read)))
        .collect()
}

/// A phase that expects the bytes of two copies, and a wait that covers only a copy's reads.
fn bytes() -> Vec<Generated> {
    let both = format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [full], 48; {LOAD_BULK} [a], [src], 16, [full]; {LOAD_BULK} [b], [src], 32, [full]"
    );
    let reads = format!("{}; ld.shared.u32 r0, [a]; ld.shared.u32 r1, [b+28]", wait("full", 0));
    let declared = "src=1; src+28=1; a=0; b=0; full=mbarrier(1);";
    let counted = table(
        "bytes+two-copies",
        declared,
        &[(OWN, code(&both)), (OWN, code(&reads))],
        "P1:r0 == 0 \\/ P1:r1 == 0",
    );
    let stored = ["wait_group.read", "wait_group"].map(|wait| {
        let thread = format!(
            "cp.async.bulk.global.shared::cta.bulk_group [dst], [buf], 16; cp.async.bulk.commit_group; cp.async.bulk.{wait} 0; ld.global.u32 r0, [dst]"
        );
        table(&format!("bulkW+{wait}+ld"), "buf=1; dst=0;", &[(OWN, code(&thread))], "P0:r0 == 0")
    });
    [counted].into_iter().chain(stored).collect()
}

/// A buffer that is used for two phases, and a phase that needs two arrivals.
fn phases() -> Vec<Generated> {
    let ring = ["", "fence.proxy.async.shared::cta"].map(|fence| {
        let fill = |from| format!("mbarrier.arrive.expect_tx.shared.b64 _, [full], 16; {LOAD_BULK} [buf], [{from}], 16, [full]");
        let producer = format!("{}; {}; {}", fill("first"), wait("empty", 0), fill("second"));
        let consumer = format!(
            "{}; ld.shared.u32 r0, [buf]; {fence}; mbarrier.arrive.shared.b64 _, [empty]; {}; ld.shared.u32 r1, [buf]",
            wait("full", 0),
            wait("full", 1)
        );
        let declared = "first=1; second=2; buf=0; full=mbarrier(1); empty=mbarrier(1);";
        let name = if fence.is_empty() { "ring" } else { "ring+fence" };
        table(name, declared, &[(OWN, code(&producer)), (OWN, code(&consumer))], "P1:r0 != 1 \\/ P1:r1 != 2")
    });
    let counted = ["arrive.release.cta", "arrive.relaxed.cta", "arrive_drop.release.cta"].map(|how| {
        let arrives = format!("st.shared.u32 [a], 1; mbarrier.{how}.shared.b64 _, [both]");
        let waits = "mbarrier.arrive.shared.b64 r1, [both]; L: mbarrier.test_wait.shared.b64 p0, [both], r1; @!p0 bra L; ld.shared.u32 r0, [a]";
        table(&format!("count+{how}"), "a=0; both=mbarrier(2);", &[(OWN, code(&arrives)), (OWN, code(waits))], "P1:r0 == 0")
    });
    ring.into_iter().chain(counted).collect()
}

/// An `mbarrier` that the test initialises for another block, and copies and reductions between blocks.
fn distributed() -> Vec<Generated> {
    let meet = "barrier.cluster.arrive.relaxed; barrier.cluster.wait";
    let expects = |bytes: u32| {
        format!(
            "mbarrier.arrive.expect_tx.shared.b64 _, [full], {bytes}; {}; ld.shared.u32 r0, [buf]",
            wait("full", 0)
        )
    };
    let counts = "mbarrier::complete_tx::bytes";
    let senders = [
        (
            "red.async",
            4,
            format!("red.async.relaxed.cluster.shared::cluster.{counts}.add.u32 [buf], 1, [full]"),
        ),
        (
            "bulk",
            16,
            format!("cp.async.bulk.shared::cluster.shared::cta.{counts} [buf], [src], 16, [full]"),
        ),
        (
            "reduce",
            16,
            format!(
                "cp.reduce.async.bulk.shared::cluster.shared::cta.{counts}.add.u32 [buf], [src], 16, [full]"
            ),
        ),
    ];
    let test = |(name, bytes, send): (&str, u32, String)| {
        let receiver = format!(
            "mbarrier.init.shared.b64 [full], 1; fence.mbarrier_init.release.cluster; {meet}; {}",
            expects(bytes)
        );
        let threads = [(OWN, code(&format!("{meet}; {send}"))), (NEIGHBOUR, code(&receiver))];
        table(
            &format!("init+{name}"),
            "src=1 @cta 0; buf=0; full=mbarrier();",
            &threads,
            "P1:r0 == 0",
        )
    };
    senders.into_iter().map(test).collect()
}

/// Whether one element of a wide store can be seen without another.
fn vectors() -> Vec<Generated> {
    let shapes = [
        ("v2.u32", "st.Q.v2.u32 [x], {1, 1}", "ld.Q.v2.u32 {r0, r1}, [x]"),
        ("v4.u32", "st.Q.v4.u32 [x], {1, 1, 1, 1}", "ld.Q.v4.u32 {r0, r2, r3, r1}, [x]"),
        ("v2.u64", "st.Q.v2.u64 [x], {1, 1}", "ld.Q.v2.u64 {r0, r1}, [x]"),
        (
            "b128",
            "mov.b128 r2, {1, 1}; st.Q.b128 [x], r2",
            "ld.Q.b128 r2, [x]; mov.b128 {r0, r1}, r2",
        ),
        (
            "exch.b128",
            "mov.b128 r2, {1, 1}; atom.Q.exch.b128 r3, [x], r2",
            "ld.Q.b128 r2, [x]; mov.b128 {r0, r1}, r2",
        ),
    ];
    let places =
        [("global", FAR), ("global", OWN), ("shared::cta", OWN), ("shared::cluster", NEIGHBOUR)];
    let test = |(shape, store, load): (&str, &str, &str), (space, place): (&str, &str)| {
        let [store, load] =
            [store, load].map(|text| code(&text.replace('Q', &format!("relaxed.gpu.{space}"))));
        let name = format!(
            "tear+{shape}+{}{}",
            space.replace("::", "."),
            if (space, place) == places[1] { ".near" } else { "" }
        );
        table(&name, "x=0;", &[(OWN, store), (place, load)], "P1:r0 != P1:r1")
    };
    shapes.into_iter().flat_map(|shape| places.map(|place| test(shape, place))).collect()
}

/// A block that ends while a copy may still read its shared memory.
fn exits() -> Vec<Generated> {
    [None, Some("wait_group.read"), Some("wait_group")].map(exit_after).into()
}

/// The test in which a block ends while another may still read its shared memory.
pub fn exit_before_reader() -> Generated {
    let meet = "barrier.cluster.arrive; barrier.cluster.wait";
    let threads = [
        (OWN, code(&format!("st.shared.u32 [buf], 1; {meet}; exit"))),
        (NEIGHBOUR, code(&format!("{meet}; ld.shared::cluster.u32 r0, [buf]"))),
    ];
    table("exit+remote-reader", "buf=0;", &threads, "P1:r0 == 0")
}

/// The test in which a block ends while a copy may still write its shared memory, where the next
/// block then finds the data.
pub fn exit_before_load() -> Generated {
    let thread = format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [full], 16; {LOAD_BULK} [buf], [src], 16, [full]; exit"
    );
    table("exit+load", "src=1; buf=0; full=mbarrier(1);", &[(OWN, code(&thread))], "buf == 1")
}

/// The test in which a block stores from its shared memory, perhaps waits, and ends.
pub fn exit_after(wait: Option<&str>) -> Generated {
    let thread = format!(
        "st.shared.u32 [buf], 1; fence.proxy.async.shared::cta; cp.async.bulk.global.shared::cta.bulk_group [dst], [buf], 16; \
         cp.async.bulk.commit_group; {}; exit",
        wait.map(|wait| format!("cp.async.bulk.{wait} 0")).unwrap_or_default()
    );
    table(
        &format!("exit+{}", wait.unwrap_or("nowait")),
        "buf=0; dst=0;",
        &[(OWN, code(&thread))],
        "dst == 0",
    )
}
