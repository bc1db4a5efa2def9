//! Copies, `mbarrier`s, clusters and vectors.

use std::sync::LazyLock;

use gpu::Arch;
use litmus::check::check;
use litmus::fix::{Advice, fix};
use litmus::generate::{Generated, hopper};
use litmus::run::Harness;
use litmus::{Model, Test, parse};
use report::{Source, Verdict};

use crate::{checked, read, table, under};

static GENERATED: LazyLock<Vec<Generated>> = LazyLock::new(|| hopper::family("hopper"));

pub fn generated(name: &str) -> Test {
    read(&GENERATED.iter().find(|test| test.name == name).expect(name).text)
}

fn is_allowed(test: &Test) -> bool {
    let checked = checked(test);
    assert_ne!(checked.verdict, Verdict::Unknown, "{}", test.text());
    checked.verdict == Verdict::Holds
}

/// Each test's outcome is allowed, and that of its mended twin is not.
pub const FAULTY_AND_MENDED: [(&str, &str); 14] = [
    ("WAR-shared+ld+mbarrier+bulkW", "WAR-shared+ld+fence+mbarrier+bulkW"),
    ("RAW-shared+cp.asyncW+bar+wgmmaR", "RAW-shared+cp.asyncW+bar+fence+wgmmaR"),
    ("RAW-shared1+st+remote.cta+ld", "RAW-shared1+st+remote.cluster+ld"),
    ("exit+nowait", "exit+wait_group.read"),
    ("RAW-shared+st+po+bulkR", "RAW-shared+st+po+fence+bulkR"),
    ("RAW-shared+bulkW+nowait+po+ld", "RAW-shared+bulkW+po+ld"),
    ("WAR-shared+wgmmaR+nowait+mbarrier+bulkW", "WAR-shared+wgmmaR+mbarrier+bulkW"),
    ("RAW-shared0+st+remote.relaxed+ld", "RAW-shared0+st+remote.restricted+ld"),
    ("RAW-global+st+remote.restricted+ld", "RAW-global+st+remote.cluster+ld"),
    ("RAW-global+st+cluster.relaxed+ld", "RAW-global+st+cluster.fenced+ld"),
    ("groups+ca+wait1+newer", "groups+ca+wait1+older"),
    ("bulkW+wait_group.read+ld", "bulkW+wait_group+ld"),
    ("ring", "ring+fence"),
    ("tear+v2.u64+global", "tear+b128+global"),
];

#[test]
fn each_fence_wait_and_scope_forbids_what_the_manual_says() {
    for (faulty, mended) in FAULTY_AND_MENDED {
        assert!(is_allowed(&generated(faulty)), "{faulty}");
        assert!(!is_allowed(&generated(mended)), "{mended}");
    }
}

#[test]
fn every_generated_test_is_decided_and_can_run() {
    assert!(GENERATED.len() >= 300);
    for test in GENERATED.iter().map(|test| read(&test.text)) {
        is_allowed(&test);
        Harness::admits(&test, Arch(90)).unwrap_or_else(|refusal| panic!("{refusal:?}"));
    }
}

#[test]
fn fixes_use_proxy_fences_waits_and_the_scope_of_the_cluster() {
    for (name, expected) in [
        ("WAR-shared+ld+mbarrier+bulkW", &["fence.proxy.async.shared::cta"][..]),
        ("RAW-global+st+po+bulkR", &["fence.proxy.async.global"]),
        ("RAW-shared+cp.asyncW+nowait+po+ld", &["cp.async.commit_group", "cp.async.wait_group 0"]),
        ("exit+nowait", &["cp.async.bulk.wait_group.read 0"]),
        ("RAW-shared1+st+remote.cta+ld", &["release.cluster", "acquire.cluster"]),
    ] {
        let Advice::Fix(fix) = fix(&generated(name), &under(Model::Ptx9)).unwrap() else {
            panic!("{name} has a fix")
        };
        let has = |(change, words): (&String, &&str)| change.contains(words);
        let is_expected =
            fix.changes.len() == expected.len() && fix.changes.iter().zip(expected).all(has);
        assert!(is_expected && !is_allowed(&fix.test), "{name}: {:?}", fix.changes);
    }
}

#[test]
fn cache_hints_change_nothing() {
    let thread = "0: createpolicy.fractional.L2::evict_last.b64 r5, 1.0; \
        st.global.L1::no_allocate.L2::cache_hint.u32 [x], 1, r5; \
        cp.async.cg.shared.global.L2::128B [s], [x], 16; cp.async.wait_all; \
        ld.shared.u32 r0, [s]; ld.global.L1::evict_last.L2::256B.u32 r1, [x]";
    assert!(is_allowed(&read(&table("", &[thread], "forall 0:r0=1 /\\ 0:r1=1"))));
}

#[test]
fn an_older_model_names_what_it_lacks() {
    let checked = check(&generated("ring"), &under(Model::Ptx75)).unwrap();
    assert_eq!(checked.verdict, Verdict::Unknown);
    assert!(format!("{:?}", checked.evidence).contains("ptx7.5 has no `mbarrier`s"));
}

#[test]
fn what_the_model_lacks_is_named() {
    for (instruction, message) in [
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [x, {0}], [s]", "`.tensor`"),
        ("cp.async.bulk.prefetch.L2.global [x], 16", "`.prefetch`"),
        ("tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [s]", "`tcgen05`"),
        ("multimem.st.relaxed.gpu.b32 [x], 1", "`multimem`"),
        ("mbarrier.pending_count.b64 r0, r1", "`.pending_count`"),
        ("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r0}, r1, r2", "`.m64n8k16`"),
        ("cp.async.cg.shared.global [s], [x], 4", "copies 16 bytes"),
        ("ld.global.f16 r0, [x]", "`.f16`"),
    ] {
        let text = table("", &[format!("0: {instruction}")], "exists true");
        let fault = parse(Source::new("test", text)).expect_err(instruction);
        assert!(fault.message().contains(message), "{fault}");
    }
}
